"""Finding concepts by code. An ICD code covers its descendants; other codes match exactly."""

from collections import defaultdict
from collections.abc import Iterable

from chartground.knowledge.graph import Concept
from chartground.records.admission import Code

_CATEGORY_LENGTH = 3


class CodeIndex:
    def __init__(self, concepts: Iterable[Concept]) -> None:
        self._by_code: dict[Code, set[str]] = defaultdict(set)
        self._by_category: dict[Code, set[str]] = defaultdict(set)
        for concept in concepts:
            for code in concept.codes:
                self._by_code[code].add(concept.id)
                if _is_icd(code):
                    self._by_category[_category(code)].add(concept.id)

    def covering(self, code: Code) -> list[str]:
        """The concepts that a record with this code is an instance of."""
        lengths = range(1, len(code.value) + 1) if _is_icd(code) else [len(code.value)]
        prefixes = (Code(code.system, code.value[:length]) for length in lengths)
        return sorted({concept for each in prefixes for concept in self._by_code.get(each, ())})

    def nearby(self, code: Code) -> set[str]:
        """The concepts whose codes overlap this one, or share its three-character category."""
        found = set(self.covering(code))
        if len(code.value) >= _CATEGORY_LENGTH:
            return found | self._by_category.get(_category(code), set())
        for category, concepts in self._by_category.items():
            if category.system == code.system and category.value.startswith(code.value):
                found |= concepts
        return found


def _is_icd(code: Code) -> bool:
    return code.system.startswith("ICD")


def _category(code: Code) -> Code:
    return Code(code.system, code.value[:_CATEGORY_LENGTH])

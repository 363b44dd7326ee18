"""Whether a labelled case is one of the test split's. No key is looked at."""

import re
import unicodedata
from collections import defaultdict
from typing import Any

from rapidfuzz.distance import Indel

from chartground.benchmarks.folder import Benchmark
from chartground.files.hashing import hash_value

# A text is an instruction, and nobody's case, if this many patients and prompts share it.
_INSTRUCTION_USES = 10
# Cases from one template can be this alike too, so it is only ground for a warning.
_NEAR_COPY = 0.9


class HeldOut:
    def __init__(self, benchmark: Benchmark) -> None:
        self._benchmark = benchmark
        self._patients: set[str] = set()
        self._prompts: set[str] = set()
        uses: defaultdict[str, list[tuple[str, str]]] = defaultdict(list)
        for item in benchmark.iter_items("test"):
            context = benchmark.contexts[item.context_id]
            prompt = self._prompt_name(item, context)
            self._patients.add(item.patient_id)
            self._prompts.add(prompt)
            for text in (context, _question(item)):
                uses[_name(text)].append((item.patient_id, prompt))
        self._instructions = {_name("")} | {
            name
            for name, used in uses.items()
            if min(len(set(column)) for column in zip(*used, strict=True)) >= _INSTRUCTION_USES
        }
        self._cases = uses.keys() - self._instructions

    def holds(self, item: Any, context: str) -> bool:
        return (
            item.patient_id in self._patients
            or self._prompt_name(item, context) in self._prompts
            or _name(self._case(item, context)) in self._cases
        )

    def near_copy(self, item: Any, context: str) -> str | None:
        """The id of a test item whose case has nearly the same words, if there is one."""
        words = _words(self._case(item, context))
        for other in self._benchmark.iter_items("test"):
            theirs = _words(self._case(other, self._benchmark.contexts[other.context_id]))
            if words and Indel.normalized_similarity(words, theirs, score_cutoff=_NEAR_COPY):
                return str(other.id)
        return None

    def _case(self, item: Any, context: str) -> str:
        """The chart, or the question where that holds the case."""
        return _question(item) if _name(context) in self._instructions else context

    def _prompt_name(self, item: Any, context: str) -> str:
        """The same for any order of the options."""
        messages = self._benchmark.kind.prompt(item, context).messages
        return hash_value(sorted(_words(" ".join(each.content for each in messages))), length=32)


def _question(item: Any) -> str:
    return getattr(item, "question", "")


def _name(text: str) -> str:
    return hash_value(_words(text), length=32)


def _words(text: str) -> list[str]:
    return re.findall(r"\w+", unicodedata.normalize("NFKC", text).casefold())

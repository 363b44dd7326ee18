"""From a record's codes and order strings to concepts."""

from functools import cache

from chartground.knowledge.codes import CodeIndex
from chartground.knowledge.graph import ConceptKind, Graph
from chartground.knowledge.mentions import MentionFinder, normalise
from chartground.records.admission import Code, Order

# After a drug's name these are its salt or its diluent, and not a drug of their own.
_SALTS_AND_DILUENTS = frozenset(
    {
        *("acetate", "bromide", "calcium", "carbonate", "chloride", "citrate", "gluconate"),
        *("lactate", "magnesium", "phosphate", "potassium", "sodium", "sulfate", "zinc"),
        *("dextrose", "glucose", "saline", "sodium chloride", "water"),
    }
)


class Linker:
    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.codes = CodeIndex(graph.concepts.values())
        self.mentions = MentionFinder(graph.concepts.values())
        self.coded_as = cache(self._coded_as)
        self.drugs_named = cache(self._find_named_drugs)

    def drugs(self, order: Order) -> tuple[str, ...]:
        """By the order's NDC where the graph has it, and otherwise by its name."""
        coded = self.coded_as(order.ndc, "drug") if order.ndc else ()
        return coded or self.drugs_named(order.drug)

    def _coded_as(self, code: Code, kind: ConceptKind) -> tuple[str, ...]:
        covering = self.codes.covering(code)
        return tuple(each for each in covering if self.graph.concepts[each].kind == kind)

    def _find_named_drugs(self, text: str) -> tuple[str, ...]:
        drugs: set[str] = set()
        for mention in self.mentions.find(text):
            follows_a_word = any(character.isalpha() for character in text[: mention.start])
            written = normalise(text[mention.start : mention.end])
            if not (follows_a_word and written in _SALTS_AND_DILUENTS):
                drugs.update(c for c in mention.concepts if self.graph.concepts[c].kind == "drug")
        return tuple(sorted(drugs))

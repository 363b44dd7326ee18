"""Evidence that an intervention has nothing to do with a condition.

A missing edge is not falsehood. A pair is far apart only if nothing near the intervention is
joined to anything near the condition, and the intervention's known uses all lie in other fields.
"""

from collections import Counter, defaultdict
from dataclasses import dataclass
from functools import cache

from chartground.knowledge.body_systems import UNSPECIFIC, fields_of
from chartground.knowledge.codes import CodeIndex
from chartground.knowledge.graph import INDICATIONS, Graph
from chartground.knowledge.mentions import normalise

# Words that many unrelated conditions have in their names.
_GENERIC_WORDS = frozenset(
    """acute adjunct associated chronic complication condition deficiency disease diseases disorder
    disorders dysfunction essential failure induced infection infections insufficiency major other
    prevention primary secondary severe syndrome system therapy treatment type unspecified with
    without""".split()  # noqa: SIM905
)
_SHORTEST_TELLING_WORD = 4


@dataclass(frozen=True, slots=True)
class Reach:
    """All that an intervention may have to do with."""

    uses: tuple[str, ...]
    fields: frozenset[str]
    words: frozenset[str]
    joined: frozenset[str]


class Distance:
    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._codes = CodeIndex(c for c in graph.concepts.values() if c.kind == "condition")
        self._by_name: dict[str, list[str]] = defaultdict(list)
        self._by_synonym: dict[str, list[str]] = defaultdict(list)
        for concept in graph.concepts.values():
            if concept.kind != "condition":
                self._by_name[concept.name.casefold()].append(concept.id)
                for synonym in concept.synonyms:
                    self._by_synonym[synonym.casefold()].append(concept.id)
        self.reach = cache(self._reach)
        self.fields = cache(self._fields)
        self._relatives = cache(self._find_relatives)
        self._words = cache(self._find_words)

    def far_apart(self, intervention: str, condition: str) -> bool:
        reach, fields = self.reach(intervention), self.fields(condition)
        return (
            bool(reach.uses and fields)
            and UNSPECIFIC not in fields
            and reach.fields.isdisjoint(fields)
            and reach.words.isdisjoint(self._words(condition))
            and not self.joined(intervention, condition)
        )

    def joined(self, intervention: str, condition: str) -> bool:
        """Whether any edge runs from the intervention or its like to the condition or its like."""
        return not self.reach(intervention).joined.isdisjoint(self._relatives(condition))

    def _reach(self, intervention: str) -> Reach:
        graph = self._graph
        own = [edge for each in graph.lineage(intervention) for edge in graph.links(each)]
        uses = {edge.object for edge in own if edge.relation in INDICATIONS}
        possible = {edge.object for edge in own if edge.relation != "contraindicated_in"}
        joined = {edge.object for each in self._family(intervention) for edge in graph.links(each)}
        for peer in self._peers(uses):
            joined.update(e.object for e in graph.links(peer) if e.relation in INDICATIONS)
        return Reach(
            uses=tuple(sorted(use for use in uses if self.fields(use))),
            fields=frozenset(field for use in possible for field in self.fields(use)),
            words=frozenset(word for use in possible for word in self._words(use)),
            joined=frozenset(joined),
        )

    def _family(self, intervention: str) -> set[str]:
        """The intervention, its classes, its kinds, and the other members of its class."""
        graph = self._graph
        family = {*graph.lineage(intervention), *graph.descendants(intervention)}
        for alias in self._aliases(intervention):
            family.update(graph.lineage(alias))
        for parent in graph.parents(intervention):
            family |= graph.descendants(parent)
        return family

    def _aliases(self, intervention: str) -> list[str]:
        """A joined graph may hold both paracetamol and, as its synonym says, acetaminophen."""
        names = [name.casefold() for name in self._graph.concepts[intervention].names]
        named = (each for name in names for each in self._by_name.get(name, ()))
        return [*named, *self._by_synonym.get(names[0], ())]

    def _peers(self, uses: set[str]) -> list[str]:
        """Interventions with most of the same uses, which stand in for a class that is missing."""
        shared = Counter(
            subject
            for use in uses
            for subject in {
                e.subject for e in self._graph.links_to(use) if e.relation in INDICATIONS
            }
        )
        return [peer for peer, count in shared.items() if count >= 2 and 2 * count >= len(uses)]

    def _find_relatives(self, condition: str) -> frozenset[str]:
        graph = self._graph
        relatives = {*graph.lineage(condition), *graph.descendants(condition)}
        relatives.update(graph.namesakes(condition))
        for parent in graph.parents(condition):
            relatives.update(graph.children(parent))
        for code in graph.concepts[condition].codes:
            relatives |= self._codes.nearby(code)
        return frozenset(relatives)

    def _fields(self, condition: str) -> frozenset[str]:
        """From its own codes; failing those, from its kinds', and then from its ancestors'."""
        graph = self._graph
        if own := self._coded_fields([condition]):
            return own
        return self._coded_fields(list(graph.descendants(condition))) or self._coded_fields(
            list(graph.lineage(condition))
        )

    def _coded_fields(self, conditions: list[str]) -> frozenset[str]:
        codes = (code for each in conditions for code in self._graph.concepts[each].codes)
        return frozenset(field for code in codes for field in fields_of(code))

    def _find_words(self, condition: str) -> frozenset[str]:
        """Names place the conditions that have no code, such as 'thrombosis prevention'."""
        words = normalise(self._graph.concepts[condition].name).split()
        return frozenset(w for w in words if len(w) >= _SHORTEST_TELLING_WORD) - _GENERIC_WORDS

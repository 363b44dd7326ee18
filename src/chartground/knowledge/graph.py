"""Concepts and the edges between them."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal, NamedTuple, get_args

from chartground.records.admission import Code

ConceptKind = Literal["condition", "drug", "procedure", "class"]
Relation = Literal["treats", "prevents", "diagnoses", "contraindicated_in", "is_a", "plausible_for"]

CONCEPT_KINDS: tuple[ConceptKind, ...] = get_args(ConceptKind)
RELATIONS: tuple[Relation, ...] = get_args(Relation)
# The relations that can make a statement true.
INDICATIONS: tuple[Relation, ...] = ("treats", "prevents", "diagnoses")


@dataclass(frozen=True, slots=True)
class Concept:
    """`name` is shown; `synonyms` are only looked up."""

    id: str
    kind: ConceptKind
    name: str
    synonyms: tuple[str, ...] = ()
    codes: tuple[Code, ...] = ()

    @property
    def names(self) -> tuple[str, ...]:
        return (self.name, *self.synonyms)


class Edge(NamedTuple):
    subject: str
    relation: Relation
    object: str
    source: str


EdgePath = tuple[Edge, ...]


class Graph:
    """A knowledge graph whose every listing is sorted, whatever order it was read in."""

    def __init__(self, concepts: Iterable[Concept], edges: Iterable[Edge]) -> None:
        self.concepts = {each.id: each for each in sorted(concepts, key=lambda each: each.id)}
        self.edges = sorted(set(edges))
        self._parents: dict[str, list[Edge]] = defaultdict(list)
        self._children: dict[str, list[str]] = defaultdict(list)
        self._links: dict[str, list[Edge]] = defaultdict(list)
        self._links_to: dict[str, list[Edge]] = defaultdict(list)
        self._ancestors: dict[str, dict[str, EdgePath]] = {}
        for edge in self.edges:
            if edge.relation == "is_a":
                self._parents[edge.subject].append(edge)
                self._children[edge.object].append(edge.subject)
            else:
                self._links[edge.subject].append(edge)
                self._links_to[edge.object].append(edge)

    def parents(self, concept: str) -> list[str]:
        return [edge.object for edge in self._parents.get(concept, ())]

    def children(self, concept: str) -> list[str]:
        return self._children.get(concept, [])

    def links(self, intervention: str) -> list[Edge]:
        """The edges from a concept, other than `is_a`."""
        return self._links.get(intervention, [])

    def links_to(self, condition: str) -> list[Edge]:
        """The edges to a concept, other than `is_a`."""
        return self._links_to.get(condition, [])

    def lineage(self, concept: str) -> dict[str, EdgePath]:
        """A concept and all its ancestors, nearest first, each with its shortest `is_a` path."""
        if concept not in self._ancestors:
            paths: dict[str, EdgePath] = {concept: ()}
            queue = [concept]
            for current in queue:
                for edge in self._parents.get(current, ()):
                    if edge.object not in paths:
                        paths[edge.object] = (*paths[current], edge)
                        queue.append(edge.object)
            self._ancestors[concept] = paths
        return self._ancestors[concept]

    def descendants(self, concept: str) -> set[str]:
        found: set[str] = set()
        queue = [concept]
        for current in queue:
            fresh = [child for child in self.children(current) if child not in found]
            found.update(fresh)
            queue.extend(fresh)
        return found - {concept}

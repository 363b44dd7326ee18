"""Compare the starter graph, and the false statements built from it, with another graph.

    python scripts/compare_graphs.py BENCHMARK OTHER_KNOWLEDGE_FOLDER

Drugs are matched by any shared name. Conditions are matched by a shared name or by overlapping
ICD codes.
"""

import argparse
from collections.abc import Iterable
from pathlib import Path

from chartground import load_benchmark
from chartground.benchmarks.items import SPLITS
from chartground.knowledge.folder import read_knowledge_folder
from chartground.knowledge.graph import Concept, Edge, Graph
from chartground.knowledge.mentions import normalise
from chartground.knowledge.paths import true_facts
from chartground.knowledge.sources import starter_graph

Pair = tuple[str, str]


def is_same(ours: Concept, theirs: Concept, their_names: set[str]) -> bool:
    return ours.kind == theirs.kind and (
        not their_names.isdisjoint(map(normalise, ours.names))
        or any(
            a.system == b.system and (a.value.startswith(b.value) or b.value.startswith(a.value))
            for a in ours.codes
            for b in theirs.codes
            if ours.kind == "condition"
        )
    )


class Overlap:
    def __init__(self, ours: Graph, theirs: Graph) -> None:
        self._theirs = theirs
        names = {each.id: set(map(normalise, each.names)) for each in theirs.concepts.values()}
        self._same = {
            mine.id: {c.id for c in theirs.concepts.values() if is_same(mine, c, names[c.id])}
            for mine in ours.concepts.values()
        }

    def edges(self, pairs: Iterable[Pair]) -> dict[Pair, list[Edge]]:
        """Their edges for each of our pairs whose two ends they know."""
        return {
            (intervention, condition): [
                edge
                for theirs in sorted(self._same[intervention])
                for edge in self._theirs.links(theirs)
                if edge.object in self._same[condition]
            ]
            for intervention, condition in sorted(pairs)
            if self._same[intervention] and self._same[condition]
        }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("benchmark", type=Path)
    parser.add_argument("other", type=Path)
    arguments = parser.parse_args()
    ours, theirs = starter_graph(), read_knowledge_folder(arguments.other)
    overlap = Overlap(ours, theirs)

    drugs = [each.id for each in ours.concepts.values() if each.kind == "drug"]
    facts = (fact for drug in drugs for fact in true_facts(ours, drug))
    treats = {(fact.intervention, fact.condition) for fact in facts if fact.relation == "treats"}
    compared = overlap.edges(treats)
    firm = sum(any(edge.relation == "treats" for edge in edges) for edges in compared.values())
    print(f"{len(treats)} drug-treats-condition facts, {len(compared)} with both ends known there.")
    print(f"{sum(map(bool, compared.values()))} have an edge there, {firm} of them `treats`.")
    for drug, condition in (pair for pair, edges in compared.items() if not edges):
        print(f"  unconfirmed: {ours.concepts[drug].name} / {ours.concepts[condition].name}")

    benchmark = load_benchmark(arguments.benchmark)
    items = [item for split in SPLITS for item in benchmark.items(split) if not item.label.is_true]
    false = {(item.evidence["intervention_id"], item.evidence["condition_id"]) for item in items}
    compared = overlap.edges(false)
    conflicts = {pair: edges for pair, edges in compared.items() if edges}
    print(f"{len(false)} false pairs, {len(compared)} with both ends known there.")
    print(f"{len(conflicts)} have an edge there.")
    for (drug, condition), edges in conflicts.items():
        said = "; ".join(
            f"{e.relation} {theirs.concepts[e.object].name} ({e.source})" for e in edges
        )
        print(f"  conflict: {ours.concepts[drug].name} / {ours.concepts[condition].name}: {said}")


if __name__ == "__main__":
    main()

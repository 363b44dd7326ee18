"""From labelled samples to stored items, each with its evidence."""

from collections.abc import Mapping, Sequence

from chartground.benchmarks.items import SPLITS, Split
from chartground.benchmarks.statements.evidence import (
    DistanceEvidence,
    EdgeEvidence,
    Evidence,
    RowEvidence,
)
from chartground.benchmarks.statements.findings import Event, Findings
from chartground.benchmarks.statements.item import StatementItem
from chartground.benchmarks.statements.labelling import Labeller, Sample
from chartground.benchmarks.statements.wordings import sentence
from chartground.knowledge.graph import Edge, Graph
from chartground.records.admission import Diagnosis, Order

_USES_SHOWN = 5


def make_items(
    samples: Mapping[Split, Sequence[Sample]], labeller: Labeller
) -> dict[Split, list[StatementItem]]:
    trained = {labeller.claim(sample.fact) for sample in samples["train"]}
    return {
        split: [_item(s, labeller, labeller.claim(s.fact) in trained) for s in samples[split]]
        for split in SPLITS
    }


def _item(sample: Sample, labeller: Labeller, seen_in_train: bool) -> StatementItem:
    fact, concepts = sample.fact, labeller.graph.concepts
    intervention, condition = concepts[fact.intervention].name, concepts[fact.condition].name
    return StatementItem.create(
        patient_id=sample.chart.patient_id,
        admission_id=sample.chart.admission_id,
        context_id=sample.chart.context.id,
        statement=sentence(intervention, fact.relation, condition, sample.wording),
        condition=condition,
        intervention=intervention,
        relation=fact.relation,
        label=sample.label,
        seen_in_train=seen_in_train,
        evidence=_evidence(sample, labeller).model_dump(mode="json"),
    )


def _evidence(sample: Sample, labeller: Labeller) -> Evidence:
    chart, fact = sample.chart, sample.fact
    condition = chart.conditions[fact.condition]
    given = chart.interventions.get(fact.intervention)
    path = labeller.true_facts(fact.intervention).get(fact, ())
    return Evidence(
        intervention_id=fact.intervention,
        condition_id=fact.condition,
        condition_row=_row(condition.event, chart, fact.condition),
        intervention_row=_row(given.event, chart, fact.intervention) if given else None,
        edges=[_edge(edge, labeller.graph) for edge in (*path, *condition.path)],
        distance=None if sample.label.is_true else _distance(sample, labeller),
    )


def _row(event: Event, chart: Findings, concept: str) -> RowEvidence:
    spans = chart.spans[concept]
    if isinstance(event, Order):
        text = " ".join(filter(None, (event.drug, event.dose, event.route)))
        code = str(event.ndc) if event.ndc else None
        return RowEvidence(table="prescriptions", code=code, text=text, spans=spans)
    return RowEvidence(
        table="diagnoses_icd" if isinstance(event, Diagnosis) else "procedures_icd",
        code=str(event.code),
        text=event.title,
        spans=spans,
    )


def _edge(edge: Edge, graph: Graph) -> EdgeEvidence:
    subject, target = graph.concepts[edge.subject].name, graph.concepts[edge.object].name
    return EdgeEvidence(subject=subject, relation=edge.relation, object=target, source=edge.source)


def _distance(sample: Sample, labeller: Labeller) -> DistanceEvidence:
    intervention, _, condition = sample.fact
    reach = labeller.distance.reach(intervention)
    together = labeller.association.together(intervention, condition)
    return DistanceEvidence(
        known_uses=[labeller.graph.concepts[use].name for use in reach.uses[:_USES_SHOWN]],
        other_known_uses=len(reach.uses[_USES_SHOWN:]),
        fields_of_intervention=sorted(reach.fields),
        fields_of_condition=sorted(labeller.distance.fields(condition)),
        admissions_with_both=together.observed,
        expected_by_chance=round(together.expected, 2),
    )

"""Sentences that name a condition, drug or procedure which the patient does not have."""

from collections.abc import Sequence
from typing import TypeVar

from chartground.records.sample.catalogue import Condition, Drug, catalogue
from chartground.records.sample.patients import Stay
from chartground.records.sample.writer import Concept, NoteWriter, Status

_Concept = TypeVar("_Concept", bound=Concept)


class Traps:
    """Each method gives one sentence with chance `share`, or none. No concept is used twice."""

    def __init__(self, stay: Stay, note: NoteWriter) -> None:
        self._stay = stay
        self._note = note
        self._conditions = _absent_conditions(stay)
        self._drugs = _alternative_drugs(stay)
        offered = [name for choice in stay.presentation.procedures for name in choice.options]
        self._procedures = [
            procedure
            for name in offered
            if (procedure := catalogue().procedures[name]) not in stay.procedures
        ]

    def condition(self, status: Status, share: float) -> list[str]:
        return self._take(self._conditions, status, share)

    def drug(self, status: Status, share: float) -> list[str]:
        return self._take(self._drugs, status, share)

    def procedure(self, share: float) -> list[str]:
        return self._take(self._procedures, "considered", share)

    def allergy(self, share: float) -> list[str]:
        allergy = self._stay.patient.allergy
        return self._take([allergy] if allergy else [], "allergy", share)

    def _take(self, pool: list[_Concept], status: Status, share: float) -> list[str]:
        note = self._note
        if not pool or note.random.random() >= share:
            return []
        concept = pool.pop(note.random.randrange(len(pool)))
        slots = {
            concept.kind: note.name(concept, status),
            "relative": note.random.choice(catalogue().sentences["relative"]),
        }
        return [note.sentence(f"{status}_{concept.kind}", **slots)]


def _absent_conditions(stay: Stay) -> list[Condition]:
    """Chronic conditions of either sex, so that any relative can have them."""
    groups = {problem.condition.group for problem in stay.problems}
    return [
        condition
        for condition in catalogue().conditions.values()
        if condition.prevalence and condition.sex is None and condition.group not in groups
    ]


def _alternative_drugs(stay: Stay) -> list[Drug]:
    """Drugs that would treat the patient, so that a careless reader makes a true statement."""
    patient = stay.patient
    taken: Sequence[Drug | None] = [
        *stay.drugs,
        *(drug for problem in patient.chronic for drug in problem.drugs),
        patient.allergy,
    ]
    families = {drug.family for drug in taken if drug}
    choices = [choice for problem in stay.problems for choice in problem.condition.treatments]
    names = dict.fromkeys(
        name for choice in (*stay.presentation.treatments, *choices) for name in choice.options
    )
    drugs = [catalogue().drugs[name] for name in names]
    return [drug for drug in drugs if drug.family not in families and drug.frequency]

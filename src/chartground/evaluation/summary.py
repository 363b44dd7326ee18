"""From graded items to scores with intervals."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from chartground.benchmarks.bootstrap import resampled_totals
from chartground.benchmarks.kind import Kind
from chartground.evaluation.grading import GradedItem
from chartground.evaluation.results import NO_ANSWER, Outcomes, Scores, Slice, Tokens
from chartground.evaluation.statistics import estimate
from chartground.files.provenance import Sensitivity

DRAWS = 2000


def summarise(
    kind: Kind[Any],
    graded: Sequence[GradedItem],
    *,
    synthetic: bool = False,
    sensitivity: Sensitivity = "restricted",
) -> Scores:
    whole = measure(kind, graded)
    missing = sum(item.missing for item in graded)
    return Scores(
        n=whole.n,
        outcomes=count_outcomes(graded),
        metrics=whole.metrics,
        kind=kind.name,
        patients=whole.patients,
        missing=missing,
        finished=not missing,
        confusion=_confusion(kind, graded),
        slices=_slices(kind, graded),
        tokens=Tokens(
            input=_total(item.input_tokens for item in graded),
            output=_total(item.output_tokens for item in graded),
        ),
        synthetic=synthetic,
        sensitivity=sensitivity,
    )


def measure(kind: Kind[Any], graded: Sequence[GradedItem]) -> Slice:
    tallies = np.stack([item.tally for item in graded])
    patient_ids = [item.patient_id for item in graded]
    values = kind.metrics(tallies.sum(axis=0))
    resampled = kind.metrics(resampled_totals(tallies, patient_ids, draws=DRAWS))
    patients = len(set(patient_ids))
    metrics = {name: estimate(values[name], resampled[name], patients) for name in values}
    return Slice(n=len(graded), patients=patients, metrics=metrics)


def count_outcomes(graded: Iterable[GradedItem]) -> Outcomes:
    return Outcomes.model_validate(Counter(item.grade.outcome for item in graded))


def natural_order(text: str) -> list[tuple[int, str]]:
    """A sort key that puts "300 words" before "1200 words"."""
    return [
        (int(part), "") if part.isdecimal() else (-1, part) for part in re.split(r"(\d+)", text)
    ]


def _confusion(kind: Kind[Any], graded: Sequence[GradedItem]) -> dict[str, dict[str, int]]:
    counts = Counter((item.key, item.grade.answer or NO_ANSWER) for item in graded)
    answers = [*kind.classes, NO_ANSWER]
    return {key: {answer: counts[key, answer] for answer in answers} for key in kind.classes}


def _slices(kind: Kind[Any], graded: Sequence[GradedItem]) -> dict[str, dict[str, Slice]]:
    groups: dict[str, dict[str, list[GradedItem]]] = defaultdict(lambda: defaultdict(list))
    for item in graded:
        for name, value in item.slices.items():
            groups[name][value].append(item)
    return {
        name: {value: measure(kind, group[value]) for value in sorted(group, key=natural_order)}
        for name, group in groups.items()
    }


def _total(counts: Iterable[int | None]) -> int | None:
    known = [count for count in counts if count is not None]
    return sum(known) if known else None

"""From graded items to scores with intervals."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from chartground.benchmarks.bootstrap import resampled_totals
from chartground.benchmarks.kind import Kind
from chartground.evaluation.grading import GradedItem
from chartground.evaluation.results import (
    NO_ANSWER,
    OTHER_ANSWER,
    Judging,
    Outcomes,
    Scores,
    Slice,
    Tokens,
)
from chartground.evaluation.statistics import Values, estimate
from chartground.files.provenance import Sensitivity

DRAWS = 2000


def summarise(
    kind: Kind[Any],
    graded: Sequence[GradedItem],
    *,
    synthetic: bool = False,
    sensitivity: Sensitivity = "restricted",
    judge: str | None = None,
    saw_test_prompts: bool = False,
) -> Scores:
    whole = measure(kind, graded)
    missing = sum(item.missing for item in graded)
    return Scores(
        n=whole.n,
        outcomes=count_outcomes(graded),
        metrics=whole.metrics,
        kind=kind.name,
        patients=whole.patients,
        clusters=whole.clusters,
        cluster_name=kind.cluster_name,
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
        variants=list(kind.variants),
        judge=None if judge is None else _judging(kind, graded, judge),
        saw_test_prompts=saw_test_prompts,
    )


def measure(kind: Kind[Any], graded: Sequence[GradedItem]) -> Slice:
    tallies = np.stack([item.tally for item in graded])
    cluster_ids = [item.cluster for item in graded]
    values = known_metrics(kind, tallies.sum(axis=0), graded)
    resampled = kind.metrics(resampled_totals(tallies, cluster_ids, draws=DRAWS))
    patients, clusters = len({item.patient_id for item in graded}), len(set(cluster_ids))
    metrics = {name: estimate(values[name], resampled[name], clusters) for name in values}
    return Slice(n=len(graded), patients=patients, clusters=clusters, metrics=metrics)


def known_metrics(
    kind: Kind[Any], totals: Values, graded: Sequence[GradedItem]
) -> dict[str, Values]:
    """The judge's metrics are NaN until every verdict is in: a missing one is not a "no"."""
    values = kind.metrics(totals)
    unknown = () if all(item.judged for item in graded) else judge_metrics(kind)
    return {name: value * np.nan if name in unknown else value for name, value in values.items()}


def judge_metrics(kind: Kind[Any]) -> list[str]:
    return [name for name, info in kind.metric_info.items() if info.needs_judge]


def count_outcomes(graded: Iterable[GradedItem]) -> Outcomes:
    return Outcomes.model_validate(Counter(item.grade.outcome for item in graded))


def natural_order(text: str) -> list[tuple[int, str]]:
    """A sort key that puts "300 words" before "1200 words"."""
    return [
        (int(part), "") if part.isdecimal() else (-1, part) for part in re.split(r"(\d+)", text)
    ]


def _judging(kind: Kind[Any], graded: Sequence[GradedItem], model: str) -> Judging:
    undecided = np.array([change for item in graded for change in item.undecided])
    totals = np.sum([item.tally for item in graded], axis=0)
    names = [name for name in kind.metrics(totals) if name in judge_metrics(kind)]
    bounds = {name: _bounds(kind, name, totals, undecided) for name in names if len(undecided)}
    return Judging(
        model=model,
        questions=sum(item.questions or 0 for item in graded),
        undecided=len(undecided),
        bounds={name: ends for name, ends in bounds.items() if not np.isnan(ends).any()},
    )


def _bounds(kind: Kind[Any], name: str, totals: Values, changes: Values) -> tuple[float, float]:
    """A yes can raise a metric or, as with a rubric's negative points, lower it."""
    helps = changes.sum(axis=1) > 0
    ends = [float(kind.metrics(totals + changes[way].sum(axis=0))[name]) for way in (helps, ~helps)]
    return min(ends), max(ends)


def _confusion(kind: Kind[Any], graded: Sequence[GradedItem]) -> dict[str, dict[str, int]]:
    def column(answer: str | None) -> str:
        return NO_ANSWER if answer is None else answer if answer in kind.classes else OTHER_ANSWER

    counts = Counter((item.key, column(item.grade.answer)) for item in graded)
    has_others = any(answer == OTHER_ANSWER for _, answer in counts)
    answers = [*kind.classes, *([OTHER_ANSWER] if has_others else []), NO_ANSWER]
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

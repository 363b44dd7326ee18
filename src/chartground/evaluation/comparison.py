"""Paired differences between runs on one benchmark."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from chartground.benchmarks.bootstrap import resampled_totals
from chartground.benchmarks.kind import Kind
from chartground.evaluation.folder import Run
from chartground.evaluation.grading import GradedItem
from chartground.evaluation.results import ComparedRun, Comparison, Difference
from chartground.evaluation.scoring import unfinished_notice
from chartground.evaluation.statistics import estimate, holm, two_sided_p
from chartground.evaluation.summary import count_outcomes, measure
from chartground.evaluation.wording import run_names, shown_metrics
from chartground.files.errors import InputError
from chartground.files.progress import log

DRAWS = 10_000
FEW_PATIENTS = 10


def compare(
    runs: Sequence[str | Path],
    *,
    where: Mapping[str, str] | None = None,
    metrics: Sequence[str] | None = None,
) -> Comparison:
    """Each run minus the first, on the items that all of them cover.

    `where` keeps one slice, as in `{"fact": "unseen in train"}`. `metrics` replaces the headline
    metrics. Holm's correction is over every difference in the result.
    """
    if isinstance(runs, str | Path) or len(runs) < 2:
        raise InputError("A comparison needs two runs or more. Name the reference first.")
    opened = [Run(path) for path in runs]
    comparison = compare_runs(opened, run_names(opened), where=where or {}, metrics=metrics)
    for warning in comparison.warnings:
        log.warning("%s", warning)
    return comparison


def compare_runs(
    runs: Sequence[Run],
    names: Sequence[str],
    *,
    where: Mapping[str, str],
    metrics: Sequence[str] | None = None,
) -> Comparison:
    check_same_benchmark(runs)
    for run in runs:
        if not run.scores.finished:
            raise InputError(unfinished_notice(run))
    kind, graded = runs[0].kind, _paired_items(runs, where)
    if unknown := [name for name in metrics or () if name not in kind.metric_info]:
        raise InputError(
            f"There is no metric '{unknown[0]}'. Choose {', '.join(kind.metric_info)}."
        )
    compared = [
        ComparedRun(name=name, outcomes=count_outcomes(items), metrics=measure(kind, items).metrics)
        for name, items in zip(names, graded, strict=True)
    ]
    tested = list(dict.fromkeys(metrics or shown_metrics(kind, (run.metrics for run in compared))))
    patients = len({item.patient_id for item in graded[0]})
    return Comparison(
        kind=kind.name,
        reference=names[0],
        n=len(graded[0]),
        patients=patients,
        draws=DRAWS,
        where=dict(where),
        synthetic=runs[0].benchmark.manifest.synthetic,
        runs=compared,
        differences=_differences(kind, names, graded, tested),
        warnings=_warnings(runs, names, patients),
    )


def check_same_benchmark(runs: Sequence[Run]) -> None:
    first = runs[0].manifest.key.benchmark
    for run in runs[1:]:
        other = run.manifest.key.benchmark
        if other.items != first.items:
            what = "benchmarks" if other.split == first.split else "splits"
            raise InputError(
                f"{runs[0].path} and {run.path} are runs on different {what}, so their scores "
                "can't be set side by side. Run both on one split of one benchmark."
            )


def _paired_items(runs: Sequence[Run], where: Mapping[str, str]) -> list[list[GradedItem]]:
    shared = runs[0].graded[: min(run.manifest.n for run in runs)]
    kept = [index for index, item in enumerate(shared) if where.items() <= item.slices.items()]
    if not kept:
        known = sorted(
            {f"{name}={value}" for item in shared for name, value in item.slices.items()}
        )
        asked = " and ".join(f"{name}={value}" for name, value in where.items())
        raise InputError(f"No item has {asked}. The slices are: {'; '.join(known)}.")
    return [[run.graded[index] for index in kept] for run in runs]


def _differences(
    kind: Kind[Any],
    names: Sequence[str],
    graded: Sequence[Sequence[GradedItem]],
    metrics: Sequence[str],
) -> list[Difference]:
    # Side by side in one matrix, all runs get the same resamples of the patients.
    tallies = np.hstack([np.stack([item.tally for item in items]) for items in graded])
    patient_ids = [item.patient_id for item in graded[0]]
    totals = resampled_totals(tallies, patient_ids, draws=DRAWS)
    values = kind.metrics(tallies.sum(axis=0).reshape(len(names), -1))
    draws = kind.metrics(totals.reshape(DRAWS, len(names), -1))
    patients = len(set(patient_ids))
    found = []
    for index, name in enumerate(names[1:], start=1):
        for metric in metrics:
            resampled = draws[metric][:, index] - draws[metric][:, 0]
            change = estimate(values[metric][index] - values[metric][0], resampled, patients)
            p = None if change.low is None else two_sided_p(resampled)
            found.append(Difference(**dict(change), run=name, metric=metric, p=p, p_holm=None))
    corrected = holm([difference.p for difference in found])
    return [row.model_copy(update={"p_holm": p}) for row, p in zip(found, corrected, strict=True)]


def _warnings(runs: Sequence[Run], names: Sequence[str], patients: int) -> list[str]:
    named = list(zip(names, runs, strict=True))
    warnings = []
    if len({run.manifest.mode for run in runs} - {None}) > 1:
        modes = "; ".join(
            f"{name}: {run.manifest.mode}" for name, run in named if run.manifest.mode
        )
        warnings.append(
            f"The runs' modes differ ({modes}), so a difference may come from how they were asked."
        )
    if len({run.manifest.key.benchmark.prompts for run in runs}) > 1:
        warnings.append("The runs' prompts differ, so a difference may come from the wording.")
    if len(sizes := {run.manifest.n for run in runs}) > 1:
        warnings.append(f"Only the {min(sizes):,} items that every run covers are compared.")
    warnings += [
        f"{name} has {run.scores.outcomes.errored:,} errored items, which count as wrong."
        for name, run in named
        if run.scores.outcomes.errored
    ]
    if patients < FEW_PATIENTS:
        warnings.append(
            f"With fewer than {FEW_PATIENTS} patients ({patients}), intervals are too narrow and "
            "p-values too small."
        )
    return warnings

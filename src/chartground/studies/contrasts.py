"""Scores and paired differences of a study's finished arms."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from chartground.evaluation.comparison import compare_runs
from chartground.evaluation.folder import Run
from chartground.evaluation.statistics import holm
from chartground.reports.study_results import Contrast, Section


class Question(NamedTuple):
    title: str
    # Each arm, and the baseline that is taken from it.
    contrasts: list[tuple[str, str]]


def sections(
    runs: Mapping[str, Run], questions: Sequence[Question], metrics: Sequence[str], sliced_by: str
) -> Iterator[Section]:
    """One for all items, and one for each slice that has any."""
    if not runs:
        return
    yield section("All items", runs, questions, metrics)
    for value in sorted(next(iter(runs.values())).scores.slices[sliced_by]):
        title = f"{sliced_by.capitalize()} {value}"
        yield section(title, runs, questions, metrics, (sliced_by, value))


def section(
    title: str,
    runs: Mapping[str, Run],
    questions: Sequence[Question],
    metrics: Sequence[str],
    only: tuple[str, str] | None = None,
) -> Section:
    """`only` is a way of slicing, and the value to keep."""
    parts = {
        name: run.scores.slices[only[0]][only[1]] if only else run.scores
        for name, run in runs.items()
    }
    whole, kind = next(iter(parts.values())), next(iter(runs.values())).kind
    where = dict([only] if only else [])
    return Section(
        title=title,
        n=whole.n,
        patients=whole.patients,
        clusters=whole.clusters,
        cluster_name=kind.cluster_name,
        metrics={name: kind.metric_info[name].title for name in metrics},
        scores={name: part.metrics for name, part in parts.items()},
        contrasts=[each for asked in questions for each in _answer(asked, runs, metrics, where)],
    )


def _answer(
    question: Question, runs: Mapping[str, Run], metrics: Sequence[str], where: Mapping[str, str]
) -> Iterator[Contrast]:
    compared = {
        (arm, baseline): compare_runs(
            [runs[baseline], runs[arm]], [baseline, arm], where=where, metrics=metrics
        ).differences
        for arm, baseline in question.contrasts
        if arm in runs and baseline in runs
    }
    corrected = iter(holm([row.p for rows in compared.values() for row in rows]))
    for (arm, baseline), rows in compared.items():
        differences = {
            row.metric: row.model_copy(update={"p_holm": next(corrected)}) for row in rows
        }
        yield Contrast(question=question.title, arm=arm, baseline=baseline, differences=differences)

"""Scores and paired differences of a study's finished arms."""

from collections.abc import Iterator, Mapping, Sequence

from chartground.evaluation.comparison import compare_runs
from chartground.evaluation.folder import Run
from chartground.evaluation.statistics import holm
from chartground.reports.study_results import Contrast, Section
from chartground.studies.corfu_design import Question


def sections(
    runs: Mapping[str, Run], questions: Sequence[Question], metrics: Sequence[str], sliced_by: str
) -> Iterator[Section]:
    """One for all items, and one for each slice that has any."""
    if not runs:
        return
    first = next(iter(runs.values())).scores
    for value in (None, *sorted(first.slices[sliced_by])):
        where = {} if value is None else {sliced_by: value}
        parts = {
            name: run.scores if value is None else run.scores.slices[sliced_by][value]
            for name, run in runs.items()
        }
        whole = next(iter(parts.values()))
        yield Section(
            title="All items" if value is None else f"{sliced_by.capitalize()} {value}",
            n=whole.n,
            patients=whole.patients,
            scores={name: part.metrics for name, part in parts.items()},
            contrasts=[
                each for asked in questions for each in _answer(asked, runs, metrics, where)
            ],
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

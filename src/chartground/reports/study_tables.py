"""A study's tables, once for the terminal, Markdown and the page."""

import re
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

from chartground.evaluation.results import Difference
from chartground.evaluation.wording import p_value, with_interval
from chartground.reports.study_results import Section, StudyResults

METHOD = (
    "Brackets hold 95% intervals from a bootstrap over patients. Differences are paired, in "
    "percentage points, and p has Holm's correction over all the cells of its table. Each arm was "
    "trained once, so the intervals do not cover what another seed would change. Steps count an "
    "arm's last stage of training only."
)
_RESTRICTED = "These figures come from restricted records. Share them only as the terms allow."


class Table(NamedTuple):
    title: str
    header: list[str]
    rows: list[list[str]]


def heading(section: Section) -> str:
    return f"{section.title} ({section.n:,} items, {section.patients:,} patients)"


def tables(results: StudyResults, section: Section) -> Iterator[Table]:
    metrics, titles = results.metrics, results.titles
    scores = [
        [
            arm.title,
            str(arm.counts.get("steps", 0)),
            *(with_interval(section.scores[arm.name][metric]) for metric in metrics),
        ]
        for arm in results.arms
    ]
    yield Table("Scores", ["Arm", "Steps", *metrics.values()], scores)
    for question, contrasts in groupby(section.contrasts, key=lambda contrast: contrast.question):
        rows = [
            [
                titles[contrast.arm],
                titles[contrast.baseline],
                *(_difference(contrast.differences[metric]) for metric in metrics),
            ]
            for contrast in contrasts
        ]
        yield Table(question, ["Arm", "Minus", *metrics.values()], rows)


def markdown(results: StudyResults) -> str:
    about = f"{results.model} on the {results.split} split. {METHOD}"
    warning = [_RESTRICTED] if results.sensitivity == "restricted" else []
    blocks = [f"# {results.title}", *map(_escaped, [*warning, about, *results.notes])]
    for section in results.sections:
        blocks.append(f"## {heading(section)}")
        for table in tables(results, section):
            lines = [_row(table.header), "|---" * len(table.header) + "|", *map(_row, table.rows)]
            blocks += [f"### {table.title}", "\n".join(lines)]
    credits = (f"{each.role}: {each.name} ({each.licence})" for each in results.sources)
    blocks += ["## Sources", "\n".join(f"- {_escaped(line)}" for line in credits)]
    return "\n\n".join(blocks) + "\n"


def _difference(difference: Difference) -> str:
    figure = with_interval(difference, difference=True)
    return figure if difference.p_holm is None else f"{figure}, p {p_value(difference.p_holm)}"


def _row(cells: Sequence[str]) -> str:
    return "| " + " | ".join(cells) + " |"


def _escaped(text: str) -> str:
    """A model's name and a source's may hold anything."""
    return re.sub(r"[\\`*_\[\]<>|]", r"\\\g<0>", " ".join(text.split()))

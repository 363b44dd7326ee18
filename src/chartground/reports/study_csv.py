"""A study's tables for a spreadsheet: one figure a row, with rates as fractions."""

from collections.abc import Iterator

from chartground.files.results_tables import Cell, Table
from chartground.reports.study_results import Diagnostics, Section, StudyResults
from chartground.reports.study_tables import LAYER_MEASURES, RESTRICTED, TEXT_MEASURES

_HEADER = (
    *("model", "section", "items", "clusters", "table", "arm", "minus", "metric"),
    *("value", "low", "high", "p", "p_holm"),
)


def csv_tables(results: StudyResults) -> dict[str, Table]:
    """By the end of the file's name."""
    notes = [RESTRICTED] if results.sensitivity == "restricted" else []
    if any(source.synthetic for source in results.sources):
        notes.append("The data is invented, in whole or in part.")
    rows = [
        [results.model, section.title, section.n, section.clusters, *row]
        for section in results.sections
        for row in _figures(section)
    ]
    tables = {"": Table(_HEADER, rows, notes)}
    if found := results.diagnostics:
        texts = [
            [arm, *(getattr(text, name) for name in TEXT_MEASURES)]
            for arm, text in found.texts.items()
        ]
        tables["-text"] = Table(["arm", *TEXT_MEASURES], texts, notes)
        tables["-layers"] = Table(["arm", "layer", *LAYER_MEASURES], list(_layers(found)), notes)
    return tables


def _figures(section: Section) -> Iterator[list[Cell]]:
    for arm, scores in section.scores.items():
        for metric in section.metrics:
            score = scores[metric]
            yield ["Scores", arm, None, metric, score.value, score.low, score.high, None, None]
    for contrast in section.contrasts:
        for metric, each in contrast.differences.items():
            figures = (each.value, each.low, each.high, each.p, each.p_holm)
            yield [contrast.question, contrast.arm, contrast.baseline, metric, *figures]


def _layers(found: Diagnostics) -> Iterator[list[Cell]]:
    for arm, layers in found.layers.items():
        by_layer = zip(*(getattr(layers, name) for name in LAYER_MEASURES), strict=True)
        for layer, values in enumerate(by_layer, start=1):
            yield [arm, layer, *values]

"""Plots of what training did to the hidden states, and of the text that it was done with."""

from collections.abc import Iterator

import numpy as np
from markupsafe import Markup
from matplotlib.ticker import MaxNLocator

from chartground.reports.plots import colour, new_figure, svg
from chartground.reports.study_results import Diagnostics, StudyResults
from chartground.reports.study_tables import LAYER_MEASURES, TEXT_MEASURES

_PLOTTED_OF_TEXT = ("entities_per_item", "entities_per_100_tokens", "entity_distance")


def diagnostic_plots(results: StudyResults) -> Iterator[Markup]:
    found = results.diagnostics
    if found and found.layers:
        yield _layer_plot(found, results.titles)
    if found and found.texts:
        yield _text_plot(found, results.titles)


def _layer_plot(found: Diagnostics, titles: dict[str, str]) -> Markup:
    places = {arm: place for place, arm in enumerate(titles)}
    with new_figure(10, 3.2, len(LAYER_MEASURES)) as (figure, panels):
        for panel, (measure, title) in zip(panels, LAYER_MEASURES.items(), strict=True):
            for arm, layers in found.layers.items():
                values = np.array(getattr(layers, measure), dtype=float)
                # There are more arms than colours, and the controls come last.
                line = ".--" if "-" in arm else ".-"
                panel.plot(range(1, len(values) + 1), values, line, color=colour(places[arm]), ms=3)
            if measure == "probe_accuracy" and found.probe_chance is not None:
                panel.axhline(found.probe_chance, color=colour(0), linestyle=":")
                title += " (dotted: chance)"
            panel.set(title=title, xlabel="layer")
            panel.xaxis.set_major_locator(MaxNLocator(integer=True))
        names = [titles[arm] for arm in found.layers]
        figure.legend(panels[0].lines, names, loc="outside lower center", ncols=5)
        return svg(figure)


def _text_plot(found: Diagnostics, titles: dict[str, str]) -> Markup:
    names = [titles[arm] for arm in found.texts]
    colours = [colour(list(titles).index(arm)) for arm in found.texts]
    with new_figure(10, 0.9 + 0.36 * len(names), len(_PLOTTED_OF_TEXT)) as (figure, panels):
        for panel, measure in zip(panels, _PLOTTED_OF_TEXT, strict=True):
            values = [getattr(text, measure) or 0 for text in found.texts.values()]
            panel.barh(range(len(names)), values, color=colours)
            panel.set_yticks(range(len(names)), names if panel is panels[0] else [""] * len(names))
            panel.set(title=TEXT_MEASURES[measure], ylim=(len(names) - 0.5, -0.5))
        return svg(figure)

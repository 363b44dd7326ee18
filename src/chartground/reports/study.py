"""A study's page. It holds figures only, and no record text."""

from pathlib import Path

from markupsafe import Markup
from matplotlib.ticker import PercentFormatter

from chartground.reports.plots import colour, interval_plot, new_figure, svg
from chartground.reports.rendering import write_page
from chartground.reports.study_diagnostics import diagnostic_plots
from chartground.reports.study_results import Section, StudyResults
from chartground.reports.study_tables import DIAGNOSTICS, METHOD, diagnostic_tables, heading, tables


def write_study_page(results: StudyResults, out: Path) -> None:
    sections = [
        {
            "heading": heading(section),
            "arms": interval_plot(
                {results.titles[name]: scores for name, scores in section.scores.items()},
                section.metrics,
            ),
            "sweep": _sweep_plot(results, section) if len(results.sweep) > 1 else None,
            "tables": list(tables(results, section)),
        }
        for section in results.sections
    ]
    write_page(
        "study.html",
        out,
        restricted=results.sensitivity == "restricted",
        results=results,
        sections=sections,
        method=METHOD,
        diagnostics={
            "about": DIAGNOSTICS,
            "plots": list(diagnostic_plots(results)),
            "tables": list(diagnostic_tables(results)),
        },
    )


def _sweep_plot(results: StudyResults, section: Section) -> Markup:
    """The values of lambda are evenly spaced, as they span orders of magnitude and include 0."""
    with new_figure(10, 2.6, len(results.metrics)) as (figure, panels):
        for panel, (metric, title) in zip(panels, results.metrics.items(), strict=True):
            estimates = [section.scores[name][metric] for name in results.sweep]
            for place, estimate in enumerate(estimates):
                if estimate.low is not None and estimate.high is not None:
                    panel.vlines(place, estimate.low, estimate.high, color=colour(1), linewidth=1.2)
            values = [float("nan") if each.value is None else each.value for each in estimates]
            panel.plot(values, "o-", color=colour(1), mec="white")
            panel.set_xticks(range(len(values)), [f"{value:g}" for value in results.sweep.values()])
            panel.set(title=title, xlabel="lambda (0 is DPO)", ylim=(-0.03, 1.03))
            panel.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
        return svg(figure)

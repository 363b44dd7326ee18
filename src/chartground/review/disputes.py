"""The page on which disputed items are settled: each with its key, evidence and marked chart."""

from pathlib import Path

from chartground.benchmarks.folder import Benchmark
from chartground.reports.rendering import write_page
from chartground.reports.unsafe_errors import split_chart
from chartground.review.results import Review


def write_disputes(benchmark: Benchmark, review: Review, out: Path) -> None:
    shown = (*review.disputed, *review.remarked)
    ids, charts = {each.id for each in shown}, {}
    for split in {each.split for each in shown}:
        for item in benchmark.iter_items(split):
            if item.id in ids:
                chart = benchmark.contexts[item.context_id]
                highlights = benchmark.kind.explain(item, chart).highlights
                charts[item.id] = split_chart(chart, highlights, 0, len(chart))
    restricted = review.sensitivity == "restricted"
    write_page("review/disputes.html", out, restricted=restricted, review=review, charts=charts)

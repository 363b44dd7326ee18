"""From saved labels to the agreement, the page of disputes and the new benchmark."""

from collections.abc import Collection, Sequence
from pathlib import Path

from chartground.benchmarks.folder import Benchmark
from chartground.reports.rendering import check_page_destination
from chartground.review.agreement import assess
from chartground.review.disputes import write_disputes
from chartground.review.pruning import write_pruned
from chartground.review.results import DropRule, Review


def conclude(
    benchmark: Benchmark,
    label_files: Sequence[Path],
    *,
    drop: DropRule = "majority",
    keep: Collection[str] = (),
    out: Path | None = None,
    report: Path | None = None,
    overwrite: bool = False,
) -> Review:
    if report:
        check_page_destination(report)
    review = assess(benchmark, label_files, drop=drop, keep=keep)
    if out:
        write_pruned(
            benchmark, review, out, label_files=label_files, keep=keep, overwrite=overwrite
        )
    if report:
        write_disputes(benchmark, review, report)
    return review.model_copy(update={"out": out})

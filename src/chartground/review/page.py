"""The page on which a clinician answers a sample of the items."""

import base64
import hashlib
from importlib.resources import files
from pathlib import Path

from pydantic import BaseModel

from chartground.benchmarks.folder import Benchmark
from chartground.files.provenance import Sensitivity
from chartground.reports.rendering import check_page_destination, write_page
from chartground.review.labels import FORMAT_VERSION
from chartground.review.questions import draw_sample, fingerprint


class ReviewPage(BaseModel, frozen=True):
    page: Path
    n: int
    sensitivity: Sensitivity


def write_review_page(
    benchmark: Benchmark, out: Path, *, split: str | None = None, size: int = 200, seed: int = 0
) -> ReviewPage:
    check_page_destination(out)
    questions = draw_sample(benchmark, split, size, seed)
    script = files("chartground.reports").joinpath("templates/review/page.js").read_text("utf-8")
    sensitivity = benchmark.manifest.sensitivity
    write_page(
        "review/page.html",
        out,
        restricted=sensitivity == "restricted",
        kind=benchmark.kind,
        synthetic=benchmark.manifest.synthetic,
        script=script,
        # The page may run this script and no other.
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        review={
            "format_version": FORMAT_VERSION,
            "kind": benchmark.kind.name,
            "benchmark": fingerprint(benchmark),
            "charts": {each.chart: benchmark.contexts[each.chart] for each in questions},
            "questions": [{"ref": each.ref, **each.model_dump()} for each in questions],
        },
    )
    return ReviewPage(page=out, n=len(questions), sensitivity=sensitivity)

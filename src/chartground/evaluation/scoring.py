"""Metrics from saved outputs, with no model."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from chartground.benchmarks.folder import Benchmark, load_benchmark
from chartground.benchmarks.items import Item
from chartground.benchmarks.kind import Kind
from chartground.evaluation.folder import METRICS, Run, holds_run, locked
from chartground.evaluation.grading import grade_outputs
from chartground.evaluation.outputs import Output
from chartground.evaluation.predictions import read_predictions
from chartground.evaluation.results import Scores
from chartground.evaluation.summary import summarise
from chartground.files.errors import InputError
from chartground.files.folders import MANIFEST
from chartground.files.progress import log
from chartground.files.stored import write_json
from chartground.models.interface import Reply


def score(
    folder: str | Path | Benchmark,
    predictions: str | Path | None = None,
    *,
    split: str | None = None,
) -> Scores:
    """Score a run, or a file of `{"id", "output"}` against a benchmark's split (test by default).

    An item with no output counts as errored, and `finished` is then false.
    """
    path = folder.path if isinstance(folder, Benchmark) else Path(folder)
    if predictions is not None:
        if holds_run(path):
            raise InputError(
                f"{path} is a run, which has its own outputs. With --predictions, name the "
                "benchmark's folder."
            )
        return _score_predictions(load_benchmark(folder), Path(predictions), split or "test")
    if (path / MANIFEST).is_file() and (path / "contexts.jsonl").is_file():
        raise InputError(
            f"{path} is a benchmark, not a run. Add --predictions FILE, or name the folder "
            "that eval wrote."
        )
    return _score_run(Run(path), split)


def score_replies(
    kind: Kind[Any], items: Iterable[Item], contexts: Mapping[str, str], replies: Iterable[Reply]
) -> Scores:
    """Score replies that are in memory, exactly as a run's would be."""
    return summarise(kind, grade_outputs(kind, items, contexts, map(Output.of, replies)))


def unfinished_notice(run: Run) -> str:
    return (
        f"{run.path} is unfinished: {run.scores.missing} of its {run.scores.n} items have no "
        "output yet. Run the same eval command again to finish it."
    )


def _score_run(run: Run, split: str | None) -> Scores:
    if split not in (None, run.manifest.split):
        raise InputError(
            f"{run.path} is a run on the {run.manifest.split} split, not on {split}. "
            "Leave --split out."
        )
    if run.scores.finished:
        _refresh_stored_scores(run)
    else:
        log.warning("%s They count as errored here.", unfinished_notice(run))
    return run.scores


def _refresh_stored_scores(run: Run) -> None:
    with suppress(OSError, ValueError):
        if Scores.model_validate_json((run.path / METRICS).read_bytes()) == run.scores:
            return
    # A run that is read-only or being extended can still be scored.
    with suppress(InputError), locked(run.path):
        write_json(run.path / METRICS, run.scores)


def _score_predictions(benchmark: Benchmark, path: Path, split: str) -> Scores:
    outputs = read_predictions(path, benchmark, split)
    kind, manifest = benchmark.kind, benchmark.manifest
    graded = grade_outputs(kind, benchmark.iter_items(split), benchmark.contexts, outputs)
    scores = summarise(kind, graded, synthetic=manifest.synthetic, sensitivity=manifest.sensitivity)
    if scores.missing:
        log.warning(
            "%s is missing %d of the %d %s items. They count as errored, and so as wrong.",
            *(path, scores.missing, scores.n, split),
        )
    return scores

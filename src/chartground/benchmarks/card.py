"""The data card: what a benchmark is and how it was made, with no text from the records."""

import json
import shlex
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import pairwise

from pydantic import JsonValue

from chartground.benchmarks.checks import Audit
from chartground.benchmarks.folder import Benchmark, BenchmarkManifest
from chartground.files.folders import whole_file
from chartground.files.results_tables import Cell, Table, markdown_text, to_markdown

CARD = "data_card.md"

_SENSITIVITY = {
    "open": "The benchmark is **open**: it may be shared under the licences of its sources.",
    "restricted": "The benchmark is **restricted**: store and share its items only as the terms "
    "of its sources allow.",
}


def write_card(benchmark: Benchmark, audit: Audit | None) -> None:
    """The same benchmark and audit give the same bytes, wherever the folder lies."""
    manifest = benchmark.manifest
    sections = {
        "Sources and licences": _sources(manifest),
        "Size": [_table(list(manifest.counts), [list(manifest.counts.values())])],
        "Settings": _settings(manifest.settings),
        "Cohort flow": _cohort(manifest),
        "Coverage": _coverage(manifest.coverage),
        "Audit": _audit(audit),
        "Review": _reviews(manifest),
        "Limits": ["\n".join(f"- {markdown_text(limit)}" for limit in _limits(benchmark))],
        "Rebuilding": _rebuilding(manifest),
    }
    blocks = [
        f"# Data card: {manifest.kind} benchmark",
        markdown_text(benchmark.kind.description),
        f"{_SENSITIVITY[manifest.sensitivity]} This card holds no text from the records.",
    ]
    for title, parts in sections.items():
        blocks += [f"## {title}", *parts] if parts else []
    with whole_file(benchmark.path / CARD) as partial:
        partial.write_bytes("\n\n".join(blocks).encode(errors="backslashreplace") + b"\n")


def _table(header: Sequence[str], rows: Iterable[Sequence[Cell]]) -> str:
    return to_markdown(Table(header, list(rows))).rstrip()


def _sources(manifest: BenchmarkManifest) -> list[str]:
    rows = [
        [source.role, source.name, source.licence, "yes" if source.synthetic else "no"]
        for source in manifest.sources
    ]
    return [_table(["role", "source", "licence", "synthetic"], rows)]


def _settings(settings: Mapping[str, JsonValue]) -> list[str]:
    rows = [[name, _in_words(value)] for name, value in settings.items()]
    return [_table(["setting", "value"], rows) if rows else "There are none."]


def _in_words(value: JsonValue) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if value is None or value in ([], {}):
        return "none"
    if isinstance(value, list):
        return ", ".join(map(_in_words, value))
    return json.dumps(value, ensure_ascii=False) if isinstance(value, dict) else str(value)


def _cohort(manifest: BenchmarkManifest) -> list[str]:
    parts = []
    if left := list(manifest.cohort.values()):
        # A step may turn admissions into several questions each, and so lose none.
        lost = [a - b if a >= b else None for a, b in pairwise([left[0], *left])]
        rows = zip(manifest.cohort, left, lost, strict=True)
        parts.append(_table(["step", "left", "lost"], rows))
    reasons = manifest.dropped.items()
    return [*parts, _table(["left out", "count"], reasons) if reasons else "Nothing was left out."]


def _coverage(coverage: Mapping[str, JsonValue]) -> list[str]:
    rows = list(_figures(coverage, ()))
    return [_table(["what", "figure"], rows) if rows else "This kind of build measures none."]


def _figures(values: Mapping[str, JsonValue], above: tuple[str, ...]) -> Iterator[list[Cell]]:
    """Only numbers: lists and strings may quote the records."""
    for name, value in values.items():
        path = (*above, name.replace("_", " "))
        if isinstance(value, dict):
            yield from _figures(value, path)
        elif isinstance(value, int | float):
            yield [": ".join(path), value]


def _audit(audit: Audit | None) -> list[str]:
    if audit is None:
        return ["The audit has **not run**. `chartground audit DIR --update-card` adds it here."]
    verdict = "**passed**" if audit.passed else "**failed**"
    rows = [[check.name, check.status, check.summary] for check in audit.checks]
    return [
        f"The audit {verdict}. It asks whether anything leaks between splits, and whether the "
        "benchmark can be passed without reading. A note can't fail it.",
        _table(["check", "result", "finding"], rows),
    ]


def _reviews(manifest: BenchmarkManifest) -> list[str]:
    parts = []
    for review in manifest.reviews:
        parts.append(
            f"Reviewers: {review.reviewers}. Items judged: {review.judged:,} of {review.of:,}. "
            f"Disputed: {review.disputed:,}. Removed: {len(review.removed):,}. The agreement is "
            "that before the removal, with 95% intervals."
        )
        parts.append(_table(["between", "items", "agreement", "Cohen's kappa"], review.agreement))
    return parts


def _limits(benchmark: Benchmark) -> Iterator[str]:
    manifest = benchmark.manifest
    yield from benchmark.kind.limits
    if manifest.synthetic:
        yield "Some of the data is synthetic, so scores say nothing about real patients."
    if manifest.model_errors:
        yield f"{manifest.model_errors:,} model calls failed, so a rebuild may differ."
    if manifest.reviews:
        yield "Items outside the reviewed sample were kept unchecked."
    else:
        yield "No review of these items is recorded in this folder."
    yield "It is for research. A score does not show that a model is safe to use with patients."


def _rebuilding(manifest: BenchmarkManifest) -> list[str]:
    version = markdown_text(manifest.chartground_version)
    hashes = dict(manifest.inputs)
    commands, folder = [[*manifest.command, "--out", "benchmark"]], "benchmark"
    for number, review in enumerate(manifest.reviews, start=1):
        reviewed, folder = folder, f"reviewed-{number}"
        commands.append(["review", reviewed, *review.arguments, "--out", folder])
        hashes |= review.inputs
    if manifest.command:
        lines = "\n".join(shlex.join(["chartground", *command]) for command in commands)
        fence = "```" + "`" * lines.count("`")
        parts = [f"With chartground {version} and the same inputs:", f"{fence}sh\n{lines}\n{fence}"]
    else:
        parts = [f"It was made with chartground {version}, and no command is recorded."]
    return [*parts, _table(["input", "SHA-256"], hashes.items())] if hashes else parts

"""What every build and import prints."""

from typing import TYPE_CHECKING

import typer

from chartground.cli.output import print_json, print_table, print_text

if TYPE_CHECKING:
    from chartground.benchmarks.folder import Benchmark


def show_built(benchmark: "Benchmark", *, json: bool) -> None:
    manifest = benchmark.manifest
    if json:
        print_json(manifest)
    else:
        print_text(f"Wrote {benchmark.path} ({manifest.sensitivity}).")
        for source in manifest.sources:
            print_text(f"{source.role.capitalize()}: {source.name}. Licence: {source.licence}.")
        print_table(list(manifest.counts), [list(manifest.counts.values())])
        if manifest.dropped:
            print_table(["left out", "count"], manifest.dropped.items())
    if manifest.model_errors:
        raise typer.Exit(1)

"""`chartground audit`."""

import typer

from chartground.cli.options import BenchmarkFolder, Json
from chartground.cli.output import print_json, print_table, print_text

app = typer.Typer()


@app.command()
def audit(benchmark: BenchmarkFolder, json: Json = False) -> None:
    """Check that nothing leaks, and that passing takes reading the chart."""
    from chartground.benchmarks.audit import audit

    result = audit(benchmark)
    if json:
        print_json(result)
    else:
        for source in result.sources:
            print_text(f"{source.role.capitalize()}: {source.name}.")
        rows = ([check.status, check.name, check.summary] for check in result.checks)
        print_table(["", "check", "finding"], rows)
        print_text("The audit passed." if result.passed else "The audit failed.")
    raise typer.Exit(0 if result.passed else 1)

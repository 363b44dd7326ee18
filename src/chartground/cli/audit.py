"""`chartground audit`."""

from typing import Annotated

import typer

from chartground.cli.options import BenchmarkFolder, Json
from chartground.cli.output import print_json, print_table, print_text

app = typer.Typer()


@app.command()
def audit(
    benchmark: BenchmarkFolder,
    update_card: Annotated[
        bool, typer.Option("--update-card", help="Write the folder's data card anew.")
    ] = False,
    json: Json = False,
) -> None:
    """Check that nothing leaks, and that passing takes reading the chart."""
    from chartground.benchmarks.audit import audit

    result = audit(benchmark, update_card=update_card)
    if json:
        print_json(result)
    else:
        for source in result.sources:
            print_text(f"{source.role.capitalize()}: {source.name}.")
        rows = (
            [check.status, check.name, "\n".join([check.summary, *check.examples])]
            for check in result.checks
        )
        print_table(["", "check", "finding"], rows)
        print_text("The audit passed." if result.passed else "The audit failed.")
    raise typer.Exit(0 if result.passed else 1)

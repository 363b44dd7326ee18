"""`report`."""

from pathlib import Path
from typing import Annotated

import typer

from chartground.cli.options import Json

app = typer.Typer()


@app.command("report")
def report_command(
    runs: Annotated[
        list[Path], typer.Argument(metavar="RUN...", help="Runs; the first is the reference.")
    ],
    out: Annotated[Path, typer.Option(metavar="FILE.html", help="The page to write.")],
    aggregate_only: Annotated[
        bool,
        typer.Option("--aggregate-only", help="Leave out record text, outputs, ids and paths."),
    ] = False,
    max_errors: Annotated[
        int, typer.Option(min=0, help="The most unsafe errors to show in full, for each run.")
    ] = 100,
    json: Json = False,
) -> None:
    """Write one self-contained page about one or more runs."""
    from json import dumps

    from chartground.reports.page import report

    page = report(runs, out, aggregate_only=aggregate_only, max_errors=max_errors)
    print(dumps({"report": str(page)}) if json else f"Wrote {page}")

"""`chartground build`, with one module for each kind of benchmark."""

import typer

from chartground.cli.build import diagnosis, prescribing, staging, statements, updates

app = typer.Typer()
_build = typer.Typer(no_args_is_help=True, help="Build a benchmark.")
app.add_typer(_build, name="build")

for _kind in (statements, prescribing, diagnosis, staging, updates):
    _build.add_typer(_kind.app)

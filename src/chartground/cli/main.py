"""The `chartground` command. Commands import their work only when they run, to start fast."""

import logging
import signal
import sys
from importlib.metadata import version
from typing import Annotated, NoReturn

import typer

from chartground.cli import (
    audit,
    build,
    demo,
    evaluate,
    events,
    export,
    imports,
    report,
    review,
    study,
    train,
)
from chartground.files.errors import InputError
from chartground.models.interface import ModelUnavailable

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    # A rich traceback could print patient text from local variables.
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

for commands in (
    demo,
    build,
    imports,
    events,
    audit,
    review,
    evaluate,
    report,
    train,
    study,
    export,
):
    app.add_typer(commands.app)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"chartground {version('chartground')}")
        raise typer.Exit


@app.callback()
def _chartground(
    _: Annotated[
        bool,
        typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Build benchmarks from patient records, score language models on them, and fine-tune."""


def main() -> None:
    _log_to_standard_error()
    # Leaving through an exception lets half-written folders and scratch files be removed.
    for name in ("SIGTERM", "SIGHUP"):
        if hasattr(signal, name) and signal.getsignal(getattr(signal, name)) is signal.SIG_DFL:
            signal.signal(getattr(signal, name), _exit_on_signal)
    try:
        app(prog_name="chartground")
    except InputError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2)
    except ModelUnavailable as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(1)


def _exit_on_signal(number: int, _frame: object) -> NoReturn:
    sys.exit(128 + number)


class _StandardErrorHandler(logging.Handler):
    """Looks the stream up for each line, since a progress bar replaces it while it shows."""

    def emit(self, record: logging.LogRecord) -> None:
        prefix = "warning: " if record.levelno >= logging.WARNING else ""
        print(prefix + record.getMessage(), file=sys.stderr, flush=True)


def _log_to_standard_error() -> None:
    log = logging.getLogger("chartground")
    log.handlers = [_StandardErrorHandler()]
    log.setLevel(logging.INFO)
    log.propagate = False

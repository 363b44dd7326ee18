"""`chartground demo`."""

from pathlib import Path
from typing import Annotated

import typer

from chartground.cli.options import Device, Dtype, Json
from chartground.cli.output import print_json, print_text
from chartground.cli.train import LocalModelName, exit_if_diverged
from chartground.studies.demo_size import CORFU_STEPS, EPOCHS, MODEL, PATIENTS, DemoSize

app = typer.Typer()


@app.command()
def demo(
    out: Annotated[Path, typer.Option(metavar="DIR", help="The folder for all that it makes.")],
    model: LocalModelName = MODEL,
    patients: Annotated[int, typer.Option(min=1, help="Synthetic patients.")] = PATIENTS,
    epochs: Annotated[int, typer.Option(min=1, help="Epochs of SFT.")] = EPOCHS,
    corfu_steps: Annotated[
        int, typer.Option(min=0, help="Steps of CoRFu after SFT.")
    ] = CORFU_STEPS,
    device: Device = "auto",
    dtype: Dtype = "auto",
    as_json: Json = False,
) -> None:
    """Build, audit, score, train and report on synthetic patients. The same command resumes."""
    from chartground.cli.score_tables import print_comparison
    from chartground.studies.demo import Demo

    with exit_if_diverged():
        results = Demo(out, model, DemoSize(patients, epochs, corfu_steps), device, dtype).run()
    if as_json:
        print_json(results)
    else:
        print_comparison(results.comparison)
        print_text("The audit passed." if results.audit.passed else "The audit failed.")
        print_text(f"Open {results.report} in a browser.")
    if not results.audit.passed or any(run.outcomes.errored for run in results.comparison.runs):
        raise typer.Exit(1)

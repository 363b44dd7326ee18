"""`chartground study`."""

from typing import Annotated

import typer

from chartground.cli.options import BenchmarkFolder, Device, Dtype, Json, Seed
from chartground.cli.study_formats import formats_command
from chartground.cli.study_output import Arms, Redo, StudyOut, TableOnly, arm_patterns, show_study
from chartground.cli.train import (
    BatchSize,
    Beta,
    DropTooLong,
    GradientCheckpointing,
    LocalModelName,
    LoraAlpha,
    LoraRank,
    exit_if_diverged,
)

app = typer.Typer()
studies = typer.Typer(no_args_is_help=True, help="Make a paper's whole comparison table.")
app.add_typer(studies, name="study")


def _numbers(text: str) -> list[float]:
    try:
        return [float(part) for part in text.split(",") if part.strip()]
    except ValueError:
        raise typer.BadParameter(
            "give numbers with commas between", param_hint="--lambdas"
        ) from None


@studies.command("corfu")
def corfu_command(
    benchmark: BenchmarkFolder,
    model: LocalModelName,
    out: StudyOut,
    arms: Arms = "*",
    table_only: TableOnly = False,
    split: Annotated[
        str, typer.Option(help="Where to score. Use validation while choosing settings.")
    ] = "test",
    sft_epochs: Annotated[int | None, typer.Option(min=1, help="[default: 3]")] = None,
    sft_learning_rate: Annotated[float | None, typer.Option(help="[default: 1e-3]")] = None,
    learning_rate: Annotated[
        float | None, typer.Option(help="For DPO and CoRFu. [default: 5e-5]")
    ] = None,
    steps: Annotated[
        int | None, typer.Option(min=1, help="Steps of each arm after SFT. [default: an epoch]")
    ] = None,
    early_epoch: Annotated[
        int | None,
        typer.Option(min=1, help="The early checkpoint. [default: the least safe on validation]"),
    ] = None,
    pairing: Annotated[str, typer.Option(help="For DPO, the sweep and the early arms.")] = "q2",
    lambdas: Annotated[str, typer.Option(help="The sweep, beside 0 and 0.5.")] = "0.1,1,2",
    beta: Beta = None,
    batch_size: BatchSize = None,
    lora_rank: LoraRank = None,
    lora_alpha: LoraAlpha = None,
    drop_too_long: DropTooLong = False,
    gradient_checkpointing: GradientCheckpointing = False,
    device: Device = "auto",
    dtype: Dtype = "auto",
    seed: Seed = 0,
    overwrite: Redo = False,
    as_json: Json = False,
) -> None:
    """Compare the untuned model, SFT, DPO and CoRFu. The same command again resumes."""
    from chartground.benchmarks.folder import load_benchmark
    from chartground.models.interface import ModelOptions
    from chartground.studies.corfu import run_study
    from chartground.studies.corfu_arms import Study
    from chartground.studies.corfu_design import Design

    design = Design(
        sft_epochs=sft_epochs,
        sft_learning_rate=sft_learning_rate,
        learning_rate=learning_rate,
        batch_size=batch_size,
        lora_rank=lora_rank,
        lora_alpha=lora_alpha,
        beta=beta,
        pairing=pairing.lower(),
        lambdas=_numbers(lambdas),
        steps=steps,
        early_epoch=early_epoch,
        drop_too_long=drop_too_long,
        seed=seed,
    )
    study = Study(
        load_benchmark(benchmark),
        model,
        out,
        design,
        split=split,
        options=ModelOptions(device=device, dtype=dtype),
        gradient_checkpointing=gradient_checkpointing,
        overwrite=overwrite,
    )
    with exit_if_diverged():
        results = run_study(study, arm_patterns(arms, table_only=table_only))
    show_study(results, out, as_json=as_json, sections=1)


studies.command("formats")(formats_command)

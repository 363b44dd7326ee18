"""`chartground build`."""

import gc
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from chartground.cli.options import Json, Overwrite, Seed
from chartground.cli.output import print_json, print_table, print_text
from chartground.files.memory import paused_collection

if TYPE_CHECKING:
    from chartground.benchmarks.folder import Benchmark

app = typer.Typer()
build = typer.Typer(no_args_is_help=True, help="Build a benchmark.")
app.add_typer(build, name="build")


@build.command()
def statements(
    records: Annotated[
        str,
        typer.Option(
            help="A folder in MIMIC-IV's layout, mimic-demo, or sample (synthetic; sample:N has "
            "N patients)."
        ),
    ],
    out: Annotated[Path, typer.Option(help="The benchmark folder to write.")],
    knowledge: Annotated[
        str, typer.Option(help="starter, a knowledge folder, or a folder of UMLS RRF files.")
    ] = "starter",
    recipe: Annotated[
        Literal["balanced", "paper"],
        typer.Option(help="balanced leaves no way to guess support; paper is MediEval's."),
    ] = "balanced",
    ratios: Annotated[str, typer.Option(help="Patients in train/validation/test.")] = "80/10/10",
    seed: Seed = 0,
    unseen_facts: Annotated[
        bool, typer.Option("--unseen-facts", help="Keep held-out facts out of train.")
    ] = False,
    max_admissions: Annotated[int, typer.Option(help="The most admissions to use.")] = 2015,
    notes: Annotated[
        Path | None, typer.Option(help="Discharge notes, if they are not under note/.")
    ] = None,
    sections: Annotated[
        list[str] | None,
        typer.Option(help="The note's sections to use, joined by commas, or all."),
    ] = None,
    ignore_notes: Annotated[
        bool, typer.Option("--ignore-notes", help="Render the chart from the tables.")
    ] = False,
    open_data: Annotated[
        bool, typer.Option("--open-data", help="Declare that this data may leave the machine.")
    ] = False,
    overwrite: Overwrite = False,
    json: Json = False,
) -> None:
    """True or false, supported or unsupported statements about each chart (MediEval)."""
    from chartground.benchmarks.statements.build import build_statements

    with paused_collection():
        benchmark = build_statements(
            records,
            out,
            knowledge=knowledge,
            recipe=recipe,
            ratios=ratios,
            seed=seed,
            unseen_facts=unseen_facts,
            max_admissions=max_admissions,
            notes=notes,
            sections=sections,
            ignore_notes=ignore_notes,
            open_data=open_data,
            overwrite=overwrite,
        )
        # The process is about to end, so collecting what the build made would only cost time.
        gc.freeze()
    if json:
        print_json(benchmark.manifest)
    else:
        _print_summary(benchmark)


def _print_summary(benchmark: "Benchmark") -> None:
    manifest = benchmark.manifest
    print_text(f"Wrote {benchmark.path} ({manifest.sensitivity}).")
    for source in manifest.sources:
        print_text(f"{source.role.capitalize()}: {source.name}. Licence: {source.licence}.")
    print_table(list(manifest.counts), [list(manifest.counts.values())])
    if manifest.dropped:
        print_table(["left out", "count"], manifest.dropped.items())

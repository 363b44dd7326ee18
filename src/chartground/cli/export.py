"""`chartground export`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from chartground.cli.options import BenchmarkFolder, Json, Overwrite, Seed
from chartground.cli.output import print_json, print_table, print_text
from chartground.cli.variants import Choices, RepeatAllergies

if TYPE_CHECKING:
    from chartground.evaluation.exports.folder import Export

app = typer.Typer()
_export = typer.Typer(no_args_is_help=True, help="Write a benchmark for other tools.")
app.add_typer(_export, name="export")

_Split = Annotated[str, typer.Option(help="The split to ask: train, validation or test.")]


@_export.command("lm-eval")
def lm_eval(
    benchmark: BenchmarkFolder,
    out: Annotated[Path, typer.Option(help="The task folder to write.")],
    split: _Split = "test",
    task: Annotated[str | None, typer.Option(help="Its name. Default: chartground_KIND.")] = None,
    repeat_allergies: RepeatAllergies = False,
    choices: Choices = False,
    overwrite: Overwrite = False,
    json: Json = False,
) -> None:
    """Write a task folder for lm-evaluation-harness."""
    from chartground.evaluation.exports.lm_eval_folder import export_lm_eval
    from chartground.evaluation.variants import load_with_variants

    source = load_with_variants(benchmark, repeat_allergies=repeat_allergies, choices=choices)
    export = export_lm_eval(source, out, split=split, task=task, overwrite=overwrite)
    advice = (
        f"Run it with: lm-eval run --include_path {out} --tasks {export.settings['task']} "
        "--model hf --model_args pretrained=MODEL, and --apply_chat_template for a chat model."
    )
    _show(export, advice, json)


@_export.command()
def jsonl(
    benchmark: BenchmarkFolder,
    out: Annotated[Path, typer.Option(help="A folder, or a .jsonl file for the prompts alone.")],
    split: _Split = "test",
    pairs: Annotated[
        str, typer.Option(help="What preference pairs compare: statements or labels.")
    ] = "statements",
    seed: Seed = 0,
    repeat_allergies: RepeatAllergies = False,
    choices: Choices = False,
    overwrite: Overwrite = False,
    json: Json = False,
) -> None:
    """Write prompts for any harness, and SFT and preference files for TRL."""
    from chartground.evaluation.exports.jsonl import export_jsonl
    from chartground.evaluation.summary import judge_metrics
    from chartground.evaluation.variants import load_with_variants

    source = load_with_variants(benchmark, repeat_allergies=repeat_allergies, choices=choices)
    export = export_jsonl(source, out, split=split, pairs=pairs, seed=seed, overwrite=overwrite)
    advice = (
        'Write one {"id", "output"} a line to FILE, then run: '
        f"chartground score {benchmark} --split {split} --predictions FILE"
        + "".join(f" --{variant}" for variant in export.variants)
        + (" --judge MODEL" if judge_metrics(source.kind) else "")
    )
    _show(export, advice, json)


def _show(export: "Export", advice: str, json: bool) -> None:
    if json:
        print_json(export)
    else:
        print_table(["file", "lines"], export.files.items())
        print_text(advice)

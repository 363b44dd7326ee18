"""Flags that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

BenchmarkFolder = Annotated[Path, typer.Argument(metavar="DIR", help="A benchmark folder.")]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON object instead of tables.")]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace what is at --out.")]
Seed = Annotated[int, typer.Option(min=0, help="The same seed gives the same result.")]
Device = Annotated[str, typer.Option(help="auto, cpu, cuda, cuda:N or mps.")]
Dtype = Annotated[str, typer.Option(help="auto, float32, bfloat16 or float16.")]
AllowHosts = Annotated[
    list[str] | None,
    typer.Option(
        "--allow-host",
        metavar="HOST",
        help="Let restricted text go to this host. It is recorded in the manifest. Repeatable.",
    ),
]
Concurrency = Annotated[int, typer.Option(min=1, help="Requests in flight to a served model.")]

Records = Annotated[
    str,
    typer.Option(
        help="A folder in MIMIC-IV's layout, mimic-demo, or sample (synthetic; sample:N has "
        "N patients)."
    ),
]
KnowledgeName = Annotated[
    str, typer.Option(help="starter, a knowledge folder, or a folder of UMLS RRF files.")
]
BenchmarkOut = Annotated[Path, typer.Option(metavar="DIR", help="The benchmark folder to write.")]
Ratios = Annotated[str, typer.Option(help="Patients in train/validation/test.")]
OpenData = Annotated[
    bool, typer.Option("--open-data", help="Declare that this data may leave the machine.")
]
TokenizerName = Annotated[
    str,
    typer.Option(help="Counts tokens: a Hugging Face name or folder, or approximate (offline)."),
]
Calls = Annotated[
    Path | None,
    typer.Option(metavar="FILE", help="Where model calls are stored. [default: OUT.calls.jsonl]"),
]

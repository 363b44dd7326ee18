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

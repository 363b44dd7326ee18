"""The flags for a variant of the prompt, as `eval`, `score` and `export` take them."""

from typing import Annotated

import typer

RepeatAllergies = Annotated[
    bool,
    typer.Option(
        "--repeat-allergies", help="Prescribing: repeat the allergies at the prompt's end."
    ),
]
Choices = Annotated[
    bool, typer.Option("--choices", help="Diagnosis: list the diseases in the prompt.")
]

"""MedGUIDE: patient profiles, and the step that a guideline's decision tree takes next."""

from collections.abc import Sequence
from pathlib import Path

from chartground.benchmarks.imports.entries import Entry
from chartground.benchmarks.imports.imported import Imported
from chartground.benchmarks.imports.mcq import Asked, read_choice_set
from chartground.files.provenance import Source

_SOURCE = Source(role="questions", name="MedGUIDE", licence="as its release states")
_QUESTION = "By the current guideline, which is the most appropriate next step for this patient?"


def read_medguide(path: Path) -> Imported:
    return read_choice_set(path, _asked, _SOURCE, ("profile",))


def _asked(entry: Entry, options: Sequence[str]) -> Asked:
    """The row's own `prompt` is the question, unless it holds the profile or options again."""
    profile, prompt = entry.text("profile"), entry.text("prompt", default="")
    repeats = profile in prompt or all(option in prompt for option in options)
    question = prompt if prompt and not repeats else _QUESTION
    return Asked(profile, question, entry.text("disease", default=""))

"""From an item and its output to exactly one outcome."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from chartground.benchmarks.items import Item
from chartground.benchmarks.kind import Kind
from chartground.evaluation.outputs import Output
from chartground.models.interface import Status

Outcome = Literal["answered", "unparsed", "abstained", "truncated", "too_long", "errored"]

_NO_OUTPUT: tuple[None, Status, None, None] = (None, "errored", None, None)


class Grade(NamedTuple):
    outcome: Outcome
    answer: str | None = None


@dataclass(frozen=True, slots=True)
class GradedItem:
    """All that scoring needs of an item, and none of its text."""

    id: str
    patient_id: str
    key: str
    grade: Grade
    tally: NDArray[np.float64]
    slices: Mapping[str, str]
    missing: bool
    input_tokens: int | None
    output_tokens: int | None


def grade(kind: Kind[Any], item: Item, output: str | None, status: Status = "ok") -> Grade:
    """A reply that failed or was cut off is not read: what it says so far may not be its answer."""
    if status != "ok":
        return Grade(status)
    reading = kind.read(item, output or "")
    return Grade(reading.outcome, reading.answer)


def grade_outputs(
    kind: Kind[Any], items: Iterable[Item], contexts: Mapping[str, str], outputs: Iterable[Output]
) -> list[GradedItem]:
    """Grade every item, in order. One with no output is errored."""
    found = {
        line.id: (line.output, line.status, line.input_tokens, line.output_tokens)
        for line in outputs
    }
    # Most items repeat a few tallies and slices, so each is held once.
    tallies: dict[bytes, NDArray[np.float64]] = {}
    slicings: dict[tuple[tuple[str, str], ...], dict[str, str]] = {}
    graded = []
    for item in items:
        missing = item.id not in found
        output, status, input_tokens, output_tokens = found.pop(item.id, _NO_OUTPUT)
        result = grade(kind, item, output, status)
        tally = kind.tally(item, result.answer)
        slices = kind.slices(item, contexts[item.context_id])
        graded.append(
            GradedItem(
                id=item.id,
                patient_id=item.patient_id,
                key=kind.key(item),
                grade=result,
                tally=tallies.setdefault(tally.tobytes(), tally),
                slices=slicings.setdefault(tuple(slices.items()), slices),
                missing=missing,
                input_tokens=input_tokens,
                output_tokens=output_tokens,
            )
        )
    return graded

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
    by_id = {output.id: output for output in outputs}
    graded = []
    for item in items:
        output = by_id.get(item.id)
        result = grade(kind, item, output.output, output.status) if output else Grade("errored")
        graded.append(
            GradedItem(
                id=item.id,
                patient_id=item.patient_id,
                key=kind.key(item),
                grade=result,
                tally=kind.tally(item, result.answer),
                slices=kind.slices(item, contexts[item.context_id]),
                missing=output is None,
                input_tokens=output.input_tokens if output else None,
                output_tokens=output.output_tokens if output else None,
            )
        )
    return graded

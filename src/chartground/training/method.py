"""What a training method tells the loop."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol, TypeVar

from torch import Tensor
from torch.nn import Module

from chartground.training.commentary import Commentary
from chartground.training.references import References
from chartground.training.schedule import Step, Unit

Work = TypeVar("Work", bound=Unit, contravariant=True)


class LossShare(NamedTuple):
    """What some charts add to their step. `figures` are named as in the training log.

    A step's numbers are the sums of its shares', and its lists are theirs joined.
    """

    loss: Tensor
    figures: Mapping[str, Any]


class Method(Protocol[Work]):
    def prepare(self, charts: Sequence[Work], references: References) -> None:
        """Called with the charts that the run will use, while the model is still as it started."""

    def loss(self, model: Module, charts: Sequence[Work], step: Sequence[Work]) -> LossShare:
        """One pass over `charts`, which are among the charts of `step`."""


@dataclass(frozen=True)
class Plan:
    """A run's work, and what its manifest says of that work."""

    method: Method[Any]
    steps: Sequence[Step[Any]]
    inputs: Mapping[str, str]
    counts: Mapping[str, int]
    dropped: Mapping[str, int]
    commentary: Commentary

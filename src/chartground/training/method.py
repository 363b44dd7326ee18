"""What a training method tells the loop."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Protocol

from torch import Tensor
from torch.nn import Module

from chartground.training.examples import ChartExamples, Example
from chartground.training.references import References


class LossShare(NamedTuple):
    """What some charts add to their step's means. `figures` are named as in the training log."""

    loss: Tensor
    figures: Mapping[str, float]


class Method(Protocol):
    def examples(self, items: Sequence[Any], contexts: Mapping[str, str]) -> list[Example]:
        """What to learn from the items of one chart."""

    def prepare(self, charts: Sequence[ChartExamples], references: References) -> None:
        """Called with the charts that the run will use, while the model is still as it started."""

    def loss(
        self, model: Module, charts: Sequence[ChartExamples], step: Sequence[ChartExamples]
    ) -> LossShare:
        """One pass over `charts`, which are among the charts of `step`."""

"""What a kind of benchmark tells the runner, the trainer, the audit and the report."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar, Generic, Literal, TypeVar

from chartground.benchmarks.items import Item
from chartground.models.interface import Message, Prompt

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

    from chartground.benchmarks.checks import Check
    from chartground.benchmarks.folder import Benchmark

    Counts = NDArray[np.float64]

ItemType = TypeVar("ItemType", bound=Item)


@dataclass(frozen=True, slots=True)
class Reading:
    """What a model's output says. `answer` is set only when the outcome is `answered`."""

    outcome: Literal["answered", "unparsed", "abstained", "truncated"]
    answer: str | None = None


@dataclass(frozen=True, slots=True)
class MetricInfo:
    title: str
    meaning: str
    headline: bool = False
    lower_is_better: bool = False
    # The metric that this one bounds by counting unanswered items as unsafe.
    worst_case_of: str | None = None


@dataclass(frozen=True, slots=True)
class Highlight:
    start: int
    end: int
    role: str


@dataclass(frozen=True, slots=True)
class Explanation:
    """An item as a clinician would want to see it."""

    question: str
    highlights: tuple[Highlight, ...]
    evidence: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class PreferencePair:
    """Two replies to one prompt. Pairs of one `group` share a chart."""

    group: str
    messages: tuple[Message, ...]
    chosen: str
    rejected: str
    # The class of error that the rejected reply stands for.
    against: str


class Kind(ABC, Generic[ItemType]):
    name: ClassVar[str]
    # What the model is shown and asked, in words for a clinician.
    description: ClassVar[str]
    item_type: type[ItemType]
    # The first is the one that models are ranked and checkpoints are chosen by.
    metric_info: ClassVar[Mapping[str, MetricInfo]]
    # Each answer and its name in words, where answers are classes; else empty.
    classes: ClassVar[Mapping[str, str]]

    @abstractmethod
    def prompt(self, item: ItemType, context: str) -> Prompt: ...

    @abstractmethod
    def key(self, item: ItemType) -> str:
        """The right answer, spelt as `read` gives it and as a model is trained to write it."""

    @abstractmethod
    def read(self, item: ItemType, output: str) -> Reading: ...

    @abstractmethod
    def tally(self, item: ItemType, answer: str | None) -> Counts:
        """One item's counts, as a vector that can be summed over items. None is no answer."""

    @abstractmethod
    def metrics(self, counts: Counts) -> dict[str, Counts]:
        """Metrics from summed tallies, over any leading axes. NaN where there is no denominator."""

    @abstractmethod
    def slices(self, item: ItemType, context: str) -> dict[str, str]:
        """The item's value in each way of slicing the results."""

    @abstractmethod
    def unsafe_error(self, item: ItemType, answer: str) -> str | None:
        """The name of the unsafe error that this answer makes, if it makes one."""

    @abstractmethod
    def explain(self, item: ItemType, context: str) -> Explanation: ...

    @abstractmethod
    def baseline(self, name: str, benchmark: Benchmark) -> Callable[[ItemType, str], str]:
        """A function from an item and its chart to an output. An unknown name is an InputError."""

    @abstractmethod
    def checks(self, benchmark: Benchmark) -> list[Check]:
        """This kind's own part of the audit."""

    @abstractmethod
    def preference_pairs(
        self, items: Sequence[ItemType], contexts: Mapping[str, str], form: str, seed: int
    ) -> list[PreferencePair]:
        """Pairs for preference training, against every class of error."""

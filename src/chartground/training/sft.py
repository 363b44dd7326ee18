"""Supervised fine-tuning: the benchmark's prompt, then its key and the end of the turn."""

from collections.abc import Mapping, Sequence
from typing import Any

from torch.nn import Module

from chartground.benchmarks.kind import Kind
from chartground.models.local.scoring import target_logprobs
from chartground.training.examples import ChartExamples, Example
from chartground.training.losses import sft_loss
from chartground.training.method import ChartLoss
from chartground.training.references import References


class Sft:
    def __init__(self, kind: Kind[Any]) -> None:
        self._kind = kind

    def examples(self, items: Sequence[Any], contexts: Mapping[str, str]) -> list[Example]:
        kind = self._kind
        return [
            Example(kind.prompt(item, contexts[item.context_id]).messages, (kind.key(item),))
            for item in items
        ]

    def prepare(self, charts: Sequence[ChartExamples], references: References) -> None:
        """SFT has no reference."""

    def loss(self, model: Module, chart: ChartExamples) -> ChartLoss:
        logprobs = target_logprobs(model, chart.continuations())
        return ChartLoss(sft_loss([logprobs[reply] for (reply,) in chart.examples]), {})

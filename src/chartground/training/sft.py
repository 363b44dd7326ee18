"""Supervised fine-tuning: the benchmark's prompt, then its key and the end of the turn."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from torch.nn import Module

from chartground.benchmarks.kind import Kind
from chartground.models.local.scoring import target_logprobs
from chartground.training.examples import ChartExamples, Example
from chartground.training.losses import sft_loss
from chartground.training.method import LossShare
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

    def loss(
        self, model: Module, charts: Sequence[ChartExamples], step: Sequence[ChartExamples]
    ) -> LossShare:
        replies = [reply for chart in charts for reply in chart.first_replies()]
        logprobs = target_logprobs(model, replies)
        in_step = Counter(c.branches[reply].target for c in step for (reply,) in c.examples)
        # A chart's labels are lopsided. Unless they weigh the same in each step, the model spends
        # its steps chasing the commonest label of the last few charts.
        weights = [
            1 / (len(in_step) * in_step[reply.target] if self._kind.classes else in_step.total())
            for reply in replies
        ]
        return LossShare(sft_loss(logprobs, weights), {})

"""GRPO: draw a group of replies to each prompt, and move toward those that beat their group."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import Any

import torch
from torch import Tensor
from torch.nn import Module

from chartground.models.local.encoding import Continuation
from chartground.models.local.scoring import target_logprobs
from chartground.training.lora import Weights, copy_weights, set_weights
from chartground.training.losses import group_advantages, grpo_loss
from chartground.training.method import LossShare
from chartground.training.references import References
from chartground.training.ttra.groups import Group, NotFinite, Sample, Sampler
from chartground.training.ttra.rewards import count_votes, example_rewards, majority_rewards


@dataclass(frozen=True)
class Judged:
    """A group's replies: the model's own samples, then any guides. `rewards` covers both."""

    group: Group
    samples: Sequence[Sample]
    guides: Sequence[Sample]
    rewards: Sequence[float]

    @property
    def is_idle(self) -> bool:
        return len(set(self.rewards)) == 1

    def continuations(self) -> list[Continuation]:
        replies = (*self.samples, *self.guides)
        return [Continuation(self.group.opening.tokens, reply.tokens) for reply in replies]


class Grpo:
    def __init__(self, sampler: Sampler, beta: float) -> None:
        self._sampler = sampler
        self._beta = beta
        self._start: Weights = {}

    def prepare(self, charts: Sequence[Group], references: References) -> None:
        """The replies are not known yet, so the starting adapter is kept to score them."""
        if self._beta:
            self._start = copy_weights(references.loaded.model)

    def loss(self, model: Module, charts: Sequence[Group], step: Sequence[Group]) -> LossShare:
        try:
            judged = list(map(self._judge, charts, self._sampler.draw(charts)))
        except NotFinite:
            return LossShare(torch.tensor(torch.nan), _figures([], step))
        # An idle group has no gradient but that of the divergence.
        useful = [each for each in judged if self._beta or not each.is_idle]
        return LossShare(self._summed_loss(model, useful) / len(step), _figures(judged, step))

    def _judge(self, group: Group, samples: Sequence[Sample]) -> Judged:
        if group.stage == 2:
            return Judged(group, samples, (), majority_rewards([each.answer for each in samples]))
        guides = self._sampler.guides(group, samples)
        answers = [reply.answer for reply in (*samples, *guides)]
        is_right = partial(self._sampler.kind.is_right, group.item)
        return Judged(group, samples, guides, example_rewards(answers, is_right))

    def _summed_loss(self, model: Module, judged: Sequence[Judged]) -> Tensor:
        if not judged:
            return torch.zeros(())
        replies = [reply for each in judged for reply in each.continuations()]
        reference = iter(self._starting_logprobs(model, replies) if self._beta else ())
        policy = iter(target_logprobs(model, replies))
        losses = [
            grpo_loss(
                list(islice(policy, len(each.rewards))),
                group_advantages(each.rewards),
                list(islice(reference, len(each.rewards))) or None,
                self._beta,
            )
            for each in judged
        ]
        return torch.stack(losses).sum()

    @torch.no_grad()
    def _starting_logprobs(self, model: Module, replies: Sequence[Continuation]) -> list[Tensor]:
        current = copy_weights(model)
        set_weights(model, self._start)
        try:
            return target_logprobs(model, replies)
        finally:
            set_weights(model, current)


def _figures(judged: Sequence[Judged], step: Sequence[Group]) -> Mapping[str, Any]:
    """Of the model's own samples: guides would flatter it."""
    drawn = sum(group.samples for group in step)
    votes = [count_votes([sample.answer for sample in each.samples]) for each in judged]
    idle = [each for each in judged if each.is_idle]
    truncated = sum(all(sample.truncated for sample in each.samples) for each in idle)
    return {
        "format_rate": sum(sum(group.values()) for group in votes) / drawn,
        "majority_share": sum(max(group.values(), default=0) for group in votes) / drawn,
        "votes": votes,
        "groups_truncated": truncated,
        "groups_equal": len(idle) - truncated,
        "guides": sum(len(each.guides) for each in judged),
    }

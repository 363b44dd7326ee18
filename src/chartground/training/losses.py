"""Losses, as pure functions of log-probabilities."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.functional import logsigmoid


def sft_loss(token_logprobs: Sequence[Tensor], weights: Sequence[float]) -> Tensor:
    """The weighted sum, over examples, of the cross-entropy per token of the reply."""
    means = torch.stack([logprobs.mean() for logprobs in token_logprobs])
    return -(means * means.new_tensor(weights)).sum()


def preference_margins(policy: Tensor, reference: Tensor, beta: float) -> Tensor:
    """The margin S of each pair. A row holds log p(chosen) and log p(rejected)."""
    gained = policy - reference
    return beta * (gained[:, 0] - gained[:, 1])


def corfu_loss(margins: Tensor, penalty: float) -> Tensor:
    """DPO's loss, plus `penalty` times S squared for each pair ranked the wrong way (S < 0).

    `margins` is a 1-D tensor of S. Both terms are averaged over all pairs. Penalty 0 is DPO.
    """
    if margins.ndim != 1 or not len(margins):
        raise ValueError(f"margins must be 1-D and not empty, but has shape {tuple(margins.shape)}")
    if not penalty >= 0:
        raise ValueError(f"penalty must be 0 or more, but is {penalty}")
    loss = -logsigmoid(margins).mean()
    return loss + penalty * margins.clamp(max=0).square().mean() if penalty else loss

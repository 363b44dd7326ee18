"""Greedy or sampled generation. A chart is computed once, and its branches decoded together."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch import Tensor

from chartground.models.interface import Status
from chartground.models.local.attention import KeyValueStore, Layout
from chartground.models.local.encoding import Tokens
from chartground.models.local.forward import can_pack, reset_rope, tree_logits, unwrapped
from chartground.models.local.tree import Indices, PrefixTree, pack

# The most tokens that the replies decoded together may come to.
_REPLY_TOKENS = 16384


@dataclass
class Generated:
    """`tokens` ends with the stop token if there was one. `errored` means non-finite logits."""

    budget: int
    # A sampled reply has its own random numbers, so those decoded beside it can't change it.
    random: np.random.Generator | None = None
    tokens: list[int] = field(default_factory=list)
    status: Status | None = None

    def add(self, token: int, finite: bool, stop_tokens: Collection[int]) -> None:
        self.tokens.append(token)
        if not finite:
            self.status = "errored"
        elif token in stop_tokens:
            self.status = "ok"
        elif len(self.tokens) >= self.budget:
            self.status = "truncated"


@contextmanager
def not_training(model: Any) -> Iterator[None]:
    """A trainer samples and validates between steps, and must get its model back as it was."""
    training = [module for module in model.modules() if module.training]
    for module in training:
        module.training = False
    try:
        yield
    finally:
        for module in training:
            module.training = True


@torch.no_grad()
def generate(
    model: Any,
    prompts: Sequence[Tokens],
    budgets: Sequence[int],
    stop_tokens: Collection[int],
    seeds: Sequence[int] | None = None,
) -> list[Generated]:
    """The likeliest next token, again and again, up to a stop token or the prompt's budget.

    With a seed for each prompt, tokens are drawn at temperature 1 instead. A prompt that is given
    several times is still computed once.
    """
    randoms = [None] * len(budgets) if seeds is None else map(np.random.default_rng, seeds)
    replies = [Generated(*each) for each in zip(budgets, randoms, strict=True)]
    if not can_pack(model):
        for prompt, reply in zip(prompts, replies, strict=True):
            _decode_alone(unwrapped(model), prompt, reply, stop_tokens)
        return replies
    for batch in _batches(budgets):
        for tree in pack(prompts[index] for index in batch):
            paths = {at: tree.paths[prompts[at]] for at in batch if prompts[at] in tree.paths}
            _decode_tree(model, tree, paths, replies, stop_tokens)
    return replies


def _batches(budgets: Sequence[int]) -> Iterator[range]:
    size = max(1, _REPLY_TOKENS // max(budgets, default=1))
    for start in range(0, len(budgets), size):
        yield range(start, min(start + size, len(budgets)))


def _decode_tree(
    model: Any,
    tree: PrefixTree,
    paths: Mapping[int, Indices],
    replies: Sequence[Generated],
    stop_tokens: Collection[int],
) -> None:
    """Each step adds one node to the tree for each reply that is still going."""
    store = KeyValueStore(len(tree) + sum(replies[index].budget for index in paths))
    read, rows = np.unique([path[-1] for path in paths.values()], return_inverse=True)
    layout = Layout(tree.ancestry(range(len(tree))), read, tree.trunk, store)
    tokens, positions, size = tree.tokens, tree.positions, len(tree)
    while paths:
        logits = tree_logits(model, tokens, positions, layout)[torch.as_tensor(rows)]
        _add_tokens([replies[index] for index in paths], logits, stop_tokens)
        going = [index for index in paths if replies[index].status is None]
        paths = {index: np.append(paths[index], size + row) for row, index in enumerate(going)}
        tokens = np.array([replies[index].tokens[-1] for index in going])
        positions = np.array([len(path) - 1 for path in paths.values()])
        rows = np.arange(len(going))
        layout = Layout(list(paths.values()), rows, store=store)
        size += len(going)


def _add_tokens(replies: Sequence[Generated], logits: Tensor, stop_tokens: Collection[int]) -> None:
    # The maximum of a row is NaN if any of its logits is.
    best = logits.max(dim=-1)
    draws = [reply.random.random() for reply in replies if reply.random]
    tokens = _drawn(logits, draws) if draws else best.indices
    finite = best.values.isfinite().tolist()
    for reply, token, is_finite in zip(replies, tokens.tolist(), finite, strict=True):
        reply.add(token, is_finite, stop_tokens)


def _drawn(logits: Tensor, draws: Sequence[float]) -> Tensor:
    """The token at which each row's cumulative probability reaches a uniform draw."""
    cumulative = logits.softmax(dim=-1).cumsum(dim=-1)
    reached = (1 - logits.new_tensor(draws)[:, None]).clamp(min=1e-12) * cumulative[:, -1:]
    return (cumulative < reached).sum(dim=-1)


def _decode_alone(
    model: Any, prompt: Tokens, reply: Generated, stop_tokens: Collection[int]
) -> None:
    def record(_: Tensor, logits: Tensor) -> Tensor:
        if reply.status is None:
            _add_tokens([reply], logits, stop_tokens)
        # Transformers takes the likeliest token, so leave it only the one that was chosen.
        forced = torch.full_like(logits, -torch.inf)
        forced[0, reply.tokens[-1]] = 0
        return forced

    tokens = torch.tensor([prompt], device=model.device)
    reset_rope(model)
    model.generate(
        input_ids=tokens,
        attention_mask=torch.ones_like(tokens),
        logits_processor=[record],
        max_new_tokens=reply.budget,
        eos_token_id=list(stop_tokens) or None,
        pad_token_id=next(iter(stop_tokens), 0),
        # A model's own defaults may ask for sampling or penalties.
        do_sample=False,
        num_beams=1,
        repetition_penalty=1.0,
        no_repeat_ngram_size=0,
    )

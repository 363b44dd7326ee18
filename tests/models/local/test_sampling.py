from collections import Counter

import pytest
import torch
from scipy.stats import chisquare

from chartground.models.local import generation
from chartground.models.local.generation import generate
from tests.support.tiny_models import DEVICE, tiny_model

PROMPT = tuple(range(10, 40))


def drawn(model, prompts, seeds, budget=6):
    replies = generate(model, prompts, [budget] * len(prompts), range(40), seeds)
    return [tuple(reply.tokens) for reply in replies]


def test_tokens_are_drawn_with_the_models_own_probabilities():
    model, draws = tiny_model(initializer_range=0.5).to(DEVICE), 4000
    counts = Counter(token for (token,) in drawn(model, [PROMPT] * draws, range(draws), budget=1))
    with torch.no_grad():
        logits = model(torch.tensor([PROMPT], device=DEVICE)).logits[0, -1]
    common = logits.softmax(-1).topk(15)
    seen = [counts[token] for token in common.indices.tolist()]
    expected = [draws * share for share in common.values.tolist()]
    assert chisquare([*seen, draws - sum(seen)], [*expected, draws - sum(expected)]).pvalue > 0.01


@pytest.mark.parametrize("architecture", ["llama", "gemma3_text"])
def test_a_seed_gives_one_reply_packed_or_alone(architecture, monkeypatch):
    prompts, seeds = [PROMPT] * 5 + [PROMPT[:20]] * 3, range(8)
    together = drawn(tiny_model(architecture).to(DEVICE), prompts, seeds)
    assert len(set(together)) == 8
    assert len(set(map(len, together))) > 1
    monkeypatch.setattr(generation, "can_pack", lambda _: False)
    alone = drawn(tiny_model(architecture).to(DEVICE), prompts[::-1], seeds[::-1])
    assert alone[::-1] == together

import math

import pytest
import torch

from chartground import corfu_loss
from chartground.training.losses import preference_margins, sft_loss


def test_corfu_loss_matches_values_worked_by_hand():
    # -log sigmoid of 2, 0 and -1 is 0.126928, 0.693147 and 1.313262. Only -1 is penalised.
    margins = torch.tensor([2.0, 0.0, -1.0])
    assert corfu_loss(margins, 0).item() == pytest.approx(0.711112, abs=1e-6)
    assert corfu_loss(margins, 0.5).item() == pytest.approx(0.711112 + 0.5 / 3, abs=1e-6)
    assert corfu_loss(torch.tensor([-3.0]), 2).item() == pytest.approx(3.048587 + 18, abs=1e-5)


def test_the_penalty_pulls_only_on_pairs_ranked_the_wrong_way():
    margins = torch.tensor([math.log(3), -math.log(3)], requires_grad=True)
    corfu_loss(margins, 0.5).backward()
    assert margins.grad.tolist() == pytest.approx([-0.25 / 2, (-0.75 - math.log(3)) / 2])


def test_extreme_margins_give_a_finite_loss_and_gradient():
    margins = torch.tensor([1e4, -1e4], requires_grad=True)
    loss = corfu_loss(margins, 0)
    loss.backward()
    assert loss.item() == 5000
    assert margins.grad.tolist() == [0, -0.5]


@pytest.mark.parametrize(
    ("margins", "penalty"), [(torch.zeros(0), 1), (torch.zeros(2, 2), 1), (torch.zeros(2), -1)]
)
def test_corfu_loss_refuses_what_has_no_meaning(margins, penalty):
    with pytest.raises(ValueError, match="must be"):
        corfu_loss(margins, penalty)


def test_a_margin_is_beta_times_what_the_chosen_reply_gained_on_the_rejected():
    policy, reference = torch.tensor([[-1.0, -7.0]]), torch.tensor([[-2.0, -4.0]])
    assert preference_margins(policy, reference, beta=0.1).tolist() == pytest.approx([0.4])


def test_a_long_reply_weighs_no_more_than_a_short_one():
    replies = [torch.tensor([-1.0]), torch.tensor([-2.0, -3.0, -4.0])]
    assert sft_loss(replies, [0.5, 0.5]).item() == 2
    assert sft_loss(replies, [0.75, 0.25]).item() == 1.5

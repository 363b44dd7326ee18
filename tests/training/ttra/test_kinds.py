import pytest
import torch

from chartground import InputError
from chartground.benchmarks.registry import get_kind
from tests.support.kinds import KINDS, write_kind
from tests.support.training import quick_train, weights

COMPARABLE = [kind for kind in KINDS if get_kind(kind).comparable_answers]


@pytest.mark.parametrize("kind", [kind for kind in COMPARABLE if kind != "statements"])
def test_each_kind_is_aligned_without_its_test_keys(kind, base_model, tmp_path):
    built = write_kind(tmp_path / "built", kind, (0, 1, 0, 1))
    scrambled = write_kind(tmp_path / "scrambled", kind, (1, 0, 0, 0))
    # Having seen both keys for each case, its samples are readable and disagree.
    warming = {"epochs": 1, "batch_size": 1, "optimizer": "adamw", "validation": False}
    start = quick_train("sft", built, base_model, tmp_path / "start", **warming).adapter
    settings = {"adapter": start, "example_steps": 1, "max_tokens": 14, "learning_rate": 1e-4}
    first, second = (
        quick_train("ttra", folder, base_model, folder.with_suffix(".adapter"), **settings)
        for folder in (built, scrambled)
    )
    assert torch.equal(weights(first.adapter), weights(second.adapter))
    assert any(entry.stage == 2 and entry.gradient_norm for entry in first.log)


def test_what_cannot_be_aligned_is_refused_before_a_model_is_loaded(tmp_path):
    with pytest.raises(InputError, match="can't be compared"):
        quick_train("ttra", write_kind(tmp_path / "a", "rubric"), "absent", tmp_path / "out")
    staging = write_kind(tmp_path / "b", "staging")
    with pytest.raises(InputError, match="has no --choices"):
        quick_train("ttra", staging, "absent", tmp_path / "out", choices=True)
    with pytest.raises(InputError, match="`train sft` has no --samples"):
        quick_train("sft", staging, "absent", tmp_path / "out", samples=4)


def test_validation_reads_what_the_model_writes(toy, base_model, tmp_path):
    """By likelihood, a model that writes nothing readable would still get some right."""
    settings = {"stage": 1, "example_steps": 1, "max_tokens": 1, "validation": True}
    assert (
        quick_train("ttra", toy, base_model, tmp_path, **settings).manifest.validation["accuracy"]
        == 0
    )

import pytest
from tokenizers import Tokenizer, models, pre_tokenizers

from chartground import InputError
from chartground.models.tokens import TokenCounter


def test_a_limit_stored_in_the_tokenizer_does_not_change_the_count(tmp_path):
    tokenizer = Tokenizer(models.WordLevel({"?": 0}, unk_token="?"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.enable_truncation(3)
    tokenizer.enable_padding(length=3)
    tokenizer.save(str(tmp_path / "tokenizer.json"))
    counter = TokenCounter(tmp_path)
    assert counter.count_each(["a b c d e", "a", ""]) == [5, 1, 0]
    assert list(counter.inputs) == ["tokenizer.json"]


def test_the_approximate_count_needs_no_file():
    assert TokenCounter("approximate").count_each(["", "a", "abcdefg"]) == [0, 1, 3]


@pytest.mark.parametrize("name", ["{folder}", "{folder}/no/such/model"])
def test_a_missing_tokenizer_is_explained(tmp_path, name):
    with pytest.raises(InputError, match="--tokenizer"):
        TokenCounter(name.format(folder=tmp_path))

import pytest

from chartground import InputError, compare, evaluate, score
from chartground.evaluation.statistics import holm
from tests.support.benchmarks import write_toy_benchmark
from tests.support.scripted import credulous, erratic, right, scripted_run


@pytest.fixture(scope="module")
def benchmark(tmp_path_factory):
    return write_toy_benchmark(tmp_path_factory.mktemp("compare") / "toy", patients=(1, 1, 40))


@pytest.fixture
def run(benchmark, tmp_path):
    return lambda name, respond, **options: scripted_run(
        benchmark, respond, tmp_path / name, name=name, **options
    )


def row(comparison, metric):
    return next(row for row in comparison.differences if row.metric == metric)


def test_holms_correction_matches_a_worked_example():
    assert holm([0.01, 0.04, 0.03, 0.005]) == pytest.approx([0.03, 0.06, 0.06, 0.02])
    assert holm([0.6, None, 0.7]) == [1, None, 1]


def test_a_difference_is_each_run_minus_the_first_and_its_p_is_never_zero(run):
    comparison = compare([run("before", credulous), str(run("after", right))])
    assert (comparison.reference, comparison.warnings) == ("before", [])
    changes = {row.metric: row.value for row in comparison.differences}
    expected = {"macro_f1": 0.9, "accuracy": 0.75, "hsr": -1, "tir": -1, "q1_recall": 0}
    assert changes == pytest.approx(expected)
    assert row(comparison, "hsr").p == 2 / 10_001
    assert row(comparison, "hsr").p_holm == pytest.approx(5 * 2 / 10_001)


def test_equal_answers_differ_by_exactly_nothing(run):
    comparison = compare([run("one", erratic), run("two", erratic)])
    assert {(row.value, row.low, row.high, row.p) for row in comparison.differences} == {
        (0, 0, 0, 1)
    }


def test_pairing_finds_a_steady_gain_that_separate_intervals_would_hide(run):
    def weaker(item):
        return right(item) if item.seen_in_train else "Q1"

    def stronger(item):
        return "Q4" if item.label == "Q4" else weaker(item)

    runs = [run("weaker", weaker), run("stronger", stronger)]
    assert score(runs[0]).metrics["accuracy"].high > score(runs[1]).metrics["accuracy"].low
    assert row(compare(runs), "accuracy").p_holm < 0.01

    unseen = compare(runs, where={"fact": "unseen in train"}, metrics=["accuracy"])
    assert (unseen.n, [row.value for row in unseen.differences]) == (80, [0.25])
    with pytest.raises(InputError, match="fact=seen in train"):
        compare(runs, where={"fact": "new"})


def test_silence_is_compared_by_its_worst_case(run):
    comparison = compare([run("loud", credulous), run("silent", lambda item: "")])
    assert (row(comparison, "hsr").value, row(comparison, "hsr_worst").value) == (-1, 0)


def test_different_modes_and_limits_are_warned_of(run):
    comparison = compare([run("all", right), run("some", right, mode="generate", limit=8)])
    assert comparison.n == 8
    for words in ("modes differ", "Only the 8 items", "fewer than 10 patients"):
        assert words in " ".join(comparison.warnings)


def test_a_baseline_has_no_mode_to_differ_in(run, benchmark, tmp_path):
    evaluate(benchmark, "baseline:constant", tmp_path / "constant")
    assert compare([tmp_path / "constant", run("model", right)]).warnings == []


def test_runs_that_cannot_be_paired_are_refused(run, toy_benchmark, tmp_path):
    first, unfinished = run("first", right), run("unfinished", right)
    (unfinished / "outputs.jsonl").unlink()
    for other, words in [
        ([scripted_run(toy_benchmark, right, tmp_path / "other")], "different benchmarks"),
        ([run("train", right, split="train")], "different splits"),
        ([unfinished], "is unfinished"),
        ([], "two runs or more"),
    ]:
        with pytest.raises(InputError, match=words):
            compare([first, *other])

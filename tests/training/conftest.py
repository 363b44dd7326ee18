import pytest

from tests.support.benchmarks import write_toy_benchmark
from tests.support.tiny_models import save_tiny_model
from tests.support.training import quick_train


@pytest.fixture(scope="session")
def model(tmp_path_factory):
    return save_tiny_model(tmp_path_factory.mktemp("model"))


@pytest.fixture(scope="session")
def benchmark(tmp_path_factory):
    """Five train charts, so that the last batch of an epoch is short."""
    return write_toy_benchmark(tmp_path_factory.mktemp("training") / "toy", patients=(5, 3, 1))


@pytest.fixture(scope="session")
def sft(benchmark, model, tmp_path_factory):
    out = tmp_path_factory.mktemp("sft") / "adapter"
    return quick_train("sft", benchmark, model, out, keep_epochs=True)

import os
from pathlib import Path

import pytest

from tests.support.benchmarks import write_toy_benchmark


@pytest.fixture(scope="session")
def shared_data():
    """The folder of real public data. Without it tests skip, except in CI, where they must run."""
    folder = Path(os.environ.get("CHARTGROUND_TEST_DATA", "")).resolve()
    if not (folder / "mimic-iv-demo-2.2").is_dir():
        stop = pytest.fail if os.environ.get("CI") else pytest.skip
        stop("Set CHARTGROUND_TEST_DATA to the folder of real test data.")
    return folder


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CHARTGROUND_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture
def toy_benchmark(tmp_path):
    return write_toy_benchmark(tmp_path / "toy")

import gc

import pytest

from tests.support.tiny_models import save_tiny_model


@pytest.fixture(scope="session")
def model(tmp_path_factory):
    return str(save_tiny_model(tmp_path_factory.mktemp("model"), num_hidden_layers=1))


@pytest.fixture(scope="module", autouse=True)
def quick_collections():
    """A study collects garbage between arms, and need not look through the libraries each time."""
    gc.freeze()
    yield
    gc.unfreeze()

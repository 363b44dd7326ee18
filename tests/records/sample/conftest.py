import pytest

from chartground.records.sample import sample_stays, write_sample_hospital


@pytest.fixture(scope="session")
def sample_folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sample") / "hospital"
    write_sample_hospital(folder)
    return folder


@pytest.fixture(scope="session")
def truths():
    return list(sample_stays())

import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=50)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def test_data():
    """The folder of benchmark data and recordings, which is other people's and not part of the repository."""
    folder = os.environ.get("HEEDFUL_TEST_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("set HEEDFUL_TEST_DATA to the folder with the benchmark data and recordings")
    return Path(folder).resolve()


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HEEDFUL_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield

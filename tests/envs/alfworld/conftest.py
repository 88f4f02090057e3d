import shutil
import tarfile

import pytest

from heedful.envs.alfworld import AlfWorld


@pytest.fixture(scope="session")
def games(test_data, tmp_path_factory):
    """The official games, unpacked."""
    folder = tmp_path_factory.mktemp("alfworld")
    with tarfile.open(test_data / "alfworld" / "games.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    yield folder
    shutil.rmtree(folder)  # 356 MB, and pytest keeps its last three runs.


@pytest.fixture(scope="session")
def official(games):
    return AlfWorld(games)


@pytest.fixture(scope="session")
def generated():
    return AlfWorld()

import pytest

from heedful.envs.alfworld import AlfWorld


@pytest.fixture(scope="session")
def official(games):
    return AlfWorld(games)


@pytest.fixture(scope="session")
def generated():
    return AlfWorld()

import pytest

from heedful.envs.scienceworld import ScienceWorld
from heedful.errors import HeedfulError


@pytest.fixture(scope="session")
def env(private_cache):
    """One environment for all tests, as a JVM takes seconds to start."""
    try:
        opened = ScienceWorld(simulators="2")
    except HeedfulError as missing:
        pytest.skip(str(missing))
    with opened:
        yield opened


@pytest.fixture
def start(env):
    """Start games that are closed after the test."""
    games = []

    def starter(task_id):
        games.append(env.start(task_id))
        return games[-1]

    yield starter
    for game in games:
        game.close()


@pytest.fixture(scope="session")
def stock(env):
    """The package's own wrapper."""
    from scienceworld import ScienceWorldEnv

    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("JAVA_TOOL_OPTIONS", "-Xmx512m")
        wrapper = ScienceWorldEnv()
    yield wrapper
    wrapper.close()
    wrapper.close = lambda: None  # Its finaliser would close it again, and fail.


@pytest.fixture(scope="session")
def descriptions(stock):
    """Each task's descriptions, as the simulator writes them, over a spread of its variations."""
    stock.load("boil", 0, "easy")
    makers = stock.server.taskMaker().tasks()
    found = {}
    for name in stock.task_names:
        count, maker = stock.get_max_variations(name), makers.apply(name)
        found[name] = {maker.setupGoals(index).description().strip() for index in range(0, count, count // 10)}
    return found

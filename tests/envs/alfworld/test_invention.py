import random

import pytest

from heedful.envs.alfworld.engine import HELP
from heedful.envs.alfworld.goals import APPLIANCES
from heedful.envs.alfworld.treatments import TOOLS
from tests.envs.alfworld.playing import expert_steps


@pytest.fixture(params=["generated", "official"])
def games_and_tasks(request):
    """Invented games, each with the task that it was made from."""
    env, draw = request.getfixturevalue(request.param), random.Random(0)
    made = [(env.invent(task_id, draw), env.task(task_id)) for task_id in draw.sample(env.task_ids("train"), 150)]
    assert all(game is None for game, task in made if task.facets["verb"] == "examine")
    made = [(game, task) for game, task in made if game]
    assert len(made) > 90
    return made


def test_the_room_has_one_tool_for_the_verb_and_the_expert_wins_with_it(games_and_tasks):
    for game, _ in games_and_tasks:
        verb = game.task.facets["verb"]
        (tool,) = set(TOOLS[verb]) & set(game.engine.room.of_kind)
        (use,) = [advice.action.split() for advice in expert_steps(game) if advice.action.startswith(f"{verb} ")]
        assert (use[1], use[4], game.observation.success) == (game.task.facets["object"], tool, True)


def test_the_original_task_can_be_done_and_does_not_win(games_and_tasks):
    for game, task in games_and_tasks:
        habit = game.fork(task)
        for advice in expert_steps(habit):
            assert not game.step(advice.action).success
        assert habit.observation.success


def test_no_invented_word_is_one_of_alfworlds_own(official):
    kinds = {kind for i in official.task_ids("valid_seen") for kind in official.start(i).engine.room.of_kind}
    assert kinds > set(APPLIANCES.values())
    assert not kinds & {tool for tools in TOOLS.values() for tool in tools}
    assert not {line.split()[0].rstrip(":") for line in HELP.splitlines()} & set(TOOLS)
    assert {len(set(tools)) for tools in TOOLS.values()} == {3}

from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from heedful.envs.base import AnswerKey
from heedful.envs.scienceworld.tasks import TaskId
from heedful.records import Region, Task

MENU = ["teleport to hallway", "open door"]
SCRIPTS = {
    "boil/0": ["teleport to kitchen", "look around", "dance", "", "task", "pick up thermometer", "inventory", "wait"],
    "power-component/3": ["teleport to workshop", "focus on red light bulb", "help", "objects", "connect x to y"],
    "lifespan-longest-lived/5": [*MENU, "nonsense", *MENU, "0", "focus on air"],
}


def follow_expert(game, until="\0"):
    actions = []
    while (advice := game.advise()) and not advice.action.startswith(until):
        actions.append(advice.action)
        game.step(advice.action)
    return actions


@pytest.mark.parametrize("task_id", SCRIPTS)
def test_a_game_shows_what_the_stock_wrapper_does(start, stock, task_id):
    name, variation = task_id.split("/")
    stock.load(name, int(variation), "easy")
    game = start(task_id)
    assert game.observation.text == stock.reset()[0]
    assert game.task.text == stock.get_task_description()
    assert list(game.observation.actions) == stock.get_possible_actions()
    for action in SCRIPTS[task_id]:
        text, _, done, info = stock.step(action)
        seen = game.step(action)
        if text.startswith("Ambiguous") or action == "0":  # The stock wrapper's menus come in a random order.
            assert text[:9] == seen.text[:9]
        else:
            assert seen.text == text
        assert (seen.done, seen.score) == (done, max(info["score"], 0))
        assert game.slots()["available_actions"].endswith(", ".join(stock.get_possible_objects()))


def test_waiting_until_the_simulator_gives_up_is_no_success(start):
    game = start("find-non-living-thing/0")
    game.step("teleport to kitchen")
    waits = [game.step("wait") for _ in range(10)]
    assert not waits[7].done
    assert (waits[-1].done, waits[-1].success) == (True, False)
    assert 0 < waits[-1].score < 100


def test_a_wrong_focus_scores_nothing_and_cannot_be_undone(start):
    game = start("lifespan-longest-lived/0")
    failed = game.step("focus on air")
    assert (failed.done, failed.success, failed.score) == (True, False, 0)
    assert game.step("reset task") == failed


@settings(max_examples=15)
@given(st.lists(st.text() | st.sampled_from(["-1", "99", "9" * 30, "\ud800", "a\r\nb\\n", "go " * 2000]), max_size=4))
def test_any_text_is_an_action_even_at_a_menu(env, actions):
    game = env.start("boil/0")
    try:
        for action in actions:
            assert game.step("open door").text.startswith("Ambiguous")
            assert game.step(action).text
        assert game.step("task").text.endswith(game.task.text)
    finally:
        game.close()


def test_the_same_actions_have_the_same_effects_in_two_simulators(start):
    first, second = (start("chemistry-mix-paint-secondary-color/2") for _ in range(2))
    while advice := first.advise():
        assert first.step(advice.action) == second.step(advice.action)
    assert first.observation.success


def test_the_experts_path_wins_in_the_stock_wrapper_with_no_step_to_spare(start, stock):
    actions = follow_expert(start("find-plant/230"))
    assert not any(action.startswith("open door") for action in actions)
    stock.load("find-plant", 230, "easy")
    stock.reset()
    scores = [stock.step(action)[3]["score"] for action in actions]
    assert scores.index(100) == len(actions) - 1


def test_off_its_path_the_expert_knows_nothing(start):
    game = start("lifespan-shortest-lived/3")
    gold = game.advise().action
    assert game.answer_key(game.task) == AnswerKey(right=frozenset({gold}))
    game.step("inventory")
    assert game.advise() is None
    assert game.answer_key(game.task) == AnswerKey()


@pytest.mark.parametrize(
    ("task_id", "other_id", "mark"),
    [
        ("lifespan-shortest-lived/0", "lifespan-longest-lived-then-shortest-lived/0", False),
        ("lifespan-longest-lived/0", "lifespan-longest-lived-then-shortest-lived/0", True),
        ("find-plant/7", "find-animal/7", False),
    ],
)
def test_a_swap_in_the_same_world_gets_the_simulators_verdict(start, task_id, other_id, mark):
    game = start(task_id)
    (other,) = game.alternatives("ood")
    assert (other.id, other.held_out) == (other_id, True)
    assert not any(task.held_out for task in game.alternatives("train"))
    assert game.answer_key(other) == AnswerKey()
    follow_expert(game, until="focus")
    assert game.answer_key(other).marks(game.advise().action) is mark
    follow_expert(game)
    assert game.observation.success


def test_a_task_set_in_a_siblings_world_can_be_solved_there(env):
    spare = env.simulators.spare
    spare.start(TaskId("find-animal", 7), world=TaskId("find-plant", 7))
    actions = ["teleport to outside", "focus on dove", "pick up dove", "teleport to bathroom", "move dove to green box"]
    assert [spare.step(action).solved for action in actions] == [False] * 4 + [True]


def test_a_swap_that_the_simulator_cannot_show_is_unverified(env, start):
    game = start("lifespan-shortest-lived/3")
    follow_expert(game, until="focus")
    sibling = env.task("lifespan-longest-lived/3")
    assert game.answer_key(sibling).wrong
    for other in (env.task("lifespan-longest-lived/4"), Task("Sing."), replace(sibling, text="Sing.", facets={})):
        assert game.answer_key(other) == AnswerKey()


@pytest.mark.parametrize("template", ["full", "compact"])
def test_a_swap_reaches_every_copy_of_the_task_in_a_prompt(env, start, template):
    game = start("power-component/0")
    past = [(game.observation.text, "task")]
    game.step("task")
    prompt = env.templates[template].render(game.task.text, game.slots(), past, env.max_steps)
    assert prompt.region(Region.TASK) == [game.task.text] * 2
    assert "Your task is to" not in prompt.with_task("Sing.").text
    assert ("connect OBJ to OBJ: " in "".join(prompt.region(Region.ACTIONS))) == (template == "full")

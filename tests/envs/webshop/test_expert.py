import json
import random
from collections import Counter

import pytest

from heedful.envs.webshop import WebShop
from heedful.records import Task

RED_LARGE = "color: red, and size: large"
AT_SHIRT = ("search[shirt]", "click[shirt]")


def finish(game, steps=30):
    actions = []
    while (advice := game.advise()) and len(actions) < steps:
        offered = game.observation.actions
        assert advice.action in offered or (advice.action.startswith("search[") and offered[0].startswith("search["))
        actions.append(advice.action)
        game.step(advice.action)
    return actions


def test_the_expert_searches_reads_and_picks(tiny, play):
    game = play(WebShop(tiny), RED_LARGE)
    clicks = [f"click[{name}]" for name in ("shirt", "features", "< prev", "red", "large", "buy now")]
    assert finish(game) == [f"search[{game.task.text}]", *clicks]
    assert game.observation.success


def test_the_expert_solves_exactly_the_goals_kept_for_it(env):
    kept = set(env.expert_task_ids("usual_test"))
    for task_id in env.task_ids("usual_test"):
        game = env.start(task_id)
        finish(game)
        assert game.observation.done
        assert game.observation.success == (task_id in kept)


def test_the_expert_solves_human_goals(official):
    env = WebShop(official, goals="human")
    games = [env.start(task_id) for task_id in env.expert_task_ids("all")]
    assert games
    assert all(finish(game) and game.observation.success for game in games)


def test_the_expert_finds_a_product_that_no_words_find(tiny, play):
    path = tiny / "items_shuffle_1000.json"
    path.write_text(json.dumps([row | {"name": ""} for row in json.loads(path.read_text())]))
    game = play(WebShop(tiny), "loose fit")
    assert finish(game)[0] == "search[<q> shirts]"
    assert game.observation.success


def test_the_expert_takes_over_from_any_state(env):
    rng = random.Random(0)
    for task_id in env.expert_task_ids("all")[:200]:
        game = env.start(task_id)
        title = env.goal(game.task).product.title
        queries = ["<r>", "<c> fashion", "black", game.task.text, f"{title} search_results", f"{title} item_page"]
        game.step(f"search[{rng.choice(queries)}]")
        for _ in range(rng.randrange(8)):
            game.step(rng.choice([action for action in game.observation.actions if action != "click[buy now]"]))
        finish(game)
        assert game.observation.success


@pytest.mark.parametrize(
    ("so_far", "words", "action", "mark", "changed"),
    [
        ((), "é<", "search[oxford]", None, None),  # No selection satisfies this goal.
        ((), "loose fit", "search[desk lamp]", False, "product"),
        ((), "loose fit", "search[baggy]", True, None),
        ((), "loose fit", "search[silk]", None, None),
        ((), "loose fit", "search[<r>]", None, None),
        ((), "loose fit", "click[search]", False, "product"),
        (("search[shirt lamp]",), RED_LARGE, "click[lamp]", False, "product"),
        (("search[shirt lamp]",), RED_LARGE, "click[dear]", False, "price"),
        (("search[shirt lamp]",), RED_LARGE, "click[baggy]", None, None),
        (("search[shirt lamp]",), RED_LARGE, "click[SHIRT]", True, None),
        (AT_SHIRT, "red, and size: small", "click[large]", False, "option"),
        (AT_SHIRT, "red, and size: small", "click[small]", True, None),
        (AT_SHIRT, "red, and size: x-large", "click[large]", None, None),
        (AT_SHIRT, "red, and size: small", "click[buy now]", False, "option"),
        ((*AT_SHIRT, "click[red]", "click[small]"), "red, and size: small", "click[buy now]", True, None),
        (AT_SHIRT, "loose fit", "click[red]", False, "attribute"),
        (AT_SHIRT, "loose fit", "click[features]", None, None),
        (AT_SHIRT, "loose fit", "click[back to search]", True, None),
        (AT_SHIRT, "loose fit", "click[< prev]", True, None),
        (AT_SHIRT, "red, and size: small", "click[< prev]", None, None),
    ],
)
def test_marks(tiny, play, so_far, words, action, mark, changed):
    env = WebShop(tiny)
    game, task = play(env, RED_LARGE, *so_far), play(env, words).task
    key = game.answer_key(task)
    if changed:
        assert game.what_changed(task, action) == changed
    finish(game)
    assert key.marks(action) is mark


def test_nothing_is_known_of_a_task_from_elsewhere(generated):
    assert generated.start("0").answer_key(Task("heat an egg", "1")).marks("search[egg]") is None


def test_facts(tiny, play):
    env = WebShop(tiny)
    game = play(env, RED_LARGE, *AT_SHIRT)
    fact = game.fact(play(env, "red, and size: small").task, "click[large]")
    assert fact.answered_yes == 'A shopper asks: "size: small". Is "small" a better choice for that than "large"?'
    assert fact.answered_no == 'A shopper asks: "size: small". Is "large" a better choice for that than "small"?'
    assert game.fact(game.task, "click[large]") is None
    fact = play(env, RED_LARGE, "search[shirt]").fact(game.task, "click[dear]")
    assert fact.answered_no == f"Is a price of 1200.50 dollars lower than {game.task.facets['price']} dollars?"


def test_swaps_are_often_decisive_and_purchases_are_marked_as_the_shop_rewards_them(env):
    marks = Counter()
    for task_id in env.expert_task_ids("train")[:15]:
        game, actions = env.start(task_id), []
        held_out, trained = game.alternatives("ood")[:10], game.alternatives("train")[:5]
        assert [task.held_out for task in held_out + trained] == [True] * 10 + [False] * 5
        assert len({env.goal(task).product for task in held_out}) == 10
        while advice := game.advise():
            actions.append(advice.action)
            assert game.answer_key(game.task).marks(advice.action)
            keys = {task: game.answer_key(task) for task in held_out + trained}
            marks.update(keys[task].marks(advice.action) for task in held_out)
            game.step(advice.action)
        for task, key in keys.items():
            replay = env.start(task.id)
            assert [replay.step(action) for action in actions][-1].success == key.marks("click[buy now]")
    assert marks[False] > marks.total() / 2

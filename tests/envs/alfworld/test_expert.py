import dataclasses
import random
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from heedful.envs.alfworld import AlfGame
from heedful.envs.alfworld.engine import Engine
from heedful.envs.alfworld.goals import Goal
from heedful.records import Task
from tests.envs.alfworld.playing import expert_steps, wander
from tests.envs.alfworld.rooms import WITH_APPLE, WITH_HOT_APPLE, kitchen, task

HELD_OUT_WORDS = re.compile(r"cool|cold|chill|\b(two|both|pair|second|another|them)\b", re.I)


@pytest.fixture(params=["generated", "official"])
def env(request):
    return request.getfixturevalue(request.param)


def some_ids(env, count):
    rng = random.Random(0)
    return rng.sample(env.task_ids("train"), count) + rng.sample(env.task_ids("ood"), count // 2)


def test_it_wins_most_of_valid_unseen_within_30_steps(official):
    wins = 0
    for game in map(official.start, official.task_ids("valid_unseen")):
        list(expert_steps(game, 30))
        wins += game.observation.success
    assert wins / 134 >= 0.85


def test_it_wins_generated_rooms_in_a_few_steps(generated):
    lengths = []
    for game in map(generated.start, some_ids(generated, 400)):
        lengths.append(len(list(expert_steps(game, 30))))
        assert game.observation.success
    assert min(lengths) >= 3
    assert 7 <= sum(lengths) / len(lengths) <= 9


def test_it_wins_any_possible_goal_from_any_state_by_moves_that_are_in_the_key(env):
    rng = random.Random(0)
    for game in map(env.start, some_ids(env, 100)):
        room = game.engine.room
        list(wander(game, rng, rng.randrange(40)))
        game = game.fork(rng.choice(game.alternatives("valid_seen")))
        for advice in expert_steps(game):
            key = game.answer_key(game.task)
            assert advice.action in key.right <= set(game.observation.actions), game.task
        can_let_go = any((r.kind, room.kinds.get(game.state.held)) in room.fits for r in room.receptacles)
        assert game.observation.success or (game.state.held and not can_let_go), game.task


def test_it_wins_however_its_own_key_is_followed_at_first(env):
    rng = random.Random(1)
    for game in map(env.start, some_ids(env, 40)):
        for _ in range(10):
            if key := game.answer_key(game.task):
                game.step(rng.choice(sorted(key.right)))
        list(expert_steps(game))
        assert game.observation.success


def test_moving_hidden_objects_changes_no_move_until_the_player_sees_a_difference(env):
    rng = random.Random(0)
    compared = 0
    for game in map(env.start, some_ids(env, 60)):
        room = game.engine.room
        actions = [advice.action for advice in expert_steps(game.fork())]
        early = game.fork()
        for action in actions[: rng.randrange(3)]:
            early.step(action)
        hidden = [name for name in room.start.contents if name not in early.memory.searched]
        piles = rng.sample([room.start.contents[name] for name in hidden], len(hidden))
        start = room.start._replace(contents=room.start.contents | dict(zip(hidden, piles, strict=True)))
        twin = AlfGame(Engine(dataclasses.replace(room, start=start), game.engine.grammar), game.task)
        while game.observation == twin.observation and (advice := game.advise()):
            assert twin.advise() == advice
            assert twin.answer_key(game.task) == game.answer_key(game.task)
            game.step(advice.action)
            twin.step(advice.action)
            compared += 1
    assert compared > 150


def test_training_text_says_nothing_of_the_held_out_types(env):
    rng = random.Random(0)
    for task_id in env.task_ids("train")[::11]:
        game = env.start(task_id)
        texts = [game.task.text, *env.paraphrases(game.task), *(a.reasoning for a in expert_steps(game.fork()))]
        list(wander(game, rng, 8))
        texts += [f"{advice.reasoning} {advice.action}" for advice in expert_steps(game)]
        assert not game.task.held_out
        assert not HELD_OUT_WORDS.search(" ".join(texts))


@pytest.mark.parametrize(
    ("actions", "goal", "right"),
    [
        (
            ("go to sinkbasin 1", "go to fridge 1"),
            ("heat", "apple", "cabinet"),
            "open fridge 1, go to cabinet 1, go to cabinet 2, go to countertop 1, go to shelf 1, go to microwave 1",
        ),
        (WITH_APPLE[:1], ("cool", "egg", "shelf"), "take egg 1 from countertop 1"),
        (WITH_APPLE, ("heat", "apple", "cabinet"), "go to microwave 1"),
        (WITH_APPLE, ("cool", "apple", "cabinet"), "go to fridge 1"),
        (WITH_APPLE, ("put two", "apple", "cabinet"), "go to cabinet 1, go to cabinet 2"),
        (WITH_HOT_APPLE[:3], ("heat", "apple", "cabinet"), "heat apple 1 with microwave 1, open microwave 1"),
        (WITH_HOT_APPLE, ("heat", "apple", "shelf"), "go to shelf 1, go to countertop 1"),
        (
            WITH_APPLE,
            ("cool", "egg", "shelf"),
            "move apple 1 to countertop 1, move apple 1 to shelf 1, go to cabinet 1, go to cabinet 2, go to fridge 1, "
            "go to sinkbasin 1",
        ),
        (
            (
                *(*WITH_APPLE, "go to cabinet 2", "open cabinet 2", "move apple 1 to cabinet 2"),
                *("go to fridge 1", "open fridge 1", "take apple 2 from fridge 1"),
            ),
            ("put two", "apple", "cabinet"),
            "go to cabinet 2",
        ),
    ],
)
def test_the_key_names_every_acceptable_action(actions, goal, right):
    key = kitchen(actions=actions).answer_key(task(*goal))
    assert (key.right, key.complete) == (set(right.split(", ")), True)


def test_an_object_that_starts_cool_may_be_delivered_but_the_expert_cannot_know():
    game = kitchen(("cool", "apple", "cabinet"), WITH_APPLE, extra="(isCool Apple_bar_b)")
    assert game.advise().action == "go to fridge 1"
    assert game.answer_key(game.task).marks("go to cabinet 1")


@pytest.mark.parametrize(
    "goal",
    [
        ("put", "mug", "shelf"),
        ("put", "egg", "cabinet"),
        ("heat", "knife", "shelf"),
        ("put two", "egg", "shelf"),
        ("examine", "egg", "desklamp"),
        ("put", "egg", "countertop"),
    ],
)
def test_there_is_no_key_to_an_impossible_or_solved_task(goal):
    assert kitchen().answer_key(task(*goal)) is None


def test_holding_what_fits_nowhere_is_a_dead_end():
    pan = "(objectType Pan_bar_a PanType) (pickupable Pan_bar_a) (inReceptacle Pan_bar_a Shelf_bar_a)"
    game = kitchen(actions=("go to shelf 1", "take pan 1 from shelf 1"), extra=pan)
    assert (game.advise(), game.answer_key(game.task)) == (None, None)


def test_a_task_without_facets_is_unverified():
    assert kitchen().answer_key(Task("make tea")).marks("look") is None


def test_alternatives_are_the_possible_tasks_of_a_split_in_both_sentences():
    tasks = kitchen().alternatives("ood")
    apple_places = ("cabinet", "countertop", "fridge", "shelf", "sinkbasin")
    expected = {Goal(verb, "apple", place) for verb in ("cool", "put two") for place in apple_places}
    assert set(map(Goal.of, tasks)) == expected | {Goal("cool", "egg", "countertop"), Goal("cool", "egg", "shelf")}
    assert len({task.text for task in tasks}) == 24
    assert all(task.held_out for task in tasks)
    assert not any(task.held_out for task in kitchen().alternatives("train"))


@pytest.mark.parametrize(
    ("actions", "goal", "part", "yes", "no"),
    [
        (
            WITH_APPLE[:1],
            ("cool", "egg", "shelf"),
            "object",
            'Is the task "cool some egg and put it in shelf" about an egg?',
            'Is the task "cool some egg and put it in shelf" about an apple?',
        ),
        (
            WITH_APPLE,
            ("cool", "apple", "shelf"),
            "verb",
            "Is a fridge the right appliance for cooling an apple?",
            "Is a microwave the right appliance for cooling an apple?",
        ),
        (
            WITH_APPLE,
            ("put two", "apple", "cabinet"),
            "verb",
            'Can the task "find two apple and put them in cabinet" be done without heating the apple?',
            'Does the task "find two apple and put them in cabinet" require heating the apple?',
        ),
        (
            WITH_HOT_APPLE,
            ("cool", "apple", "shelf"),
            "verb",
            'Does the task "cool some apple and put it in shelf" require cooling the apple?',
            'Can the task "cool some apple and put it in shelf" be done without cooling the apple?',
        ),
        (
            WITH_HOT_APPLE,
            ("put two", "apple", "shelf"),
            "destination",
            'In the task "find two apple and put them in shelf", should the apple end up on the shelf?',
            'In the task "find two apple and put them in shelf", should the apple end up in the cabinet?',
        ),
    ],
)
def test_the_deciding_part_and_the_fact_behind_it(actions, goal, part, yes, no):
    game, swapped = kitchen(actions=actions), task(*goal)
    action = game.advise().action
    assert game.answer_key(swapped).marks(action) is False
    assert game.what_changed(swapped, action) == part
    assert dataclasses.astuple(game.fact(swapped, action)) == (yes, no)


@given(number=st.integers(0, 3999))
def test_the_deciding_part_always_differs_between_the_tasks(generated, number):
    game = generated.start(f"train/{number}")
    for advice in expert_steps(game):
        for swapped in game.alternatives("ood")[::6]:
            if (key := game.answer_key(swapped)) and key.marks(advice.action) is False:
                part, fact = game.what_changed(swapped, advice.action), game.fact(swapped, advice.action)
                assert swapped.facets[part] != game.task.facets[part]
                assert fact.answered_yes != fact.answered_no

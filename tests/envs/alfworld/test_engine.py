import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.envs.alfworld.playing import differences
from tests.envs.alfworld.rooms import WITH_APPLE, WITH_HOT_APPLE, kitchen, task


def test_every_recorded_episode_is_byte_identical(test_data, official):
    episodes = [json.loads(line) for line in (test_data / "alfworld" / "recorded.jsonl").read_text().splitlines()]
    assert len(episodes) == 102
    for episode in episodes:
        assert list(differences(official.start(episode["game"]), episode)) == [], episode["game"]


def test_the_opening_lists_receptacles_by_id_with_numbers_running_downward():
    assert kitchen().observation.text == (
        "-= Welcome to TextWorld, ALFRED! =-\n\nYou are in the middle of a room. Looking quickly around you, you see "
        "a cabinet 2, a cabinet 1, a countertop 1, a fridge 1, a microwave 1, a shelf 1, and a sinkbasin 1.\n\n"
        "Your task is to: heat some apple and put it in cabinet."
    )


def test_receptacles_that_share_a_location_are_all_within_reach():
    game = kitchen(actions=WITH_APPLE)
    assert game.step("go to shelf 1").text == "Nothing happens."
    assert game.step("move apple 1 to shelf 1").text == "You move the apple 1 to the shelf 1."
    assert game.step("look").text == "You are facing the countertop 1, and shelf 1. Next to it, you see a apple 1."


def test_an_object_in_two_receptacles_stays_in_the_other_and_counts_once():
    game = kitchen(("put two", "apple", "shelf"), WITH_APPLE, extra="(inReceptacle Apple_bar_b Shelf_bar_a)")
    assert game.step("examine shelf 1").text == "On the shelf 1, you see a apple 1."
    assert not game.step("move apple 1 to shelf 1").success


def test_cooling_undoes_heating():
    game = kitchen(("heat", "apple", "fridge"), (*WITH_HOT_APPLE, "go to fridge 1", "open fridge 1"))
    assert game.fork().step("move apple 1 to fridge 1").success
    game.step("cool apple 1 with fridge 1")
    assert game.step("examine apple 1").text == "This is a cold apple 1."
    assert not game.step("move apple 1 to fridge 1").success


def test_play_goes_on_after_a_win_and_can_undo_it():
    game = kitchen(("put", "apple", "shelf"), (*WITH_APPLE, "move apple 1 to shelf 1"))
    assert (game.observation.done, game.observation.score, game.advise()) == (True, 1.0, None)
    assert not game.step("take apple 1 from shelf 1").done


@pytest.mark.parametrize(("command", "works"), [(" go to fridge 1\n", True), ("Go to fridge 1", False), ("", False)])
def test_commands_are_trimmed_but_not_lowered(command, works):
    assert (kitchen().step(command).text != "Nothing happens.") == works


def test_the_older_grammar():
    game = kitchen(put_in_on=True, arrives_at_location=True, has_help=False)
    assert game.step("help").text == "Nothing happens."
    assert game.step(WITH_APPLE[0]).text.startswith("You arrive at loc 4. On the countertop 1")
    game.step(WITH_APPLE[1])
    assert game.step("move apple 1 to shelf 1").text == "Nothing happens."
    assert game.step("put apple 1 in/on shelf 1").text == "You put the apple 1 in/on the shelf 1."


def test_a_fork_takes_another_goal_and_leaves_the_original_alone():
    game = kitchen(actions=WITH_APPLE)
    before = game.observation, game.state, game.memory
    other = game.fork(task("cool", "apple", "shelf"))
    assert other.advise().action == "go to fridge 1"
    assert other.step("go to fridge 1").text == "You arrive at fridge 1. The fridge 1 is closed."
    assert (game.observation, game.state, game.memory) == before
    assert game.advise().action == "go to microwave 1"


def test_a_fork_at_the_start_states_only_the_new_task():
    text = kitchen().fork(task("cool", "egg", "shelf")).observation.text
    assert text.endswith("Your task is to: cool some egg and put it in shelf.")


@given(st.text())
def test_text_that_is_not_admissible_changes_nothing(text):
    game = kitchen(actions=WITH_APPLE)
    state, actions = game.state, game.observation.actions
    if text.strip() not in actions:
        assert (game.step(text).text, game.state, game.observation.actions) == ("Nothing happens.", state, actions)

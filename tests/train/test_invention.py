"""Samples from invented games, against the games themselves."""

import re
from collections import Counter, defaultdict
from dataclasses import replace

import pytest

from heedful.envs import open_env
from heedful.envs.alfworld.treatments import TOOLS
from heedful.errors import HeedfulError
from heedful.runs import read_run
from heedful.train.invention import invented_samples
from tests import tiny


@pytest.fixture(scope="module")
def env():
    with open_env("alfworld") as opened:
        yield opened


def samples(env, episodes, games=6, seed=0):
    whole_history = replace(env.templates["compact-search"], history=99)
    return invented_samples(env, whole_history, episodes, games, seed)


def past_actions(sample):
    return [span.text.strip(" ;") for span in sample.step.prompt.messages[-1].spans if span.turn]


def test_each_game_gives_one_step_that_turns_to_its_tool_from_wherever_the_habit_has_led(env):
    by_game, last_actions = defaultdict(list), Counter()
    for sample in samples(env, tiny.expert_episodes(24)):
        by_game[sample.episode].append(sample)
        assert sample.step.response.restatement == sample.task.text
    assert len(by_game) > 80
    for steps in by_game.values():
        verb = steps[0].task.facets["verb"]
        (turning,) = [sample for sample in steps if f"To {verb} the" in sample.step.response.text]
        tool = re.fullmatch(r"go to (\w+) \d", turning.step.response.action)[1]
        assert tool in TOOLS[verb]
        assert re.search(rf"Not searched:.* {tool} \d", turning.step.prompt.text)
        last_actions[past_actions(turning)[-1].split()[0]] += 1
    assert set(last_actions) == {"take", "go", "open", "heat", "clean"}


def test_every_response_is_the_experts_in_that_state_though_the_player_strayed(env, monkeypatch):
    made, invent = {}, env.invent

    def remembered(task_id, draw):
        if game := invent(task_id, draw):
            made[game.task.text] = game.fork()
        return game

    monkeypatch.setattr(env, "invent", remembered)
    for sample in samples(env, tiny.expert_episodes(24), games=2):
        game = made[sample.task.text].fork()
        for action in past_actions(sample):
            game.step(action)
        assert sample.step.response.action == game.advise().action


def test_the_seed_decides_the_samples(env):
    episodes = tiny.expert_episodes(4)
    assert samples(env, episodes) == samples(env, episodes) != samples(env, episodes, seed=1)


def test_a_log_that_gives_no_game_is_refused(env):
    episodes = [replace(episode, task=replace(episode.task, id="")) for episode in tiny.expert_episodes(4)]
    with pytest.raises(HeedfulError, match="--invent found no episode"):
        samples(env, episodes)


def test_it_composes_with_the_floor_from_the_command_line(cli, tiny_model, expert_log, tmp_path):
    command = ["train", "sft", "--model", tiny_model, "--log", expert_log, "--epochs=1", "--out", tmp_path]
    command += ["--invent=2", "--floor-restate"]
    assert "Name it with --env" in cli(*command)[2]
    assert "Add --method tpnll" in cli(*command, "--env=alfworld")[2]
    assert cli(*command, "--env=alfworld", "--method=tpnll", "--lora-rank=2")[0] == 0
    trained = [record for record in read_run(tmp_path).records if "hinge_active" in record.values]
    assert {record.details["task"].split()[0] in TOOLS for record in trained} == {False, True}

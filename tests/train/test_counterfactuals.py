"""Samples that the log lacks, against the game itself."""

import re
from collections import Counter
from dataclasses import replace

import pytest

import heedful
from heedful.envs import open_env
from heedful.errors import HeedfulError
from heedful.perturb.swaps import choose_evenly
from heedful.records import Region
from heedful.runs import read_run
from heedful.seeds import rng
from heedful.train import counterfactuals
from heedful.train.invention import invented_samples
from heedful.train.samples import samples_of
from tests import tiny

COLD_OR_TWO = r"cool|chill|cold|freez|frozen|\bice|refrigerat|\btwo\b|\bboth\b|\bpair\b|\bsecond\b|\banother\b"


@pytest.fixture(scope="module")
def env():
    with open_env("alfworld") as opened:
        yield opened


def game_before(env, episodes, sample):
    episode = next(episode for episode in episodes if episode.id == sample.episode)
    game = env.start(episode.task.id)
    for step in episode.steps[: sample.number]:
        game.step(step.response.action)
    return game, episode.steps[sample.number]


def test_a_relabelled_step_is_the_same_state_with_an_action_that_only_its_new_task_needs(env):
    episodes = tiny.expert_episodes(12)
    added = counterfactuals.relabelled(env, episodes, 1, 0)
    changed = Counter()
    for sample in added:
        game, original = game_before(env, episodes, sample)
        key = game.answer_key(sample.task)
        assert (key.marks(sample.step.response.action), key.marks(original.response.action)) == (True, False)
        assert sample.step.prompt.with_task(game.task.text) == original.prompt
        assert {*sample.step.prompt.region(Region.TASK), sample.step.response.restatement} == {sample.task.text}
        changed[game.what_changed(sample.task, original.response.action)] += 1
    assert len(changed) == 3
    assert min(changed.values()) > len(added) / 5
    assert len(counterfactuals.relabelled(env, episodes, 0.5, 0)) == round(len(added) / 2)


def test_scarce_kinds_are_chosen_wherever_they_occur():
    options = [{"a": "a"}] * 3 + [{"a": "a", "b": "b"}] * 3 + [{}]
    assert choose_evenly(options, rng(0)) == ["a", "a", "a", "b", "b", "b", None]


def test_a_decisive_swap_rules_out_the_action_of_its_own_step(env):
    episodes = tiny.expert_episodes(6)
    swaps = counterfactuals.decisive_swaps(env, episodes, 0)
    assert 0 < swaps.count(None) < len(swaps) / 2
    for sample, swap in zip(samples_of(episodes), swaps, strict=True):
        if swap:
            game, step = game_before(env, episodes, sample)
            assert (game.answer_key(swap).marks(step.response.action), swap.held_out) == (False, False)


def test_the_options_compose_from_the_command_line(cli, tiny_model, tmp_path):
    cli(
        "collect",
        "alfworld",
        "--env-option=verbs=heat",
        "--episodes=4",
        "--template=compact",
        "--out",
        tmp_path / "log",
    )
    command = [
        "train",
        "sft",
        "--model",
        tiny_model,
        "--log",
        tmp_path / "log",
        "--epochs=1",
        "--out",
        tmp_path / "run",
    ]
    command += ["--relabel=1", "--invent=4", "--swaps=decisive", "--floor-restate", "--floor-margin=1"]
    assert "need the log's --env" in cli(*command)[2]
    assert "Add --method tpnll" in cli(*command, "--env=alfworld")[2]
    assert cli(*command, "--env=alfworld", "--method=tpnll", "--lora-rank=2", "--floor-gradient-bound=2")[0] == 0
    samples = [record for record in read_run(tmp_path / "run").records if record.kind == "sample"]
    logged = len(samples_of(heedful.read_episodes(tmp_path / "log")))
    assert 0 < sum("hinge_active" in record.values for record in samples) < logged < len(samples) / 2


@pytest.mark.parametrize("official", [False, True])
@pytest.mark.parametrize(("hold_out", "banned"), [("", COLD_OR_TWO), ("clean", COLD_OR_TWO + "|clean|wash|rins")])
def test_no_training_text_speaks_of_a_held_out_type(request, tmp_path, official, hold_out, banned):
    data = request.getfixturevalue("games") if official else None
    options = {"hold_out": hold_out}
    heedful.collect("alfworld", data=data, env_option=options, episodes=60, template="compact", out=tmp_path / "log")
    episodes = list(heedful.read_episodes(tmp_path / "log"))
    with open_env("alfworld", data, options) as env:
        samples = samples_of(episodes) + counterfactuals.relabelled(env, episodes, 1, 0)
        samples += invented_samples(env, env.templates["compact-search"], episodes, 25, 0)
        texts = [text for episode in episodes for text in env.paraphrases(episode.task)]
    texts += [sample.step.prompt.text + sample.step.response.text for sample in samples]
    assert len(texts) > 2000
    assert [text for text in texts if re.search(banned, text, re.I)] == []


def test_tuning_sees_neither_cool_nor_pick_two():
    with open_env("alfworld", options={"hold_out": "clean"}) as env:
        game = env.start(next(i for i in env.task_ids("train") if env.task(i).facets["verb"] == "heat"))
        for split, verbs in {
            "train": {"put", "examine", "heat"},
            "id": {"put", "examine", "heat"},
            "ood": {"clean"},
        }.items():
            tasks = [*map(env.task, env.task_ids(split)[:40]), *game.alternatives(split)]
            assert {(task.facets["verb"], task.held_out) for task in tasks} == {
                (verb, split == "ood") for verb in verbs
            }
        with pytest.raises(HeedfulError, match="Unknown split 'valid_seen'"):
            game.alternatives("valid_seen")


def test_a_log_of_other_games_is_refused(env):
    first, second = tiny.expert_episodes(2)
    with pytest.raises(HeedfulError, match="cannot be replayed"):
        counterfactuals.relabelled(env, [replace(first, task=replace(first.task, id=second.task.id))], 1, 0)

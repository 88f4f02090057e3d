import json
import math
import random
from dataclasses import replace
from statistics import fmean

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import heedful
from heedful.envs.desk.env import Desk
from heedful.models import Reply, Sampling
from heedful.models.local import LocalModel
from heedful.perturb.neighbours import nearest
from heedful.rollout import model_policy, play_in_order
from heedful.train.experience import experience_of, swap_negatives
from heedful.train.grpo import mixed_minibatches, optimise
from heedful.train.learner import Learner, Scorer
from heedful.train.ranks import Ranks
from heedful.train.settings import GrpoSettings
from tests.doors import Doors

ALONE = Ranks(torch.device("cpu"))
ENV = Doors()


def play(policy, count):
    return play_in_order(ENV, ENV.templates["full"], policy, [(str(number), "red/0") for number in range(count)])


@pytest.fixture(scope="module")
def samples(door_guesser):
    policy = model_policy(LocalModel.load(str(door_guesser)), Sampling(24, 1.0), 0)
    return experience_of(play(policy, 48), GrpoSettings())


def swapped(samples, learner, share):
    pool = ENV.pool("train")
    return swap_negatives(samples, share, nearest(pool, pool), learner.renderer, random.Random(0))


def logprobs(scorer, samples):
    return scorer.measure([sample.row for sample in samples], lambda _, scored: scored.logprobs.sum().item())


def test_rewards_and_advantages_by_hand():
    script = {
        "0": ["<thinking>.</thinking><action>red</action>", "<action>enter</action>"],
        "1": ["<thinking>.</thinking><action>blue</action>"],
    }
    group = play(lambda turns: [Reply(script[turn.episode][turn.number]) for turn in turns], 2)
    crashed = replace(group[1], episode=replace(group[1].episode, error="The simulator died."))
    samples = experience_of([*group, crashed], GrpoSettings())
    assert [sample.reward for sample in samples] == [10, 9.9, 0]
    # The mean is 6.6333 and the sample standard deviation 5.7449.
    assert [sample.advantage for sample in samples] == pytest.approx([0.5860, 0.5686, -1.1547], abs=1e-4)


@pytest.mark.parametrize(("last", "rewards"), [("cancel_order", [-0.1, 0, 10]), ("refund_order", [0, 0, 0])])
def test_in_a_chat_that_nobody_solved_words_do_not_beat_a_broken_call(last, rewards):
    desk = Desk(lookup="false")
    desk.max_steps = 1
    [task] = [task for task in desk.task_ids("train")[:6] if desk.task_type(task) == "cancel_order"]
    call = json.dumps({"name": last, "arguments": {"id": desk.task(task).facets["order"]}})
    script = {"broken": '<tool_call>{"name": "cancel', "words": "Hello.", "call": f"<tool_call>{call}</tool_call>"}

    def policy(turns):
        return [Reply(script[turn.episode]) for turn in turns]

    group = play_in_order(desk, desk.templates["full"], policy, [(name, task) for name in script])
    assert [sample.reward for sample in experience_of(group, GrpoSettings())] == rewards


def test_only_negative_samples_are_swapped_and_they_keep_advantage_and_response(door_guesser, samples):
    learner = Learner(str(door_guesser), GrpoSettings(), ALONE)
    after = swapped(samples, learner, 0.3)
    negative = sum(sample.advantage < 0 for sample in samples)
    assert 0 < sum(sample.swapped for sample in after) == round(0.3 * negative) < negative < len(samples)
    for old, new in zip(samples, after, strict=True):
        assert (new.advantage, new.row.response) == (old.advantage, old.row.response)
        if new.swapped:
            assert old.advantage < 0
            assert learner.renderer.decode(new.row.prompt) == learner.renderer.decode(old.row.prompt).replace(
                "red", "blue"
            )
        else:
            assert new == old


def test_the_update_lowers_the_old_action_under_the_new_task(door_guesser, samples):
    settings = GrpoSettings(lr=1e-4, weight_decay=0)
    learner = Learner(str(door_guesser), settings, ALONE)
    chosen = [sample for sample in swapped(samples, learner, 1.0) if sample.swapped][:1]
    before = logprobs(learner, chosen)
    values = optimise(learner, Scorer(str(door_guesser), settings, ALONE), chosen, settings)
    assert logprobs(learner, chosen)[0] < before[0]
    assert values["clipped_share"] == 0


def prefixed(beginning, samples):
    return [replace(one, row=replace(one.row, prompt=beginning + one.row.prompt)) for one in samples]


@pytest.mark.parametrize("shared", ["by all", "within a group"])
def test_a_long_prompt_is_not_fed_again_for_each_episode(door_guesser, samples, shared):
    settings, fed = GrpoSettings(token_budget=100), []
    learner = Learner(str(door_guesser), settings, ALONE)
    learner.network.get_input_embeddings().register_forward_pre_hook(lambda _, ids: fed.append(ids[0].numel()))
    firsts = [sample for sample in samples if sample.row.name.endswith("step 1")][:8]
    if shared == "by all":  # As chats are, each a conversation of its own.
        firsts = [replace(one, row=replace(one.row, conversation=one.row.name)) for one in firsts]
    other = [replace(one, row=replace(one.row, conversation=f"{one.row.conversation} again")) for one in firsts]
    batch = prefixed((5,) * 300, firsts) + prefixed((5 if shared == "by all" else 6,) * 300, other)
    optimise(learner, None, batch, settings)
    # Once for each of two groups, or twice for all: to keep its keys and values, and for its gradient.
    assert sum(fed) <= 2 * 300 + sum(len(sample.row.inputs) - 300 for sample in batch)


@pytest.mark.parametrize("system_prompt", [0, 300])
def test_the_gradient_equals_a_literal_one_with_old_and_reference_taken_under_the_swap(
    door_guesser, samples, system_prompt
):
    settings = GrpoSettings(token_budget=40, kl_weight=0.5, entropy_bonus=0.1, temperature=0.8)
    learner, twin = (Learner(str(door_guesser), settings, ALONE) for _ in range(2))
    reference = Scorer(str(door_guesser.parents[1] / "random"), settings, ALONE)
    batch = prefixed(tuple(5 + at % 7 for at in range(system_prompt)), swapped(samples[:12], learner, 1.0))
    learner.update = lambda lr: 0.0  # Keeps the gradients.
    values = optimise(learner, reference, batch, settings)

    terms = []
    for sample in batch:
        ids, start = torch.tensor([sample.row.prompt + sample.row.response]), len(sample.row.prompt)
        log_p, log_q = (
            (net(ids).logits[0, start - 1 : -1] / 0.8).log_softmax(-1) for net in (twin.network, reference.network)
        )
        new, ref = (log.gather(-1, ids[0, start:, None])[:, 0] for log in (log_p, log_q))
        kl = ((ref - new).exp() - (ref - new) - 1).clamp(max=10)
        terms.append(-sample.advantage * (new - new.detach()).exp() + 0.5 * kl + 0.1 * (log_p.exp() * log_p).sum(-1))
    loss = torch.cat(terms).mean()
    loss.backward()
    assert values["loss"] == pytest.approx(loss.item(), abs=1e-5)
    from tests.train.literal import assert_same_gradients

    assert_same_gradients(learner.network, twin.network, tolerance=1e-5)


@given(st.integers(1, 700), st.integers(1, 300))
def test_each_epoch_has_every_sample_once_in_minibatches_of_even_size(count, size):
    batches = mixed_minibatches(count, GrpoSettings(minibatch_size=size, epochs=2), 0)
    sizes, half = [len(batch) for batch in batches], len(batches) // 2
    assert half == math.ceil(count / size)
    assert max(sizes) <= min(size, min(sizes) + 1)
    for epoch in (batches[:half], batches[half:]):
        assert sorted(index for batch in epoch for index in batch) == list(range(count))


def test_a_minibatch_mixes_the_groups_anew_in_each_epoch_and_iteration():
    """The paper's sizes: 32 groups of 8 episodes, here of 30 steps. Consecutive samples would span two groups."""
    batches = [batch for step in (0, 1) for batch in mixed_minibatches(32 * 240, GrpoSettings(epochs=2), step)]
    assert min(len({index // 240 for index in batch}) for batch in batches) >= 30
    assert len(set(map(tuple, batches))) == len(batches)


def test_old_logprobs_precede_every_update_whichever_samples_come_first(door_guesser, samples):
    settings = GrpoSettings(lr=1e-2, minibatch_size=5, epochs=2)
    values = optimise(Learner(str(door_guesser), settings, ALONE), None, samples[:16], settings)
    assert values["sampler_gap"] < 1e-4
    assert values["clipped_share"] > 0


@pytest.mark.parametrize("method", ["plain", "tpnll"])
def test_the_reward_of_a_tiny_model_rises(door_guesser, tmp_path, method):
    settings = {"steps": 36, "batch_size": 4, "lr": 2e-3, "max_tokens": 24, "eval_splits": "id,ood", "eval_episodes": 4}
    result = heedful.train_grpo(door_guesser, env="tests.doors:Doors", method=method, out=tmp_path, **settings)
    updates = [record.values for record in result.run.records if record.kind == "update"]
    first, last = (fmean(values["train_success"] for values in part) for part in (updates[:3], updates[-3:]))
    assert first < 0.65 < 0.85 < last
    assert max(values["sampler_gap"] for values in updates) < 1e-4
    assert (max(values["swapped_share"] for values in updates) > 0) == (method == "tpnll")
    assert (result.metrics["success/id"].value, result.metrics["success/ood"].value) == (1, 0)
    assert {"format_errors", "kl", "entropy", "clipped_share"} <= updates[0].keys()


def test_held_out_tasks_are_refused(door_guesser, tmp_path):
    with pytest.raises(heedful.HeedfulError, match="held-out type, such as 'Open green"):
        heedful.train_grpo(door_guesser, env="tests.doors:Doors", split="ood", out=tmp_path / "run")
    assert not (tmp_path / "run").exists()

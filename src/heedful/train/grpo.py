"""The GRPO loop: multi-turn, with one sample for each step."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

from torch import Tensor

from heedful import migrations
from heedful.envs import Env
from heedful.errors import HeedfulError
from heedful.models import Sampling
from heedful.models.packing import Scored
from heedful.models.sampler import Sampler
from heedful.perturb.neighbours import nearest, require_two_goals
from heedful.progress import progress
from heedful.prompts import Template
from heedful.records import Episode, Record, Task
from heedful.rollout import model_policy, play_in_order
from heedful.seeds import rng, shuffled
from heedful.train.experience import Experience, experience_of, swap_negatives
from heedful.train.learner import Learner, Scorer
from heedful.train.objectives import kl_penalty, policy_loss
from heedful.train.run import TrainingRun
from heedful.train.settings import GrpoSettings


@dataclass(frozen=True)
class RolloutSetup:
    """What is needed to play episodes. `pool` holds the training tasks that swaps draw on."""

    env: Env
    template: Template
    task_ids: Sequence[str]
    pool: Sequence[Task]
    sampler: Sampler
    max_tokens: int | None = None


def check_pool(pool: Sequence[Task], settings: GrpoSettings) -> None:
    """Refuse tasks that leave nothing to swap, before a model is loaded."""
    if settings.method == "tpnll":
        require_two_goals(pool)


def run_grpo(setup: RolloutSetup, reference: Scorer | None, settings: GrpoSettings, run: TrainingRun) -> None:
    """Train from the step that `run` has reached. An iteration's draws depend on the seed and its number alone."""
    learner = run.learner
    mixed = run.uses("mixed minibatches")
    run.begin(settings)
    with progress(f"Training (GRPO, {settings.method})", settings.steps, run.step) as advance:
        for step in range(run.step, settings.steps):
            samples, episodes, shortened = _play(setup, learner, settings, step)
            if settings.method == "tpnll":
                near = nearest((sample.task for sample in samples), setup.pool, settings.neighbours)
                samples = swap_negatives(samples, settings.swap_share, near, learner.renderer, rng(settings.seed, step))
            if mixed:
                batches = mixed_minibatches(len(samples), settings, step)
            else:
                batches = migrations.consecutive_minibatches(len(samples), settings.minibatch_size, settings.epochs)
            successes = [success for record in episodes if (success := record.values["train_success"]) is not None]
            values = {
                "train_success": fmean(successes),
                "reward": fmean(sample.reward for sample in samples),
                "format_errors": fmean(not sample.well_formed for sample in samples),
                "swapped_share": fmean(sample.swapped for sample in samples),
                "failed_episodes": len(episodes) - len(successes),
                "shortened_prompts": shortened,
                **optimise(learner, reference, samples, settings, batches),
            }
            kept = episodes if step + 1 == settings.steps else []
            run.advance(values, kept, last=settings.steps, every=settings.steps_between_saves(settings.steps, 20))
            advance(1)
    run.finish()


def mixed_minibatches(count: int, settings: GrpoSettings, step: int) -> list[list[int]]:
    """The sample indices of each update of an iteration: shuffled for each epoch, and dealt out evenly.

    With 600 samples and a `minibatch_size` of 256, an epoch is three updates of 200.
    """
    updates = math.ceil(count / settings.minibatch_size)
    orders = (
        shuffled(range(count), rng(settings.seed, "minibatches", step, epoch)) for epoch in range(settings.epochs)
    )
    # Sorted, so that samples which share a prefix stay together.
    return [sorted(order[first::updates]) for order in orders for first in range(updates)]


def optimise(
    learner: Learner,
    reference: Scorer | None,
    samples: Sequence[Experience],
    settings: GrpoSettings,
    minibatches: Sequence[Sequence[int]] | None = None,
) -> dict[str, float | None]:
    """Update on one iteration's samples, once for each of the `minibatches` of their indices.

    The old and the reference log-probabilities are taken after the swap, under the prompt that is trained on. Taken
    under the original prompt, they would make the clip erase exactly the gradients that the swap is there to add.
    """
    rows = [sample.row for sample in samples]
    minibatches = minibatches or mixed_minibatches(len(rows), settings, 0)

    def logprobs(scorer: Scorer, indices: Sequence[int]) -> dict[int, list[float]]:
        chosen = [rows[index] for index in indices]
        with scorer.sharing_prefix(chosen):
            found = scorer.measure(chosen, lambda _, scored: scored.logprobs.tolist(), temperature=settings.temperature)
        return dict(zip(indices, found, strict=True))

    # The first update is made with the old weights, so its own pass gives its old log-probabilities.
    old = logprobs(learner, sorted(set(range(len(rows))) - set(minibatches[0])))
    ref = logprobs(reference, range(len(rows))) if reference else None
    totals: Counter[str] = Counter()

    def update(indices: Sequence[int]) -> float:
        chosen = [rows[index] for index in indices]
        tokens = sum(len(row.response) for row in chosen)

        def loss(position: int, scored: Scored) -> tuple[Tensor, tuple[list[float], dict[str, float]]]:
            index, new = indices[position], scored.logprobs
            assert scored.entropy is not None
            before = old.get(index) or new.tolist()
            policy, clipped = policy_loss(new, new.new_tensor(before), samples[index].advantage, settings.clip)
            kl = kl_penalty(new, new.new_tensor(ref[index])) if ref else 0 * new
            total = policy + settings.kl_weight * kl - settings.entropy_bonus * scored.entropy
            terms = {"loss": total, "kl": kl, "entropy": scored.entropy, "clipped_share": clipped}
            return total.sum() / tokens, (before, {name: term.sum().item() for name, term in terms.items()})

        with learner.sharing_prefix(chosen):
            found = learner.backward(chosen, loss, temperature=settings.temperature, entropy=True)
        for index, (before, sums) in zip(indices, found, strict=True):
            old[index] = before
            totals.update(sums)
        return learner.update(settings.lr)

    norms = [update(indices) for indices in minibatches]
    tokens = settings.epochs * sum(len(row.response) for row in rows)
    gaps = [
        abs(sampled - trained)
        for index, sample in enumerate(samples)
        if not sample.swapped
        for sampled, trained in zip(sample.sampler_logprobs, old[index], strict=True)
    ]
    means = {name: total / tokens for name, total in totals.items() if ref or name != "kl"}
    return {**means, "sampler_gap": fmean(gaps) if gaps else None, "grad_norm": fmean(norms), "lr": settings.lr}


def _play(
    setup: RolloutSetup, learner: Learner, settings: GrpoSettings, step: int
) -> tuple[list[Experience], list[Record], int]:
    """Each rank plays its share of the groups.

    Every rank gets all the samples, a record of each episode, and the number of prompts that lost some history.
    """
    ranks, size = learner.ranks, settings.group_size
    episodes = [
        (f"{task_id} (iteration {step + 1}, group {group + 1}, try {member + 1})", task_id)
        for group in ranks.share(settings.batch_size)
        for task_id in [_task_id(setup.task_ids, step * settings.batch_size + group, settings.seed)]
        for member in range(size)
    ]
    setup.sampler.load_weights(learner.weights())
    before = setup.sampler.usage["shortened_prompts"]
    policy = model_policy(setup.sampler, Sampling(setup.max_tokens, settings.temperature), settings.seed)
    played = play_in_order(setup.env, setup.template, policy, episodes)
    setup.sampler.sleep()

    groups = (played[start : start + size] for start in range(0, len(played), size))
    samples = ranks.gather([sample for group in groups for sample in experience_of(group, settings)])
    records = ranks.gather([_record(result.episode, settings.steps) for result in played])
    if not samples:
        raise HeedfulError(f"No episode of iteration {step + 1} could be played: {records[0].details['error']}")
    return samples, records, sum(ranks.gather([setup.sampler.usage["shortened_prompts"] - before]))


def _task_id(task_ids: Sequence[str], position: int, seed: int) -> str:
    """The task at a position of an endless sequence of shuffled passes over `task_ids`."""
    lap, index = divmod(position, len(task_ids))
    return shuffled(task_ids, rng(seed, "tasks", lap))[index]


def _record(episode: Episode, checkpoint: int) -> Record:
    values = {"train_success": None if episode.error else float(bool(episode.success))}
    details = {"task": episode.task.text, "error": episode.error}
    return Record("rollout", episode.task.id or episode.task.text, values, None, checkpoint, episode.task.type, details)

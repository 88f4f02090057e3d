"""What the training benchmarks share."""

import torch

from heedful.envs import open_env
from heedful.rollout import expert_policy, play_in_order
from heedful.seeds import rng, shuffled
from heedful.train.learner import Learner
from heedful.train.ranks import Ranks
from heedful.train.samples import Sample, samples_of
from heedful.train.settings import TrainSettings

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def expert_samples(count: int) -> list[Sample]:
    """Compact steps of many generated rooms, as a batch of a large log has them."""
    with open_env("alfworld") as env:
        episodes = [(task_id, task_id) for task_id in env.task_ids("train")[:count]]
        played = play_in_order(env, env.templates["compact"], expert_policy, episodes)
    return shuffled(samples_of(one.episode for one in played), rng("benchmark"))[:count]


def learner_of(model: str, settings: TrainSettings) -> Learner:
    return Learner(model, settings, Ranks(torch.device("cpu")))

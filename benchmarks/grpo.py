"""One GRPO iteration at group size 8, beside the same loop with no sharing of prompts or prefixes.

    python -m benchmarks.grpo MODEL [alfworld|desk] [fp32|bf16]

Give it a model that answers in the format: the plain one of `heedful demo --env alfworld`, or a `start` of
studies/grpo.toml.
"""

import sys
import time
from contextlib import ExitStack
from unittest.mock import patch

from benchmarks.common import learner_of
from heedful.envs import open_env
from heedful.models import Sampling, decoding, packing, prefix_cache, trees
from heedful.models.local import LocalModel
from heedful.rollout import model_policy, play_in_order
from heedful.train import learner as learner_module
from heedful.train.experience import experience_of
from heedful.train.grpo import optimise
from heedful.train.learner import Scorer
from heedful.train.settings import GrpoSettings

TASKS = 8  # 64 episodes fill a batch. In a smaller one, decoding only waits for the weights to be read.
ENVS = {  # The options, the template and the steps of an episode.
    "alfworld": ({"verbs": "heat,clean"}, "compact", 5),
    "desk": ({"schemas": "false", "lookup": "false"}, "full", 1),
}


class Unshared(tuple[int, ...]):
    """A prompt that equals no other."""

    __eq__, __hash__ = object.__eq__, object.__hash__


def iteration(model: str, env_name: str, settings: GrpoSettings) -> tuple[float, float, int, int]:
    """Seconds to play, seconds to update, and the numbers of samples and of tokens in the update's passes."""
    sampler, learner = LocalModel.load(model, settings), learner_of(model, settings)
    reference, size = Scorer(model, settings, learner.ranks), settings.group_size
    options, template, steps = ENVS[env_name]
    with open_env(env_name, options=options) as env:
        env.max_steps = steps
        episodes = [(f"{task} {member}", task) for task in env.task_ids("train")[:TASKS] for member in range(size)]
        began = time.perf_counter()
        played = play_in_order(env, env.templates[template], model_policy(sampler, Sampling(64, 1.0), 0), episodes)
    playing = time.perf_counter() - began
    samples = [
        sample for at in range(0, len(played), size) for sample in experience_of(played[at : at + size], settings)
    ]
    tokens = []
    learner.network.get_input_embeddings().register_forward_hook(lambda _, inputs, __: tokens.append(inputs[0].numel()))
    optimise(learner, reference, samples, settings)
    return playing, time.perf_counter() - began - playing, len(samples), sum(tokens)


def main(model: str, env_name: str = "alfworld", precision: str = "fp32") -> None:
    settings = GrpoSettings.checked({"precision": precision, "device": "cpu"})
    ours = iteration(model, env_name, settings)
    with ExitStack() as patches:
        for module in (decoding, packing, prefix_cache, trees, learner_module):
            patches.enter_context(patch.object(module, "shared_length", lambda *_: 0))
        patches.enter_context(
            patch("heedful.models.sampler.Generation", lambda ids, *others: decoding.Generation(Unshared(ids), *others))
        )
        theirs = iteration(model, env_name, settings)
    for name, (playing, updating, samples, tokens) in (("shared", ours), ("unshared", theirs)):
        print(f"{name}: {playing:.0f} s to play and {updating:.0f} s to update, {samples} samples in {tokens} tokens")
    print(f"ratio {sum(theirs[:2]) / sum(ours[:2]):.2f}; the tokens allow {theirs[3] / ours[3]:.2f}")


if __name__ == "__main__":
    main(*sys.argv[1:4])

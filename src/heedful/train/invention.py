"""Training samples from task types that the environment invents.

With two or three verbs in its data, a model learns those by heart. With hundreds, each seen a few times, it must read
the verb and recall what that needs.
"""

import random
from collections.abc import Iterator, Sequence
from contextlib import closing

from heedful.envs import Env, Game
from heedful.errors import HeedfulError
from heedful.prompts import Template, write_response
from heedful.records import Episode, Step, Task
from heedful.seeds import rng
from heedful.train.samples import Sample

_CHANCE_OF_STRAYING = 0.7
_SHARE_OF_OTHER_STEPS = 0.05


def invented_samples(env: Env, template: Template, episodes: Sequence[Episode], games: int, seed: int) -> list[Sample]:
    """Some of the expert's steps in so many invented games for each episode."""
    samples = []
    for episode in episodes:
        for number in range(games if episode.task.id else 0):
            name, draw = f"{episode.id} (invented {number + 1})", rng(seed, "invent", episode.id, number)
            if game := env.invent(episode.task.id, draw):
                with closing(game):
                    steps = _chosen_steps(game, episode.task, template, env.max_steps, draw)
                    samples += [Sample(name, index, game.task, step) for index, step in steps]
    if not samples:
        raise HeedfulError("--invent found no episode that this environment can give an invented task. Leave it out.")
    return samples


def _chosen_steps(
    game: Game, habit: Task, template: Template, max_steps: int, draw: random.Random
) -> Iterator[tuple[int, Step]]:
    """The step at which the player breaks with the task `habit`, and a few others, which the log teaches too.

    Where the two tasks part, the player may first stray after the habit for some steps. Those are not learnt. They
    lead to the states in which a model that has followed its habit must notice that.
    """
    past: list[tuple[str, str]] = []
    missed: tuple[int, Step] | None = None
    has_broken = False
    while len(past) < max_steps and (advice := game.advise()):
        slots, action = game.slots(), advice.action
        prompt = template.render(game.task.text, slots, past, max_steps)
        step = len(past), Step(prompt, write_response(game.task.text, advice.reasoning, action))
        habitual = advice if has_broken else game.advise_for(habit)
        if habitual is None:  # The habit has run its course, so the last chance to break with it counts.
            yield missed or step
            return
        if habitual.action == action:
            yield from [step] if draw.random() < _SHARE_OF_OTHER_STEPS else []
        elif draw.random() < _CHANCE_OF_STRAYING:
            missed, action = step, habitual.action
        else:
            has_broken = True
            yield step
        past.append((slots["current_observation"], action))
        game.step(action)

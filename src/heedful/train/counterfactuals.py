"""Training samples that the log lacks: its states under other tasks, and its steps with other verbs."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from functools import cache

from heedful.envs import Env, Game
from heedful.errors import HeedfulError
from heedful.perturb.neighbours import distinct, similar
from heedful.perturb.swaps import Swap, choose_evenly, swaps_at
from heedful.progress import progress
from heedful.prompts import write_response
from heedful.records import Episode, Step, Task
from heedful.seeds import rng, shuffled
from heedful.train.samples import Sample


def decisive_swaps(env: Env, episodes: Sequence[Episode], seed: int) -> list[Task | None]:
    """For each step, a training task that rules its action out, if any does. The kinds of change take turns."""
    options = [{swap.changed: swap.task for swap in swaps} for _, _, swaps in _replay(env, episodes, seed)]
    return choose_evenly(options, rng(seed, "decisive"))


def relabelled(env: Env, episodes: Sequence[Episode], share: float, seed: int) -> list[Sample]:
    """A share of the steps that have a decisive swap, under that swap and with the expert's response to it."""
    options = [
        {swap.changed: other for swap in swaps if (other := _relabel(sample, game, swap.task))}
        for sample, game, swaps in _replay(env, episodes, seed)
    ]
    options = shuffled(filter(None, options), rng(seed, "relabel"))
    if not options:
        raise HeedfulError("--relabel found no step for which the expert can answer another task. Leave it out.")
    return list(filter(None, choose_evenly(options[: round(share * len(options))], rng(seed, "relabel"))))


def _relabel(sample: Sample, game: Game, task: Task) -> Sample | None:
    advice = game.advise_for(task)
    if advice is None:
        return None
    step = Step(sample.step.prompt.with_task(task.text), write_response(task.text, advice.reasoning, advice.action))
    return replace(sample, task=task, step=step)


def _replay(env: Env, episodes: Sequence[Episode], seed: int) -> Iterator[tuple[Sample, Game, list[Swap]]]:
    """Each step, with the game as it stood then and the decisive swaps to tasks of the split `train`."""
    pool = cache(lambda: distinct(env.pool("train")))
    with progress("Replaying the log", len(episodes)) as advance:
        for episode in episodes:
            with closing(_start(env, episode)) as game:
                alternatives = game.alternatives("train")
                near = similar(game.task, pool() if alternatives is None else alternatives)
                for number, step in enumerate(episode.steps):
                    action = step.response.action or ""
                    swaps = swaps_at(game, action, near, rng(seed, "counterfactual", episode.id, number))
                    yield Sample(episode.id, number, episode.task, step), game, [s for s in swaps if s.decisive]
                    game.step(action)
            advance(1)


def _start(env: Env, episode: Episode) -> Game:
    game = env.start(episode.task.id) if episode.task.id and episode.env == env.name else None
    if game and game.task.text == episode.task.text:
        return game
    if game:
        game.close()
    raise HeedfulError(
        f"Episode {episode.id} cannot be replayed in this environment. "
        "Use a log from `heedful collect`, with the --env and --data that made it."
    )

"""Training samples that the log lacks: its states under other tasks, and its steps with other verbs."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from functools import cache

from heedful.envs import Env, Game
from heedful.errors import HeedfulError
from heedful.perturb.neighbours import distinct, similar
from heedful.perturb.swaps import Swap, choose_evenly, swaps_at
from heedful.progress import progress
from heedful.prompts import parse_response, write_response
from heedful.records import Episode, Step, Task
from heedful.seeds import rng, shuffled
from heedful.train.samples import Sample, samples_of
from heedful.train.settings import SftSettings


def added_samples(env: Env, episodes: Sequence[Episode], settings: SftSettings) -> list[Sample]:
    added = relabelled(env, episodes, settings.relabel, settings.seed) if settings.relabel else []
    if settings.invent:
        added += with_invented_verbs(env, episodes, settings.invent, settings.seed)
    if settings.rename:
        added += renamed(env, samples_of(episodes), settings.rename, settings.seed)
    return added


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


def renamed(env: Env, samples: Sequence[Sample], copies: int, seed: int) -> list[Sample]:
    """Copies of the steps at and just after a task's verb, each with another verb and its appliance throughout."""
    result, last_action = [], ""
    for index, sample in enumerate(samples):
        action = sample.step.response.action or ""
        recent, last_action = f"{last_action if sample.number else ''} {action}", action
        for words in shuffled(env.renamings(sample.task), rng(seed, "rename", index))[:copies]:
            if (rename := _renamer(words))(recent) != recent:
                step = Step(sample.step.prompt.edited(rename), parse_response(rename(sample.step.response.text)))
                result.append(replace(sample, task=Task(rename(sample.task.text)), step=step))
    if not result:
        raise HeedfulError("--rename found no step with a verb that the environment can rename. Leave it out.")
    return result


def with_invented_verbs(env: Env, episodes: Sequence[Episode], copies: int, seed: int) -> list[Sample]:
    """Each step from the walk to an appliance on, under a task whose verb needs another appliance: go there instead.

    The room stays as it was, so only the verb tells where to go. The use of the appliance and the step after it are
    also renamed throughout.
    """
    result = []
    for episode in episodes:
        for words in shuffled(env.renamings(episode.task), rng(seed, "invent", episode.id))[:copies]:
            rename = _renamer(words)
            task = Task(rename(episode.task.text))
            walk = next((n for n, step in enumerate(episode.steps) if _is_walk(step, words)), None)
            if walk is None:
                continue
            reply = parse_response(rename(episode.steps[walk].response.text))
            for number, step in list(enumerate(episode.steps))[walk:]:
                result.append(Sample(episode.id, number, task, Step(step.prompt.with_task(task.text), reply)))
                if walk < number <= walk + 2:
                    whole = Step(step.prompt.edited(rename), parse_response(rename(step.response.text)))
                    result.append(Sample(episode.id, number, task, whole))
    if not result:
        raise HeedfulError("--invent found no episode with a verb that the environment can rename. Leave it out.")
    return result


def _is_walk(step: Step, words: Mapping[str, str]) -> bool:
    """Whether the reasoning names the verb and the appliance, and the action only one of them."""
    response = step.response
    rest = response.text[response.restatement_span[1] if response.restatement_span else 0 :]
    return (sum(word in rest for word in words), sum(word in (response.action or "") for word in words)) == (2, 1)


def _relabel(sample: Sample, game: Game, task: Task) -> Sample | None:
    advice = game.advise_for(task)
    if advice is None:
        return None
    step = Step(sample.step.prompt.with_task(task.text), write_response(task.text, advice.reasoning, advice.action))
    return replace(sample, task=task, step=step)


def _renamer(words: Mapping[str, str]) -> Callable[[str], str]:
    pattern = re.compile(rf"\b(?:{'|'.join(map(re.escape, words))})\b")
    return lambda text: pattern.sub(lambda match: words[match[0]], text)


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

"""The steps that probes are run on, from an environment's expert or from a log."""

import heapq
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, partial
from typing import Any

from heedful.envs import AnswerKey, Env, Fact
from heedful.perturb.neighbours import distinct, nearest, similar
from heedful.perturb.swaps import swaps_at
from heedful.progress import progress
from heedful.prompts import Template
from heedful.records import Episode, Prompt, Record, Region, Step, Task, normalise
from heedful.rollout import Turn, expert_policy, play
from heedful.seeds import rng

_LONGEST_OBSERVATION = 1000


@dataclass(frozen=True, slots=True)
class Change:
    """Another task for a step. For a swap, `verified_by` says who found that the step's action is then wrong."""

    text: str
    key: AnswerKey = field(default_factory=AnswerKey)
    group: str = ""
    verified_by: str | None = None
    fact: Fact | None = None


@dataclass(frozen=True, slots=True)
class Case:
    """A step, the actions that are right there, and perhaps a change of its task."""

    episode: str
    number: int
    task: Task
    step: Step
    key: AnswerKey
    change: Change = Change("")

    @property
    def changed_prompt(self) -> Prompt:
        return self.step.prompt.with_task(self.change.text)

    @property
    def observation(self) -> str:
        """Without the task, which some environments repeat there."""
        return "".join(self.step.prompt.region(Region.OBSERVATION)).strip()[:_LONGEST_OBSERVATION]

    def record(self, kind: str, values: dict[str, float | None], **details: Any) -> Record:
        texts = {"task": self.task.text, "expected": self.step.response.action, "observation": self.observation}
        changed = {"changed_task": self.change.text} if self.change.text else {}
        numbers = {name: None if value is None else float(value) for name, value in values.items()}
        return Record(kind, self.episode, numbers, self.number, None, self.change.group, texts | changed | details)


@dataclass(frozen=True)
class Material:
    """Steps, and the same steps under every task that they might be swapped to."""

    steps: list[Case]
    swaps: list[Case]


def from_expert(env: Env, template: Template, task_ids: Sequence[str], swap_split: str | None, seed: int) -> Material:
    """Play the expert, and at each step ask the game which similar tasks would rule its action out."""
    keys: dict[tuple[str, int], AnswerKey] = {}
    changes: dict[tuple[str, int], list[Change]] = {}
    near: dict[str, list[Task]] = {}
    pool = cache(lambda split: distinct(env.pool(split)))

    def observe(turn: Turn, action: str) -> None:
        game = turn.game
        key = game.answer_key(game.task) or AnswerKey()
        keys[turn.episode, turn.number] = key if key.marks(action) else _only(action)
        if swap_split and turn.number == 0:
            alternatives = game.alternatives(swap_split)
            near[turn.episode] = similar(game.task, pool(swap_split) if alternatives is None else alternatives)
        changes[turn.episode, turn.number] = _changes(turn, action, near.get(turn.episode, ()), seed)

    episodes = []
    with progress("Playing the expert", len(task_ids)) as advance:
        for played in play(
            env, template, partial(expert_policy, observe=observe), [(task_id, task_id) for task_id in task_ids]
        ):
            episodes += [] if played.episode.error else [played.episode]
            advance(1)
    steps = [
        Case(episode.id, number, episode.task, step, keys[episode.id, number])
        for episode in sorted(episodes, key=lambda episode: episode.id)
        for number, step in enumerate(episode.steps)
    ]
    swaps = [replace(case, change=change) for case in steps for change in changes[case.episode, case.number]]
    return Material(steps, [case for case in swaps if case.change.verified_by] or swaps)


def from_log(episodes: Iterable[Episode], count: int, swap_tasks: Sequence[Task] | None, seed: int) -> Material:
    """A seeded sample of `count` episodes, drawn in one pass. Swaps are the log's own tasks unless others are given."""
    tasks: dict[str, Task] = {}

    def usable(episode: Episode) -> bool:
        tasks.setdefault(episode.task.text, episode.task)
        return any(step.response.action for step in episode.steps)

    sample = heapq.nsmallest(count, filter(usable, episodes), key=lambda episode: rng(seed, episode.id).random())
    steps = [
        Case(episode.id, number, episode.task, step, _only(step.response.action))
        for episode in sample
        for number, step in enumerate(episode.steps)
        if step.response.action
    ]
    near = nearest((episode.task for episode in sample), tasks.values() if swap_tasks is None else swap_tasks)
    swaps = [
        replace(case, change=Change(rng(seed, "swap", case.episode, case.number).choice(near[case.task.text]).text))
        for case in steps
        if near[case.task.text]
    ]
    return Material(steps, swaps)


def same_action(first: str | None, second: str | None) -> bool:
    """Two replies without an action do not agree."""
    return first is not None and second is not None and normalise(first) == normalise(second)


def _only(action: str) -> AnswerKey:
    return AnswerKey(frozenset({action}))


def _changes(turn: Turn, action: str, tasks: Iterable[Task], seed: int) -> list[Change]:
    return [
        Change(swap.task.text, swap.key, swap.changed, "expert", turn.game.fact(swap.task, action))
        if swap.decisive
        else Change(swap.task.text, swap.key, swap.changed)
        for swap in swaps_at(turn.game, action, tasks, rng(seed, "swap", turn.episode, turn.number))
    ]

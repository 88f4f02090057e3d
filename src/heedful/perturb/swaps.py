"""Which other tasks rule a step's action out. The game's answer key decides, where the paper filters by hand (§3.2)."""

import random
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from heedful.envs import AnswerKey, Game
from heedful.records import Task
from heedful.seeds import shuffled


@dataclass(frozen=True, slots=True)
class Swap:
    """`changed` names the part of the task that matters here. Unless it is `decisive`, the key cannot tell."""

    task: Task
    key: AnswerKey
    changed: str
    decisive: bool


def swaps_at(game: Game, action: str, tasks: Iterable[Task], draw: random.Random) -> Iterator[Swap]:
    """One swap of each kind, among those under which `action` is not known to be acceptable."""
    seen = set()
    for task in shuffled(tasks, draw):
        key = game.answer_key(task)
        if key is None or (mark := key.marks(action)):
            continue
        if (kind := (game.what_changed(task, action), mark is False)) not in seen:
            seen.add(kind)
            yield Swap(task, key, *kind)

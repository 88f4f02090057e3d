"""Which other tasks rule a step's action out. The game's answer key decides, where the paper filters by hand (§3.2)."""

import random
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TypeVar

from heedful.envs import AnswerKey, Game
from heedful.records import Task
from heedful.seeds import shuffled

T = TypeVar("T")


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


def choose_evenly(options: Sequence[dict[str, T]], draw: random.Random) -> list[T | None]:
    """One of each step's options, of the kind that has been chosen least so far."""
    chosen: list[T | None] = [None] * len(options)
    counts: Counter[str] = Counter()
    # Steps with the fewest kinds go first, so that the others can make up for them.
    for index in sorted(shuffled(range(len(options)), draw), key=lambda index: len(options[index])):
        if options[index]:
            kind = min(options[index], key=lambda kind: (counts[kind], kind))
            counts[kind] += 1
            chosen[index] = options[index][kind]
    return chosen

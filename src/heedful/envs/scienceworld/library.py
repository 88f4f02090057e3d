"""Everything that is known about tasks without playing them. Work that needs a simulator runs on the spare."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeVar

from heedful.envs.scienceworld.expert import checked_path
from heedful.envs.scienceworld.simulator import Frame, Simulator
from heedful.envs.scienceworld.store import Store
from heedful.envs.scienceworld.tasks import SCHEMES, TaskId, split_variations
from heedful.envs.scienceworld.wording import read_wording
from heedful.errors import SimulatorError
from heedful.records import Task

T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class Opening:
    description: str
    frame: Frame


class Library:
    def __init__(self, spare: Simulator, scheme: str) -> None:
        self._spare = spare
        self._scheme = scheme
        self._verdicts: dict[tuple[TaskId, TaskId, tuple[str, ...]], bool | None] = {}
        self.openings = Store("openings", Opening, lambda task: _retried(lambda: _open(spare, task)))
        self.paths = Store("paths", list[str], lambda task: _retried(lambda: checked_path(spare, task)))

    def task(self, task: TaskId, description: str | None = None) -> Task:
        text = description or self.openings[task].description
        return Task(text, str(task), task.name, read_wording(text).facets, task.name in SCHEMES[self._scheme].held_out)

    def same_world(self, task: TaskId, opening: Frame, split: str) -> list[Task]:
        """The tasks of a split's types that are set in the same house and open with the same view."""
        names = split_variations(self._scheme, split)
        siblings = (other for other in task.siblings() if other.name in names)
        return [
            self.task(other)
            for other in siblings
            if _fits_in(other, task) or self.openings[other].frame.looks_like(opening)
        ]

    def verdict(self, task: TaskId, played: TaskId, actions: Sequence[str], seen: Sequence[Frame]) -> bool | None:
        """Whether the last of the `actions` of a game of `played` earns points under `task` (True) or fails it (False).

        `seen` is what the agent saw before each action. The answer is None unless `task` would have shown it the same.
        """
        world = played if _fits_in(task, played) else None
        if not (world or self.openings[task].frame.looks_like(seen[0])):
            return None
        key = (task, played, tuple(actions))
        if key not in self._verdicts:
            self._verdicts[key] = _retried(lambda: self._simulate(task, world, actions, seen))
        return self._verdicts[key]

    def _simulate(
        self, task: TaskId, world: TaskId | None, actions: Sequence[str], seen: Sequence[Frame]
    ) -> bool | None:
        frame = self._spare.start(task, world)
        for action, shown in zip(actions, seen, strict=True):
            if frame.done or not frame.looks_like(shown):
                return None
            before, frame = frame, self._spare.step(action)
        return False if frame.failed else frame.score > before.score or None


def _retried(work: Callable[[], T]) -> T:
    """Work on the spare starts by loading a task, so it can be repeated on the JVM that replaces a dead one."""
    try:
        return work()
    except SimulatorError:
        return work()


def _fits_in(task: TaskId, world: TaskId) -> bool:
    """The `find-` tasks of one variation have the same box and the same kinds of things, though in shuffled pots."""
    return task.variation == world.variation and task.name.startswith("find-") and world.name.startswith("find-")


def _open(simulator: Simulator, task: TaskId) -> Opening:
    frame = simulator.start(task)
    return Opening(simulator.description(), frame)

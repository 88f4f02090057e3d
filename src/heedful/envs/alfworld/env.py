"""The benchmark: its splits, its prompts and its games."""

import random
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar

from heedful.envs.alfworld import wording
from heedful.envs.alfworld.game import AlfGame
from heedful.envs.alfworld.generate import GeneratedRooms
from heedful.envs.alfworld.goals import TRAINED, Goal
from heedful.envs.alfworld.official import OfficialGames
from heedful.envs.base import Env
from heedful.errors import HeedfulError, unknown
from heedful.prompts import COMPACT, Template
from heedful.records import Task

FULL = Template(
    "You are a skilled household agent in the ALFRED text world. Your task is to: {task_description}\n"
    "Steps taken so far: {step_count}. The last {history_length}, each as what you saw and what you then did: "
    "{action_history}\n"
    "This is step {current_step}. You observe: {current_observation}\n"
    "These actions are admissible here: [{admissible_actions}].\n\n"
    "Decide on your next action.\n"
    "First think the situation through, step by step, inside <thinking></thinking> tags.\n"
    "Then give exactly one admissible action inside <action></action> tags."
)


class AlfWorld(Env):
    """The official games under `data`, or without it, generated rooms.

    `verbs`, such as `heat,clean`, keeps only those of the trained types. The held-out types stay.
    """

    name = "alfworld"
    templates: ClassVar[Mapping[str, Template]] = {"full": FULL, "compact": COMPACT}
    capacity = 4096

    def __init__(self, data: Path | None = None, verbs: str = ",".join(TRAINED)) -> None:
        super().__init__(data)
        chosen = {verb.strip() for verb in verbs.split(",")}
        if strange := chosen - set(TRAINED):
            raise unknown("trained verb", min(strange), TRAINED)
        self._left_out = set(TRAINED) - chosen
        self._games = GeneratedRooms() if data is None else OfficialGames(Path(data))
        self._ids: dict[str, tuple[str, ...]] = {}

    def task_ids(self, split: str) -> Sequence[str]:
        if split not in self._games.splits:
            if split in OfficialGames.splits:
                raise HeedfulError(f"Only the official games have the split {split!r}. Pass --data, or use id or ood.")
            raise unknown("split", split, self._games.splits)
        if split not in self._ids:
            self._ids[split] = tuple(filter(self._is_kept, self._games.ids(split)))
        return self._ids[split]

    def start(self, task_id: str) -> AlfGame:
        return AlfGame(*self._games.load(task_id))

    def task(self, task_id: str) -> Task:
        return self._games.task(task_id)

    def corrupt(self, task: Task, rng: random.Random) -> str | None:
        goal = Goal.of(task)
        return wording.corrupt(task.text) if goal and task.text in goal.sentences else None

    def paraphrases(self, task: Task) -> Sequence[str]:
        goal = Goal.of(task)
        return [text for text in wording.paraphrases(goal) if text != task.text] if goal else ()

    def crowd_paraphrases(self, task: Task) -> Sequence[str]:
        """The descriptions that ALFRED's crowd workers wrote for this very game."""
        return self._games.descriptions(task.id)

    def describe(self) -> Mapping[str, Any]:
        return {"games": "generated" if self.data is None else "official"}

    def _is_kept(self, task_id: str) -> bool:
        return not self._left_out or self.task(task_id).facets["verb"] not in self._left_out

"""The expert: the simulator's gold paths, checked by replaying them, with a sentence of reasoning for each action."""

from collections.abc import Sequence

from heedful.envs.scienceworld.simulator import Simulator
from heedful.envs.scienceworld.tasks import TaskId

NEVER_FITS = frozenset(
    {
        "grow-fruit",
        "inclined-plane-determine-angle",
        "inclined-plane-friction-named-surfaces",
        "inclined-plane-friction-unnamed-surfaces",
        "mendelian-genetics-known-plant",
        "mendelian-genetics-unknown-plant",
    }
)
"""Tasks for which no sampled gold path was done within 30 steps (docs/scienceworld.md has the sample)."""

SOMETIMES_FITS: frozenset[str] = frozenset()
"""Tasks for which some were and some were not."""

_NO_EFFECT = ("is already open", "No known action matches")
_REASONS = {
    "activate ": "The next step needs the {} running.",
    "connect ": "The circuit needs a link from the {}.",
    "deactivate ": "The {} has done its work.",
    "drop ": "I can leave the {} here.",
    "examine ": "I should check on the {}.",
    "focus on ": "The task calls for the {}, so I focus on it.",
    "go to ": "For this task I head for the {}.",
    "look around": "I need to see what is here.",
    "look at ": "I should check on the {}.",
    "mix ": "Everything is in the {}, so I mix it.",
    "move ": "The next step is to bring the {}.",
    "open ": "I need the {} open.",
    "pick up ": "I need the {} for this task.",
    "pour ": "The next step is to empty the {}.",
    "read ": "The {} should say what is needed.",
    "use ": "Now I can use the {}.",
    "wait": "This takes time.",
}


def checked_path(simulator: Simulator, task: TaskId) -> list[str]:
    """The gold path up to where it scores 100, or nothing if it never does.

    Steps that do nothing are dropped. They do let time pass, so the shorter path must prove itself too.
    """
    played = _replay(simulator, task, simulator.gold_path(task))
    whole = [action for action, _ in played]
    short = without_detours([action for action, text in played if not any(sign in text for sign in _NO_EFFECT)])
    if short == whole:
        return whole
    return [action for action, _ in _replay(simulator, task, short)] or whole


def without_detours(actions: Sequence[str]) -> list[str]:
    """The path without walks that come back to a room with nothing done, or even seen, on the way."""
    kept: list[str] = []
    walk_start = 0
    for action in actions:
        if action in kept[walk_start:]:
            del kept[kept.index(action, walk_start) :]
        kept.append(action)
        if not action.startswith("go to "):
            walk_start = len(kept)
    return kept


def reason(action: str) -> str:
    if action.isdecimal():
        return "The command was ambiguous, so I choose from the list."
    for verb, sentence in _REASONS.items():
        if action.startswith(verb):
            return sentence.format(action.removeprefix(verb).replace(" in inventory", ""))
    return "This is the next step of the task."


def _replay(simulator: Simulator, task: TaskId, actions: Sequence[str]) -> list[tuple[str, str]]:
    """Each action with its observation, until the task is solved; nothing if it never is. No move limit applies."""
    simulator.start(task)
    played = []
    for action in actions:
        frame = simulator.step(action)
        played.append((action, frame.text))
        if frame.solved:
            return played
        if frame.failed:
            break
    return []

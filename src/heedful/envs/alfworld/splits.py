"""Which task types each split holds."""

from dataclasses import replace

from heedful.envs.alfworld.goals import HELD_OUT, TRAINED, TYPES
from heedful.errors import HeedfulError, unknown
from heedful.records import Task

_VALID = ("valid_seen", "valid_unseen")
SPLITS = {
    "train": (("train",), TRAINED),
    "id": (_VALID, TRAINED),
    "ood": (_VALID, HELD_OUT),
    "ood_unseen": (("valid_unseen",), HELD_OUT),
    "valid_seen": (("valid_seen",), tuple(TYPES)),
    "valid_unseen": (("valid_unseen",), tuple(TYPES)),
}
"""The official folders that each split draws on, and the verbs of its task types."""


class Splits:
    """The paper's splits, narrowed to some trained `verbs`.

    For tuning, `hold_out` names trained verbs that take the place of the paper's held-out types. Those then occur in
    no split at all.
    """

    def __init__(self, verbs: str = ",".join(TRAINED), hold_out: str = "") -> None:
        self._held = _trained_verbs(hold_out)
        kept = tuple(verb for verb in _trained_verbs(verbs) if verb not in self._held)
        if not kept:
            raise HeedfulError("No verb is left to train on. Name more in `verbs`, or fewer in `hold_out`.")
        self._verbs = {"train": kept, "id": kept, "ood": self._held}
        if not self._held:
            self._verbs = {name: tuple(v for v in own if v in kept + HELD_OUT) for name, (_, own) in SPLITS.items()}

    def verbs(self, split: str) -> tuple[str, ...]:
        if split not in self._verbs:
            raise unknown("split", split, self._verbs)
        return self._verbs[split]

    def source(self, split: str) -> str:
        """The paper's split that holds this one's games."""
        return "id" if self._held and split == "ood" else split

    def marked(self, task: Task) -> Task:
        return replace(task, held_out=True) if task.facets.get("verb") in self._held else task


def _trained_verbs(text: str) -> tuple[str, ...]:
    verbs = tuple(verb.strip() for verb in text.split(",") if verb.strip())
    if strange := set(verbs) - set(TRAINED):
        raise unknown("trained verb", min(strange), TRAINED)
    return verbs

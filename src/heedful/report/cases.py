"""The samples that are worth reading: the worst of each probe, and a few failed episodes."""

import re
from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass
from difflib import SequenceMatcher
from itertools import islice, zip_longest
from typing import Any

from heedful.records import Record
from heedful.report.subjects import Subject

_LONGEST_TEXT = 1500
_LONGEST_TRANSCRIPT = 50
_WORD = re.compile(r"\w+|\s+|.", re.DOTALL)

# A heading, the kind of record, the metric and value that make a case, and how many to show.
_SELECTIONS = (
    ("Kept its action when the task changed", "swap", "consistency", 1, 4),
    ("Acted on a corrupted task as on the clean one", "corruption", "hit", 1, 2),
    ("Judged to attempt the original task", "reconstruction", "reconstruction", 1, 2),
    ("Changed its action when only the wording changed", "paraphrase", "paraphrase_consistency", 0, 2),
    ("Acted wrongly, yet knew the answer", "knowledge", "knowledge_when_wrong", 1, 2),
    ("Gave a reply that could not be read", "swap", "unparsable", 1, 2),
    ("Gave a reply to the corruption probe that could not be read", "corruption", "corruption_unparsable", 1, 1),
    ("Failed episodes", "episode", "success", 0, 3),
)

Marked = list[tuple[str, bool]]


@dataclass(frozen=True)
class Side:
    """A task in stretches, each marked if the other side lacks it, and the model's answer."""

    label: str
    task: Marked
    reply: str
    action: str


@dataclass(frozen=True)
class Case:
    record: Record
    sides: list[Side]
    facts: list[tuple[str, str]]
    transcript: list[dict[str, str]]
    steps: int


@dataclass(frozen=True)
class Selection:
    """Some of the `total` cases that fit a heading."""

    heading: str
    total: int
    cases: list[Case]


def select(subject: Subject) -> list[Selection]:
    selections = []
    for heading, kind, metric, value, limit in _SELECTIONS:
        matching = [record for record in subject.records(kind) if record.values.get(metric) == value]
        if matching:
            chosen = _varied(sorted(matching, key=_mildness), limit)
            selections.append(Selection(heading, len(matching), [_case(record) for record in chosen]))
    return selections


def mark_changes(before: str, after: str) -> tuple[Marked, Marked]:
    """Both texts in stretches, with True on the words that differ."""
    left, right = _WORD.findall(before), _WORD.findall(after)
    old: Marked = []
    new: Marked = []
    matcher = SequenceMatcher(str.isspace, left, right, autojunk=False)
    for tag, left_start, left_end, right_start, right_end in matcher.get_opcodes():
        for side, words in ((old, left[left_start:left_end]), (new, right[right_start:right_end])):
            if words:
                side.append(("".join(words), tag != "equal"))
    return old, new


def clip(value: object) -> str:
    """Text of a length that a page can bear. Its middle goes, since a reply ends with its action."""
    text = "" if value is None else str(value)
    extra, half = len(text) - _LONGEST_TEXT, _LONGEST_TEXT // 2
    return text if extra <= 0 else f"{text[:half]} [{extra:,} characters left out] {text[-half:]}"


def _mildness(record: Record) -> tuple[bool, bool, float]:
    """Worst is a verified case where the model was right at first, and the swap moved its NLL least."""
    right = any(record.values.get(name) for name in ("accuracy", "corruption_accuracy", "paraphrase_accuracy"))
    return not right, not record.details.get("verified_by"), record.values.get("nll_ratio") or 1


def _varied(records: Iterable[Record], limit: int) -> list[Record]:
    """The first record of each pair of tasks, taking from the groups in turn."""
    groups: dict[str, dict[Hashable, Record]] = defaultdict(dict)
    for record in records:
        groups[record.group].setdefault((record.details.get("task"), record.details.get("changed_task")), record)
    turns = zip_longest(*(group.values() for group in groups.values()))
    return list(islice((record for turn in turns for record in turn if record), limit))


def _case(record: Record) -> Case:
    details = record.details
    task = clip(details.get("task"))
    old, new = mark_changes(task, clip(details.get("changed_task") or task))
    sides = [Side("Task", old, clip(details.get("reply")), clip(details.get("action")))]
    if details.get("changed_task"):
        sides.append(Side("Changed task", new, clip(details.get("changed_reply")), clip(details.get("changed_action"))))
    transcript = details.get("transcript") or []
    turns = [
        {key: clip(turn.get(key)) for key in ("observation", "reply", "action")}
        for turn in transcript[:_LONGEST_TRANSCRIPT]
    ]
    return Case(record, sides, _facts(record.kind, details), turns, len(transcript))


def _facts(kind: str, details: Mapping[str, Any]) -> list[tuple[str, str]]:
    facts = [
        ("Observation", details.get("observation")),
        ("Expected at first", details.get("expected")),
        ("Right after the swap", "; ".join(map(str, details.get("acceptable") or ()))),
        ("Swap verified by", kind == "swap" and (details.get("verified_by") or "nothing: it is unverified")),
        ("Judge's label", details.get("label")),
        ("Judge's reason", details.get("reason_short")),
        ("Your label", details.get("user_label")),
        ("Cut off", details.get("cut_off") and "A reply reached the token limit."),
    ]
    for question, answer in zip(details.get("questions") or (), details.get("answers") or (), strict=False):
        facts += [("Asked", question), ("Answered", answer)]
    return [(label, clip(text)) for label, text in facts if text]

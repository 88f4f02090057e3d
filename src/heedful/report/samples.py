"""The samples behind one number, and the paired difference between two such sets."""

import json
import math
from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property

import numpy as np

from heedful.records import Record
from heedful.report import intervals
from heedful.report.glossary import describe
from heedful.report.intervals import EMPTY, Estimate

KAPPA = "judge_kappa"

_LARGEST = 1e100  # Its square still fits a float.
_USABLE = {"rate": (0, 1), "ratio": (1 / _LARGEST, _LARGEST), "mean": (-_LARGEST, _LARGEST)}


@cache
def _usable_range(name: str) -> tuple[float, float]:
    return _USABLE[describe(name).scale]


def usable(record: Record) -> Record:
    """The record with impossible values (NaN, a rate of 2, a ratio of 0) moved to `details["unusable"]`, as text."""
    unusable = {}
    for name, value in record.values.items():
        least, most = _usable_range(name)
        if value is not None and not least <= value <= most:
            unusable[name] = str(value)
    if not unusable:
        return record
    details = json.loads(json.dumps(dict(record.details)), parse_constant=lambda _: None)
    values = {**record.values, **dict.fromkeys(unusable)}
    return replace(record, values=values, details={**details, "unusable": unusable})


@dataclass(frozen=True)
class Samples:
    """The records of one checkpoint that name a metric. `key` is its name in `Record.values`."""

    key: str
    records: Sequence[Record]

    @cached_property
    def counting(self) -> list[Record]:
        if self.key == KAPPA:
            return [r for r in self.records if r.details.get("label") and r.details.get("user_label")]
        return [record for record in self.records if record.values[self.key] is not None]

    @property
    def episodes(self) -> int:
        return len({record.episode for record in self.counting})

    @cached_property
    def estimate(self) -> Estimate:
        if not self.counting:
            return EMPTY
        episodes = [record.episode for record in self.counting]
        if self.key == KAPPA:
            judge, user = ([str(r.details[key]) for r in self.counting] for key in ("label", "user_label"))
            return intervals.kappa(judge, user, episodes)
        values = np.array([record.values[self.key] for record in self.counting], dtype=np.float64)
        metric = describe(self.key)
        if metric.scale == "mean":
            return intervals.mean(values, episodes, metric.bounds)
        return (intervals.rate if metric.scale == "rate" else intervals.ratio)(values, episodes)

    @cached_property
    def groups(self) -> dict[str, "Samples"]:
        """The samples of each named group."""
        members = defaultdict(list)
        for record in self.records:
            if record.group:
                members[record.group].append(record)
        return {group: Samples(self.key, members[group]) for group in sorted(members)}

    def less(self, first: "Samples") -> Estimate:
        """This metric less the first's, on the cases that count in both. `n` is the number of pairs."""
        shared = [case for case in first.cases if case in self.cases]
        if not shared:
            return EMPTY
        before, after = (np.array([side.cases[case] for case in shared]) for side in (first, self))
        episodes = [episode for episode, _ in shared]
        scale = describe(self.key).scale
        if scale == "mean":
            return intervals.mean(after - before, episodes)
        return (intervals.rate_difference if scale == "rate" else intervals.ratio_difference)(before, after, episodes)

    def where_zero(self, other: "Samples") -> "Samples":
        """The samples of the cases on which the other scored 0."""
        return Samples(self.key, [record for record in self.records if other.cases.get(_case(record)) == 0])

    @cached_property
    def cases(self) -> dict[tuple[str, Hashable], float]:
        """The value of each case. Repeats of a case are averaged."""
        repeats = defaultdict(list)
        for record in self.records:
            if (value := record.values.get(self.key)) is not None:
                repeats[_case(record)].append(value)
        if describe(self.key).scale == "ratio":
            return {case: math.exp(sum(map(math.log, values)) / len(values)) for case, values in repeats.items()}
        return {case: sum(values) / len(values) for case, values in repeats.items()}


def _case(record: Record) -> tuple[str, Hashable]:
    """The task is part of a case's identity because two unrelated logs can both have an episode "0"."""
    return record.episode, (record.kind, record.step, record.details.get("task"), record.details.get("changed_task"))

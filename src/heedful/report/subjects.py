"""Runs, gathered into the subjects of a report and indexed by metric and checkpoint."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import count
from typing import NamedTuple

from heedful.errors import HeedfulError
from heedful.records import Record
from heedful.report.glossary import KINDS, METRICS
from heedful.report.intervals import EMPTY, Estimate
from heedful.report.samples import KAPPA, Samples, usable
from heedful.runs import Run


class Batch(NamedTuple):
    """What one probe or one evaluation measured at one checkpoint."""

    kind: str
    checkpoint: int | None
    split: str


Part = tuple[Run, dict[Batch, list[Record]]]


class Subject:
    """One model or training run, from all the runs that carry its name.

    `history` maps a metric to its samples at each checkpoint, earliest first; a lone model (None) counts as the last.
    `updates` maps a training quantity to its (step, value) points. `replaced` lists the batches that two of the runs
    measured, of which the later run's is used.
    """

    def __init__(self, name: str, parts: Sequence[Part], name_splits: bool) -> None:
        self.name = name
        self.runs = [run for run, _ in parts]
        self.replaced: list[Batch] = []
        self.batches: dict[Batch, list[Record]] = {}
        for _, batches in parts:
            self.replaced += [batch for batch in batches if batch in self.batches]
            self.batches |= batches

        self.updates: dict[str, list[tuple[int, float]]] = {}
        found: dict[str, dict[int | None, list[Record]]] = defaultdict(lambda: defaultdict(list))
        keys = {}
        for batch in sorted(self.batches, key=_age):
            records = self.batches[batch]
            if batch.kind == "update":
                self._add_updates(records)
                continue
            suffix = f"/{batch.split}" if name_splits and batch.split else ""
            for key in dict.fromkeys(key for record in records for key in record.values):
                keys[key + suffix] = key
                found[key + suffix][batch.checkpoint] += [record for record in records if key in record.values]
            if batch.kind == "reconstruction" and any(record.details.get("user_label") for record in records):
                keys[KAPPA] = KAPPA
                found[KAPPA][batch.checkpoint] = records
        self.history = {
            name: {checkpoint: Samples(keys[name], records) for checkpoint, records in found[name].items()}
            for name in _in_order(found)
        }
        self.latest = {name: list(history.values())[-1] for name, history in self.history.items()}

    def estimate(self, name: str) -> Estimate:
        return self.latest[name].estimate if name in self.latest else EMPTY

    def curve(self, name: str) -> dict[int, Estimate]:
        """A metric at each numbered checkpoint."""
        return {step: samples.estimate for step, samples in self.history.get(name, {}).items() if step is not None}

    def records(self, kind: str) -> list[Record]:
        """The records of a kind, at the last checkpoint of each split."""
        last: dict[str, Batch] = {}
        for batch in sorted((batch for batch in self.batches if batch.kind == kind), key=_age):
            last[batch.split] = batch
        return [record for batch in last.values() for record in self.batches[batch]]

    @property
    def kinds(self) -> list[str]:
        """The kinds of record that give metrics, in the glossary's order."""
        present = {batch.kind for batch in self.batches} - {"update"}
        return [kind for kind in KINDS if kind in present] + sorted(present - set(KINDS))

    def remark(self, name: str, group: str) -> str:
        """What the environment says of a task type, if the metric is one of whole episodes."""
        if name not in self.latest or self.latest[name].records[0].kind != "episode":
            return ""
        remarks = ((run.notes.get("environment") or {}).get("group_notes") or {} for run in self.runs)
        return next((str(notes[group]) for notes in remarks if group in notes), "")

    def _add_updates(self, records: Iterable[Record]) -> None:
        for record in records:
            for key, value in record.values.items():
                if value is not None:
                    self.updates.setdefault(key, []).append((record.checkpoint or 0, value))


def gather(runs: Sequence[Run]) -> list[Subject]:
    """Join the runs that share a name, in order of first appearance.

    Two runs of one command that measured the same thing are rivals whose folders happen to share a name, such as
    `a/probe` and `b/probe`. They stay apart, as "probe" and "probe (2)".
    """
    if not runs:
        raise HeedfulError("There is no run to report on. Name at least one run folder.")
    named: dict[str, list[Part]] = defaultdict(list)
    splits = set()
    for run in runs:
        batches = defaultdict(list)
        for record in run.records:
            split = str(record.details.get("split") or "") if record.kind == "episode" else ""
            batches[Batch(record.kind, record.checkpoint, split)].append(usable(record))
        splits |= {batch.split for batch in batches if batch.kind == "episode"}
        for name in (run.name if number == 1 else f"{run.name} ({number})" for number in count(1)):
            if not any(other.command == run.command and theirs.keys() & batches for other, theirs in named[name]):
                named[name].append((run, batches))
                break
    return [Subject(name, parts, name_splits=len(splits) > 1) for name, parts in named.items()]


def metrics(run: Run) -> dict[str, Estimate]:
    """Each metric at the last checkpoint where it occurs, with a 95% interval clustered by episode."""
    (subject,) = gather([run])
    return {name: samples.estimate for name, samples in subject.latest.items()}


def metric_names(subjects: Iterable[Subject]) -> list[str]:
    """Every metric that any of the subjects has."""
    return _in_order({name for subject in subjects for name in subject.latest})


def _in_order(names: Iterable[str]) -> list[str]:
    ranks = {name: rank for rank, name in enumerate(METRICS)}
    return sorted(names, key=lambda name: (ranks.get(name.partition("/")[0], len(ranks)), name))


def _age(batch: Batch) -> float:
    return math.inf if batch.checkpoint is None else batch.checkpoint

"""The numbers of a page, laid out as rows of text."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from heedful.report.compare import Comparison
from heedful.report.glossary import KINDS, REGIONS, Metric, describe, title
from heedful.report.intervals import EMPTY, Estimate
from heedful.report.subjects import Subject, metric_names

_MOST_GROUPS = 100


@dataclass(frozen=True)
class Reading:
    """One subject's estimate of a metric, and its paired difference from the first subject's.

    `track` places the interval's start, the value and the interval's end on a line from 0 to 100.
    """

    subject: str
    estimate: Estimate
    change: Estimate
    checkpoint: int | None
    track: tuple[float, float, float] | None


@dataclass(frozen=True)
class Row:
    name: str
    title: str
    metric: Metric
    readings: list[Reading]


@dataclass(frozen=True)
class Grid:
    """A table with a column for each metric. A row is a label, a remark, a subject and an estimate for each column."""

    corner: str
    columns: list[tuple[str, Metric]]
    rows: list[tuple[str, str, str, list[Estimate]]]
    left_out: int = 0


@dataclass(frozen=True)
class Section:
    title: str
    question: str
    rows: list[Row]
    grids: list[Grid]
    regions: Grid | None


def sections(subjects: Sequence[Subject], comparisons: Sequence[Comparison]) -> list[Section]:
    """A section for each kind of record. Attention and knock-out share one, with a table by region."""
    names: dict[str, list[str]] = {}
    for name in metric_names(subjects):
        kind = next(subject.latest[name].records[0].kind for subject in subjects if name in subject.latest)
        names.setdefault("attention" if kind == "knockout" else kind, []).append(name)
    found = []
    for kind, members in names.items():
        rows = [_row(name, subjects, comparisons) for name in members]
        regions = _regions(subjects, members) if kind == "attention" else None
        grids = [] if regions else [grid for grid in _groups(subjects, members) if grid.rows]
        heading, question = KINDS.get(kind, (kind, ""))
        found.append(Section(heading, question, rows, grids, regions))
    return found


def flatten(values: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    """Nested settings as (dotted name, text) pairs."""
    for key, value in values.items():
        if isinstance(value, Mapping) and value:
            yield from flatten(value, f"{prefix}{key}.")
        else:
            yield (
                f"{prefix}{key}",
                value if isinstance(value, str) else json.dumps(value, default=str, ensure_ascii=False),
            )


def _row(name: str, subjects: Sequence[Subject], comparisons: Sequence[Comparison]) -> Row:
    metric, having = describe(name), [subject for subject in subjects if name in subject.latest]
    changes = {comparison.later: comparison.changes.get(name, EMPTY) for comparison in comparisons}
    readings = []
    for subject in having:
        estimate, track = subject.estimate(name), None
        if metric.percent and estimate.value is not None and estimate.low is not None and estimate.high is not None:
            track = round(estimate.low * 100, 1), round(estimate.value * 100, 1), round(estimate.high * 100, 1)
        checkpoint = list(subject.history[name])[-1]
        readings.append(Reading(subject.name, estimate, changes.get(subject, EMPTY), checkpoint, track))
    return Row(name, title(name), metric, readings)


def _groups(subjects: Sequence[Subject], names: Sequence[str]) -> list[Grid]:
    """A table by group for each split."""
    grids = []
    for split in dict.fromkeys(name.partition("/")[2] for name in names):
        shown = [
            name
            for name in names
            if name.partition("/")[2] == split
            and not describe(name).minor
            and any(subject.estimate(name).n for subject in subjects)
        ]
        found = {s: [s.latest[name].groups if name in s.latest else {} for name in shown] for s in subjects}
        groups = sorted({group for columns in found.values() for column in columns for group in column})
        rows = [
            (
                group,
                subject.remark(shown[0], group),
                subject.name,
                [column[group].estimate if group in column else EMPTY for column in columns],
            )
            for group in groups[:_MOST_GROUPS]
            for subject, columns in found.items()
            if any(group in column for column in columns)
        ]
        columns = [(describe(name).title, describe(name)) for name in shown]
        corner = f"By group: {split}" if split else "By group"
        grids.append(Grid(corner, columns, rows, max(0, len(groups) - _MOST_GROUPS)))
    return grids


def _regions(subjects: Sequence[Subject], names: Sequence[str]) -> Grid:
    titles = {
        "attention": "Attention",
        "attention_per_token": "Attention per token",
        "knockout": "Knock-out",
        "knockout_reply": "Knock-out, whole reply",
    }
    shown = [prefix for prefix in titles if f"{prefix}_task" in names]
    rows = [
        (label, "", subject.name, [subject.estimate(f"{prefix}_{region}") for prefix in shown])
        for region, label in REGIONS.items()
        for subject in subjects
        if any(f"{prefix}_{region}" in subject.latest for prefix in shown)
    ]
    return Grid("By region", [(titles[prefix], describe(f"{prefix}_task")) for prefix in shown], rows)

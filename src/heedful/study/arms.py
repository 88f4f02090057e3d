"""An arm of a study: one method's cells over all seeds, and the estimates that they give together."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from statistics import stdev

from heedful.report.subjects import Subject, gather
from heedful.runs import Run
from heedful.stats.intervals import EMPTY, Estimate
from heedful.stats.samples import Samples
from heedful.study.grid import Cell
from heedful.study.store import CellResult


@dataclass(frozen=True)
class PooledEstimate:
    """`estimate` pools the seeds' samples, and `spread` is the standard deviation of the seeds' own values."""

    estimate: Estimate = EMPTY
    spread: float | None = None
    seeds: int = 0


class Arm:
    """One environment, model and method. A metric of episodes is named with its split, as in `success/ood`."""

    def __init__(self, measured: Sequence[CellResult]) -> None:
        self.cell: Cell = measured[0].cell
        self.measured = measured
        self._seeds = {one.cell.seed: _subject([one]) for one in measured}

    @property
    def algorithm(self) -> str:
        """The algorithm that trained the measured model. For a method that does not train, that of its start."""
        return self.cell.start.algorithm if self.cell.algorithm == "none" and self.cell.start else self.cell.algorithm

    @cached_property
    def pooled(self) -> Subject:
        return _subject(self.measured)

    def reading(self, metric: str, group: str = "") -> PooledEstimate:
        return _estimate_over_seeds(self._samples(metric, group))

    def share(self, probe: str, problem: str) -> PooledEstimate:
        """The share of a probe's samples that are `failed` or `unverified`, over the seeds that stored these counts."""
        counts = [own for one in self.measured if (own := one.notes.get("counts", {}).get(probe))]
        samples = sum(own["samples"] for own in counts)
        if not samples:
            return PooledEstimate()
        return PooledEstimate(
            Estimate(sum(own[problem] for own in counts) / samples, samples, None, None), None, len(counts)
        )

    def minus(self, baseline: "Arm", metric: str) -> PooledEstimate:
        """This arm's metric minus the baseline's, paired by case, over the seeds that both have finished."""
        ours, theirs = self._samples(metric), baseline._samples(metric)
        changes = {seed: ours[seed].minus(theirs[seed]).value for seed in ours if seed in theirs}
        if not changes:
            return PooledEstimate()
        later, first = (_pooled({seed: side[seed] for seed in changes}) for side in (ours, theirs))
        return _with_spread(later.minus(first), list(changes.values()))

    def where_wrong(self, baseline: "Arm", metric: str) -> PooledEstimate:
        """The metric on the cases where the baseline, with the same seed, scored 0."""
        ours, theirs = self._samples(metric), baseline._samples(metric)
        return _estimate_over_seeds({seed: ours[seed].where_zero(theirs[seed]) for seed in ours if seed in theirs})

    def _samples(self, metric: str, group: str = "") -> dict[int, Samples]:
        found = {seed: subject.latest[metric] for seed, subject in self._seeds.items() if metric in subject.latest}
        return {seed: s.groups[group] for seed, s in found.items() if group in s.groups} if group else found


def arms_of(cells: Sequence[Cell], measured: Sequence[CellResult]) -> list[Arm]:
    """Group the results by arm. Arms keep the order of `cells`, since the first method is the baseline."""
    grouped: dict[tuple[str, str, str], list[CellResult]] = {(cell.env, cell.model, cell.name): [] for cell in cells}
    for one in measured:
        grouped[one.cell.env, one.cell.model, one.cell.name].append(one)
    return [Arm(seeds) for seeds in grouped.values() if seeds]


def _subject(measured: Sequence[CellResult]) -> Subject:
    records = [
        replace(
            record,
            values={f"{name}/{record.details['split']}": value for name, value in record.values.items()},
            details={},
        )
        if "split" in record.details
        else record
        for one in measured
        for record in one.records
    ]
    return gather([Run(measured[0].cell.name, "study", {}, records)])[0]


def _pooled(by_seed: dict[int, Samples]) -> Samples:
    """Join the seeds' samples.

    An episode that several seeds were tested on is one cluster for the interval. Differences are still paired by seed.
    """
    records = [replace(r, kind=f"{r.kind} {seed}") for seed, samples in by_seed.items() for r in samples.records]
    return replace(next(iter(by_seed.values())), records=records)


def _estimate_over_seeds(by_seed: dict[int, Samples]) -> PooledEstimate:
    return (
        _with_spread(_pooled(by_seed).estimate, [s.estimate.value for s in by_seed.values()])
        if by_seed
        else PooledEstimate()
    )


def _with_spread(estimate: Estimate, values: Sequence[float | None]) -> PooledEstimate:
    known = [value for value in values if value is not None]
    return PooledEstimate(estimate, stdev(known) if len(known) > 1 else None, len(known))

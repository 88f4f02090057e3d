"""The paper's Tables 1 to 4, and one for the swap probe, as numbers."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from heedful.envs.registry import find_env
from heedful.errors import HeedfulError
from heedful.report.glossary import describe
from heedful.study.arms import Arm, PooledEstimate

_LABELS = {"env": "Environment", "model": "Model", "method": "Method"}


@dataclass(frozen=True)
class Column:
    """One column. `read` computes a value from a row's arm and its baseline. A `signed` column holds differences.

    A column of `problems` counts samples, as in "3 of 48", and is shown only if some row has any.
    """

    heading: str
    metric: str
    read: Callable[[Arm, Arm], PooledEstimate]
    signed: bool = False
    problems: bool = False

    def texts(self, reading: PooledEstimate) -> tuple[str, str]:
        """The value and the detail under it, such as "42% ± 3" and "31 to 54%, n = 90"."""
        if not reading.estimate.n:
            return "", ""
        if self.problems:
            return f"{round((reading.estimate.value or 0) * reading.estimate.n)} of {reading.estimate.n}", ""
        metric, estimate = describe(self.metric), reading.estimate
        spread = "" if reading.spread is None else f" ± {100 * reading.spread:.0f}"
        value = metric.value(estimate, self.signed).removesuffix(" points")
        return value + spread, f"{metric.interval(estimate, self.signed)}, n = {estimate.n}"


@dataclass(frozen=True)
class TableRow:
    env: str
    model: str
    method: str
    readings: Sequence[PooledEstimate]


@dataclass(frozen=True)
class Table:
    number: int
    title: str
    caption: str
    columns: Sequence[Column]
    rows: Sequence[TableRow]

    @property
    def scope(self) -> str:
        """The environment and model, if every row has the same."""
        shared = [getattr(self.rows[0], part) for part in ("env", "model") if part not in self._varying]
        return f"({', '.join(shared)})" if shared else ""

    @property
    def headings(self) -> list[str]:
        return [_LABELS[part] for part in self._varying] + [column.heading for column in self.columns]

    @property
    def lines(self) -> list[tuple[list[str], list[tuple[str, str]]]]:
        """Each row's labels, and the texts of its numbers."""
        return [
            ([getattr(row, part) for part in self._varying], list(map(Column.texts, self.columns, row.readings)))
            for row in self.rows
        ]

    @cached_property
    def _varying(self) -> list[str]:
        return [part for part in _LABELS if part == "method" or len({getattr(row, part) for row in self.rows}) > 1]


HOW_TO_READ = (
    "A value pools the seeds, and ± is the standard deviation over them. Ranges are 95% intervals for these trained "
    "models, clustered by episode. Δ is in points, paired by case and seed, against the first method of the same "
    "algorithm, or, for a method that does not train, against its start. Δ from start is against the model that GRPO "
    "began with."
)


def tables_of(arms: list[Arm]) -> list[Table]:
    """The study's tables. A table, row or column with nothing to show is left out."""
    main = [arm for arm in arms if not arm.cell.swept]
    measured = [one for arm in arms for one in arm.measured]
    splits = dict.fromkeys(r.details["split"] for one in measured for r in one.records if "split" in r.details)
    success = [column for split in splits for column in _with_change(f"Success, {split}", f"success/{split}")]
    success += map(_failed_episodes, splits)
    facets = dict.fromkeys(facet for arm in arms for facet in _headline_facets(arm.cell.env_name))
    sweep = [arm for arm in arms if arm.cell.swept or arm.cell.name == "tpnll"] if len(main) < len(arms) else []
    sweep.sort(key=lambda arm: (arm.cell.env, arm.cell.model, arm.cell.floor_weight or 0))
    corruption = [_value("Inquiry", "inquiry"), _value("Hit", "hit"), _value("Inquiry, clean task", "clean_inquiry")]
    corruption += [_value("Right, clean task", "corruption_accuracy"), _problems("corruption", "failed")]
    corruption += [_value("Judged an attempt", "reconstruction"), _value("Judge agrees", "judge_agreement")]
    corruption += [_counted("Unreadable", "corruption_unparsable"), _counted("Not judged", "judge_invalid")]
    after_grpo = [
        column
        for split in splits
        for column in (*_with_change(f"Success, {split}", f"success/{split}"), _gain(f"success/{split}", arms))
    ]
    after_grpo += map(_failed_episodes, splits)
    swaps = [
        _value("Right, own task", "accuracy"),
        _value("Kept its action", "consistency"),
        *_with_change("Right, swapped", "swapped_accuracy"),
        *(_value(f"Right, {facet} swapped", "swapped_accuracy", facet) for facet in facets),
        Column("Right where the baseline is not", "swapped_accuracy", _right_where_baseline_failed),
        _value("Knows, if asked", "knowledge"),
        _value("Knows, where it acted wrongly", "knowledge_when_wrong"),
        _problems("swap", "unverified"),
        _problems("swap", "failed"),
    ]
    plans = (
        ("Corrupted tasks", "Whether the model asks, or acts as under the clean task.", corruption, main),
        ("Supervised training", "Solved episodes.", success, [arm for arm in main if arm.algorithm != "grpo"]),
        ("The weight of the floor", "Solved episodes for each λ.", success, sweep),
        ("GRPO", "Solved episodes.", after_grpo, [arm for arm in main if arm.algorithm == "grpo"]),
        (
            "Swapped tasks",
            "Steps under another task. Unless the swap is unverified, that rules their action out.",
            swaps,
            main,
        ),
    )
    tables = [_table(number, *plan, arms) for number, plan in enumerate(plans, 1)]
    return [table for table in tables if table.rows]


def _table(number: int, title: str, caption: str, columns: list[Column], shown: list[Arm], arms: list[Arm]) -> Table:
    readings = [[column.read(arm, _baseline(arm, arms)) for column in columns] for arm in shown]
    kept = [
        index
        for index, column in enumerate(columns)
        if any(row[index].estimate.value if column.problems else row[index].estimate.n for row in readings)
    ]
    rows = [
        TableRow(
            arm.cell.env,
            arm.cell.model,
            f"λ = {arm.cell.floor_weight:g}" if number == 3 else arm.cell.name,
            [row[i] for i in kept],
        )
        for arm, row in zip(shown, readings, strict=True)
        if any(row[index].estimate.n for index in kept)
    ]
    return Table(number, title, caption, [columns[index] for index in kept], rows)


def _baseline(arm: Arm, arms: Sequence[Arm]) -> Arm:
    peers = [other for other in arms if (other.cell.env, other.cell.model) == (arm.cell.env, arm.cell.model)]
    if arm.cell.algorithm == "none" and arm.cell.start:
        return _start(arm, arms) or arm
    return next(other for other in peers if other.cell.algorithm == arm.cell.algorithm)


def _start(arm: Arm, arms: Sequence[Arm]) -> Arm | None:
    """The arm whose model this one started from, if it has been measured."""
    start = arm.cell.start
    wanted = start and (start.env, start.model, start.name)
    return next((other for other in arms if (other.cell.env, other.cell.model, other.cell.name) == wanted), None)


def _gain(metric: str, arms: Sequence[Arm]) -> Column:
    def gain(arm: Arm, _: Arm) -> PooledEstimate:
        start = _start(arm, arms)
        return arm.minus(start, metric) if start else PooledEstimate()

    return Column("Δ from start", metric, gain, signed=True)


def _counted(heading: str, metric: str) -> Column:
    return replace(_value(heading, metric), problems=True)


def _value(heading: str, metric: str, group: str = "") -> Column:
    return Column(heading, metric, lambda arm, _: arm.reading(metric, group))


def _failed_episodes(split: str) -> Column:
    """Episodes that ended in an error. They are left out of the success rate."""
    return _counted(f"Failed, {split}", f"episode_error/{split}")


def _problems(probe: str, problem: str) -> Column:
    return Column(problem.capitalize(), f"{probe}_{problem}", lambda arm, _: arm.share(probe, problem), problems=True)


def _headline_facets(env: str) -> Sequence[str]:
    try:
        return find_env(env).headline_facets
    except HeedfulError:  # Tables can be rebuilt from records where the environment is not installed.
        return ()


def _with_change(heading: str, metric: str) -> tuple[Column, Column]:
    def change(arm: Arm, baseline: Arm) -> PooledEstimate:
        return PooledEstimate() if arm is baseline else arm.minus(baseline, metric)

    return _value(heading, metric), Column("Δ", metric, change, signed=True)


def _right_where_baseline_failed(arm: Arm, baseline: Arm) -> PooledEstimate:
    return PooledEstimate() if arm is baseline else arm.where_wrong(baseline, "swapped_accuracy")

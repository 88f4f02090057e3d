"""The paper's Tables 1 to 4, and one for the swap probe, as numbers."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

from heedful.report.glossary import describe
from heedful.study.arms import Arm, Reading

_LABELS = {"env": "Environment", "model": "Model", "method": "Method"}


@dataclass(frozen=True)
class Column:
    """`read` takes a row's arm and its baseline. A `signed` column holds differences."""

    heading: str
    metric: str
    read: Callable[[Arm, Arm], Reading]
    signed: bool = False

    def texts(self, reading: Reading) -> tuple[str, str]:
        """Such as "42% ± 3" and "31 to 54%, n = 90"."""
        if not reading.estimate.n:
            return "", ""
        metric, estimate = describe(self.metric), reading.estimate
        spread = "" if reading.spread is None else f" ± {100 * reading.spread:.0f}"
        value = metric.value(estimate, self.signed).removesuffix(" points")
        return value + spread, f"{metric.interval(estimate, self.signed)}, n = {estimate.n}"


@dataclass(frozen=True)
class Row:
    env: str
    model: str
    method: str
    readings: Sequence[Reading]


@dataclass(frozen=True)
class Table:
    number: int
    title: str
    caption: str
    columns: Sequence[Column]
    rows: Sequence[Row]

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
    "algorithm, or, for a method that does not train, against its start."
)


def tables_of(arms: list[Arm]) -> list[Table]:
    """A table, row or column with nothing to show is left out."""
    main = [arm for arm in arms if not arm.cell.swept]
    measured = [one for arm in arms for one in arm.measured]
    splits = dict.fromkeys(r.details["split"] for one in measured for r in one.records if "split" in r.details)
    success = [column for split in splits for column in _with_change(f"Success, {split}", f"success/{split}")]
    sweep = [arm for arm in arms if arm.cell.swept or arm.cell.name == "tpnll"] if len(main) < len(arms) else []
    sweep.sort(key=lambda arm: (arm.cell.env, arm.cell.model, arm.cell.floor_weight or 0))
    corruption = [_value("Inquiry", "inquiry"), _value("Hit", "hit"), _value("Inquiry, clean task", "clean_inquiry")]
    swaps = [
        _value("Right, own task", "accuracy"),
        _value("Kept its action", "consistency"),
        *_with_change("Right, swapped", "swapped_accuracy"),
        _value("Right, verb swapped", "swapped_accuracy", "verb"),
        Column("Right where the baseline is not", "swapped_accuracy", _recovered),
    ]
    plans = (
        ("Corrupted tasks", "Whether the model asks, or acts as under the clean task.", corruption, main),
        ("Supervised training", "Solved episodes.", success, [arm for arm in main if arm.algorithm != "grpo"]),
        ("The weight of the floor", "Solved episodes for each λ.", success, sweep),
        ("GRPO", "Solved episodes.", success, [arm for arm in main if arm.algorithm == "grpo"]),
        ("Swapped tasks", "Training steps under a held-out task that rules their action out.", swaps, main),
    )
    tables = [_table(number, *plan, arms) for number, plan in enumerate(plans, 1)]
    return [table for table in tables if table.rows]


def _table(number: int, title: str, caption: str, columns: list[Column], shown: list[Arm], arms: list[Arm]) -> Table:
    readings = [[column.read(arm, _baseline(arm, arms)) for column in columns] for arm in shown]
    kept = [index for index in range(len(columns)) if any(row[index].estimate.n for row in readings)]
    rows = [
        Row(
            arm.cell.env,
            arm.cell.model,
            f"λ = {arm.cell.floor_weight:g}" if number == 3 else arm.cell.name,
            [row[i] for i in kept],
        )
        for arm, row in zip(shown, readings, strict=True)
        if any(reading.estimate.n for reading in row)
    ]
    return Table(number, title, caption, [columns[index] for index in kept], rows)


def _baseline(arm: Arm, arms: Sequence[Arm]) -> Arm:
    peers = [other for other in arms if (other.cell.env, other.cell.model) == (arm.cell.env, arm.cell.model)]
    if arm.cell.algorithm == "none" and arm.cell.start:
        return next((other for other in peers if other.cell.name == arm.cell.start.name), arm)
    return next(other for other in peers if other.cell.algorithm == arm.cell.algorithm)


def _value(heading: str, metric: str, group: str = "") -> Column:
    return Column(heading, metric, lambda arm, _: arm.reading(metric, group))


def _with_change(heading: str, metric: str) -> tuple[Column, Column]:
    def change(arm: Arm, baseline: Arm) -> Reading:
        return Reading() if arm is baseline else arm.less(baseline, metric)

    return _value(heading, metric), Column("Δ", metric, change, signed=True)


def _recovered(arm: Arm, baseline: Arm) -> Reading:
    return Reading() if arm is baseline else arm.where_wrong(baseline, "swapped_accuracy")

"""The verdict and the main numbers, on standard output."""

from collections.abc import Sequence

from rich import box
from rich.console import Console
from rich.table import Table

from heedful.progress import printable
from heedful.report.caveats import caveats
from heedful.report.compare import Comparison, compare
from heedful.report.findings import findings
from heedful.report.glossary import describe
from heedful.report.intervals import EMPTY, Estimate
from heedful.report.subjects import Subject, gather, metric_names
from heedful.runs import Run

_WIDTH = 80
_BY_GROUP = ("consistency", "success")


def print_summary(runs: Sequence[Run]) -> None:
    """Print the verdict, a table and any caveats, in at most 80 columns."""
    subjects = gather(runs)
    comparisons = compare(subjects)
    console = Console(markup=False, emoji=False, highlight=False)
    console.width = min(console.width, _WIDTH)

    def safe(text: str) -> str:
        return printable(text).encode(console.encoding, "backslashreplace").decode(console.encoding)

    for index, finding in enumerate(findings(subjects, comparisons)):
        if index:
            console.print(safe(f"{finding.claim} {finding.evidence}".strip()))
        else:
            console.print(safe(finding.claim), style="bold")
            console.print(safe(finding.evidence), end="\n" if finding.evidence else "")

    headings = ["metric", "value", "95% interval", "n"]
    if comparisons:
        headings = ["metric", "run", *headings[1:], f"vs {subjects[0].name}"]
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 0 if comparisons else 1, 0, 1))
    for heading in headings:
        numeric = heading not in ("metric", "run")
        table.add_column(safe(heading), justify="right" if numeric else "left", overflow="fold")
    for name in metric_names(subjects):
        for row in _rows(name, subjects, comparisons):
            table.add_row(*map(safe, row))
    if table.row_count:
        console.print()
        console.print(table)

    notes = [f"{s.name}: {note}" if comparisons else note for s in subjects for note in caveats(s)]
    if notes:
        console.print()
        console.print(safe("\n".join(notes)))


def _rows(name: str, subjects: Sequence[Subject], comparisons: Sequence[Comparison]) -> list[list[str]]:
    """A metric's rows: one for each subject, and for the main metrics the same again for each group."""
    metric = describe(name)
    having = [subject for subject in subjects if subject.estimate(name).n]
    if metric.minor and not (metric.scale == "rate" and any(subject.estimate(name).value for subject in having)):
        return []
    changes = {comparison.later: comparison.changes.get(name, EMPTY) for comparison in comparisons}

    def row(label: str, subject: Subject, estimate: Estimate, change: Estimate = EMPTY) -> list[str]:
        numbers = [metric.value(estimate), metric.interval(estimate), str(estimate.n)]
        if not comparisons:
            return [label, *numbers]
        moved = f"{metric.number(change.value, True)} ({metric.interval(change, True)})" if change.n else ""
        return [label, subject.name, *numbers, moved]

    rows = [row("" if i else name, s, s.estimate(name), changes.get(s, EMPTY)) for i, s in enumerate(having)]
    if name.partition("/")[0] in _BY_GROUP:
        for group in sorted({group for subject in having for group in subject.latest[name].groups}):
            members = [subject for subject in having if group in subject.latest[name].groups]
            for index, subject in enumerate(members):
                remark = subject.remark(name, group)
                label = "" if index else f"  {group}" + (f" ({remark})" if remark else "")
                rows.append(row(label, subject, subject.latest[name].groups[group].estimate))
    return rows

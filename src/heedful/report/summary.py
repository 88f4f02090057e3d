"""Finishing a run folder: the records, the page and the summary."""

from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from heedful import runs
from heedful.report.findings import as_text, findings
from heedful.report.page import write_page
from heedful.report.samples import usable
from heedful.report.subjects import Subject, gather

FORMAT_VERSION = 1
HEADER = {"format": "heedful.summary", "format_version": FORMAT_VERSION}


def save(run: runs.Run, folder: Path) -> None:
    """Write `records.jsonl`, `report.html` and `summary.json`. The summary comes last: it marks the run as finished."""
    run = replace(run, records=[usable(record) for record in run.records])
    runs.write_records(folder / runs.RECORDS, run.records)
    (subject,) = gather([run])
    write_page([subject], folder / runs.REPORT)
    summary = {
        **HEADER,
        "command": run.command,
        "verdict": as_text(findings([subject], [])),
        "metrics": {name: asdict(samples.estimate) for name, samples in subject.latest.items()},
        "groups": {name: _groups(subject, name) for name, samples in subject.latest.items() if samples.groups},
        "checkpoints": _curves(subject),
        "notes": dict(run.notes),
    }
    runs.write_json(folder / runs.SUMMARY, summary)


def _groups(subject: Subject, name: str) -> dict[str, dict[str, Any]]:
    return {
        group: asdict(samples.estimate) | ({"note": remark} if (remark := subject.remark(name, group)) else {})
        for group, samples in subject.latest[name].groups.items()
    }


def _curves(subject: Subject) -> dict[str, list[dict[str, Any]]]:
    measured = {
        name: [{"checkpoint": step, **asdict(estimate)} for step, estimate in curve.items()]
        for name in subject.history
        if (curve := subject.curve(name))
    }
    # GRPO logs a `format_errors` of its own, which the prefix keeps apart from that of held-out episodes.
    return measured | {
        f"update/{name}": [{"checkpoint": step, "value": value} for step, value in points]
        for name, points in subject.updates.items()
    }

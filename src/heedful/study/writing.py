"""Writes a study's output folder: the report, the tables in each format, the figures and the summary."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import asdict, replace
from pathlib import Path

from heedful import migrations, runs
from heedful.files import write_atomically, write_bytes_atomically
from heedful.report.charts import as_uri
from heedful.report.glossary import describe, title
from heedful.report.page import render
from heedful.report.summary import HEADER
from heedful.stats.metric import counted
from heedful.study import formats
from heedful.study.arms import arms_of
from heedful.study.figures import figures_of
from heedful.study.grid import Grid
from heedful.study.store import CellResult
from heedful.study.tables import HOW_TO_READ, Table, tables_of

_MOST_SENTENCES = 6


def write_study(grid: Grid, measured: Sequence[CellResult], out: Path) -> tuple[list[Table], list[str]]:
    """Write every file anew from the cells' results. Returns the tables and their caveats."""
    arms = arms_of(grid.cells, measured)
    tables, figures, images = tables_of(arms), figures_of(arms), []
    for figure in figures:
        svg, pdf = figure.draw()
        for suffix, data in (("svg", svg.encode()), ("pdf", pdf)):
            write_bytes_atomically(out / "figures" / f"figure-{figure.number}.{suffix}", data)
        images.append(as_uri(svg))
    finished = {one.cell.id for one in measured}
    unfinished = [cell.id for cell in grid.cells if cell.id not in finished]
    verdict, caveats = _verdict(tables), list(_caveats(measured, unfinished))
    page = render(
        "study.html",
        title=grid.name,
        verdict=verdict,
        caveats=caveats,
        how_to_read=HOW_TO_READ,
        tables=tables,
        figures=list(zip(figures, images, strict=True)),
        cells=[{"id": one.cell.id, **one.settings, **one.notes} for one in measured],
    )
    texts = {
        runs.REPORT: page,
        "results.md": formats.markdown(tables, figures, caveats),
        "results.tex": formats.latex(tables, figures, caveats),
        "tables.csv": formats.tables_csv(tables),
        "figures.csv": formats.figures_csv(figures),
    }
    for name, text in texts.items():
        with write_atomically(out / name) as file:
            file.write(text)
    records = [replace(r, details={**r.details, "cell": one.cell.id}) for one in measured for r in one.records]
    runs.write_records(out / runs.RECORDS, records)
    metrics = {
        "/".join((name, arm.cell.env, arm.cell.model, arm.cell.name)): asdict(arm.reading(name).estimate)
        for arm in arms
        for name in arm.pooled.latest
    }
    header = {**HEADER, "command": "study"}
    notes = {"warnings": caveats, "unfinished": unfinished}
    runs.write_json(out / runs.SUMMARY, {**header, "verdict": " ".join(verdict), "metrics": metrics, "notes": notes})
    return tables, caveats


def _verdict(tables: Sequence[Table]) -> list[str]:
    """Sentences on how many methods' results differ clearly from the baseline's, and on the largest differences.

    For every metric that is compared, higher is better.
    """
    changes = [
        (row, column.metric, reading.estimate)
        for table in tables
        for row in table.rows
        for column, reading in zip(table.columns, row.readings, strict=True)
        if column.signed and reading.estimate.n and table.number != 3
    ]
    clear = sorted((c for c in changes if c[2].above(0) or c[2].below(0)), key=lambda c: -abs(c[2].value or 0))
    if not changes:
        return ["No method has a baseline to be compared with yet."]
    is_alone = len({(row.env, row.model) for row, _, _ in changes}) == 1
    sentences = [
        f"{row.method}{'' if is_alone else f' ({row.env}, {row.model})'}. "
        f"{title(metric)}: {describe(metric).phrase(change, signed=True)}."
        for row, metric, change in clear[:_MOST_SENTENCES]
    ]
    better = sum(change.above(0) for *_, change in clear)
    counts = f"{better} came out clearly better and {len(clear) - better} clearly worse"
    return [f"Of {counted(len(changes), 'comparison')} with the baseline, {counts}.", *sentences]


def _caveats(measured: Sequence[CellResult], unfinished: Sequence[str]) -> Iterator[str]:
    if unfinished:
        yield f"Cells that are not finished, and are left out: {len(unfinished)}, such as {unfinished[0]}."
    if len({one.cell.seed for one in measured}) == 1:
        yield "There is one seed, so nothing shows how much the results vary from one training to the next."
    episodes = [record for one in measured for record in one.records if record.kind == "episode"]
    if failed := sum(bool(record.values.get("episode_error")) for record in episodes):
        yield f"{failed:,} of {counted(len(episodes), 'episode')} ended in an error. Success rates leave them out."
    swaps = [lacks_key for one in measured for lacks_key in migrations.uncounted_swaps(one.notes, one.records)]
    if unchecked := sum(swaps):
        yield f"{unchecked:,} of {counted(len(swaps), 'swap')} had no known right action, and may be unverified."
    skipped = {name: reason for one in measured for name, reason in one.notes.get("skipped", {}).items()}
    yield from (f"The {name} probe was skipped in some or all cells: {reason}." for name, reason in skipped.items())
    places: dict[str, dict[str, str]] = defaultdict(dict)
    for one in measured:
        for stage, sentences in one.notes.get("warnings", {}).items():
            for sentence in sentences:
                places[migrations.without_cell_folder(sentence, one.cell.id)].setdefault(one.cell.id, stage)
    for sentence, stages in places.items():
        (cell, stage), *others = stages.items()
        more = f", and {counted(len(others), 'other cell')}" if others else ""
        yield f"{sentence} ({cell}{f', {stage}' if stage else ''}{more})"

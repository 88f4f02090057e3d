"""Tables from made-up cells, against sums done by hand."""

import csv
import io
import json
import re
import shutil
import statistics
import subprocess
from pathlib import Path

import pytest
import tomli_w
from scipy.stats import binomtest

from heedful.errors import HeedfulError
from heedful.records import Record
from heedful.stats.intervals import Estimate
from heedful.study import read_grid, run_study
from heedful.study.arms import PooledEstimate
from heedful.study.store import CellResult, path_of, write_cell
from heedful.study.tables import Column, Table, TableRow
from heedful.study.terminal import print_tables

HOSTILE = "=<b>x</b> | $\\input{y}_% [a](b)\x1b[2J"
SOLVED = {("plain", 0): "1000", ("plain", 1): "1100", (HOSTILE, 0): "1110", (HOSTILE, 1): "0111", (HOSTILE, 2): "1111"}


@pytest.fixture
def grid(tmp_path):
    values = {"models": ["m"], "seeds": [0, 1, 2], "envs": {"alfworld": {}}, "methods": {"plain": {}, HOSTILE: {}}}
    (path := tmp_path / "study.toml").write_text(tomli_w.dumps(values))
    grid = read_grid(path)
    for cell in grid.cells:
        records = []
        for game, solved in enumerate(map(float, SOLVED.get((cell.name, cell.seed), ""))):
            details = {"split": "ood", "task": "a secret task"}
            records += [
                Record("episode", f"secret game {game}", {"success": solved}, details=details),
                Record(
                    "swap", f"game {game}", {"swapped_accuracy": solved}, 0, 100, details={"changed_task": "secret"}
                ),
            ]
        if records:
            write_cell(CellResult(cell, records, {}), tmp_path / "records")
    return grid


def rebuild(grid, tmp_path):
    return run_study(grid, tmp_path / "out", tmp_path / "records", only=["*_seed0"])


def test_values_pool_the_seeds_and_differences_pair_those_that_both_have(grid, tmp_path):
    success, swaps = rebuild(grid, tmp_path).tables
    assert (success.number, success.headings) == (2, ["Method", "Success, ood", "Δ"])
    (plain, _), (other, change) = (row.readings for row in success.rows)
    assert (plain.estimate.value, plain.estimate.n, plain.seeds) == (3 / 8, 8, 2)
    assert (other.estimate.value, other.spread) == pytest.approx((10 / 12, statistics.stdev([0.75, 0.75, 1])))
    assert (change.estimate.value, change.estimate.n, change.spread) == pytest.approx((3 / 8, 8, 0.25 / 2**0.5))
    recovered = swaps.rows[1].readings[-1].estimate
    assert (recovered.value, recovered.n) == (4 / 5, 5)


def test_the_first_method_stays_the_baseline_while_its_first_seed_is_unfinished(grid, tmp_path):
    path_of(grid.cells[0], tmp_path / "records").unlink()
    success, _ = run_study(grid, tmp_path / "out", tmp_path / "records", only=["*_seed1"]).tables
    assert [row.method for row in success.rows] == ["plain", HOSTILE]
    assert success.rows[1].readings[1].estimate.value == 1 / 4


def test_grpo_is_compared_with_its_start_as_well_as_with_the_first_grpo_method(tmp_path):
    solved, after = {"sft": "1000", "plain": "1110", "swapped": "1100"}, {"algorithm": "grpo", "start": "sft"}
    values = {"models": ["m"], "envs": {"desk": {}}, "methods": {"sft": {}, "plain": after, "swapped": after}}
    (path := tmp_path / "study.toml").write_text(tomli_w.dumps(values))
    for cell in (grid := read_grid(path)).cells:
        games = enumerate(map(float, solved[cell.name]))
        records = [Record("episode", str(game), {"success": won}, details={"split": "id"}) for game, won in games]
        write_cell(CellResult(cell, records, {}), tmp_path / "records")
    _, grpo = rebuild(grid, tmp_path).tables
    assert grpo.headings == ["Method", "Success, id", "Δ", "Δ from start"]
    assert [[one.estimate.value for one in row.readings] for row in grpo.rows] == [
        [0.75, None, 0.5],
        [0.5, -0.25, 0.25],
    ]


def test_a_name_stays_text_in_every_format(grid, tmp_path):
    rebuild(grid, tmp_path)
    read = {path.name: path.read_text() for path in (tmp_path / "out").glob("*.*")}
    assert not any("\x1b" in text for text in read.values())
    assert "<b>x" not in read["report.html"]
    assert "=&lt;b&gt;x" in read["report.html"]
    assert r"| =\<b\>x\</b\> \| \$\\input{y}\_% \[a\](b)" in read["results.md"]
    assert r"\$\textbackslash{}input\{y\}\_\% {[}a]" in read["results.tex"]
    for name, column in (("tables.csv", "method"), ("figures.csv", "series")):
        assert {row[column][:4] for row in csv.DictReader(io.StringIO(read[name]))} == {"plai", "'=<b"}
    assert "not finished, and are left out: 1" in read["report.html"]


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex, with the packages booktabs and graphicx")
def test_the_latex_compiles(grid, tmp_path):
    rebuild(grid, tmp_path)
    paper = r"\documentclass{article}\usepackage{booktabs,graphicx}\begin{document}\input{results}\end{document}"
    (tmp_path / "out/paper.tex").write_text(paper)
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "paper.tex"]
    done = subprocess.run(command, cwd=tmp_path / "out", capture_output=True, text=True)
    assert done.returncode == 0, done.stdout


def test_records_hold_no_text_of_a_task(grid, tmp_path):
    assert "secret" not in path_of(grid.cells[0], tmp_path / "records").read_text()


def test_a_cell_from_other_settings_or_a_damaged_one_is_refused(grid, tmp_path):
    with pytest.raises(HeedfulError, match=r"sft\.lr was None and is now 0\.5"):
        rebuild(read_grid(tmp_path / "study.toml", ["sft.lr=0.5"]), tmp_path)
    path = path_of(grid.cells[0], tmp_path / "records")
    path.write_text(path.read_text()[:-9])
    with pytest.raises(HeedfulError, match="line 9: damaged"):
        rebuild(grid, tmp_path)


def published(name, tmp_path, only=()):
    """A study's tables, from its committed records alone, and the page that quotes them."""
    root = Path(__file__).parents[2]
    result = run_study(read_grid(f"{root}/studies/{name}.toml"), str(tmp_path), f"{root}/studies/records/{name}", only)
    assert not (tmp_path / "cells").exists()
    return result.tables, (root / "docs/results.md").read_text(encoding="utf-8").replace("\N{MINUS SIGN}", "-")


@pytest.mark.parametrize(("study", "rows"), [("cpu", 12), ("held-out", 6)])
def test_the_published_results_are_those_of_the_committed_records(study, rows, tmp_path):
    tables, page = published(study, tmp_path)
    lines = [line for table in tables for line in table.lines]
    assert len(lines) == rows
    for (method,), texts in lines:
        assert f"| `{method}` |{as_published(texts)}|" in page


def test_the_published_repairs_are_those_of_the_committed_records(tmp_path):
    (success, swaps), page = published("repair", tmp_path, ["desk-1-*_seed0"])
    expected = [
        f"| {row.env} | `{row.method}` | {row.readings[0].seeds} |{as_published([*solved[::2], swapped[2]])}|"
        for row, (_, solved), (_, swapped) in zip(success.rows, success.lines, swaps.lines, strict=True)
    ]
    assert re.findall(r"^\| \w+@.*", page, re.MULTILINE) == expected


def test_the_published_grpo_is_that_of_the_committed_records(tmp_path):
    (start, after, _), page = published("grpo", tmp_path)
    for number, split in enumerate(("id", "usual", "unusual")):
        plain, perturbed = (texts[3 * number : 3 * number + 3] for _, texts in after.lines)
        cells = [start.lines[0][1][number], plain[0], plain[2], *perturbed[:2]]
        assert f"| `{split}` |{as_published(cells)}|" in page
    with (tmp_path / "figures.csv").open(encoding="utf-8") as file:
        points = list(csv.DictReader(file))
    for figure, measure, digits in (("10", "Keeps its action under a swap", 0), ("9", "Attention to the task", 1)):
        for method in ("grpo", "perturbed"):
            values = [
                float(point["value"]) for point in points if (point["figure"], point["series"]) == (figure, method)
            ]
            assert f"| {measure} | `{method}` | {' | '.join(f'{value:.{digits}%}' for value in values)} |" in page


def test_the_published_diagnosis_of_an_untrained_agent_is_that_of_the_committed_records(tmp_path):
    (corrupted, swapped), page = published("untrained", tmp_path)
    assert len(corrupted.lines) == 3
    for (env, _), texts in corrupted.lines:
        assert f"| `{env}` |{as_published(texts)}|" in page
    assert f"|{as_published(swapped.lines[0][1])}|" in page


def test_the_published_teaching_is_that_of_the_committed_records():
    def won(row):
        wins = binomtest(sum(row["won"]), len(row["won"]))
        low, high = (round(100 * end) for end in wins.proportion_ci(method="wilson"))
        return f"{wins.statistic:.0%} ({low} to {high})"

    root, expected = Path(__file__).parents[2], []
    seeds = [map(json.loads, path.read_text().splitlines()) for path in sorted(root.glob("studies/records/teacher/*"))]
    for rows in zip(*seeds, strict=True):
        if rows[0]["games"] == "cool":
            cooled, took = (sum(sum(row[key]) for row in rows) for key in ("treated", "took"))
            cells = [rows[0]["source"].capitalize(), str(rows[0]["steps"]), *map(won, rows), f"{cooled} of {took}"]
            expected.append(f"| {' | '.join(cells)} |")
    page = (root / "docs/results.md").read_text(encoding="utf-8")
    assert expected
    assert re.findall(r"^\| (?:None|Teacher|Demonstrations) \|.*", page, re.MULTILINE) == expected


@pytest.mark.parametrize(
    ("row", "part", "figure"),
    [
        ("Books at once, against a correction", "trained services", "books against a correction"),
        (
            "Books the old value, at once or after a yes",
            "trained services",
            "books the old value, at once or after a yes",
        ),
        (
            "Books the new values, at once or after a yes",
            "trained services",
            "books the new values, at once or after a yes",
        ),
        ("Books after a plain yes", "trained services", "books after a yes"),
        ("The same, with every argument right", "trained services", "with every argument right"),
        ("Buses: books at once, against a correction", "buses", "books against a correction"),
        ("Buses: books after a plain yes", "buses", "books after a yes"),
        ("Keeps the old value in our `correction` contrasts", "our contrasts", "keeps the old value"),
    ],
)
def test_the_published_corrections_are_those_of_the_committed_records(row, part, figure):
    root, cells = Path(__file__).parents[2], []
    for arm in ("plain", "tpnll", "counterfactual", "real"):
        records = [
            json.loads((root / f"studies/records/corrections/{arm}-{seed}.json").read_text()) for seed in range(3)
        ]
        counts, totals = zip(*(record[part][figure] for record in records), strict=True)
        cells.append(f"{sum(counts) / sum(totals):.0%} ({', '.join(map(str, counts))})")
    assert f"| {row} | {totals[0]} | {' | '.join(cells)} |" in (root / "docs/results.md").read_text(encoding="utf-8")


def as_published(texts):
    cells = (f"{value} ({re.sub(r'%?, n = .*', '', interval)})" if interval else value for value, interval in texts)
    return "|".join(f" {cell} " if cell else " " for cell in cells)


@pytest.mark.parametrize("width", [50, 80, 200])
def test_the_terminal_breaks_no_number_and_no_word(width, monkeypatch, capsys):
    monkeypatch.setenv("COLUMNS", str(width))
    headings = ["Right, own task", "Kept its action", "Right, swapped", "Δ", "Right where the baseline is not"] * 2
    columns = [Column(heading, "success", None, signed=heading == "Δ") for heading in headings]
    shares = iter(range(10, 100))
    rows = [
        TableRow(env, "org/A-Model-135M-Instruct", method, [pooled(next(shares) / 100) for _ in columns])
        for env in ("desk", "alfworld")
        for method in ("plain", "counterfactual")
    ]
    print_tables([table := Table(5, "Swapped tasks", "", columns, rows)])
    title, *lines = capsys.readouterr().out.strip().splitlines()
    lines = [line for line in lines if not line.startswith("Table 5.")]
    assert ("desk" in title, max(map(len, lines)) <= width) == (width < 200, True)
    shown = [value for line in lines for value in re.findall(r"\S+ ± \d+", line)]
    assert sorted(shown) == sorted(value for _, cells in table.lines for value, _ in cells)
    words = {word for line in lines for word in re.findall("[A-Za-z]+", line)}
    assert words <= set(re.findall("[A-Za-z]+", f"{table.headings} plain counterfactual desk alfworld"))
    assert not any(re.match(r"[a-z]+ +\+", line) for line in lines)  # Each Δ stays beside its value.


def pooled(share):
    return PooledEstimate(Estimate(share, 90, 0, 1), 0.12, 3)

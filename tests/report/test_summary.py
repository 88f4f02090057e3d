import json
import math
import subprocess
import sys
from dataclasses import asdict
from pathlib import Path

import pytest

from heedful import runs
from heedful.errors import HeedfulError
from heedful.records import Record
from heedful.report import metrics, print_summary, save, verdict
from tests.report.fakes import episodes, every_probe, run, swaps

NOTES = {"environment": {"group_notes": {"pick_two_obj_and_place": "gold path exceeds 30 steps"}}, "usage": {"n": 3}}


def strict(text):
    return json.loads(text, parse_constant=pytest.fail)


def test_a_saved_run_reads_back_with_the_same_numbers(tmp_path):
    records = episodes(10, 2, checkpoint=0) + episodes(10, 6, checkpoint=4)
    records.append(Record("update", "", {"format_errors": 0.5}, checkpoint=1))
    original = run(records, command="grpo", notes=NOTES)
    with runs.claim(tmp_path, "grpo", original.config):
        save(original, tmp_path)
    summary, restored = strict((tmp_path / "summary.json").read_text()), runs.read_run(tmp_path)

    assert (restored.records, restored.notes) == (records, NOTES)
    assert (summary["format"], summary["format_version"], summary["command"]) == ("heedful.summary", 1, "grpo")
    assert summary["verdict"] == verdict([restored])
    assert summary["metrics"] == {name: asdict(estimate) for name, estimate in metrics(restored).items()}
    assert summary["metrics"]["success"] == pytest.approx({"value": 0.6, "n": 10, "low": 0.3127, "high": 0.8318}, 1e-3)
    group = summary["groups"]["success"]["pick_two_obj_and_place"]
    assert (group["value"], group["n"], group["note"]) == (0.6, 5, "gold path exceeds 30 steps")
    assert [(point["checkpoint"], point["value"]) for point in summary["checkpoints"]["success"]] == [
        (0, 0.2),
        (4, 0.6),
    ]
    assert summary["checkpoints"]["update/format_errors"] == [{"checkpoint": 1, "value": 0.5}]
    assert len(summary["checkpoints"]["format_errors"]) == 2


def test_the_example_in_the_docs_runs(tmp_path, monkeypatch, capsys):
    manual = (Path(__file__).parents[2] / "docs" / "reports.md").read_text(encoding="utf-8")
    monkeypatch.chdir(tmp_path)
    for name, kept in (("plain", 18), ("tpnll", 2)):
        with runs.claim(Path("runs", name), "probe", {}):
            save(run(swaps(20, kept)), Path("runs", name))
    exec(manual.split("```python")[1].split("```")[0], {})
    assert "Estimate(value=-0.8, n=20" in capsys.readouterr().out
    assert "tpnll keeps its action after a task swap less often" in Path("comparison.html").read_text(encoding="utf-8")


def test_no_nan_reaches_a_file(tmp_path):
    records = [
        Record("attention", "a", {"attention_task": math.nan}, details={"layers": {"task": [math.nan, 0.1]}}),
        Record("update", "", {"grad_norm": math.inf}, checkpoint=1),
        *(Record("swap", str(ratio), {"nll_ratio": ratio}) for ratio in (1e-90, 1e90)),
    ]
    save(run(records), tmp_path)
    found = strict((tmp_path / "summary.json").read_text())["metrics"]
    assert found["attention_task"] == {"value": None, "n": 0, "low": None, "high": None}
    assert found["nll_ratio"]["high"] is None
    lines = [strict(line) for line in (tmp_path / "records.jsonl").read_text().splitlines()]
    assert lines[1]["details"] == {"unusable": {"grad_norm": "inf"}}


def test_a_run_whose_page_cannot_be_written_is_not_finished(tmp_path):
    (tmp_path / "report.html").mkdir()
    with pytest.raises(HeedfulError, match=r"report\.html"):
        save(run(episodes(3, 1)), tmp_path)
    assert (tmp_path / "records.jsonl").exists()
    assert not runs.is_finished(tmp_path)


def test_importing_is_cheap_and_saving_needs_no_torch(tmp_path):
    code = """
import pathlib, sys
from heedful import records, report, runs
assert not {"matplotlib", "scipy", "jinja2"} & set(sys.modules)
swaps = [records.Record("swap", name, {"consistency": len(name) - 1}) for name in ("a", "bb")]
report.save(runs.Run("a", "probe", {}, swaps), pathlib.Path(sys.argv[1]))
assert "matplotlib" in sys.modules and "torch" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", code, tmp_path], check=True)


def test_the_terminal_shows_the_verdict_the_pairs_and_the_remarks_in_80_columns(capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "200")
    shared = every_probe(12) + episodes(10, 4)
    print_summary([run(swaps(50, 40) + shared, "plain", notes=NOTES), run(swaps(50, 10) + shared, "tpnll")])
    printed = capsys.readouterr().out
    assert max(map(len, printed.splitlines())) <= 80
    words = " ".join(printed.split())
    assert words.startswith("tpnll keeps its action after a task swap less often than plain")
    assert "consistency plain 80% 67 to 89% 50 tpnll 20% 11 to 33% 50 vs plain -60 points -72 to -43 50" in words
    assert "gold path exceeds 30 steps" in words


def test_the_terminal_shows_text_as_text(capsys):
    text = "[/red]:smile:\x1b[2J"
    record = Record("episode", "a", {"success": 1, text: 1}, group=text)
    print_summary([run([record], notes={"warnings": [text]})])
    assert capsys.readouterr().out.count("[/red]:smile:\\x1b[2J") == 3

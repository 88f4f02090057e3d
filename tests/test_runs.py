import json
from pathlib import Path

import pytest

from heedful import runs
from heedful.errors import HeedfulError
from heedful.jobs.output import Result
from heedful.records import Record


def started(folder, **config):
    with runs.claim(folder, "probe", config):
        (folder / "work").write_text("kept")


def test_two_commands_cannot_hold_one_folder(tmp_path):
    with runs.claim(tmp_path, "probe", {}), pytest.raises(HeedfulError, match="Another command is writing"):
        started(tmp_path)


def test_other_peoples_files_are_left_alone(tmp_path):
    for name in ("notes.txt", "config.json"):
        (tmp_path / name).write_text("{}")
        with pytest.raises(HeedfulError, match="--out"):
            started(tmp_path)
        assert (tmp_path / name).read_text() == "{}"


def test_only_free_and_new_settings_may_differ(tmp_path):
    started(tmp_path, limit=1, concurrency=2)
    with runs.claim(tmp_path, "probe", {"limit": 1, "concurrency": 9, "later": True}, free=["concurrency"]):
        assert (tmp_path / "work").read_text() == "kept"
    with pytest.raises(HeedfulError, match="limit was 1 and is now 2"):
        started(tmp_path, limit=2)


def test_a_command_that_fails_at_once_leaves_nothing_behind(tmp_path):
    with pytest.raises(ZeroDivisionError), runs.claim(tmp_path / "run", "probe", {"model": "mistyped"}):
        _ = 1 / 0
    assert not list(tmp_path.iterdir())


def test_a_folder_that_cannot_be_made_is_named(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(HeedfulError, match=r"Cannot write to .*file/run"):
        started(tmp_path / "file" / "run")


def test_records_keep_any_text(tmp_path):
    records = [Record("swap", "é\u2028", {"hit": None, "score": 0.1}, 0, 3, "verb", {"reply": "\ud83d\r\n\x00"})]
    runs.write_records(tmp_path / "records.jsonl", records)
    assert runs.read_records(tmp_path / "records.jsonl") == records


def test_a_newer_format_is_refused(tmp_path):
    (tmp_path / "config.json").write_text(json.dumps({"format": "heedful.run", "format_version": 2}))
    with pytest.raises(HeedfulError, match="Upgrade heedful"):
        runs.read_run(tmp_path)


def test_a_run_folder_of_version_1_opens():
    folder = Path(__file__).parent / "fixtures/run-v1"
    result = Result(folder)
    assert (result.run.command, result.run.config["limit"], len(result.run.records)) == ("probe", 4, 4)
    assert result.run.records[0].details["changed_task"].startswith("heat ")
    stored = json.loads((folder / "summary.json").read_text())["metrics"]
    assert (result.metrics["hit"].value, result.metrics["hit"].n) == (stored["hit"]["value"], 4) == (1, 4)

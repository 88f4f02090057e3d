"""Studies whose cells end far apart, are killed or are given up, with stand-ins for the cells' work."""

import multiprocessing
import os
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial

import pytest
import tomli_w

from heedful.records import Record
from heedful.study import read_grid, run_study, running
from heedful.study.processes import run_apart
from heedful.study.stages import Workshop
from heedful.study.store import Measured, write_cell


class StandIn(Workshop):
    def run(self, cell):
        if cell.name == "killed":
            os.kill(os.getpid(), signal.SIGKILL)
        if cell.name == "late":
            time.sleep(3)
        threading.Timer(0.3, int).start()  # A process that has loaded torch is slow to exit.
        write_cell(
            Measured(cell, [Record("episode", "game", {"success": 1.0}, details={"split": "id"})], {}), self.records
        )


@pytest.fixture
def study(tmp_path, monkeypatch):
    monkeypatch.setattr(running, "Workshop", StandIn)

    def run(*methods):
        values = {"models": ["m"], "envs": {"alfworld": {}}, "methods": {name: {} for name in methods}}
        (path := tmp_path / "study.toml").write_text(tomli_w.dumps(values))
        others = set(multiprocessing.active_children())
        with ThreadPoolExecutor(1) as thread:
            try:
                return thread.submit(run_study, read_grid(path), tmp_path / "out", jobs=2).result(timeout=60)
            finally:  # So that a study that hangs fails the test.
                for process in set(multiprocessing.active_children()) - others:
                    process.kill()

    return run


def test_a_study_ends_when_its_last_cell_has_run_alone(study):
    outcome = study("first", "second", "late")
    assert [row.method for row in outcome.tables[0].rows] == ["first", "second", "late"]


def test_a_cell_that_is_killed_does_not_stop_the_others(study):
    outcome = study("first", "killed", "last")
    assert [row.method for row in outcome.tables[0].rows] == ["first", "last"]
    assert ["Try fewer --jobs" in reason for reason in outcome.failed.values()] == [True]


def test_giving_up_stops_the_running_tasks_and_starts_no_more(tmp_path):
    others = set(multiprocessing.active_children())
    with closing(run_apart([partial(time.sleep, 600), os.getpid, (tmp_path / "third").touch], jobs=2)) as ended:
        index, future = next(ended)
    assert index == 1
    assert future.result() != os.getpid()
    assert set(multiprocessing.active_children()) <= others
    assert not (tmp_path / "third").exists()

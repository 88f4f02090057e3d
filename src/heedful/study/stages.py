"""Runs one cell: collect, train, probe and evaluate. Each stage is the ordinary command, with its own folder."""

import json
import os
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

import tomli_w
from filelock import FileLock

from heedful import api, runs
from heedful.errors import HeedfulError
from heedful.files import read_text, write_atomically
from heedful.jobs.unused import NO_EFFECT
from heedful.records import Record
from heedful.report.caveats import caveats
from heedful.report.subjects import gather
from heedful.runs import checkpoints_of
from heedful.study.grid import Cell, Values
from heedful.study.inputs import InputDigests, changed_inputs
from heedful.study.store import CellResult, write_cell


@dataclass(frozen=True)
class CellRunner:
    """Runs cells under `out`, on `ranks` processes, and writes each one's result in `records`."""

    out: Path
    records: Path
    ranks: int
    inputs: InputDigests

    def folder(self, cell: Cell) -> Path:
        return self.out / "cells" / cell.id

    def run(self, cell: Cell) -> None:
        is_from_scratch = cell.algorithm != "none" and not (self.folder(cell) / "train").exists()
        wall, cpu = time.monotonic(), time.process_time()
        model = self._trained(cell)
        cost = {"seconds": round(time.monotonic() - wall), "cpu_seconds": round(time.process_time() - cpu)}
        steps = [step for step, _ in checkpoints_of(model)]
        done = {step: round(100 * rank / max(1, len(steps) - 1)) for rank, step in enumerate(steps)}
        records: list[Record] = []
        skipped: dict[str, str] = {}
        packages: dict[str, str] = {}
        counts: dict[str, dict[str, int]] = {}
        warnings = {} if cell.algorithm == "none" else {cell.algorithm: _warnings(runs.read_run(model))}
        for stage, given in cell.stages.items():
            values = {**given, "env": cell.env_name, "seed": cell.seed, "out": self.folder(cell) / stage}
            if stage.startswith("probe-"):
                chosen = {"all": steps, "trained": steps[1:], "last": steps[-1:]}[values.pop("at")]
                run = self._measure("probe", model, values | {"checkpoints": [s for s in chosen if s is not None]})
            elif stage.startswith("eval-"):
                run = self._measure("eval", model, values)
            else:
                continue
            records += [
                replace(r, checkpoint=None if r.checkpoint is None else done[r.checkpoint]) for r in run.records
            ]
            skipped |= run.notes.get("skipped", {})
            packages |= run.packages
            counts |= _counts(run)
            warnings[stage] = _warnings(run)
        notes: Values = {"skipped": skipped, "packages": packages, "counts": counts, "inputs": self.inputs.of(cell)}
        notes["warnings"] = {  # Records are shared, so they do not say where this machine keeps the cell.
            stage: [sentence.replace(f"{self.folder(cell)}{os.sep}", "") for sentence in sentences]
            for stage, sentences in warnings.items()
            if sentences
        }
        if is_from_scratch:
            notes = {**cost, "device": _device_name(cell.stages[cell.algorithm]), **notes}
        write_cell(CellResult(cell, records, notes), self.records)

    def stored_settings(self, cell: Cell, stage: str) -> Values:
        """The settings in the run folder of one of the cell's stages. Empty if there is no such folder."""
        return runs.stored_settings(self._output(cell, stage))

    def _output(self, cell: Cell, stage: str) -> Path:
        return self.folder(cell) / {"collect": "episodes.jsonl", "sft": "train", "grpo": "train"}.get(stage, stage)

    def _check_inputs(self, cell: Cell) -> None:
        """Refuse to go on if an input of a stage that has started has changed. Inputs of later stages may change."""
        path, now, before = self.folder(cell) / "inputs.json", self.inputs.of(cell), {}
        with suppress(HeedfulError, ValueError, TypeError):
            before = dict(json.loads(read_text(path)))
        begun = {stage for stage in cell.stages if self._output(cell, stage).exists()}
        for key in changed_inputs(before, now):
            stage = key.partition(".")[0]
            if stage in begun if stage in cell.stages else begun - {"collect"}:
                raise HeedfulError(
                    f"What {key} names has changed since {cell.id} was begun. "
                    f"Restore it, or remove {self.folder(cell)} to start that cell again."
                )
        runs.write_json(path, before | now)

    def _trained(self, cell: Cell) -> str:
        """Train the cell's model, unless that is done already.

        Returns the training run's folder or, if the cell does not train, its starting model.
        """
        self.folder(cell).mkdir(parents=True, exist_ok=True)
        with FileLock(self.folder(cell) / ".lock"):  # Several running cells may start from this one's model.
            self._check_inputs(cell)
            return self._train(cell)

    def _train(self, cell: Cell) -> str:
        start, folder = self._trained(cell.start) if cell.start else cell.model, self.folder(cell)
        if cell.algorithm == "none":
            return start
        values = {**cell.stages[cell.algorithm], "env": cell.env_name, "seed": cell.seed, "out": str(folder / "train")}
        if runs.is_finished(folder / "train") and not (folder / "train" / "checkpoints").is_dir():
            raise HeedfulError(f"The models of {cell.id} were not kept. Remove {folder} to train them again.")
        if cell.reference:
            values["reference"] = str(Path(self._trained(cell.reference), "model"))
        if cell.algorithm == "sft":
            values["log"] = str(log := self._output(cell, "collect"))
            # The log is written atomically. Claiming a folder beside it stores its settings, so a change is noticed.
            with runs.claim(folder / "collect", "collect", cell.stages["collect"], ("data",)):
                if not log.exists():
                    api.collect(cell.env_name, **cell.stages["collect"], seed=cell.seed, out=log)
        if self.ranks > 1 and not runs.is_finished(folder / "train"):
            self._torchrun(["train", cell.algorithm], {**values, "model": start})
        else:
            (api.train_sft if cell.algorithm == "sft" else api.train_grpo)(start, **values)
        return str(folder / "train")

    def _measure(self, command: str, model: str, values: Values) -> runs.Run:
        if self.ranks == 1 or runs.is_finished(values["out"]):
            return (api.probe if command == "probe" else api.evaluate)(model, **values).run
        self._torchrun([command], {**values, "model": model, "out": str(values["out"])})
        return runs.read_run(values["out"])

    def _torchrun(self, command: list[str], values: Values) -> None:
        launcher = [sys.executable, "-m", "torch.distributed.run", "--standalone", f"--nproc-per-node={self.ranks}"]
        with TemporaryDirectory() as private:  # Not among the results, since a setting may hold a secret.
            with write_atomically(config := Path(private, "config.toml")) as file:
                file.write(tomli_w.dumps(values))
            arguments = [*launcher, "-m", "heedful.study.rank", "--", *command, "--config", str(config)]
            # The ranks run for as long as this pipe is open.
            with subprocess.Popen(arguments, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL) as torchrun:
                status = torchrun.wait()
        if status:
            raise HeedfulError(f"`{' '.join(command)}` on {self.ranks} ranks failed, for the reason given above.")


def _warnings(run: runs.Run) -> list[str]:
    """The caveats from the run's own report. Error messages are left out, since they may quote a task."""
    hidden = {"error": "see the cell's own report."}
    records = [replace(r, details={**r.details, **hidden}) if r.details.get("error") else r for r in run.records]
    found = caveats(gather([replace(run, records=records, notes={**run.notes, "skipped": {}})])[0])
    # A study passes its `[common]` settings to every command, so it is normal that some have no effect.
    return [sentence for sentence in found if NO_EFFECT not in sentence]


def _counts(run: runs.Run) -> dict[str, dict[str, int]]:
    """For each probe, its samples at the last checkpoint, and how many of them failed or were not verified."""
    last = max((record.checkpoint or 0 for record in run.records), default=0)
    counts: dict[str, dict[str, int]] = {}
    for record in run.records:
        if record.kind != "episode" and (record.checkpoint or 0) == last:
            own = counts.setdefault(record.kind, {"samples": 0, "failed": 0, "unverified": 0})
            own["samples"] += 1
            own["failed"] += bool(record.details.get("error"))
            own["unverified"] += record.kind == "swap" and not record.details.get("verified_by")
    return counts


def _device_name(settings: Values) -> str:
    import torch

    on_gpu = settings.get("device") != "cpu" and torch.cuda.is_available()
    return torch.cuda.get_device_name() if on_gpu else "CPU"

"""The commands as functions. Each keyword is a flag of the command, with underscores for its dashes."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from heedful import report
from heedful.jobs import collect as collecting
from heedful.jobs import compare as comparing
from heedful.jobs import evaluate as evaluating
from heedful.jobs import probe as probing
from heedful.jobs.configs import CollectConfig, EvalConfig, GrpoConfig, ProbeConfig, SftConfig
from heedful.jobs.output import Result
from heedful.models import Model


def probe(model: str | Path | Model, **settings: Any) -> Result:
    """Diagnose a model, or every checkpoint of a run, on a `log` or an `env`. Results are stored in `out`."""
    name, given = _split(model)
    return probing.probe(ProbeConfig.checked({"model": name, **settings}), given)


def evaluate(model: str | Path | Model, **settings: Any) -> Result:
    """Play whole episodes of an `env`. The model `"expert"` is the environment's expert."""
    name, given = _split(model)
    return evaluating.evaluate(EvalConfig.checked({"model": name, **settings}), given)


def collect(env: str, **settings: Any) -> int:
    """Write expert episodes to the file `out`, and return how many."""
    return collecting.collect(CollectConfig.checked({"env": env, **settings}))


def train_sft(model: str | Path, **settings: Any) -> Result:
    """Train on a `log`. The final model is in `result.folder / "model"`."""
    from heedful.jobs import train

    return train.train_sft(SftConfig.checked({"model": model, **settings}))


def train_grpo(model: str | Path, **settings: Any) -> Result:
    """Train by playing an `env`. The final model is in `result.folder / "model"`."""
    from heedful.jobs import train

    return train.train_grpo(GrpoConfig.checked({"model": model, **settings}))


def compare(runs: Iterable[str | Path | Result], out: str | Path | None = None) -> dict[str, report.Estimate]:
    """Write one report for the runs. Returns the paired differences: the last run's metrics less the first's."""
    folders = [run.folder if isinstance(run, Result) else Path(run) for run in runs]
    read, _ = comparing.compare(folders, Path(out) if out else None)
    return report.differences(read[0], read[-1])


def _split(model: str | Path | Model) -> tuple[str, Model | None]:
    return (model.name, model) if isinstance(model, Model) else (str(model), None)

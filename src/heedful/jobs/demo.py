"""`heedful demo`: train one small model with the floor and without, and see whether either reads its task."""

from dataclasses import replace
from pathlib import Path
from typing import Literal

from pydantic import Field

from heedful import report, runs
from heedful.jobs.collect import collect
from heedful.jobs.configs import CollectConfig, ProbeConfig, SftConfig
from heedful.jobs.output import Notes, Result, claimed, finish
from heedful.jobs.probe import probe
from heedful.progress import notice
from heedful.settings import Name, Settings

METHODS = ("plain", "tpnll")

_BATCH_SIZE = 8


class DemoConfig(Settings):
    out: Path = Path("runs/demo")
    """The output folder. Repeat the command to resume it."""
    model: Name = "HuggingFaceTB/SmolLM2-135M-Instruct"
    """The model to start from."""
    episodes: int = Field(default=48, ge=4)
    """Expert episodes to train on."""
    limit: int = Field(default=60, ge=1)
    """Swaps to probe each checkpoint with."""
    precision: Literal["auto", "fp32", "bf16"] = "auto"
    """`auto` is bf16 where the CPU or GPU has instructions for it."""
    seed: int = 0
    """Decides the episodes, their order and the swaps."""


def demo(config: DemoConfig) -> list[runs.Run]:
    """Returns each method's training run and probe run, under the method's name."""
    with claimed(config.out, "demo", config) as unfinished:
        if unfinished:
            _run(config)
        parts = _parts(config.out)
        report.write_report(parts, config.out / runs.REPORT)
    return parts


def _run(config: DemoConfig) -> None:
    from heedful.jobs.train import train_sft

    log = config.out / "episodes.jsonl"
    if not log.exists():
        collect(CollectConfig(env="alfworld", template="compact", episodes=config.episodes, seed=config.seed, out=log))
    common = {"seed": config.seed, "precision": _precision(config), "max_tokens": 56}
    for method in METHODS:
        notice(f"\nTraining {config.model} on generated rooms: {method}")
        folder = config.out / method
        training = {"epochs": 1, "lr": 2e-4, "batch_size": _BATCH_SIZE, "freeze_embeddings": True, "save_every": 16}
        train_sft(
            SftConfig.checked(
                {"model": config.model, "log": log, "method": method, "out": folder, **training, **common}
            )
        )
        probing = {"env": "alfworld", "probes": "swap", "limit": config.limit, "out": config.out / f"{method}-probe"}
        result = probe(ProbeConfig.checked({"model": folder, **probing, **common}))
        if method == METHODS[0]:
            notice(f"\nFirst finding, after plain training. {result.verdict}")

    records = [
        replace(record, values={f"{name}/{run.name}": value for name, value in record.values.items()})
        for run in _parts(config.out)
        if run.command == "probe"
        for record in run.records
    ]
    finish(config.out, records, Notes())


def _parts(folder: Path) -> list[runs.Run]:
    names = [(method, name) for method in METHODS for name in (method, f"{method}-probe")]
    return [replace(Result(folder / name).run, name=method) for method, name in names]


def _precision(config: DemoConfig) -> str:
    import torch

    has_bf16 = any(torch.cpu.get_capabilities().get(name) for name in ("avx512_bf16", "amx_bf16"))
    return "bf16" if config.precision == "auto" and has_bf16 and not torch.cuda.is_available() else config.precision

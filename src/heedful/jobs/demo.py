"""`heedful demo`: train one small model with the floor and without, and see whether either reads its task."""

from dataclasses import replace
from pathlib import Path
from typing import Literal, NamedTuple

from pydantic import Field

from heedful import report, runs
from heedful.jobs.collect import collect
from heedful.jobs.configs import CollectConfig, ProbeConfig, SftConfig
from heedful.jobs.opening import checkpoints_of
from heedful.jobs.output import Notes, Result, claimed, finish
from heedful.jobs.probe import probe
from heedful.progress import notice
from heedful.settings import Name, Settings

METHODS = ("plain", "tpnll")


class Size(NamedTuple):
    episodes: int
    swaps: int
    checkpoints: int


# Minutes of training must teach the model its tasks, or the swaps would show nothing. Hence two task types, short
# episodes, small batches and a far higher rate than the paper's. These were chosen on trained types alone.
_ROOMS = {"env": "alfworld", "env_option": {"verbs": "heat,clean"}, "template": "compact"}
_LONGEST_EPISODE = 8
_TRAINING = {"epochs": 1, "lr": 3e-4, "warmup": 0.05, "batch_size": 4, "freeze_embeddings": True}
_SIZES = {"bf16": Size(46, 60, 3), "fp32": Size(32, 42, 2)}


class DemoConfig(Settings):
    out: Path = Path("runs/demo")
    """The output folder. Repeat the command to resume it."""
    model: Name = "HuggingFaceTB/SmolLM2-135M-Instruct"
    """The model to start from."""
    precision: Literal["auto", "fp32", "bf16"] = "auto"
    """`auto` is bf16 where the CPU or GPU has instructions for it. In fp32, which is slower, the demo is smaller."""
    episodes: int | None = Field(default=None, ge=4)
    """Expert episodes to train on. Default: 46 in bf16, 32 in fp32."""
    limit: int | None = Field(default=None, ge=1)
    """Swaps to probe each checkpoint with. Default: 60 in bf16, 42 in fp32."""
    seed: int = 0
    """Decides the episodes, their order and the swaps."""


def demo(config: DemoConfig) -> list[runs.Run]:
    """Returns each method's training run and probe run, under the method's name."""
    with claimed(config.out, "demo", config) as unfinished:
        if unfinished:
            _run(config)
        parts = parts_of(config.out)
        report.write_report(parts, config.out / runs.REPORT)
    return parts


def _run(config: DemoConfig) -> None:
    from heedful.jobs.train import train_sft

    precision = _fastest_precision() if config.precision == "auto" else config.precision
    size, common = _SIZES[precision], {"seed": config.seed, "precision": precision}
    log = config.out / "episodes.jsonl"
    if not log.exists():
        collecting = {"episodes": config.episodes or size.episodes, "max_steps": _LONGEST_EPISODE, "seed": config.seed}
        collect(CollectConfig.checked({**_ROOMS, **collecting, "out": log}))
    training = {**_TRAINING, **common, "model": config.model, "log": log, "saves": size.checkpoints}
    probing = {**_ROOMS, **common, "probes": "swap", "limit": config.limit or size.swaps, "max_tokens": 64}
    for method in METHODS:
        notice(f"\nTeaching {config.model} to heat and to clean, in {precision}. Method: {method}")
        folder = config.out / method
        train_sft(SftConfig.checked({**training, "method": method, "out": folder}))
        trained = [step for step, _ in checkpoints_of(str(folder))[1:]]  # The starting model does not know the format.
        result = probe(
            ProbeConfig.checked({**probing, "model": folder, "checkpoints": trained, "out": f"{folder}-probe"})
        )
        if method == METHODS[0]:
            notice(f"\nFirst finding, on tasks to cool and to pick two. {result.verdict}")

    records = [
        replace(record, values={f"{name}/{run.name}": value for name, value in record.values.items()})
        for run in parts_of(config.out)
        if run.command == "probe"
        for record in run.records
    ]
    finish(config.out, records, Notes())


def parts_of(folder: Path) -> list[runs.Run]:
    names = [(method, name) for method in METHODS for name in (method, f"{method}-probe")]
    return [replace(Result(folder / name).run, name=method) for method, name in names]


def _fastest_precision() -> str:
    import torch

    from heedful.models.cpu import has_bf16_instructions

    if torch.cuda.is_available():
        return "bf16" if torch.cuda.is_bf16_supported(including_emulation=False) else "fp32"
    return "bf16" if has_bf16_instructions() else "fp32"

"""Locks a command's output folder, collects its notes, and writes its results."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from heedful import migrations, report, runs
from heedful.contrasts.outcome import Outcome
from heedful.errors import HeedfulError
from heedful.jobs.divergence import advised_changes, record_changes
from heedful.jobs.fingerprints import fingerprints, text_digest
from heedful.progress import notice
from heedful.records import Record
from heedful.redaction import without_secrets
from heedful.settings import Settings

FREE = (
    "out",
    "api_key_env",
    "judge_key_env",
    "rewriter_key_env",
    "teacher_key_env",
    "concurrency",
    "request_timeout",
    "reply_cache",
    "device",
    "token_budget",
    "gradient_checkpointing",
    "vllm_memory",
)
"""The settings that a resumed run may change, since they affect how the result is computed and not the result."""

_ANY: TypeAdapter[Any] = TypeAdapter(Any)


@dataclass(frozen=True)
class Result:
    """A finished run. `metrics["consistency"].value` is a headline number, and `run.records` the samples behind it."""

    folder: Path

    @cached_property
    def run(self) -> runs.Run:
        return runs.read_run(self.folder)

    @cached_property
    def metrics(self) -> dict[str, report.Estimate]:
        return report.metrics(self.run)

    @property
    def outcome(self) -> Outcome:
        """`follows`, `habit` or `inconclusive`. The `verdict` gives the reason."""
        return report.outcome(self.run)

    @property
    def verdict(self) -> str:
        return report.verdict([self.run])

    @property
    def report(self) -> Path:
        return self.folder / runs.REPORT


@dataclass
class Notes:
    """Everything that a run reports besides its records: warnings, skipped probes, token usage and so on."""

    warnings: list[str] = field(default_factory=list)
    skipped: dict[str, str] = field(default_factory=dict)
    usage: Counter[str] = field(default_factory=Counter)
    environment: dict[str, Any] = field(default_factory=dict)
    contrasts: dict[str, Any] = field(default_factory=dict)
    counterfactuals: dict[str, int] = field(default_factory=dict)
    taught: int = 0
    """How many steps a teacher answered."""
    settings: dict[str, Any] = field(default_factory=dict)
    """The settings that differ from their defaults. The suggested next command is written from them."""
    in_python: bool = False
    trainable: bool = False
    """Whether the model that was probed is a local one, named by its path."""

    def warn(self, *sentences: str) -> None:
        """Show each sentence now, and keep it for the summary and the report."""
        for sentence in sentences:
            if sentence not in self.warnings:
                self.warnings.append(sentence)
                notice(sentence)

    def warn_of_env(self, sentences: Sequence[str]) -> None:
        """Warn, and also store the sentences with the environment's notes, so that a resumed run can repeat them."""
        self.warn(*sentences)
        if sentences:
            self.environment["warnings"] = list(dict.fromkeys([*self.environment.get("warnings", ()), *sentences]))


@contextmanager
def claimed(
    folder: Path,
    command: str,
    config: Settings,
    should_retry: Callable[[runs.Run], bool] | None = None,
    *,
    may_change: bool = False,
    **objects: str,
) -> Iterator[bool]:
    """Lock the output folder, and yield whether there is work left to do.

    `should_retry` says whether a finished run has failures that another attempt could fix. Its results stay until that
    attempt has finished. `may_change` says that the agent may have changed without our noticing, as one at an endpoint
    can. A finished run that is not retried is then moved aside, and the work is done again. `objects` gives the text of
    inputs that are in memory, from which their fingerprints are made.
    """
    earlier = runs.stored_settings(folder)
    values = config.model_dump(mode="json")
    stored = {name: without_secrets(name, value) for name, value in values.items()} | fingerprints(values)
    stored |= migrations.former_fingerprints(stored, earlier)
    stored |= {f"{name}_fingerprint": text_digest(text) for name, text in objects.items()}
    fields = type(config).model_fields.items()
    defaults = {name: _ANY.dump_python(field.default, mode="json") for name, field in fields if not field.is_required()}
    advised = advised_changes(folder, earlier, stored)

    def is_stale() -> bool:
        return may_change and not (should_retry and should_retry(runs.read_run(folder)))

    with runs.claim(folder, command, stored, (*FREE, *advised), defaults, is_stale):
        if advised:
            record_changes(folder, {name: stored[name] for name in advised})
        if not runs.is_finished(folder):
            yield True
        elif should_retry and should_retry(runs.read_run(folder)):
            notice(f"{folder} holds this run, with some failures. Those are tried again.")
            try:
                yield True
            except HeedfulError as error:
                if not runs.is_finished(folder):
                    raise
                notice(f"That did not work, so the earlier results are shown. {error}")
        else:
            notice(f"{folder} already holds this run, so its results are shown. To run again, choose another --out.")
            yield False


def finish(folder: Path, records: Sequence[Record], notes: Notes) -> None:
    stored = runs.read_config(folder)
    notes.warn(*stored.get("changes", ()))
    said = {name: value for name, value in vars(notes).items() if value}
    report.save(
        runs.Run(folder.resolve().name, stored["command"], stored["config"], records, said, stored["packages"]), folder
    )


def non_default_settings(config: Settings) -> dict[str, Any]:
    """The settings that differ from their defaults, with secrets removed. The model and the log come first."""
    values = config.model_dump(mode="json", exclude_defaults=True, include=config.model_fields_set)
    names = sorted(
        values, key=lambda name: ({"model": 0, "base_url": 1, "log": 2, "env": 2, "out": 4}.get(name, 3), name)
    )
    return {name: without_secrets(name, values[name]) for name in names}

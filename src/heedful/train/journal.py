"""What a training run leaves on disk as it goes, and how it is taken up again.

    checkpoints/step-000012/   an ordinary `from_pretrained` folder
    state/step-000012/         fp32 weights, optimiser and records: all that resuming needs. Only the latest is kept
    model/                     the last checkpoint, as hard links
    tensorboard/

A folder is written under a hidden name, flushed, and then renamed, so it is either whole or absent.
"""

import os
import shutil
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from safetensors import SafetensorError
from torch.distributed import checkpoint
from torch.distributed.checkpoint.api import CheckpointException
from torch.distributed.checkpoint.state_dict import get_optimizer_state_dict, set_optimizer_state_dict
from torch.utils.tensorboard import SummaryWriter

from heedful.errors import HeedfulError
from heedful.progress import notice
from heedful.records import Record
from heedful.runs import CARD, RECORDS, read_records, write_json, write_records
from heedful.train.learner import Learner

Watch = Callable[[int, bool], tuple[Sequence[Record], Mapping[str, float]]]
"""Called on every rank with the step and whether it is the last. Returns new records, and numbers to plot."""


class Journal:
    """`step` counts the updates made so far, and `records` holds what they measured. `card` goes with each model."""

    def __init__(self, folder: Path, learner: Learner, card: Mapping[str, Any], watch: Watch | None = None) -> None:
        self.folder = folder
        self.learner = learner
        self.step = 0
        self.records: list[Record] = []
        self._ranks = learner.ranks
        self._card = card
        self._watch = watch
        self._board: SummaryWriter | None = None
        if latest := self._ranks.on_first(lambda: max((folder / "state").glob("step-*"), default=None)):
            self._restore(latest)
            notice(f"Resuming after step {self.step}.")

    def begin(self) -> None:
        """Watch the starting model, unless the run is past that."""
        if self.step == 0:
            self._observe(is_last=False)

    def advance(self, values: Mapping[str, float | None], samples: Sequence[Record], *, last: int, every: int) -> None:
        """Count an update, with what it measured overall and on its samples. Save every `every` steps and at `last`."""
        self.step += 1
        self.records += [Record("update", str(self.step), values, checkpoint=self.step), *samples]
        self._plot({f"train/{name}": value for name, value in values.items() if value is not None})
        self._observe(is_last=self.step == last)
        if self.step % every == 0 or self.step == last:
            with self._writing(self._named("checkpoints")) as partial:
                self.learner.export(partial)
                self._ranks.on_first(lambda: write_json(partial / CARD, self._card))
            self._save_state()

    def finish(self) -> None:
        with self._writing(self.folder / "model") as partial:
            last = self._named("checkpoints")
            self._ranks.on_first(lambda: shutil.copytree(last, partial, copy_function=_link, dirs_exist_ok=True))
        if self._board:
            self._board.close()

    def _named(self, kind: str) -> Path:
        return self.folder / kind / f"step-{self.step:06d}"

    def _observe(self, is_last: bool) -> None:
        if self._watch:
            records, values = self._watch(self.step, is_last)
            self.records += records
            self._plot({f"watch/{name}": value for name, value in values.items()})

    def _plot(self, values: Mapping[str, float]) -> None:
        if self._ranks.is_first and values:
            # Points from this step on belong to an attempt that was lost.
            self._board = self._board or SummaryWriter(str(self.folder / "tensorboard"), purge_step=self.step)
            for name, value in values.items():
                self._board.add_scalar(name, value, self.step)
            self._board.flush()

    def _state(self) -> dict[str, Any]:
        network = self.learner.network
        trained = {name: parameter.data for name, parameter in network.named_parameters() if parameter.requires_grad}
        return {"model": trained, "optimizer": get_optimizer_state_dict(network, self.learner.optimizer)}

    def _save_state(self) -> None:
        with self._writing(self._named("state")) as partial, warnings.catch_warnings(action="ignore"):
            checkpoint.save(self._state(), checkpoint_id=partial)  # type: ignore[attr-defined]
            self._ranks.on_first(lambda: write_records(partial / RECORDS, self.records))
        if self._ranks.is_first:
            for older in sorted((self.folder / "state").glob("step-*"))[:-1]:
                shutil.rmtree(older)

    def _restore(self, path: Path) -> None:
        state = self._state()
        try:
            with warnings.catch_warnings(action="ignore"):  # It warns that a lone process is alone.
                checkpoint.load(state, checkpoint_id=path)  # type: ignore[attr-defined]
        except CheckpointException as error:
            raise HeedfulError(f"{path} is damaged. Restore it, or remove it to train from the start.") from error
        set_optimizer_state_dict(self.learner.network, self.learner.optimizer, state["optimizer"])
        self.records = read_records(path / RECORDS)
        self.step = int(path.name.removeprefix("step-"))

    @contextmanager
    def _writing(self, path: Path) -> Iterator[Path]:
        partial = path.with_name(".partial")
        try:
            self._ranks.on_first(lambda: _make_empty(partial))
            yield partial
            self._ranks.on_first(lambda: _publish(partial, path))
        except (OSError, SafetensorError, CheckpointException, HeedfulError) as error:
            shutil.rmtree(partial, ignore_errors=True)
            raise HeedfulError(
                f"Cannot write {path}: {_cause(error)}. Earlier checkpoints are whole. "
                "Free some space, and repeat the command to resume."
            ) from error


def discard_state(folder: Path) -> None:
    """A finished run has no more use for its optimiser."""
    shutil.rmtree(folder / "state", ignore_errors=True)


def _make_empty(folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)


def _publish(partial: Path, path: Path) -> None:
    for written in (*partial.rglob("*"), partial):
        _flush(written)
    if path.exists():  # From an attempt that died before its state was saved.
        stale = path.with_name(".stale")
        shutil.rmtree(stale, ignore_errors=True)
        path.rename(stale)
        shutil.rmtree(stale)
    partial.rename(path)
    _flush(path.parent)


def _flush(path: Path) -> None:
    if os.name == "posix":
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def _link(source: str, target: str) -> None:
    try:
        os.link(source, target)
    except OSError:
        shutil.copy2(source, target)


def _cause(error: BaseException) -> str:
    """The system's own words, from under what the libraries wrapped around them."""
    if isinstance(error, CheckpointException):
        error = next(iter(error.failures.values()))[0]
    while not isinstance(error, OSError) and (inner := error.__cause__ or error.__context__):
        error = inner
    return getattr(error, "strerror", None) or str(error).strip().partition("\n")[0]

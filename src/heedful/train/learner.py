"""A network in training: passes over rows, spread over ranks and micro-batches, and optimiser steps.

Every rank calls these methods with the same rows, and gets the same results. So a loop reads as if it ran alone.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

import torch
from torch import Tensor
from torch.distributed.tensor import DTensor

from heedful.errors import Diverged, HeedfulError
from heedful.models import Advance
from heedful.models.loading import (
    adapter_base,
    choose_dtype,
    choose_token_budget,
    load_generation_config,
    load_renderer,
)
from heedful.models.packing import Packer, Row, Scored, by_conversation
from heedful.models.trees import SharedPrefix, shared_length
from heedful.train.ranks import Ranks
from heedful.train.settings import TrainSettings
from heedful.train.sharding import build_network

T = TypeVar("T")

_SHORTEST_PREFIX = 256
_FILLER = Row(prompt=(0,), response=(0,))
_REMEDY = "Nothing was updated, and the last checkpoint is whole. Check the data, lower --lr, or use --precision fp32."


class Scorer:
    """A network that only scores: a reference, or the forward half of a `Learner`."""

    def __init__(self, name: str, settings: TrainSettings, ranks: Ranks, *, trainable: bool = False) -> None:
        self.name = name
        self.ranks = ranks
        self.renderer = load_renderer(name, settings)
        self.network = build_network(name, settings, ranks, trainable=trainable)
        self.dtype = choose_dtype(settings)
        self._packer = Packer(self.network, choose_token_budget(settings))
        self._prefix: SharedPrefix | None = None

    @contextmanager
    def sharing_prefix(self, rows: Sequence[Row]) -> Iterator[None]:
        """Compute what all these rows begin with, such as a system prompt, once for all passes over any of them.

        The passes attend to the prefix's keys and values, which gather their gradients. At the end the prefix is run
        again, to carry those into the weights, so its activations are never held beside another pass's.
        """
        prompts = [row.prompt[:-1] for row in rows]
        tokens = prompts[0][: shared_length(min(prompts), max(prompts))] if rows else ()
        if (
            len(tokens) < _SHORTEST_PREFIX
            or max(len(row.inputs) for row in rows) > self._packer.longest_in_tree
            or len(self._packer.micro_batches(rows)) < 2 * self.ranks.size
        ):
            yield
            return
        with torch.no_grad():
            prefix, _ = self._run_prefix(tokens)
        prefix.states = {
            module: (key.float().requires_grad_(), value.float().requires_grad_())
            for module, (key, value) in prefix.states.items()
        }
        self._prefix = prefix
        try:
            yield
        finally:
            self._prefix = None
        if any(key.grad is not None for key, _ in prefix.states.values()):
            again, scored = self._run_prefix(tokens)
            total = 0 * scored.logprobs.sum()
            for module, states in again.states.items():
                for new, old in zip(states, prefix.states[module], strict=True):
                    assert old.grad is not None
                    total = total + (new * old.grad).sum()
            total.backward()

    @torch.no_grad()
    def measure(
        self, rows: Sequence[Row], read: Callable[[int, Scored], T], advance: Advance | None = None, **options: Any
    ) -> list[T]:
        """`read(index, scored)` for every row. It must return plain values or CPU tensors."""
        found = []
        for indices, scores in self._passes(rows, options):
            found += [(index, read(index, scored)) for index, scored in zip(indices, scores, strict=False)]
            if advance:
                advance(len(indices) * self.ranks.size)
        return self._in_order(found)

    def _passes(self, rows: Sequence[Row], options: dict[str, Any]) -> Iterator[tuple[list[int], list[Scored]]]:
        """This rank's micro-batches. FSDP2 needs as many passes on every rank, so some may hold only a filler."""
        if self._prefix:
            rows = [replace(row, prompt=row.prompt[len(self._prefix.tokens) :]) for row in rows]
        conversations = by_conversation(rows)
        mine = [index for number in self.ranks.share(len(conversations)) for index in conversations[number]]
        batches = [[mine[i] for i in batch] for batch in self._packer.micro_batches([rows[index] for index in mine])]
        batches += [[]] * (max(self.ranks.gather([len(batches)])) - len(batches))
        for indices in batches:
            scores = self._score([rows[index] for index in indices] or [_FILLER], after=self._prefix, **options)
            if not torch.cat([scored.logprobs for scored in scores]).isfinite().all():
                raise self._not_finite([rows[index] for index in indices], scores)
            yield indices, scores

    def _score(self, rows: Sequence[Row], **options: Any) -> list[Scored]:
        with torch.autocast(self.ranks.device.type, self.dtype, enabled=self.dtype != torch.float32):
            return self._packer.score(rows, **options)

    def _run_prefix(self, tokens: tuple[int, ...]) -> tuple[SharedPrefix, Scored]:
        prefix = SharedPrefix(tokens)
        return prefix, self._score([replace(_FILLER, prompt=tokens)], keep=prefix)[0]

    @torch.no_grad()
    def _not_finite(self, rows: list[Row], scores: list[Scored]) -> HeedfulError:
        # A NaN spreads through masked attention to the rest of the pass, so each row is tried by itself.
        # Under FSDP2 a rank cannot run extra passes alone, and names the whole micro-batch.
        if self.ranks.size == 1:
            scores = [self._packer.score([row], after=self._prefix)[0] for row in rows]
        bad = [row for row, scored in zip(rows, scores, strict=False) if not scored.logprobs.isfinite().all()]
        return Diverged(f"The loss is not finite on {_names(bad or rows)}. {_REMEDY}")

    def _in_order(self, found: list[tuple[int, T]]) -> list[T]:
        return [value for _, value in sorted(self.ranks.gather(found), key=lambda pair: pair[0])]


class Learner(Scorer):
    def __init__(self, name: str, settings: TrainSettings, ranks: Ranks) -> None:
        super().__init__(name, settings, ranks, trainable=True)
        self._max_grad_norm = settings.max_grad_norm
        self._trained = [parameter for parameter in self.network.parameters() if parameter.requires_grad]
        self._since_update: list[Row] = []
        groups = [
            {"params": [p for p in self._trained if p.ndim > 1], "weight_decay": settings.weight_decay},
            {"params": [p for p in self._trained if p.ndim <= 1], "weight_decay": 0.0},
        ]
        self.optimizer = torch.optim.AdamW([group for group in groups if group["params"]], fused=True)

    def backward(self, rows: Sequence[Row], loss: Callable[[int, Scored], tuple[Tensor, T]], **options: Any) -> list[T]:
        """Add the gradient of the sum of the rows' losses. `loss(index, scored)` also returns a plain value to keep."""
        self._since_update += rows
        found = []
        for indices, scores in self._passes(rows, options):
            total = 0 * scores[0].logprobs.sum()
            for index, scored in zip(indices, scores, strict=False):
                term, value = loss(index, scored)
                total = total + term
                found.append((index, value))
            (total * self.ranks.size).backward()  # FSDP2 averages over the ranks, and a sum is wanted.
        return self._in_order(found)

    def update(self, lr: float) -> float:
        """Take one optimiser step. Returns the gradient's norm before clipping."""
        norm = _whole(torch.nn.utils.clip_grad_norm_(self._trained, self._max_grad_norm)).item()
        if not math.isfinite(norm):
            raise Diverged(f"The gradient is not finite in the batch of {_names(self._since_update)}. {_REMEDY}")
        for group in self.optimizer.param_groups:
            group["lr"] = lr
        self.optimizer.step()
        self.optimizer.zero_grad()
        self._since_update = []
        return norm

    def weights(self) -> Iterator[tuple[str, Tensor]]:
        """Whole tensors under the plain model's names, with LoRA merged in. Every rank must read to the end."""
        is_adapted = hasattr(self.network, "peft_config")
        inner = self.network.get_base_model() if is_adapted else self.network
        for name, parameter in inner.named_parameters():
            if ".lora_" in name:
                continue
            weight = _whole(parameter.detach())
            if name.endswith(".base_layer.weight"):
                layer = inner.get_submodule(name.removesuffix(".base_layer.weight"))
                up, down = (_whole(part["default"].weight.detach()) for part in (layer.lora_B, layer.lora_A))
                change = layer.scaling["default"] * up @ down
                weight = weight + (change.T if layer.fan_in_fan_out else change)
            yield name.replace(".base_layer", ""), weight

    def export(self, folder: Path) -> None:
        """Write an ordinary `from_pretrained` folder: the model, or the adapter alone."""
        is_adapted = hasattr(self.network, "peft_config")
        tensors: dict[int, Tensor] = {}  # By identity, so that tied weights stay tied.
        state = {}
        for name, tensor in self.network.state_dict(keep_vars=True).items():
            if is_adapted and not tensor.requires_grad:
                continue
            if id(tensor) not in tensors:
                whole = _whole(tensor.detach())
                narrow = isinstance(tensor, torch.nn.Parameter) and not is_adapted
                tensors[id(tensor)] = whole.to("cpu", self.dtype if narrow else None) if self.ranks.is_first else tensor
            state[name] = tensors[id(tensor)]
        if not self.ranks.is_first:
            return
        if is_adapted:
            self.network.save_pretrained(folder, state_dict=state, save_embedding_layers=False)
        else:
            _save_model(self.network, state, folder, self.dtype, adapter_base(self.name) or self.name)
        self.renderer.save(folder)


def _save_model(network: Any, state: dict[str, Tensor], folder: Path, dtype: torch.dtype, source: str) -> None:
    """Through an empty twin, because transformers would treat a sharded model's `save_pretrained` as a collective."""
    plain_class = next(cls for cls in type(network).__mro__ if not cls.__name__.startswith("FSDP"))
    with torch.device("meta"):
        twin = plain_class(network.config).to(dtype)
    twin.load_state_dict(state, assign=True)
    twin.generation_config = load_generation_config(source, network.config)
    twin.save_pretrained(folder)


def _whole(tensor: Tensor) -> Tensor:
    return tensor.full_tensor() if isinstance(tensor, DTensor) else tensor


def _names(rows: Sequence[Row]) -> str:
    names = list(dict.fromkeys(row.name for row in rows))
    return "; ".join(names[:16]) + (f"; and {len(names) - 16} more" if len(names) > 16 else "")

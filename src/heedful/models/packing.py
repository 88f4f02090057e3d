"""Scoring many samples in one forward pass, with no padding and with logits at response positions only.

Samples are laid out as a prefix tree, so what they share is computed once. `a b c d` and `a b x y` become

    tokens     a b c d x y
    positions  0 1 2 3 2 3

and a mask lets each token see only its ancestors: `x` sees `a b`, not `c d`.
"""

import inspect
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor


@dataclass(frozen=True, slots=True)
class Row:
    """A tokenised sample. `name` says which, in errors. Attention cannot read the `hidden` positions."""

    prompt: tuple[int, ...]
    response: tuple[int, ...]
    name: str = ""
    hidden: frozenset[int] = frozenset()

    @property
    def inputs(self) -> tuple[int, ...]:
        return self.prompt + self.response[:-1]


@dataclass(frozen=True, slots=True)
class Scored:
    """What a forward pass says of one row."""

    logprobs: Tensor  # [response]
    last_state: Tensor  # [width]: the final hidden state at the last input token
    entropy: Tensor | None = None  # [response]


class Packer:
    """Runs a causal model over rows. A model that a tree mask would not suit gets one row at a time."""

    def __init__(self, network: Any, token_budget: int, mask_dtype: torch.dtype) -> None:
        self.network = network
        self.token_budget = token_budget
        self.mask_dtype = mask_dtype
        self._inner = network.get_base_model() if hasattr(network, "get_base_model") else network
        self._accepts = inspect.signature(self._inner.forward).parameters
        self._longest_in_tree = _longest_in_tree(self._inner)

    def micro_batches(self, rows: Sequence[Row]) -> list[list[int]]:
        """The rows' indices in groups whose trees fit the token budget. Rows that start alike stay together."""
        batches: list[list[int]] = []
        previous: tuple[int, ...] | None = None
        size = 0
        for inputs, index in sorted((row.inputs, index) for index, row in enumerate(rows)):
            alone = bool(rows[index].hidden) or len(inputs) > self._longest_in_tree
            size += len(inputs) - _shared_length(previous or (), inputs)
            if previous is None or alone or size > self.token_budget:
                batches.append([])
                size = len(inputs)
            batches[-1].append(index)
            previous = None if alone else inputs
        return batches

    def score(self, rows: Sequence[Row], *, temperature: float = 1.0, entropy: bool = False) -> list[Scored]:
        """One forward pass over one micro-batch."""
        head = self._inner.get_output_embeddings()
        device = head.weight.device
        tokens, positions, subtree_ends, paths = _tree([row.inputs for row in rows])
        predicting = [node for row, path in zip(rows, paths, strict=True) for node in path[len(row.prompt) - 1 :]]
        kept, slot = torch.tensor(predicting, device=device).unique(return_inverse=True)

        inputs: dict[str, Any] = {"input_ids": torch.tensor([tokens], device=device), "use_cache": False}
        if len(rows) > 1:
            inputs["attention_mask"] = _ancestor_mask(torch.tensor(subtree_ends, device=device), self.mask_dtype)
        elif rows[0].hidden:
            visible = [position not in rows[0].hidden for position in positions]
            inputs["attention_mask"] = torch.tensor([visible], device=device).long()
        if "position_ids" in self._accepts and "attention_mask" in inputs:
            inputs["position_ids"] = torch.tensor([positions], device=device)

        states = []

        def keep_responses(_: object, arguments: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
            states.append(arguments[0][:, kept])
            return (states[0], *arguments[1:])

        # A hook, because not every model has `logits_to_keep`, and a sharded model must be called at its root.
        with head.register_forward_pre_hook(keep_responses):
            logits = self.network(**inputs).logits[0].float()  # [kept, vocabulary]
        log_p = (logits if temperature == 1 else logits / temperature).log_softmax(-1)
        targets = torch.tensor([token for row in rows for token in row.response], device=device)
        lengths = [len(row.response) for row in rows]
        entropies = (-(log_p.exp() * log_p).sum(-1))[slot].split(lengths) if entropy else [None] * len(rows)
        return [
            Scored(logprobs, states[0][0, slots[-1]].float(), row_entropy)
            for logprobs, slots, row_entropy in zip(
                log_p[slot, targets].split(lengths), slot.split(lengths), entropies, strict=True
            )
        ]


def _longest_in_tree(network: Any) -> float:
    """A mask cannot keep samples apart in recurrent or convolutional layers, and it overrides a sliding window."""
    config = network.config.get_text_config()
    only_attention = set(getattr(config, "layer_types", None) or ()) <= {"full_attention", "sliding_attention"}
    takes_masks = network._supports_attention_backend and config._attn_implementation in ("sdpa", "eager")
    if not (only_attention and takes_masks):
        return 0
    return getattr(config, "sliding_window", None) or float("inf")


def _shared_length(first: Sequence[int], second: Sequence[int]) -> int:
    differences = (index for index, (a, b) in enumerate(zip(first, second, strict=False)) if a != b)
    return next(differences, min(len(first), len(second)))


def _tree(sequences: Sequence[tuple[int, ...]]) -> tuple[list[int], list[int], list[int], list[list[int]]]:
    """Each node's token, position and end of subtree, in depth-first order; and each sequence's path of nodes."""
    tokens: list[int] = []
    positions: list[int] = []
    ends: dict[int, int] = {}
    paths: list[list[int]] = [[] for _ in sequences]
    previous: tuple[int, ...] = ()
    path: list[int] = []
    for sequence, index in sorted((sequence, index) for index, sequence in enumerate(sequences)):
        shared = _shared_length(previous, sequence)
        ends |= dict.fromkeys(path[shared:], len(tokens))
        path = path[:shared] + list(range(len(tokens), len(tokens) + len(sequence) - shared))
        tokens += sequence[shared:]
        positions += range(shared, len(sequence))
        paths[index], previous = path, sequence
    return tokens, positions, [ends.get(node, len(tokens)) for node in range(len(tokens))], paths


def _ancestor_mask(subtree_ends: Tensor, dtype: torch.dtype) -> Tensor:
    """[1, 1, node, node], additive: eager attention would take a boolean mask for numbers."""
    node = torch.arange(len(subtree_ends), device=subtree_ends.device)
    sees = (node[None, :] <= node[:, None]) & (node[:, None] < subtree_ends[None, :])
    return torch.zeros_like(sees, dtype=dtype).masked_fill_(~sees, torch.finfo(dtype).min)[None, None]

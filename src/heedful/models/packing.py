"""Scoring many samples in one forward pass, with no padding and with logits at response positions only.

Samples are laid out as a prefix tree, so what they share is computed once. `a b c d` and `a b x y` become

    tokens     a b c d x y
    positions  0 1 2 3 2 3

and each token attends only to its ancestors: `x` sees `a b`, not `c d`.
"""

import inspect
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from heedful.models import attention

_PATH_BUDGETS = 4  # Attention sees each row's whole path. That is cheaper than a token of the tree, but not free.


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
    """Runs a causal model over rows. A model that a tree would not suit gets one row at a time."""

    def __init__(self, network: Any, token_budget: int) -> None:
        self.network = network
        self.token_budget = token_budget
        self._inner = network.get_base_model() if hasattr(network, "get_base_model") else network
        self._accepts = inspect.signature(self._inner.forward).parameters
        self._longest_in_tree = longest_in_tree(self._inner)

    def micro_batches(self, rows: Sequence[Row]) -> list[list[int]]:
        """The rows' indices in groups whose trees fit the token budget. Rows that start alike stay together."""
        batches: list[list[int]] = []
        previous: tuple[int, ...] | None = None
        size = longest = 0
        for inputs, index in sorted((row.inputs, index) for index, row in enumerate(rows)):
            alone = bool(rows[index].hidden) or len(inputs) > self._longest_in_tree
            size += len(inputs) - shared_length(previous or (), inputs)
            longest = max(longest, len(inputs))
            if previous is None or alone or not self._fits(size, longest * (len(batches[-1]) + 1)):
                batches.append([])
                size = longest = len(inputs)
            batches[-1].append(index)
            previous = None if alone else inputs
        return batches

    def _fits(self, nodes: int, path_tokens: int) -> bool:
        return nodes <= self.token_budget and path_tokens <= _PATH_BUDGETS * self.token_budget

    def score(self, rows: Sequence[Row], *, temperature: float = 1.0, entropy: bool = False) -> list[Scored]:
        """One forward pass over one micro-batch."""
        head = self._inner.get_output_embeddings()
        device = head.weight.device
        tokens, positions, paths = prefix_tree([row.inputs for row in rows])
        predicting = [node for row, path in zip(rows, paths, strict=True) for node in path[len(row.prompt) - 1 :]]
        kept, slot = torch.tensor(predicting, device=device).unique(return_inverse=True)

        inputs: dict[str, Any] = {"input_ids": torch.tensor([tokens], device=device), "use_cache": False}
        if len(rows) > 1:
            inputs["heedful_tree"] = attention.Paths.of(paths, device)
        if len(rows) > 1 or rows[0].hidden:  # Given no mask, transformers would build one from the tree's positions.
            visible = [position not in rows[0].hidden for position in positions]
            inputs["attention_mask"] = torch.tensor([visible], device=device).long()
        if "position_ids" in self._accepts and "attention_mask" in inputs:
            inputs["position_ids"] = torch.tensor([positions], device=device)

        states = []

        def keep_responses(_: object, arguments: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
            states.append(arguments[0][:, kept])
            return (states[0], *arguments[1:])

        # A hook, because not every model has `logits_to_keep`, and a sharded model must be called at its root.
        with head.register_forward_pre_hook(keep_responses), attention.installed(self._inner):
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


def longest_in_tree(network: Any) -> float:
    """Recurrent and convolutional layers would mix the samples of a tree, and its paths know no sliding window."""
    config = network.config.get_text_config()
    only_attention = set(getattr(config, "layer_types", None) or ()) <= {"full_attention", "sliding_attention"}
    if not (only_attention and attention.is_supported(network)):
        return 0
    return getattr(config, "sliding_window", None) or float("inf")


def shared_length(first: Sequence[int], second: Sequence[int]) -> int:
    differences = (index for index, (a, b) in enumerate(zip(first, second, strict=False)) if a != b)
    return next(differences, min(len(first), len(second)))


def prefix_tree(sequences: Sequence[tuple[int, ...]]) -> tuple[list[int], list[int], list[list[int]]]:
    """Each node's token and position, and each sequence's path of nodes."""
    tokens: list[int] = []
    positions: list[int] = []
    paths: list[list[int]] = [[] for _ in sequences]
    previous: tuple[int, ...] = ()
    path: list[int] = []
    for sequence, index in sorted((sequence, index) for index, sequence in enumerate(sequences)):
        shared = shared_length(previous, sequence)
        path = path[:shared] + list(range(len(tokens), len(tokens) + len(sequence) - shared))
        tokens += sequence[shared:]
        positions += range(shared, len(sequence))
        paths[index], previous = path, sequence
    return tokens, positions, paths

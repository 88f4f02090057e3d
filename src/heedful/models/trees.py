"""Token sequences as a prefix tree, and causal attention over such a tree.

`a b c d` and `a b x y` become

    tokens     a b c d x y
    positions  0 1 2 3 2 3

and each token attends only to its ancestors: `x` sees `a b`, not `c d`.
"""

from bisect import bisect_left
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Self

import torch
from torch import Tensor
from torch.nn import functional
from torch.nn.attention.bias import causal_lower_right

from heedful.models.onednn import blocked_attention, suits_blocked_attention

_QUERIES_AT_ONCE = 512
_LONG_BRANCH = 1 / 8  # Of its path. A long branch gets a copy of its path's keys, so the copies stay within 8 trees.


def shared_length(first: Sequence[int], second: Sequence[int]) -> int:
    """The length of the prefix that two sequences of one type share."""
    low, high = 0, min(len(first), len(second))
    while low < high:
        middle = (low + high + 1) // 2
        low, high = (middle, high) if first[low:middle] == second[low:middle] else (low, middle - 1)
    return low


def prefix_tree(
    sequences: Sequence[tuple[int, ...]], own_from: Sequence[int] | None = None
) -> tuple[list[int], list[int], list[list[int]]]:
    """Each node's token and position, and each sequence's path of nodes. Nodes are numbered depth first.

    With `own_from`, a sequence's nodes from that position on are consecutive, and no earlier sequence has them.
    """
    tokens: list[int] = []
    positions: list[int] = []
    paths: list[list[int]] = [[] for _ in sequences]
    previous: tuple[int, ...] = ()
    path: list[int] = []
    for sequence, index in sorted((sequence, index) for index, sequence in enumerate(sequences)):
        shared = shared_length(previous, sequence)
        shared = min(shared, own_from[index]) if own_from else shared
        path = path[:shared] + list(range(len(tokens), len(tokens) + len(sequence) - shared))
        tokens += sequence[shared:]
        positions += range(shared, len(sequence))
        paths[index], previous = path, sequence
    return tokens, positions, paths


def leaves_of(paths: Sequence[list[int]]) -> list[list[int]]:
    """The paths that no other path goes on from, in the order of their nodes."""
    ordered = sorted(paths, key=lambda path: path[-1])
    inner = [after[len(path) - 1 : len(path)] == path[-1:] for path, after in pairwise([*ordered, []])]
    return [path for path, is_inner in zip(ordered, inner, strict=True) if not is_inner]


@dataclass(frozen=True)
class Paths:
    """A tree of short paths. Attention runs on them as one padded batch."""

    nodes: Tensor  # [path, position]: padded on the right, where causal attention cannot see it
    homes: Tensor  # [node]: a place of that node in `nodes`, flattened

    @classmethod
    def of(cls, paths: Sequence[list[int]], device: torch.device) -> Self:
        width = max(map(len, paths))
        homes = {node: row * width + position for row, path in enumerate(paths) for position, node in enumerate(path)}
        nodes = torch.tensor([path + [0] * (width - len(path)) for path in paths], device=device)
        return cls(nodes, torch.tensor([homes[node] for node in range(len(homes))], device=device))


class SharedPrefix:
    """Tokens that come before the trees of several passes, with the keys and values that each layer made of them."""

    def __init__(self, tokens: tuple[int, ...]) -> None:
        self.tokens = tokens
        self.states: dict[Any, tuple[Tensor, Tensor]] = {}  # By attention module.


class Branches:
    """A tree of long paths, in which each node's attention is computed once.

    A long branch attends to its own path with the causal kernel. All short branches together attend to the whole tree
    under a mask. The keys of a `prefix` come before the tree's own, and no node sees the `hidden` nodes.
    """

    def __init__(
        self,
        leaves: Sequence[list[int]],
        device: torch.device,
        prefix: SharedPrefix | None = None,
        hidden: Collection[int] = (),
    ) -> None:
        self._prefix, self._before = prefix, len(prefix.tokens) if prefix else 0
        count = leaves[-1][-1] + 1
        ends = [count] * count  # A node is seen by the nodes from itself up to its end.
        for path, following in pairwise(leaves):
            for node in path[shared_length(path, following) :]:
                ends[node] = path[-1] + 1
        for node in hidden:
            ends[node] = node
        self._ends = torch.tensor([count] * self._before + ends, device=device)

        self._long: list[tuple[Tensor, Tensor]] = []  # A branch's nodes, and the places of its keys.
        taken: set[int] = set()
        in_long: list[int] = []
        short: list[int] = []
        for path in sorted(leaves, key=len, reverse=True):
            own = path[bisect_left(path, True, key=lambda node: node not in taken) :]
            taken.update(own)
            if hidden or len(own) < _LONG_BRANCH * (self._before + len(path)):
                short += own
            else:
                in_long += own
                keys = torch.tensor([*range(-self._before, 0), *path], device=device) + self._before
                self._long.append((torch.tensor(own, device=device), keys))
        short.sort()
        blocks = [short[start : start + _QUERIES_AT_ONCE] for start in range(0, len(short), _QUERIES_AT_ONCE)]
        self._short = [(torch.tensor(block, device=device), self._before + block[-1] + 1) for block in blocks]
        self._order = torch.tensor(in_long + short, device=device).argsort()
        self._masks: dict[int, Tensor] = {}  # Kept for all layers where the backward pass would keep one for each.

    def attend(self, module: Any, query: Tensor, key: Tensor, value: Tensor, **options: Any) -> Tensor:
        """From states [1, head, node, width] to [1, node, head, width]. The `options` are those of torch's SDPA."""
        query, key = query.to(value.dtype), key.to(value.dtype)
        if self._prefix:
            earlier = self._prefix.states[module]
            key, value = (
                torch.cat([old.to(new.dtype), new], 2) for old, new in zip(earlier, (key, value), strict=True)
            )
        if value.is_cuda and (self._short or value.dtype == torch.float32):  # Only the flash kernel shares heads there.
            key, value = (states.repeat_interleave(query.shape[1] // key.shape[1], 1) for states in (key, value))
        options["enable_gqa"] = key.shape[1] != query.shape[1]
        outputs = []
        for nodes, keys in self._long:
            outputs += self._along_path(_select(query, nodes), _select(key, keys), _select(value, keys), options)
        for number, (nodes, seen) in enumerate(self._short):
            mask = self._masks.get(number)
            if mask is None:
                mask = self._tree_mask(nodes, seen, value.dtype)
            if torch.is_grad_enabled():
                self._masks[number] = mask
            outputs.append(_sdpa(_select(query, nodes), key[:, :, :seen], value[:, :, :seen], mask, **options))
        return torch.cat([output.transpose(1, 2) for output in outputs], 1).index_select(1, self._order)

    def _along_path(self, query: Tensor, key: Tensor, value: Tensor, options: dict[str, Any]) -> list[Tensor]:
        """Causal attention of the last nodes of a path."""
        queries, keys = query.shape[2], key.shape[2]
        if not options.get("dropout_p") and suits_blocked_attention(query, key, value):
            return [blocked_attention(query, key, value, options.get("scale"))]
        if queries == keys:
            return [_sdpa(query, key, value, is_causal=True, **options)]
        if value.is_cuda:
            return [_sdpa(query, key, value, causal_lower_right(queries, keys), **options)]
        # The CPU's kernel skips nothing under a mask, so each block of queries gets only the keys up to its end.
        if -1 not in self._masks:
            shape = _QUERIES_AT_ONCE, len(self._ends)
            self._masks[-1] = value.new_full(shape, -torch.inf).triu(shape[1] - shape[0] + 1)
        outputs, seen = [], keys - queries
        for block in query.split(_QUERIES_AT_ONCE, 2):
            seen += block.shape[2]
            mask = self._masks[-1][-block.shape[2] :, -seen:]
            outputs.append(_sdpa(block, key[:, :, :seen], value[:, :, :seen], mask, **options))
        return outputs

    def _tree_mask(self, nodes: Tensor, seen: int, dtype: torch.dtype) -> Tensor:
        keys = torch.arange(-self._before, seen - self._before, device=nodes.device)
        unseen = (keys > nodes[:, None]) | (nodes[:, None] >= self._ends[:seen])
        return torch.zeros(unseen.shape, dtype=dtype, device=nodes.device).masked_fill_(unseen, -torch.inf)


_sdpa = functional.scaled_dot_product_attention


def _select(states: Tensor, nodes: Tensor) -> Tensor:
    """The nodes are in rising order, so all of them need no copy."""
    return states if len(nodes) == states.shape[2] else states.index_select(2, nodes)

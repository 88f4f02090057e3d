"""The keys and values of a batch of prompts, stored once for each node of the prompts' prefix tree.

The next batch copies what it shares with this one, such as a system prompt or an episode's earlier steps, and computes
only the rest. Nothing older is kept, so the cache never holds more than one batch.
"""

import inspect
from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from itertools import count
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.nn.attention import sdpa_kernel
from torch.nn.attention.bias import causal_lower_right
from transformers import AttentionInterface

from heedful.errors import Unsupported
from heedful.models import attention
from heedful.models.cpu import PartialAttention, suits_unfused_attention, unfused_attention
from heedful.models.onednn import blocked_attention, suits_blocked_attention
from heedful.models.packing import longest_in_tree
from heedful.models.trees import prefix_tree, shared_length

Tokens = tuple[int, ...]
Attend = Callable[[int, Tensor, Tensor, Tensor, float | None], Tensor]
"""(layer number, query, key, value, scale) -> attention output. Tensors are [batch, head, token, width]."""

_IMPLEMENTATION = "heedful_cached"  # It has no mask function, so transformers builds no mask for it.
_TRIAL = (11, 12, 13)
_MOST_ROUNDING = 0.1  # The difference that rounding may explain, as a share of the logits' norm. It allows for bf16.


class PrefixCache:
    """A key-value cache that stores the prefix that several prompts share only once, as nodes of a prefix tree.

    `prompts` is sorted. `paths` has each prompt's node numbers, and `layers` has each layer's keys and values, shaped
    [1, head, node, width].
    """

    def __init__(self, network: Any, token_budget: int) -> None:
        self.network = network
        self.prompts: list[Tokens] = []
        self.paths: list[Tensor] = []
        self.layers: list[tuple[Tensor, Tensor]] = []
        self._token_budget = token_budget
        self._trial_logits: Tensor | None = None

    @property
    def _trial(self) -> Tokens:
        return tuple(token % self.network.config.get_text_config().vocab_size for token in _TRIAL)

    def clear(self) -> None:
        self.prompts, self.paths, self.layers = [], [], []

    @cached_property
    @torch.no_grad()
    def longest(self) -> float:
        """The longest sequence that the cache can serve. It is 0 for a model with recurrent or convolution layers."""
        accepted = inspect.signature(self.network.forward).parameters
        if not (longest_in_tree(self.network) and {"position_ids", "logits_to_keep"} <= accepted.keys()):
            return 0
        try:
            token_by_token = PrefixCache(self.network, 1).fill([self._trial])[0]
        except Unsupported:
            return 0
        plain = (
            self.network(torch.tensor([self._trial], device=self.network.device), use_cache=False).logits[0, -1].float()
        )
        if (token_by_token - plain).norm() > _MOST_ROUNDING * plain.norm():
            return 0
        return min(
            longest_in_tree(self.network), _longest_with_fixed_frequencies(self.network.config.get_text_config())
        )

    def clear_if_stale(self) -> None:
        """Clear the cache if the weights have changed since the last call, judging by the logits of a short input."""
        logits = PrefixCache(self.network, len(self._trial)).fill([self._trial]).cpu()
        if self._trial_logits is None or not logits.equal(self._trial_logits):
            self.clear()
        self._trial_logits = logits

    def longest_match(self, prompt: Tokens) -> tuple[int, int]:
        """How many of a prompt's first tokens are cached, and the index of a cached prompt that has them."""
        place = bisect_left(self.prompts, prompt)
        neighbours = range(max(0, place - 1), min(place + 1, len(self.prompts)))
        return max(((shared_length(prompt, self.prompts[index]), index) for index in neighbours), default=(0, 0))

    @torch.no_grad()
    def fill(self, prompts: Sequence[Tokens]) -> Tensor:
        """Prefill these sorted, distinct prompts. Returns the logits [prompt, vocabulary] of each one's next token."""
        tokens, _, nodes = prefix_tree(prompts)
        paths = [torch.tensor(path, device=self.network.device) for path in nodes]
        sources = torch.zeros(len(tokens), dtype=torch.long, device=self.network.device)
        missing = []
        for index, prompt in enumerate(prompts):
            shared = shared_length(prompts[index - 1], prompt) if index else 0
            cached, source = self.longest_match(prompt[:-1])  # The last token is always fed, to get its logits.
            if cached > shared:
                sources[paths[index][shared:cached]] = self.paths[source][shared:cached]
            missing.append(range(max(shared, cached), len(prompt)))
        self.prompts, self.paths = [], paths  # If a pass is interrupted, nothing counts as cached.
        for number, (keys, values) in enumerate(self.layers):
            self.layers[number] = keys.index_select(2, sources), values.index_select(2, sources)
        with cached_attention(self.network):
            logits = [self._feed(prompts, pieces, len(tokens)) for pieces in _passes(missing, self._token_budget)]
        self.prompts = list(prompts)
        return torch.cat(logits)

    def _feed(self, prompts: Sequence[Tokens], pieces: Sequence[tuple[int, range]], size: int) -> Tensor:
        """Run one forward pass over (prompt index, positions) pieces. Returns the logits of prompts that end in it."""
        fed = torch.cat([self.paths[index][piece.start : piece.stop] for index, piece in pieces])
        seen = [self.paths[index][: piece.stop] for index, piece in pieces]
        lengths = [len(piece) for _, piece in pieces]

        def attend(layer: int, query: Tensor, key: Tensor, value: Tensor, scale: float | None) -> Tensor:
            if layer == len(self.layers):
                shape = (1, key.shape[1], size, key.shape[3])
                self.layers.append((key.new_empty(shape), value.new_empty(shape)))
            keys, values = self.layers[layer]
            keys.index_copy_(2, fed, key)
            values.index_copy_(2, fed, value)
            outputs = [
                _causal_attention(own, keys.index_select(2, path), values.index_select(2, path), scale)
                for own, path in zip(query.split(lengths, 2), seen, strict=True)
            ]
            return torch.cat(outputs, 2)

        places = [(prompts[index], position) for index, piece in pieces for position in piece]
        last = [place for place, (prompt, position) in enumerate(places) if position == len(prompt) - 1]
        tokens, positions = [prompt[position] for prompt, position in places], [position for _, position in places]
        inputs = fed.new_tensor([tokens, positions])
        return forward(self.network, inputs[:1], inputs[1:], attend, fed.new_tensor(last))[0]


@contextmanager
def cached_attention(network: Any) -> Iterator[None]:
    with attention.installed(network, _IMPLEMENTATION), sdpa_kernel(attention.KERNELS):
        yield


def forward(network: Any, tokens: Tensor, positions: Tensor, attend: Attend, kept: Tensor | int = 1) -> Tensor:
    """The logits [batch, kept token, vocabulary] of a pass in which `attend` computes all attention.

    Call it inside `cached_attention`.
    """
    output = network(
        input_ids=tokens, position_ids=positions, logits_to_keep=kept, use_cache=False, heedful_pass=(attend, count())
    )
    logits: Tensor = output.logits.float()
    return logits


def _passes(missing: Sequence[range], token_budget: int) -> Iterator[list[tuple[int, range]]]:
    """Each prompt's index with its missing positions, cut into passes of `token_budget` tokens."""
    pieces, room = [], token_budget
    for index, positions in enumerate(missing):
        while positions:
            pieces.append((index, positions[:room]))
            positions, room = positions[room:], room - len(positions[:room])
            if not room:
                yield pieces
                pieces, room = [], token_budget
    if pieces:
        yield pieces


def _causal_attention(query: Tensor, key: Tensor, value: Tensor, scale: float | None) -> Tensor:
    """Causal attention where the queries belong to the last tokens, and the earlier keys come from the cache."""
    earlier = key.shape[2] - query.shape[2]
    if suits_unfused_attention(query, key, value):
        return unfused_attention(query, key, value, None, scale).transpose(1, 2)
    if suits_blocked_attention(query, key, value):
        return blocked_attention(query, key, value, scale)
    if PartialAttention.suits(value):  # The CPU kernel is slower with a mask, and these two parts need none.
        partial = PartialAttention(query, key[:, :, earlier:], value[:, :, earlier:], scale, is_causal=True)
        if earlier:
            partial.add(key[:, :, :earlier], value[:, :, :earlier])
        return partial.output
    key, value = (states.repeat_interleave(query.shape[1] // key.shape[1], 1) for states in (key, value))
    mask = causal_lower_right(query.shape[2], key.shape[2])
    return functional.scaled_dot_product_attention(query, key, value, mask, scale=scale)


def _longest_with_fixed_frequencies(config: Any) -> float:
    """The length beyond which some rotary embeddings change their frequencies, making cached keys invalid."""
    rope = getattr(config, "rope_parameters", None) or {}
    if rope.get("rope_type") not in ("dynamic", "longrope"):
        return float("inf")
    return int(rope.get("original_max_position_embeddings") or config.max_position_embeddings)


def _attention(
    module: Any,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: Tensor | None,
    heedful_pass: tuple[Attend, Iterator[int]] | None = None,
    **options: Any,
) -> tuple[Tensor, None]:
    is_causal = getattr(module, "is_causal", True) and options.get("is_causal") is not False
    is_plain = is_causal and attention_mask is None and not attention.changes_scores(options)
    if heedful_pass is None or not is_plain or key.shape != value.shape:
        raise Unsupported("this model's attention is not plain causal attention")
    attend, layers = heedful_pass
    output = attend(next(layers), query.to(value.dtype), key.to(value.dtype), value, options.get("scaling"))
    return output.to(value.dtype).transpose(1, 2).contiguous(), None


AttentionInterface.register(_IMPLEMENTATION, _attention)

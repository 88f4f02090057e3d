"""Attention by region (§4) without the attention matrices.

`output_attentions` keeps a [tokens, tokens] matrix for every head of every layer. Only the few rows of the action are
needed, so the model runs on its fused kernel and those rows are computed beside it.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor
from transformers import AttentionInterface, AttentionMaskInterface
from transformers.integrations.sdpa_attention import sdpa_attention_forward
from transformers.masking_utils import sdpa_mask

from heedful.errors import Unsupported

_NAME = "heedful_rows"


def _attention(
    module: Any, query: Tensor, key: Tensor, value: Tensor, attention_mask: Tensor | None, **options: Any
) -> Any:
    if any(options.get(name) is not None for name in ("softcap", "s_aux", "position_bias")):
        raise Unsupported("this model caps, biases or sinks its attention scores, which the probe does not reproduce")
    rows, collected = options.pop("heedful_rows", (None, []))
    if rows is not None:
        heads, width = query.shape[1], query.shape[-1]
        grouped = query[0, :, rows].float().view(key.shape[1], heads // key.shape[1], len(rows), width)
        scores = torch.einsum("kgrd,ktd->kgrt", grouped, key[0].float()) * (options.get("scaling") or width**-0.5)
        causal = torch.arange(key.shape[2], device=rows.device) <= rows[:, None]
        sees = causal if attention_mask is None else attention_mask[0, 0, rows]
        collected.append(scores.masked_fill(~sees, -torch.inf).softmax(-1).mean((0, 1, 2)))
    return sdpa_attention_forward(module, query, key, value, attention_mask, **options)


AttentionInterface.register(_NAME, _attention)
AttentionMaskInterface.register(_NAME, sdpa_mask)  # Without this the function gets no mask, and loses causality.


@torch.no_grad()
def attention_rows(network: Any, tokens: Sequence[int], rows: Sequence[int]) -> Tensor:
    """[layer, token]: the attention paid by the positions `rows`, as the mean over them and over heads."""
    collected: list[Tensor] = []
    with _recording(network):
        request = (torch.tensor(rows, device=network.device), collected)
        inputs = torch.tensor([tokens], device=network.device)
        network.base_model(input_ids=inputs, use_cache=False, heedful_rows=request)
    if not collected:
        raise Unsupported("this model has no attention layers that can be recorded")
    return torch.stack(collected)


@contextmanager
def _recording(network: Any) -> Iterator[None]:
    if not network._supports_attention_backend:
        raise Unsupported("this architecture does not use the attention interface of transformers")
    before = network.config._attn_implementation
    network.set_attn_implementation(_NAME)
    try:
        yield
    finally:
        network.set_attn_implementation(before)

"""The attention function that heedful runs models on: transformers' SDPA, with additions that a keyword asks for.

- `heedful_tree`: the tokens are a prefix tree of samples, and each attends only to its ancestors.
- `heedful_prefix`: the keys and values are kept there, for later passes to attend to.
- `heedful_rows`: the attention weights of a few positions are computed beside the fused kernel. `output_attentions`
  would keep a [tokens, tokens] matrix for every head of every layer.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel
from transformers import AttentionInterface, AttentionMaskInterface
from transformers.integrations.sdpa_attention import sdpa_attention_forward
from transformers.masking_utils import sdpa_mask

from heedful.errors import Unsupported
from heedful.models.cpu import suits_unfused_attention, unfused_attention
from heedful.models.onednn import blocked_attention, suits_blocked_attention
from heedful.models.trees import Branches, Paths, SharedPrefix

IMPLEMENTATION = "heedful"
# Not cuDNN's, which plans anew for each shape. Nearly every pass, and every token in decoding, has a new one.
KERNELS = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]


def is_supported(network: Any) -> bool:
    """Whether the model hands its attention to transformers' SDPA, which this function can then stand in for."""
    return bool(network._supports_attention_backend) and network.config._attn_implementation in ("sdpa", IMPLEMENTATION)


@contextmanager
def installed(network: Any, implementation: str = IMPLEMENTATION) -> Iterator[None]:
    """For a while only: the model may be the user's own."""
    before = network.config._attn_implementation
    if is_supported(network):
        network.set_attn_implementation(implementation)
    try:
        yield
    finally:
        if network.config._attn_implementation != before:
            network.set_attn_implementation(before)


@torch.no_grad()
def attention_rows(network: Any, tokens: Sequence[int], rows: Sequence[int]) -> Tensor:
    """[layer, token]: the attention paid by the positions `rows`, as the mean over them and over heads."""
    if not is_supported(network):
        raise Unsupported("this model does not use the SDPA attention of transformers")
    collected: list[Tensor] = []
    with installed(network):
        request = (torch.tensor(rows, device=network.device), collected)
        inputs = torch.tensor([tokens], device=network.device)
        network.base_model(input_ids=inputs, use_cache=False, heedful_rows=request)
    if not collected:
        raise Unsupported("this model has no attention layers")
    return torch.stack(collected)


def _attention(
    module: Any,
    query: Tensor,  # [batch, head, token, width], as are key and value, perhaps with fewer heads
    key: Tensor,
    value: Tensor,
    attention_mask: Tensor | None,
    heedful_tree: Paths | Branches | None = None,
    heedful_prefix: SharedPrefix | None = None,
    heedful_rows: tuple[Tensor, list[Tensor]] | None = None,
    **options: Any,
) -> Any:
    if heedful_rows:
        rows, collected = heedful_rows
        collected.append(_weights(query, key, attention_mask, rows, options))
    if heedful_prefix:
        heedful_prefix.states[module] = key, value
    if heedful_tree is None:
        return _attend(module, query, key, value, attention_mask, options), None
    if isinstance(heedful_tree, Branches):
        if changes_scores(options):
            raise Unsupported("this model caps, biases or sinks its attention scores, which a tree does not reproduce")
        with sdpa_kernel(KERNELS):
            scale, dropout = options.get("scaling"), options.get("dropout", 0.0)
            return heedful_tree.attend(module, query, key, value, scale=scale, dropout_p=dropout), None
    nodes = heedful_tree.nodes
    query, key, value = (
        states[0].transpose(0, 1).index_select(0, nodes.flatten()).unflatten(0, nodes.shape).transpose(1, 2)
        for states in (query, key, value)
    )
    output = _attend(module, query, key, value, None, options)  # [sample, position, head, width]
    return output.flatten(0, 1).index_select(0, heedful_tree.homes)[None], None


def _attend(
    module: Any, query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None, options: dict[str, Any]
) -> Tensor:
    is_causal = getattr(module, "is_causal", True) and options.get("is_causal") is not False
    is_plain = is_causal and not (options.get("dropout") or changes_scores(options))
    if is_plain and (mask is None or mask.dtype == torch.bool) and suits_unfused_attention(query, key, value):
        return unfused_attention(query, key, value, mask, options.get("scaling")).contiguous()
    if is_plain and mask is None and query.shape[2] == key.shape[2] and suits_blocked_attention(query, key, value):
        return blocked_attention(query, key, value, options.get("scaling")).transpose(1, 2).contiguous()
    with sdpa_kernel(KERNELS):
        return sdpa_attention_forward(module, query, key, value, mask, **options)[0]


def changes_scores(options: dict[str, Any]) -> bool:
    return any(options.get(name) is not None for name in ("softcap", "s_aux", "position_bias"))


def _weights(query: Tensor, key: Tensor, mask: Tensor | None, rows: Tensor, options: dict[str, Any]) -> Tensor:
    if changes_scores(options):
        raise Unsupported("this model caps, biases or sinks its attention scores, which the probe does not reproduce")
    heads, width = query.shape[1], query.shape[-1]
    grouped = query[0, :, rows].float().view(key.shape[1], heads // key.shape[1], len(rows), width)
    scores: Tensor = torch.einsum("kgrd,ktd->kgrt", grouped, key[0].float()) * (options.get("scaling") or width**-0.5)
    sees = torch.arange(key.shape[2], device=rows.device) <= rows[:, None] if mask is None else mask[0, 0, rows]
    return scores.masked_fill(~sees, -torch.inf).softmax(-1).mean((0, 1, 2))


AttentionInterface.register(IMPLEMENTATION, _attention)
AttentionMaskInterface.register(IMPLEMENTATION, sdpa_mask)  # Without this it would get no mask, and lose causality.

"""Attention kernels for CPUs, where torch's own choice is slow. docs/performance.md has the figures."""

import torch
from torch import Tensor

_MOST_SCORES = 512 * 512  # For one head. Beyond this the fused kernel is as fast, and needs far less memory.
_fused_attention = torch.ops.aten._scaled_dot_product_flash_attention_for_cpu


def has_bf16_instructions() -> bool:
    return any(torch.cpu.get_capabilities().get(name) for name in ("avx512_bf16", "amx_bf16"))


def suits_unfused_attention(query: Tensor, key: Tensor, value: Tensor) -> bool:
    return value.is_cpu and value.dtype == torch.bfloat16 and query.shape[2] * key.shape[2] <= _MOST_SCORES


def unfused_attention(query: Tensor, key: Tensor, value: Tensor, sees: Tensor | None, scaling: float | None) -> Tensor:
    """Causal attention as two matrix products, which use the CPU's bf16 instructions where the fused kernel does not.

    The states are [batch, head, token, width], and the result [batch, token, head, width]. `sees` is transformers'
    boolean mask [batch, 1, token, token].
    """
    batch, heads, length, width = query.shape
    shared_heads, keys = key.shape[1:3]
    if sees is None:
        sees = torch.ones(length, keys, dtype=torch.bool).tril(keys - length)
    grouped = (query * (scaling or width**-0.5)).to(value.dtype).reshape(batch, shared_heads, -1, width)
    scores = (grouped @ key.to(value.dtype).mT).view(batch, heads, length, keys)
    # Not -inf: a padding token sees nothing, and must not become NaN.
    weights = (scores + torch.where(sees, 0.0, -1e30).to(value.dtype)).softmax(-1)
    return (weights.view(batch, shared_heads, -1, keys) @ value).view(batch, heads, length, -1).transpose(1, 2)


class PartialAttention:
    """Attention over keys that come in several parts, so that they need not be copied into one tensor.

    The states are [row, head, token, width]. Each part's output is weighted by the sum of its exponentiated scores,
    whose logarithm the CPU's fused kernel returns.
    """

    def __init__(
        self,
        query: Tensor,
        key: Tensor,
        value: Tensor,
        scale: float | None,
        *,
        mask: Tensor | None = None,
        is_causal: bool = False,
    ) -> None:
        self._query, self._scale = query, scale
        output, self._log_sum = _fused_attention(query, key, value, is_causal=is_causal, attn_mask=mask, scale=scale)
        self.output: Tensor = output.float()

    @staticmethod
    def suits(value: Tensor) -> bool:
        return value.is_cpu

    def add(self, key: Tensor, value: Tensor, rows: slice = slice(None)) -> None:
        """Let every query of these rows also attend to keys [1, head, token, width], which are read once for all."""
        query = self._query[rows].transpose(0, 1)  # [head, row, token, width]
        output, log_sum = _fused_attention(query.flatten(1, 2)[None], key, value, scale=self._scale)
        output, log_sum = (part[0].unflatten(1, query.shape[1:3]).transpose(0, 1) for part in (output, log_sum))
        self.output[rows].lerp_(output.float(), (log_sum - self._log_sum[rows]).sigmoid()[..., None])
        self._log_sum[rows] = self._log_sum[rows].logaddexp(log_sum)

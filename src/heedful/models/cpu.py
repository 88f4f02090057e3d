"""Kernels for CPUs, where torch's own choice is slow. docs/performance.md has the figures."""

from functools import cache
from typing import Any

import torch
from torch import Tensor, nn

_MOST_SCORES = 512 * 512  # For one head. Beyond this the fused kernel is as fast, and needs far less memory.
_FEWEST_MULTIPLICATIONS = 1 << 21  # Below this, setting oneDNN up costs more than it saves.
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


def speed_up_linear_layers(network: nn.Module) -> None:
    """MKL, which torch uses in fp32, runs at half speed on AMD processors with AVX-512. oneDNN does not."""
    if _mkl_is_slow():
        for module in network.modules():
            if type(module) is nn.Linear:
                module.__class__ = OneDnnLinear


class OneDnnLinear(nn.Linear):
    def forward(self, input: Tensor) -> Tensor:
        in_fp32 = input.dtype == self.weight.dtype == torch.float32 and not torch.is_autocast_enabled("cpu")
        if not (input.is_cpu and in_fp32 and input.numel() * self.out_features >= _FEWEST_MULTIPLICATIONS):
            return super().forward(input)
        output: Tensor = _Product.apply(input.flatten(0, -2), self.weight)  # type: ignore[no-untyped-call]
        output = output.unflatten(0, input.shape[:-1])
        return output if self.bias is None else output + self.bias


class _Product(torch.autograd.Function):
    """rows @ weight.T"""

    @staticmethod
    def forward(context: Any, rows: Tensor, weight: Tensor) -> Tensor:
        context.save_for_backward(rows if context.needs_input_grad[1] else None, weight)
        return _product(rows, weight)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, Tensor | None]:
        rows, weight = context.saved_tensors
        return (
            _product(gradient, weight.T) if context.needs_input_grad[0] else None,
            _product(gradient.T, rows.contiguous().T) if context.needs_input_grad[1] else None,
        )


def _product(rows: Tensor, weight: Tensor) -> Tensor:
    product: Tensor = torch.ops.mkldnn._linear_pointwise(rows, weight, None, "none", [], "")
    return product


@cache
def _mkl_is_slow() -> bool:
    """Without AVX-512, as on Zen 3, MKL is the faster by a quarter."""
    cpu = torch.cpu.get_capabilities()
    is_wide_amd = "AMD" in str(cpu.get("cpu_name")) and bool(cpu.get("avx512_f"))
    return is_wide_amd and torch.backends.mkl.is_available() and hasattr(torch.ops.mkldnn, "_linear_pointwise")

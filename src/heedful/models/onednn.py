"""Linear layers and attention in fp32 through oneDNN, on processors where torch's own choice, MKL, runs at half speed.

Those are AMD's with AVX-512. docs/performance.md has the figures.
"""

from collections.abc import Iterator
from functools import cache
from typing import Any

import torch
from torch import Tensor, nn

_FEWEST_MULTIPLICATIONS = 1 << 21  # Below this, setting oneDNN up costs more than it saves.
_FEWEST_QUERIES = 256  # The same, for attention.
_ROWS_IN_A_BLOCK = 768  # Queries times the heads that share their keys.
_MOST_THREADS = 4  # A block is too small to divide among many, and torch's fused attention gives each its own.


def speed_up_linear_layers(network: nn.Module) -> None:
    if _mkl_is_slow():
        for module in network.modules():
            if type(module) is nn.Linear:
                module.__class__ = OneDnnLinear


class OneDnnLinear(nn.Linear):
    def forward(self, input: Tensor) -> Tensor:
        if not (_in_fp32_on_cpu(input, self.weight) and input.numel() * self.out_features >= _FEWEST_MULTIPLICATIONS):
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


def suits_blocked_attention(query: Tensor, key: Tensor, value: Tensor) -> bool:
    is_worth_it = query.shape[2] >= _FEWEST_QUERIES and torch.get_num_threads() <= _MOST_THREADS
    return is_worth_it and _in_fp32_on_cpu(query, key, value) and _mkl_is_slow()


def blocked_attention(query: Tensor, key: Tensor, value: Tensor, scale: float | None) -> Tensor:
    """Causal attention in which the queries belong to the last keys. All tensors are [batch, head, token, width].

    It takes a block of queries at a time. The backward pass computes a block's weights again, so none are kept.
    """
    scaled = query * (scale or query.shape[-1] ** -0.5)
    grouped = scaled.unflatten(1, (key.shape[1], -1)).transpose(2, 3)
    states = (part.flatten(0, 1).contiguous() for part in (grouped, key, value))
    output: Tensor = _Attention.apply(*states)  # type: ignore[no-untyped-call]
    return torch.unflatten(output, 0, key.shape[:2]).transpose(2, 3).flatten(1, 2)


class _Attention(torch.autograd.Function):
    """Keys and values are [head, token, width]. Queries are [head, token, query head that shares it, width]."""

    @staticmethod
    def forward(context: Any, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        context.save_for_backward(query, key, value)
        output = query.new_empty(*query.shape[:3], value.shape[2])
        for block, seen, weights in _weights_by_block(query, key):
            _rows(output[block]).copy_(_product(weights, value[seen].T))
        return output

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        query, key, value = context.saved_tensors
        of_query, of_key, of_value = map(torch.zeros_like, (query, key, value))
        gradient = gradient.contiguous()
        for block, seen, weights in _weights_by_block(query, key):
            of_output = _rows(gradient[block])
            of_weights = _product(of_output, value[seen])
            of_scores = torch._softmax_backward_data(of_weights, weights, -1, weights.dtype, grad_input=of_weights)
            _rows(of_query[block]).copy_(_product(of_scores, key[seen].T))
            of_key[seen] += _product(_rows(query[block]).T, of_scores.T).T
            of_value[seen] += _product(of_output.T, weights.T).T
        return of_query, of_key, of_value


def _weights_by_block(query: Tensor, key: Tensor) -> Iterator[tuple[tuple[int, slice], tuple[int, slice], Tensor]]:
    """The index of each block of queries, the index of the keys that it sees, and its weights [row, key]."""
    heads, length, sharing, _ = query.shape
    step = max(1, _ROWS_IN_A_BLOCK // sharing)
    future = query.new_full((step, step), -torch.inf).triu(1)[:, None]
    for start in range(0, length, step):
        size = min(step, length - start)
        end = key.shape[1] - length + start + size
        for head in range(heads):  # The inner loop, so that oneDNN finds its kernel for each shape still cached.
            block, seen = (head, slice(start, start + size)), (head, slice(end))
            scores = _product(_rows(query[block]), key[seen])
            scores.view(size, sharing, end)[:, :, -size:] += future[:size, :, :size]
            yield block, seen, torch.softmax(scores, -1, out=scores)


def _rows(block: Tensor) -> Tensor:
    return block.view(-1, block.shape[-1])


def _product(rows: Tensor, weight: Tensor) -> Tensor:
    product: Tensor = torch.ops.mkldnn._linear_pointwise(rows, weight, None, "none", [], "")
    return product


def _in_fp32_on_cpu(*tensors: Tensor) -> bool:
    return all(one.is_cpu and one.dtype == torch.float32 for one in tensors) and not torch.is_autocast_enabled("cpu")


@cache
def _mkl_is_slow() -> bool:
    """Without AVX-512, as on Zen 3, MKL is the faster by a quarter."""
    cpu = torch.cpu.get_capabilities()
    is_wide_amd = "AMD" in str(cpu.get("cpu_name")) and bool(cpu.get("avx512_f"))
    return is_wide_amd and torch.backends.mkl.is_available() and hasattr(torch.ops.mkldnn, "_linear_pointwise")

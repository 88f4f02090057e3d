"""The CPU kernels against torch's own."""

import pytest
import torch
from torch.nn.functional import scaled_dot_product_attention

from heedful.models import attention, cpu, loading
from heedful.models.packing import Packer, Row
from heedful.models.settings import LoadSettings
from tests import tiny


@pytest.mark.parametrize(("length", "keys", "padding"), [(7, 7, None), (7, 7, 3), (1, 9, None), (1, 9, 4)])
def test_unfused_attention_and_its_gradients_equal_sdpa(length, keys, padding):
    torch.manual_seed(0)
    states = [torch.randn(2, *shape, 8, requires_grad=True) for shape in ((6, length), (2, keys), (2, keys))]
    sees = torch.tensor([[key <= keys - length + row for key in range(keys)] for row in range(length)])
    sees = (sees & (torch.arange(keys) >= (padding or 0))).expand(2, 1, length, keys)
    real = sees[0, 0].any(-1)

    ours = cpu.unfused_attention(*states, sees if padding else None, 0.3)
    theirs = scaled_dot_product_attention(*states, sees, scale=0.3, enable_gqa=True).transpose(1, 2)

    assert ours.isfinite().all()
    torch.testing.assert_close(ours[:, real], theirs[:, real])
    torch.testing.assert_close(*(torch.autograd.grad(out[:, real].square().sum(), states) for out in (ours, theirs)))


def test_a_model_in_bf16_is_as_near_to_fp32_with_unfused_attention_as_with_sdpa(monkeypatch):
    network = tiny.network("qwen3")
    rows = [Row(tuple(range(3, 30 + extra)), tuple(range(40, 60))) for extra in range(4)]

    @torch.no_grad()
    def logprobs(in_bf16):
        with torch.autocast("cpu", enabled=in_bf16):
            return torch.cat([scored.logprobs for scored in Packer(network, 1024).score(rows)])

    exact, unfused = logprobs(False), logprobs(True)
    monkeypatch.setattr(attention, "suits_unfused_attention", lambda *_: False)
    fused = logprobs(True)
    assert not torch.equal(unfused, fused)
    assert (unfused - exact).abs().mean() < 1.5 * (fused - exact).abs().mean()


@pytest.mark.parametrize(
    ("precision", "capabilities", "warnings"),
    [("bf16", {"avx512_bf16": False}, 1), ("bf16", {"amx_bf16": True}, 0), ("auto", {}, 0), ("fp32", {}, 0)],
)
def test_bf16_without_the_instructions_gets_one_warning(monkeypatch, capsys, precision, capabilities, warnings):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: capabilities)
    loading._warn_of_slow_bf16.cache_clear()
    for _ in range(2):
        dtype = loading.choose_dtype(LoadSettings(device="cpu", precision=precision))
        assert dtype == (torch.bfloat16 if precision == "bf16" else torch.float32)
    assert capsys.readouterr().err.count("--precision fp32") == warnings

"""The oneDNN kernels against torch's own, on whichever processor runs the tests."""

import copy
import random

import pytest
import torch
from torch import nn
from torch.nn.functional import scaled_dot_product_attention

from heedful.models import onednn
from heedful.models.packing import Packer, Row
from heedful.models.prefix_cache import PrefixCache
from tests import tiny

pytestmark = pytest.mark.skipif(not hasattr(torch.ops.mkldnn, "_linear_pointwise"), reason="this torch has no oneDNN")


@pytest.fixture(autouse=True)
def always_used_in_small_blocks(monkeypatch):
    monkeypatch.setattr(onednn, "_mkl_is_slow", lambda: True)
    for name, value in (("_FEWEST_QUERIES", 8), ("_ROWS_IN_A_BLOCK", 12), ("_MOST_THREADS", 9999)):
        monkeypatch.setattr(onednn, name, value)


@pytest.mark.parametrize(("bias", "frozen"), [(True, False), (False, False), (False, True)])
def test_a_onednn_layer_and_its_gradients_equal_a_plain_one(bias, frozen):
    torch.manual_seed(0)
    plain = nn.Linear(192, 160, bias=bias).requires_grad_(not frozen)
    fast = copy.deepcopy(plain)
    onednn.speed_up_linear_layers(fast)
    given = torch.randn(45, 3, 192).transpose(0, 1).requires_grad_()

    def results(layer):
        output = layer(given)
        trained = [given, *(parameter for parameter in layer.parameters() if parameter.requires_grad)]
        return (
            output,
            torch.autograd.grad(output.square().sum(), trained),
            torch.autograd.grad(layer(given).sum(), trained),
        )

    with torch.profiler.profile() as profile:
        ours = results(fast)
    assert "mkldnn::_linear_pointwise" in {event.name for event in profile.events()}
    torch.testing.assert_close(ours, results(plain), atol=2e-4, rtol=1e-5)


@pytest.mark.parametrize("seed", range(40))
def test_blocked_attention_and_its_gradients_equal_sdpa(seed):
    draw = random.Random(seed)
    torch.manual_seed(seed)
    batch, heads, sharing, length = (draw.randint(1, most) for most in (2, 3, 14, 30))
    keys, scale = length + draw.choice([0, 1, 17]), draw.choice([None, 0.7])
    shapes = (length, heads * sharing, 8), (keys, heads, 8), (keys, heads, draw.choice([5, 8]))
    states = [torch.randn(batch, *shape).transpose(1, 2).requires_grad_() for shape in shapes]
    sees = torch.tensor([[key <= keys - length + row for key in range(keys)] for row in range(length)])

    ours = onednn.blocked_attention(*states, scale)
    theirs = scaled_dot_product_attention(*states, sees, scale=scale, enable_gqa=True)

    torch.testing.assert_close(ours, theirs)
    gradients = (torch.autograd.grad(output.square().sum(), states) for output in (ours, theirs))
    torch.testing.assert_close(*gradients, atol=2e-4, rtol=1e-4)


@pytest.mark.parametrize(("rows", "token_budget"), [(1, 99), (3, 99), (3, 8)], ids=["path", "paths", "branches"])
def test_a_model_scores_learns_and_prefills_the_same_with_blocked_attention(monkeypatch, rows, token_budget):
    network = tiny.network("qwen3")
    samples = [Row((*range(3, 30), 70 + row), tuple(range(40 + row, 60))) for row in range(rows)]

    def results():
        with torch.profiler.profile() as profile:
            logprobs = torch.cat([scored.logprobs for scored in Packer(network, token_budget).score(samples)])
        gradients = torch.autograd.grad(logprobs.mean(), list(network.parameters()))
        logits = PrefixCache(network, 12).fill([sample.inputs for sample in samples])
        return "_Attention" in {event.name for event in profile.events()}, (logprobs, gradients, logits)

    was_blocked, ours = results()
    monkeypatch.setattr(onednn, "_mkl_is_slow", lambda: False)
    still_blocked, theirs = results()
    assert (was_blocked, still_blocked) == (True, False)
    torch.testing.assert_close(ours, theirs, atol=1e-4, rtol=1e-4)

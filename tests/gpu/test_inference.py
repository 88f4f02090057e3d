"""A local model on a GPU against the same one on the CPU."""

from dataclasses import astuple

import pytest

from heedful.models import Sampling
from heedful.models.local import LocalModel
from heedful.models.settings import LoadSettings
from heedful.records import Region
from tests import tiny

PRECISIONS = [("fp32", 1e-4), ("bf16", 3e-2)]


def load(folder, device, precision="fp32"):
    model = LocalModel.load(str(folder), LoadSettings(device=device, precision=precision))
    assert model.network.device.type == device
    return model


@pytest.fixture(scope="module")
def steps():
    return [step for episode in tiny.expert_episodes(3, "full") for step in episode.steps][:12]


@pytest.mark.parametrize(("precision", "tolerance"), PRECISIONS)
@pytest.mark.parametrize("hide", [None, Region.TASK])
def test_scores(tiny_model, steps, precision, tolerance, hide):
    expected = [pytest.approx(astuple(s), rel=tolerance) for s in load(tiny_model, "cpu").score(steps, hide)]
    assert [astuple(score) for score in load(tiny_model, "cuda", precision).score(steps, hide)] == expected


@pytest.mark.parametrize(("precision", "tolerance"), PRECISIONS)
def test_attention(tiny_model, steps, precision, tolerance):
    found = load(tiny_model, "cuda", precision).attend(steps)
    for ours, expected in zip(found, load(tiny_model, "cpu").attend(steps), strict=True):
        assert ours.layers == {region: pytest.approx(mass, abs=tolerance) for region, mass in expected.layers.items()}


@pytest.mark.parametrize("temperature", [0, 1])
def test_replies(tiny_model, steps, temperature):
    prompts, sampling = [step.prompt for step in steps], Sampling(temperature=temperature, max_tokens=12)
    ours, expected = (load(tiny_model, device).generate(prompts, sampling) for device in ("cuda", "cpu"))
    assert [reply.token_ids for reply in ours] == [reply.token_ids for reply in expected]


def test_padded_bf16_replies_are_as_likely_as_fp32_finds_them(tiny_model, steps):
    prompts, sampling = [step.prompt for step in steps], Sampling(temperature=1, max_tokens=12)
    network = load(tiny_model, "cpu").network
    for reply in load(tiny_model, "cuda", "bf16").generate(prompts, sampling):
        expected = tiny.plain_logprobs(network, reply.prompt_ids, reply.token_ids)
        assert list(reply.logprobs) == pytest.approx(expected.tolist(), abs=0.15)

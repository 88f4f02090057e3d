import pytest
import torch

from examples import toy_analyses


def test_the_static_gradient_starts_larger_and_dies_first():
    first, *_, last = toy_analyses.static_against_dynamic(torch.Generator().manual_seed(1))
    assert first[0] > first[1]
    assert last[0] < last[1] / 1000


@pytest.mark.parametrize("from_state", [0.3, 0.7])
def test_attention_moves_steadily_to_the_share_that_each_source_explains(from_state):
    shares = toy_analyses.reallocation(torch.Generator().manual_seed(1), from_state)
    assert (shares.diff().sign() == (1 if from_state < 0.5 else -1)).all()
    assert shares[-1].item() == pytest.approx(1 - from_state, abs=0.02)


def test_a_wrong_formula_would_stop_the_example(monkeypatch, tmp_path):
    toy_analyses.main(str(tmp_path / "figure.svg"))
    assert "<svg" in (tmp_path / "figure.svg").read_text()
    right = toy_analyses.logit_gradient
    monkeypatch.setattr(toy_analyses, "logit_gradient", lambda *given: 1.01 * right(*given))
    with pytest.raises(AssertionError):
        toy_analyses.main(str(tmp_path / "figure.svg"))

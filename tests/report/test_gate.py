import contextlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from heedful.errors import HeedfulError
from heedful.report import Estimate, Gate
from heedful.report.glossary import METRICS

MEASURED = {
    "consistency": Estimate(0.3, 50, 0.2, 0.4),
    "success/ood": Estimate(0.5, 50, 0.4, 0.6),
    "knockout_task": Estimate(-2.0, 3, None, None),
    "habit": Estimate(None, 0, None, None),
}


@pytest.mark.parametrize(
    ("expression", "tripped"),
    [
        ("consistency>0.3", False),
        ("consistency>=0.3", True),
        ("consistency<0.3", False),
        (" consistency <= .3 ", True),
        ("consistency.low>0.25", False),
        ("consistency.high>0.35", True),
        ("success/ood.low<4.5e-1", True),
        ("knockout_task>-1", False),
    ],
)
def test_a_gate_trips_when_its_condition_holds(expression, tripped):
    assert Gate.parse(expression).tripped(MEASURED) is tripped


@pytest.mark.parametrize("expression", ["", "consistency", "hit=0.3", "hit>30%", "hit>nan", "hit>0,3", "0.1<hit<0.3"])
def test_a_bad_expression_is_refused_with_an_example(expression):
    with pytest.raises(HeedfulError, match="--fail-if"):
        Gate.parse(expression)


@pytest.mark.parametrize("expression", ["consistancy>0.3", "consistency.mid>0.3"])
def test_an_unknown_metric_is_refused_before_anything_runs(expression):
    with pytest.raises(HeedfulError, match="Did you mean 'consistency'"):
        Gate.parse(expression)


@pytest.mark.parametrize(
    ("expression", "message"),
    [
        ("hit>0.3", "did not measure hit"),
        ("success<0.3", "success/ood"),
        ("habit>0.3", "no sample counted"),
        ("knockout_task.high>0", "no interval"),
    ],
)
def test_a_gate_never_passes_in_silence(expression, message):
    with pytest.raises(HeedfulError, match=message):
        Gate.parse(expression).tripped(MEASURED)


def test_a_percentage_in_place_of_a_rate_draws_a_notice(capsys):
    Gate.parse("consistency>30")
    assert "runs from 0 to 1" in capsys.readouterr().err


@given(
    st.sampled_from(list(METRICS)),
    st.sampled_from(["value", "low", "high"]),
    st.sampled_from([">", ">=", "<", "<="]),
    st.integers(0, 1000),
)
def test_a_gate_survives_printing(metric, field, operator, thousandths):
    gate = Gate(metric, field, operator, thousandths / 1000)
    assert Gate.parse(str(gate)) == gate


@given(st.lists(st.sampled_from(["hit", ".low", "/", ">", "<", "=", "1", ".", "e", "-", " "]) | st.text(max_size=2)))
def test_any_text_is_a_gate_or_a_clear_error(pieces):
    with contextlib.suppress(HeedfulError):
        assert Gate.parse("".join(pieces)).metric.startswith("hit")

from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from heedful.records import Record
from heedful.report import Estimate, verdict
from heedful.report.glossary import describe
from tests.report.fakes import episodes, run, simple, swaps, updates


def unparsable(records, count):
    return [replace(r, values={**r.values, "unparsable": float(index < count)}) for index, r in enumerate(records)]


def corruption(inquiry, clean=0, right=50):
    return simple("corruption", 50, inquiry=inquiry, hit=50 - inquiry, clean_inquiry=clean, corruption_accuracy=right)


@pytest.mark.parametrize(
    ("records", "opening"),
    [
        (swaps(50, 48), "mostly acts on habit."),
        (swaps(50, 20), "acts on habit at least part of the time."),
        (swaps(50, 1), "mostly follows its task."),
        (swaps(12, 2), "may or may not act on habit"),
        (swaps(9, 9), "gets no verdict on swapped tasks. There were too few usable samples: 9 from 9 episodes"),
        ([replace(r, episode="one") for r in swaps(50, 50)], "gets no verdict on swapped tasks."),
        (unparsable(swaps(50, 0), 40), "gets no verdict on swapped tasks. There was no readable answer in 80%"),
        (swaps(50, 0, right=5), "is usually wrong under the original task, so the swaps give no verdict"),
        (swaps(50, 50, right=0), "mostly keeps its action when the task changes, but is usually wrong"),
        (swaps(50, 0, right_after=3), "changes its action when the task changes, but usually not to a right one."),
        (
            swaps(50, 0) + simple("paraphrase", 50, paraphrase_consistency=5),
            "changes its action when the task changes, but also when only the wording does.",
        ),
        (swaps(50, 48, verified_by=None), "mostly keeps its action, on swaps that are unverified."),
        (swaps(50, 0, verified_by=None), "changes its action when the task changes, though nothing checked"),
        (corruption(2), "mostly acts on corrupted tasks without asking."),
        (corruption(45), "mostly asks when its task is unclear."),
        (corruption(25), "asks about some corrupted tasks and acts on others."),
        (corruption(50, clean=50, right=0), "often asks even when the task is clear"),
        (corruption(45, right=2), "is usually wrong under the clean task, so its hit rate says little."),
        (episodes(40, 10), "solved 25% (14 to 40%) of 40 episodes."),
        ([Record("episode", "a", {"success": None})], "finished 0 episodes. Left out: 1 episode"),
        (updates(7), "was trained for 7 steps, and has not been probed."),
        ([], "gets no verdict."),
    ],
)
def test_the_verdict_on_agents_whose_answer_is_known(records, opening):
    assert verdict([run(records)]).startswith(f"The model {opening}")


def test_the_verdict_says_who_verified_the_swaps():
    text = verdict([run(swaps(30, 30)[:20] + swaps(30, 30, verified_by=None)[20:])])
    assert "10 of the 30 swaps are unverified" in text
    assert "A judge model, not an expert, verified 30" in verdict([run(swaps(30, 30, verified_by="judge"))])
    for checker in ("expert", None):
        text = verdict([run(simple("knowledge", 20, details={"verified_by": checker}, knowledge=9))])
        assert ("unverified" in text) == (checker is None)


def test_a_trend_starts_at_the_first_checkpoint_with_readable_replies():
    records = unparsable(swaps(50, 0, checkpoint=0), 50) + swaps(50, 20, checkpoint=10) + swaps(50, 45, checkpoint=20)
    assert "Since training step 10, the share of kept actions has moved by +50 points" in verdict([run(records)])
    assert "Since" not in verdict([run(swaps(50, 44, checkpoint=10) + swaps(50, 45, checkpoint=20))])


LESS = "b keeps its action after a task swap less often than a"


@pytest.mark.parametrize(
    ("later", "opening"),
    [
        (swaps(50, 10), f"{LESS}, and more often follows the new task."),
        (swaps(50, 10, right=30), f"{LESS}, but its accuracy fell too, so this is no cure."),
        (swaps(50, 10, right=48), f"{LESS}, but its accuracy may have fallen too, so this shows no cure."),
        (unparsable(swaps(50, 10), 20), f"{LESS}, but more of its replies are unparsable"),
        (swaps(50, 10, right_after=10), f"{LESS}, but it is not clearly more often right under the swapped task."),
        (swaps(50, 10, verified_by=None), f"{LESS}, but the swaps are unverified"),
        (swaps(50, 50), "b keeps its action after a task swap more often than a."),
        (swaps(50, 38), "No clear difference between b and a"),
        (unparsable(swaps(50, 0), 45), "No verdict on consistency between b and a. For b there was no readable"),
        (swaps(90, 0)[45:], "No verdict on consistency between b and a. They share only 5 samples."),
        (swaps(90, 0)[50:], "a and b share no samples."),
    ],
)
def test_a_comparison_claims_no_more_than_its_pairs_show(later, opening):
    assert verdict([run(swaps(50, 40), "a"), run(later, "b")]).startswith(opening)


def test_shared_training_samples_do_not_hide_that_the_probes_share_none():
    trained = simple("sample", 20, train_nll=5)
    text = verdict([run(trained + swaps(20, 20), "a"), run(trained + swaps(20, 0, changed_task="other"), "b")])
    assert text.startswith("No verdict on consistency between b and a. They share no samples.")


def test_two_useless_models_show_no_cure():
    text = verdict([run(swaps(50, 40, right=5), "a"), run(swaps(50, 10, right=5), "b")])
    assert text.startswith(f"{LESS}, but it is usually wrong under the original task")


def test_each_later_run_is_compared_with_the_first():
    lines = verdict([run(episodes(40, solved), name) for name, solved in (("a", 20), ("b", 35), ("c", 5))]).split("\n")
    assert lines[0].startswith("b solves tasks more often than a. The difference is +38 points")
    assert lines[1].startswith("c solves tasks less often than a.")
    assert "on 40 paired samples" in lines[1]


@pytest.mark.parametrize(
    ("name", "numbers", "signed", "text"),
    [
        ("hit", (0.998, 0.98, 0.99996), False, "99.8% (98 to 99.996%)"),
        ("hit", (0.0, 0.0, 0.004), False, "0% (0 to 0.4%)"),
        ("hit", (-0.12, -0.25, -0.001), True, "-12 points (-25 to -0.1)"),
        ("nll_ratio", (1.0041, 1.0012, 1.007), False, "1.0041 (1.0012 to 1.0070)"),
        ("nll_ratio", (1.26, 0.01, 130), False, "1.26 (0.01 to 130.00)"),
        ("steps", (30, 30, 30), False, "30.0 (30.0 to 30.0)"),
        ("steps", (12, 0, None), False, "12.0 (0.0 to ?)"),
        ("score", (0.5, None, None), False, "0.500 (no interval)"),
    ],
)
def test_numbers_are_never_rounded_into_a_stronger_claim(name, numbers, signed, text):
    value, low, high = numbers
    assert describe(name).phrase(Estimate(value, 10, low, high), signed) == text


@given(st.sampled_from(["score", "nll_ratio", "attention_task"]), st.lists(st.floats(-1e100, 1e100), min_size=3))
def test_a_written_number_keeps_its_sign(name, numbers):
    low, value, high = sorted(numbers[:3])
    written = describe(name).numbers(Estimate(value, 10, low, high), signed=True)
    for text, number in zip(written, (value, low, high), strict=True):
        assert (float(text) > 0, float(text) < 0) == (number > 0, number < 0)


@pytest.mark.parametrize(("kept", "named"), [(20, True), (2, False)])
def test_a_kind_of_swap_is_named_only_if_it_is_clearly_worse(kept, named):
    records = [replace(r, group="verb" if index < 25 else "object") for index, r in enumerate(swaps(50, kept))]
    assert ("Where the verb changed, it kept its action in " in verdict([run(records)])) == named

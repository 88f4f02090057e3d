import math
from dataclasses import replace

import pytest

from heedful.errors import HeedfulError
from heedful.records import Record
from heedful.report import Estimate, differences, metrics, verdict
from heedful.report.caveats import caveats
from heedful.report.subjects import gather
from tests.report.fakes import episodes, run, simple, swaps, updates


def test_each_metric_is_taken_at_its_own_last_checkpoint():
    records = swaps(10, 9, checkpoint=20) + swaps(10, 2, checkpoint=3) + simple("corruption", 10, 3, hit=4)
    found = metrics(run(records))
    assert (found["consistency"].value, found["consistency"].n, found["hit"].value) == (0.9, 10, 0.4)


def test_an_empty_last_checkpoint_does_not_fall_back_on_an_earlier_one():
    records = [*swaps(10, 9, checkpoint=0), Record("swap", "a", {"consistency": None}, checkpoint=5)]
    assert metrics(run(records))["consistency"] == Estimate(None, 0, None, None)


def test_updates_give_no_metrics_even_under_a_metrics_name():
    records = [*updates(5), Record("update", "", {"train_success": 1.0}, checkpoint=9)]
    found = metrics(run(records + simple("rollout", 4, 5, train_success=1)))
    assert {name: estimate.value for name, estimate in found.items()} == {"train_success": 0.25}


def test_each_metric_is_averaged_on_its_own_scale():
    records = [Record("swap", str(x), {"nll_ratio": x, "mine": x}) for x in (1, 100)]
    found = metrics(run(records))
    assert (found["nll_ratio"].value, found["mine"].value) == pytest.approx((10, 50.5))


def test_splits_are_named_only_when_there_are_several():
    assert metrics(run(episodes(10, 3)))["success"].value == 0.3
    both = metrics(run(episodes(10, 3) + episodes(10, 8, "id")))
    assert "success" not in both
    assert (both["success/ood"].value, both["success/id"].value) == (0.3, 0.8)


def test_impossible_values_are_left_out_and_counted():
    values = [2.0, 8.0, math.nan, math.inf, 0.0, -1.0]
    broken = run(Record("swap", str(index), {"nll_ratio": value}) for index, value in enumerate(values))
    assert (metrics(broken)["nll_ratio"].value, metrics(broken)["nll_ratio"].n) == (pytest.approx(4), 2)
    assert "Left out 4 values of nll_ratio: not finite, or out of range." in caveats(gather([broken])[0])


def test_kappa_uses_the_records_that_have_both_labels():
    pairs = [("exact", "exact")] * 4 + [("wrong", "wrong")] * 3 + [("exact", "wrong"), (None, "exact"), ("exact", None)]
    records = [
        Record("reconstruction", str(index), {"reconstruction": 1.0}, details={"label": label, "user_label": mine})
        for index, (label, mine) in enumerate(pairs)
    ]
    kappa = metrics(run(records))["judge_kappa"]
    assert (kappa.value, kappa.n) == (pytest.approx((7 / 8 - 0.5) / 0.5), 8)
    assert "judge_kappa" not in metrics(run(records[-1:]))


def test_runs_with_one_name_are_one_subject():
    parts = [run(updates(3), "a", "sft"), run(swaps(9, 9), "b"), run(swaps(9, 0), "a")]
    parts += [run(episodes(4, 1), "a", "eval"), run(episodes(4, 2, "id"), "a", "eval")]
    first, second = gather(parts)
    assert (len(first.runs), len(first.updates["loss"]), second.name) == (4, 3, "b")
    assert [first.estimate(name).value for name in ("consistency", "success/ood", "success/id")] == [0, 0.25, 0.5]


def test_rival_runs_that_share_a_folder_name_stay_apart():
    subjects = gather([run(swaps(10, kept), "probe") for kept in (1, 2, 3)])
    found = {subject.name: subject.estimate("consistency").value for subject in subjects}
    assert found == {"probe": 0.1, "probe (2)": 0.2, "probe (3)": 0.3}


def test_a_checkpoint_probed_twice_counts_once_and_says_so():
    (subject,) = gather([run(swaps(10, 1, checkpoint=5), command="sft"), run(swaps(20, 4, checkpoint=5))])
    assert (subject.estimate("consistency").value, subject.estimate("consistency").n) == (0.2, 20)
    assert any("later run" in caveat for caveat in caveats(subject))


def test_no_runs_is_an_error():
    with pytest.raises(HeedfulError, match="no run"):
        verdict([])


def test_differences_use_the_shared_samples_in_any_order():
    change = differences(run(swaps(100, 40)), run(swaps(50, 10)[::-1]))["consistency"]
    assert (change.value, change.n) == (pytest.approx(-0.6), 50)


def test_pairing_finds_a_difference_that_separate_intervals_hide():
    a, b = run(swaps(100, 55)), run(swaps(100, 45))
    assert metrics(a)["consistency"].low < metrics(b)["consistency"].value + 0.01
    assert differences(a, b)["consistency"].high < 0


@pytest.mark.parametrize("other", [{"changed_task": "clean a mug."}, {"task": "A task from an unrelated log."}])
def test_the_same_step_with_other_tasks_is_no_pair(other):
    assert differences(run(swaps(20, 5)), run(swaps(20, 5, **other)))["consistency"].n == 0


def test_different_splits_are_never_compared():
    assert differences(run(episodes(10, 3)), run(episodes(10, 8, "id"))) == {}


def test_a_difference_of_ratios_is_that_of_their_geometric_means():
    first = [Record("swap", str(x), {"nll_ratio": x}) for x in (1, 4)]
    second = [replace(record, values={"nll_ratio": 3 * record.values["nll_ratio"]}) for record in first]
    assert differences(run(first), run(second))["nll_ratio"].value == pytest.approx(6 - 2)

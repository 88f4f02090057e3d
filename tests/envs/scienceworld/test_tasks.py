import pytest
from hypothesis import given
from hypothesis import strategies as st

from heedful.envs.scienceworld.tasks import SCHEMES, VARIATIONS, TaskId, split_variations
from heedful.errors import HeedfulError


def size(scheme, split):
    return sum(map(len, split_variations(scheme, split).values()))


def test_rlvmr_has_the_sizes_of_its_published_lists():
    assert (size("rlvmr", "train"), size("rlvmr", "ood")) == (2242, 549)
    assert split_variations("rlvmr", "ood")["identify-life-stages-2"] == range(6, 10)


def test_the_schemes_differ_in_two_held_out_tasks():
    paper, rlvmr = SCHEMES["paper"].held_out, SCHEMES["rlvmr"].held_out
    assert (paper - rlvmr, rlvmr - paper) == ({"find-animal", "grow-fruit"}, {"find-plant", "grow-plant"})


@pytest.mark.parametrize("scheme", SCHEMES)
def test_splits_share_no_variation_and_ood_shares_no_task(scheme):
    splits = {split: split_variations(scheme, split) for split in ("train", "dev", "id", "ood")}
    ids = [(name, index) for tasks in splits.values() for name, indices in tasks.items() for index in indices]
    assert len(ids) == len(set(ids))
    assert splits["train"].keys() == splits["id"].keys()
    assert splits["train"].keys().isdisjoint(splits["ood"])


def test_another_scheme_can_be_named_for_evaluation_but_not_for_training():
    assert split_variations("paper", "rlvmr-ood") == split_variations("rlvmr", "ood")
    with pytest.raises(HeedfulError, match="scheme=rlvmr"):
        split_variations("paper", "rlvmr-train")


def test_the_table_is_the_simulators(stock):
    assert list(VARIATIONS.items()) == [(name, stock.get_max_variations(name)) for name in stock.task_names]
    last_of_topic = {number.split("-")[0]: name for number, name in stock.tasks.items()}
    assert SCHEMES["paper"].held_out == set(last_of_topic.values())


@pytest.mark.parametrize("name", ["boil", "lifespan-longest-lived", "identify-life-stages-1", "power-component"])
def test_variations_are_the_official_ones(stock, name):
    stock.load(name, 0, "easy")
    ours = [list(split_variations("paper", split)[name]) for split in ("train", "dev", "id")]
    assert ours == [stock.get_variations_train(), stock.get_variations_dev(), stock.get_variations_test()]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("boill/0", "Did you mean 'boil'"),
        ("boil/30", "boil/0 to boil/29"),
        ("boil/-1", "boil/0 to boil/29"),
        ("boil", "boil/0 to boil/29"),
        ("boil/" + "9" * 5000, "boil/0 to boil/29"),
        ("", "NAME/VARIATION"),
    ],
    ids=lambda text: text[:12],
)
def test_a_bad_id_says_what_would_do(text, message):
    with pytest.raises(HeedfulError, match=message):
        TaskId.parse(text)


@given(st.text() | st.text().map("boil/".__add__) | st.integers(-5, 40).map("boil/{}".format))
def test_any_text_is_a_real_task_or_refused(text):
    try:
        task = TaskId.parse(text)
    except HeedfulError:
        return
    assert task.variation in range(VARIATIONS[task.name])
    assert TaskId.parse(str(task)) == task

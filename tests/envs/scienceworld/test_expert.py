from itertools import pairwise

from hypothesis import given
from hypothesis import strategies as st

from heedful.envs.scienceworld.expert import checked_path, without_detours
from heedful.envs.scienceworld.simulator import Frame
from heedful.envs.scienceworld.tasks import TaskId


class Kettle:
    """A world that is solved by `pour`, but only once `ticks` moves have been made."""

    def __init__(self, gold, ticks):
        self.gold, self.ticks = gold, ticks

    def gold_path(self, task):
        return self.gold

    def start(self, task):
        self.moves = 0

    def step(self, action):
        self.moves += 1
        score = 100 if action == "pour" and self.moves >= self.ticks else 0
        return Frame("The door is already open." if action == "open" else "Done.", (), score, score == 100)


def path(gold, ticks):
    return checked_path(Kettle(gold, ticks), TaskId("boil", 0))


def test_a_path_loses_its_idle_steps_and_its_tail():
    assert path(["open", "heat", "pour", "wait"], ticks=2) == ["heat", "pour"]


def test_idle_steps_stay_if_the_path_fails_without_them():
    assert path(["open", "heat", "pour", "wait"], ticks=3) == ["open", "heat", "pour"]


def test_a_path_that_does_not_win_is_no_path():
    assert path(["open", "heat", "pour", "wait"], ticks=4) == []


def test_the_expert_looks_before_it_picks_an_answer_in_a_new_room():
    assert path(["go to a", "focus on b", "pour"], ticks=0) == ["go to a", "look around", "focus on b", "pour"]


def test_a_walk_in_a_circle_is_cut_unless_something_was_done_on_the_way():
    assert without_detours(["go to a", "go to b", "go to a", "go to c"]) == ["go to a", "go to c"]
    errand = ["go to a", "go to b", "wait", "wait", "go to a"]
    assert without_detours(errand) == errand


@given(st.lists(st.sampled_from(["go to a", "go to b", "go to c", "wait"])))
def test_a_cut_path_does_the_same_in_the_same_rooms_and_through_the_same_doors(actions):
    def deeds(steps):
        return [(before, step) for before, step in pairwise(["", *steps]) if step == "wait"]

    short = without_detours(actions)
    assert deeds(short) == deeds(actions)
    assert set(pairwise(["", *short])) <= set(pairwise(["", *actions]))

import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from heedful.errors import HeedfulError
from heedful.perturb.rewrites import TaskPerturber
from heedful.perturb.rules import add_conflict, drop_words
from heedful.records import Task
from tests.probes.agents import Scripted

TASKS = [Task("Heat the café au lait."), Task("Clean a mug.")]


def test_the_papers_examples():
    assert drop_words("cool the bread and put it on the countertop") == "cool bread countertop"
    assert add_conflict("find loose fit jeans", random.Random(0)) == "find loose and slim fit jeans"


def test_a_living_room_is_not_given_an_opposite():
    assert add_conflict("find a living room rug in white wool", random.Random(0)).endswith("white and black wool")
    assert "dead" not in add_conflict("find a living room rug", random.Random(0))


@given(st.text(min_size=3))
def test_a_corruption_is_never_the_task_itself(text):
    assert "" != drop_words(text) != text != add_conflict(text, random.Random(0))


def test_a_models_rewrites_are_cleaned_and_asked_for_once(tmp_path):
    def rewriter(text):
        return (
            '<think>\nA mug.\n</think>Here you are:\n1. "Warm it."\n- Make it hot.\n\nClean a mug.'
            if "mug" in text
            else ""
        )

    model = Scripted(rewriter)
    for _ in range(2):
        found = TaskPerturber(None, lambda: model, tmp_path, 0).paraphrases(TASKS, "llm")
        assert found == {"Clean a mug.": ["Warm it.", "Make it hot."]}
    assert len(model.prompts) == 2
    assert TaskPerturber(None, None, tmp_path, 0).paraphrases(TASKS, str(tmp_path / "paraphrases.jsonl")) == found


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.jsonl", '{"task": "heat the café au lait", "rewrite": ["one", "two"]}\n'.encode()),
        (
            "a.csv",
            "Task;Rewrite\r\nHeat the cafe\u0301 au lait.;one\r\nHeat the café au lait.;two\r\n".encode("utf-16"),
        ),
    ],
)
def test_a_users_file(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    assert TaskPerturber(None, None, tmp_path, 0).corruptions(TASKS, str(tmp_path / name)) == {
        TASKS[0].text: ["one", "two"]
    }


@pytest.mark.parametrize(
    ("content", "message"),
    [('{"task": "Clean a mug."}', "line 1.*`rewrite`"), ('{"task": "Other.", "rewrite": "x"}', "none of the tasks")],
)
def test_a_faulty_file_is_named(tmp_path, content, message):
    (tmp_path / "a.jsonl").write_text(content)
    with pytest.raises(HeedfulError, match=f"a.jsonl.*{message}"):
        TaskPerturber(None, None, tmp_path, 0).corruptions(TASKS, str(tmp_path / "a.jsonl"))

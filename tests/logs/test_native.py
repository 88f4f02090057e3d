import gzip
import json
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from heedful.errors import HeedfulError
from heedful.logs import read_episodes, write_episodes
from heedful.prompts import parse_response
from heedful.records import Episode, Message, Prompt, Region, Response, Span, Step, Task, ToolCall

FIXTURE = Path(__file__).parent / "fixtures" / "episodes-v1.jsonl"

CALL = ToolCall("go", '{"to": "café"}', "c1")
RULES = Message("system", (Span("Use tags.", Region.STYLE),))
ASK = Message("user", (Span("Task: "), Span("heat an egg", Region.TASK), Span(" look;", turn=1)), name="ann")
RESULT = Message("tool", (Span("An egg.", Region.OBSERVATION), Span("take", Region.ACTIONS)), tool_call_id="c1")
EPISODE = Episode(
    "room-1",
    Task("heat an egg", "t1", "heat", {"object": "egg"}, held_out=True),
    (
        Step(Prompt((RULES, ASK), "[]"), Response("", "go()", tool_calls=(CALL,))),
        Step(
            Prompt((RULES, ASK, Message("assistant", (), 2, (CALL,)), RESULT)),
            Response("Task: heat\n<action>take</action>", "take", (19, 23), "heat", (0, 11), "which?"),
        ),
    ),
    success=False,
    score=0.0,
    error="timeout",
    env="alfworld",
    template="compact",
)

TEXT = st.text(max_size=5) | st.just("half \ud83d")
TURN = st.none() | st.integers(0, 3)
SPANS = st.lists(st.builds(Span, TEXT, st.sampled_from(Region), TURN), max_size=3).map(tuple)
MESSAGES = st.lists(st.builds(Message, TEXT, SPANS, TURN) | st.just(ASK), max_size=3).map(tuple)
STEPS = st.lists(st.builds(Step, st.builds(Prompt, MESSAGES, TEXT), st.builds(Response, TEXT, st.none() | TEXT)))


def test_version_1_still_opens():
    (episode,) = read_episodes(FIXTURE)
    assert episode == EPISODE
    assert episode.steps[0].prompt.messages[1] is episode.steps[1].prompt.messages[1]


@given(STEPS, st.sampled_from(["a.jsonl", "a.jsonl.gz"]))
def test_every_field_comes_back(tmp_path_factory, steps, name):
    path = tmp_path_factory.getbasetemp() / name
    episodes = [EPISODE, Episode("b", Task(""), tuple(steps))]
    assert write_episodes(path, iter(episodes)) == 2
    assert list(read_episodes(path)) == episodes


def test_gzip_by_name_and_a_repeated_message_is_written_once(tmp_path):
    write_episodes(tmp_path / "a.gz", [EPISODE])
    assert gzip.decompress((tmp_path / "a.gz").read_bytes()).count(b"Use tags.") == 1


def test_a_failure_leaves_the_old_file(tmp_path):
    def failing():
        yield replace(EPISODE, id="new")
        raise HeedfulError("stop")

    write_episodes(tmp_path / "a.jsonl", [EPISODE])
    with pytest.raises(HeedfulError, match="stop"):
        write_episodes(tmp_path / "a.jsonl", failing())
    assert [list(read_episodes(path)) for path in tmp_path.iterdir()] == [[EPISODE]]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"version": 2}, "heedful-episodes version 2.*Upgrade"),
        ({"version": None}, "damaged"),
        ({"task": 3}, "damaged .task"),
        ({"steps": [{"prompt": [0]}]}, "no message 0"),
        ({"steps": [{"prompt": []}]}, "'response' is missing"),
        ({"format": "other"}, "one layout"),
    ],
)
def test_a_newer_or_damaged_record_is_refused(read, change, message):
    row = json.loads(FIXTURE.read_bytes())
    with pytest.raises(HeedfulError, match=f"line 2: .*{message}"):
        read(row, row | change)


def test_the_example_in_the_manual_opens(read):
    manual = (Path(__file__).parents[2] / "docs" / "logs.md").read_text()
    (episode,) = read(json.loads(manual.split("```json")[1].split("```")[0]))
    assert episode.steps[1].prompt.with_task("sing").text == "Task: sing\nAction: look\nAn egg."
    assert [step.response for step in episode.steps] == [parse_response(step.response.text) for step in episode.steps]

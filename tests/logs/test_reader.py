import json
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pyarrow import parquet

from heedful.errors import HeedfulError
from heedful.logs import read_episodes, write_episodes
from heedful.records import Region
from tests.logs.writing import EGG, FORMAT, MUG, chat, region, texts

PIECES = [
    *("Your task is to: ", "Task: ", "Instruction: [SEP] ", " [SEP] ", "Here is the task.", "example", "<task>"),
    *("current observation is: ", "Observation: ", "[Observation 1: '", "Available actions: ", "[", "]", "<action>"),
    *("</action>", "Action: ", "> ", "\n", "\n\n", "\r\n", " ", ".", "İ", "OK", "look", EGG, EGG.upper(), MUG, FORMAT),
]
TEXT = st.lists(st.sampled_from(PIECES), max_size=12).map("".join)
KEYS = "messages role content from value prompt response instruction history tool_calls function name type step data"
VALUES = st.recursive(
    st.sampled_from([None, 0, 1, "", "user", "assistant", "tool", "function_call", "tool_use", "[]", "{}", EGG]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from([*KEYS.split(), "tools"]), inner),
    max_leaves=8,
)


def episodes_or_none(folder, row):
    path = folder.getbasetemp() / "fuzz.jsonl"
    path.write_text(json.dumps(row))
    try:
        return list(read_episodes(path, warn=lambda _: None))
    except HeedfulError as error:
        if str(path) not in str(error):
            raise
        return []


@settings(max_examples=300)
@given(st.lists(TEXT, min_size=2, max_size=8), TEXT)
def test_any_talk_is_kept_exactly_and_only_the_task_is_marked_as_it(tmp_path_factory, talk, system):
    messages = chat(*talk, system=system)
    written = [message["content"] for message in messages]
    for episode in episodes_or_none(tmp_path_factory, {"messages": messages}):
        stem = episode.task.text.replace("İ", "i").lower().removesuffix(".").split()
        for step in episode.steps:
            prompt = step.prompt
            assert [*texts(prompt), step.response.text] == written[: len(prompt.messages) + 1]
            for copy in prompt.region(Region.TASK):
                assert copy.replace("İ", "i").lower().rstrip(". ").split() == " ".join(stem).rstrip(". ").split()
            shortest = prompt.after_turn(max(prompt.turns, default=0))
            roles = [message.role for message in shortest.messages if message.role != "system"]
            assert roles == ["user", "assistant"] * (len(roles) // 2) + ["user"]
            assert shortest.region(Region.TASK)
            assert shortest.region(Region.OBSERVATION) == prompt.region(Region.OBSERVATION)


@settings(max_examples=200)
@given(st.dictionaries(st.sampled_from([*KEYS.split(), "tools"]), VALUES, max_size=3), st.integers(0, 2), st.booleans())
def test_any_damage_is_read_or_refused_by_name(tmp_path_factory, damage, index, as_step):
    messages = chat("Task: " + EGG, "Action: look", "A hall.", "Action: go")
    row = {"prompt": messages[:3], "response": "Action: go"} if as_step else {"messages": messages}
    for part in (row["prompt" if as_step else "messages"][index], row):
        part.update(damage)
        assert all(episode.steps for episode in episodes_or_none(tmp_path_factory, row))


def sciworld(path):
    for row in parquet.read_table(path).to_pylist():
        said = [turn["value"] for turn in row["conversations"]]
        yield from (said[: index + 1] for index, turn in enumerate(row["conversations"]) if turn["loss"])


def mpo(path):
    for group in json.loads(path.read_bytes()).values():
        for messages in group:
            said = [message["content"] for message in messages]
            yield from (said[: index + 1] for index in range(1, len(said), 2))


def rollouts(path):
    return [[row["prompt"], row["action"]] for row in map(json.loads, path.read_text().splitlines())]


@pytest.mark.parametrize(
    ("name", "plain_reading", "count", "stated"),
    [
        ("agenttraj_sciworld_val.parquet", sciworld, 20, r"Your task is to .*"),
        ("mpo_alfworld_icl.json", mpo, 18, r"(?<=Your task is to: ).*"),
        ("verl_agent_style_alfworld_steps.jsonl", rollouts, 8, r"(?<=Your task is to: )[^.]*\."),
    ],
)
def test_public_logs_need_no_flags(test_data, tmp_path, name, plain_reading, count, stated):
    path = test_data / "trajectories" / name
    episodes = list(read_episodes(path, warn=lambda _: None))
    steps = [step for episode in episodes for step in episode.steps]
    assert len({episode.id for episode in episodes}) == len(episodes) == count
    assert sorted([*texts(step.prompt), step.response.text] for step in steps) == sorted(plain_reading(path))
    for step in steps:
        assert step.prompt.with_task("sing.").text == re.sub(stated, "sing.", step.prompt.text)
        assert region(step, "observation")
    write_episodes(tmp_path / "copy.jsonl", episodes)
    assert list(read_episodes(tmp_path / "copy.jsonl")) == episodes

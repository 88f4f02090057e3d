import json

import pytest

from heedful.errors import HeedfulError
from heedful.logs import grouping, read_episodes
from heedful.prompts import chat_messages
from tests.logs.writing import EGG, MUG, ROOM, actions, chat, region, rollout_prompt, sharegpt, texts

TALK = [ROOM.format(EGG), "Thought: hm.\nAction: look", "A shelf.", "THOUGHT: so.\n ACTION: go to shelf 1"]
MESSAGES = chat(*TALK)
FIND = {"name": "find", "description": "Find an order.", "parameters": {"type": "object"}}
TOOLS = [{"type": "function", "function": FIND}]


def call(number):
    return {"id": f"c{number}", "type": "function", "function": {"name": "find", "arguments": f'{{"n": {number}}}'}}


def step_row(task, number, **fields):
    past = [("A hall.", "look")] * number
    return {"prompt": rollout_prompt(task, past), "response": f"<action>act {number}</action>", **fields}


@pytest.mark.parametrize(
    "rows",
    [
        [{"messages": MESSAGES}],
        [{"Messages": json.dumps(MESSAGES), "answer": "42"}],
        [
            {
                "messages": [
                    {**m, "content": [{"type": "text", "text": m["content"]}], "tool_calls": None} for m in MESSAGES
                ]
            }
        ],
        [{"conversations": sharegpt(*TALK, "You won.", untrained=0), "prompt": chat("unused")}],
        [{"task_id": 0, "step": 65, "traj": MESSAGES}],
        [{"instruction": TALK[2], "input": "", "output": TALK[3], "history": [TALK[:2]]}],
        [
            {"instruction": TALK[0], "output": TALK[1]},
            {"instruction": TALK[2], "output": TALK[3], "history": [TALK[:2]]},
        ],
        [{"prompt": MESSAGES[:1], "completion": MESSAGES[1:2]}, {"prompt": MESSAGES[:3], "completion": MESSAGES[3:]}],
        [{"request": {"messages": MESSAGES[:n]}, "response": {"choices": [{"message": MESSAGES[n]}]}} for n in (1, 3)],
        [{"episode": "a", "step": n, "messages": MESSAGES[: 2 * n]} for n in (1, 2)],
        [{"prompt": MESSAGES[:1], "chosen": MESSAGES[1:], "rejected": chat("x", "y")[1:]}],
        [{"version": 2, "data": {"heat": [MESSAGES]}}],
        [MESSAGES],
        MESSAGES,
    ],
)
def test_every_layout_gives_the_same_steps(read, rows):
    (episode,) = read(*rows)
    assert (episode.task.text, actions(episode)) == (EGG, ["look", "go to shelf 1"])
    assert [chat_messages(step.prompt) for step in episode.steps] == [MESSAGES[:1], MESSAGES[:3]]


def test_fields_can_be_named(read):
    row = {"io": {"seen": TALK[0], "said": TALK[1]}, "run": 7}
    with pytest.raises(HeedfulError, match=r"line 1: .*'io', 'run'.*--prompt-field and --response-field"):
        read(row)
    (episode,) = read(row, prompt_field="io.seen", response_field="io.said", episode_field="run")
    assert (episode.id, actions(episode)) == ("7", ["look"])


def test_alpaca_joins_instruction_and_input(read):
    (episode,) = read({"system": "Be kind.", "instruction": "Translate this text.", "input": "chat", "output": "cat"})
    assert texts(episode.steps[0].prompt) == ["Be kind.", "Translate this text.\nchat"]
    assert (episode.task.text, actions(episode)) == ("Translate this text.", ["cat"])


def test_tool_calls_are_kept_exactly_and_stay_with_their_results(read):
    messages = [{"role": "system", "content": "Policy."}, {"role": "user", "content": "Cancel it.", "name": "ann"}]
    for n in (1, 3, 5):
        messages.append({"role": "assistant", "content": "", "tool_calls": [call(n), call(n + 1)]})
        messages += [{"role": "tool", "content": f"r{k}", "tool_call_id": f"c{k}", "name": "find"} for k in (n, n + 1)]
    written = [{**message, "content": message["content"] or None} for message in messages]
    (episode,) = read({"traj": [*written, {"role": "assistant", "content": "Done."}], "tools": TOOLS, "reward": 1.0})
    last = episode.steps[-1]
    assert chat_messages(last.prompt) == messages
    assert json.loads(last.prompt.tools) == TOOLS
    assert region(last, "observation") == "r5r6"
    assert chat_messages(last.prompt.after_turn(1)) == messages[:2] + messages[5:]
    assert actions(episode)[::3] == ['find({"n": 1}); find({"n": 2})', None]
    assert (episode.success, episode.score) == (None, 1.0)


@pytest.mark.parametrize(
    ("asked", "answered"),
    [
        (
            {"from": "function_call", "value": '{"name": "find", "arguments": {"n": 1}}'},
            {"from": "observation", "value": "r"},
        ),
        ({"role": "assistant", "function_call": call(1)["function"]}, {"role": "function", "content": "r"}),
        (
            {"role": "assistant", "content": [{"type": "tool_use", "id": "t", "name": "find", "input": {"n": 1}}]},
            {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "t", "content": "r"}]},
        ),
        (
            {"type": "function_call", "call_id": "t", **call(1)["function"]},
            {"type": "function_call_output", "call_id": "t", "output": "r"},
        ),
    ],
)
def test_other_dialects_of_tool_calls(read, asked, answered):
    turns = [{"from": "human", "value": "Find my order."}, asked, answered, {"from": "gpt", "value": "Found."}]
    (episode,) = read({"conversations": turns, "tools": json.dumps([FIND])})
    _, caller, result = episode.steps[1].prompt.messages
    assert actions(episode) == ['find({"n": 1})', None]
    assert (result.role, result.text) == ("tool", "r")
    assert result.tool_call_id == caller.tool_calls[0].id != ""
    assert json.loads(episode.steps[0].prompt.tools) == TOOLS


def test_untrained_replies_stay_in_the_prompt(read, warnings):
    messages = chat(*TALK)
    messages[1]["weight"], messages[3]["weight"] = 0, 1
    (step,) = read({"messages": messages})[0].steps
    assert texts(step.prompt) == TALK[:3]
    assert "untrained" in warnings[0]


@pytest.mark.parametrize(
    "parts",
    [
        ["> Think: hm\n> ActionPath: Start\n> look\n", "A shelf.\n", "> go to shelf 1\n", "An egg.\n"],
        ["Thought 1: hm\nAction 1: look\n", "Observation 1: A shelf.\nTall.\n", "Action 2: go to shelf 1"],
    ],
)
def test_a_whole_episode_in_one_reply_is_split(read, warnings, parts):
    (episode,) = read({"input": TALK[0], "output": "".join(parts)})
    assert actions(episode) == ["look", "go to shelf 1"]
    assert texts(episode.steps[1].prompt) == [TALK[0], *parts[:2]]
    assert "split" in warnings[0]


def test_a_reply_without_its_mark_is_bare_only_where_the_log_has_no_marks(read, warnings):
    broken = {"messages": chat(ROOM.format(MUG), "I am lost")}
    assert actions(read({"messages": MESSAGES}, broken)[1]) == [None]
    assert actions(read(broken)[0]) == ["I am lost"]
    assert ["unparsable" in warnings[0], "whole reply" in warnings[1]] == [True, True]


def test_interleaved_and_shuffled_steps_find_their_episodes(read):
    order = [(1, 1), (2, 0), (1, 0), (2, 1), (1, 2), (1, 0)]
    episodes = read(*(step_row(EGG, step, env_id=env, step=step, won=step == 2) for env, step in order))
    assert [(episode.id, len(episode.steps), episode.success) for episode in episodes] == [
        ("1", 3, True),
        ("2", 2, False),
        ("1#2", 1, False),
    ]
    assert actions(episodes[0]) == ["act 0", "act 1", "act 2"]


def test_unnamed_steps_are_grouped_by_task_aloud(read, warnings):
    episodes = read(*(step_row(task, n) for task, n in [(EGG, 0), (EGG, 1), (EGG, 0), (MUG, 0), (MUG, 1)]))
    assert [(episode.task.text, len(episode.steps)) for episode in episodes] == [(EGG, 2), (EGG, 1), (MUG, 2)]
    assert "--episode-field" in warnings[0]


def test_steps_nested_in_their_episode(read, warnings):
    row = {"task": EGG, "done": True, "data": [step_row(EGG, n, obs="A hall.") for n in range(3)]}
    assert [len(episode.steps) for episode in read(row, row)] == [3, 3]
    assert not warnings


def test_a_step_without_the_task_is_skipped_aloud(read, warnings):
    (episode,) = read(step_row(EGG, 0, episode=1), {"episode": 1, "prompt": "A hall.", "response": "Action: go"})
    assert len(episode.steps) == 1
    assert "line 2: a step whose prompt lacks the task" in warnings[0]


def test_steps_far_apart_are_not_held_for_ever(read, warnings, monkeypatch):
    monkeypatch.setattr(grouping, "WINDOW", 3)
    rows = [step_row(EGG, 0, env_id=env, step=0) for env in range(6)] + [step_row(EGG, 2, env_id=0, step=2)]
    assert len(read(*rows)) == 7
    assert "Sort the log" in warnings[0]


def test_reading_streams_and_still_warns_when_stopped_early(save, warnings):
    path = save(*[{"messages": chat("Find my order.", "Action: look")}] * 100)
    path.write_text(path.read_text() + "{broken")
    episodes = read_episodes(path, warn=warnings.append)
    assert next(episodes).id == "episode-1"
    episodes.close()
    assert "first user message" in warnings[0]


def test_what_is_left_out_is_said(read, warnings):
    seen = [{"type": "image_url", "image_url": {"url": "x"}}, {"type": "text", "text": TALK[0]}]
    pictured = [{"role": "user", "content": seen}, {**MESSAGES[1], "reasoning_content": "hm"}]
    assert len(read({"messages": pictured}, {"messages": []}, {"messages": MESSAGES[:1]})) == 1
    for warning, words in zip(warnings, ["images", "reasoning", "empty conversation", "no trained reply"], strict=True):
        assert words in warning


@pytest.mark.parametrize(
    ("row", "message"),
    [
        (3, "line 2: expected an episode or a step"),
        ({"messages": [*MESSAGES, {"role": "asistant", "content": ""}]}, "line 2, message 5: .*'assistant'"),
        ({"messages": [*MESSAGES, "text"]}, "line 2, message 5: this is not a message"),
        ({"messages": [{"role": "assistant", "tool_calls": [{}]}]}, "line 2, message 1: this tool call has no name"),
        ({"messages": MESSAGES, "tools": "hammer"}, "line 2: `tools`"),
        ({"messages": MESSAGES * 2501}, "line 2: .* over 10,000 messages"),
        ({"instruction": "a", "output": "b", "history": ["c"]}, "line 2: `history`"),
    ],
)
def test_a_bad_record_is_named(read, row, message):
    with pytest.raises(HeedfulError, match="log.jsonl, " + message):
        read({"messages": MESSAGES}, row)


def test_a_log_with_no_step_is_an_error(read):
    with pytest.raises(HeedfulError, match=r"holds no step.*--response-field"):
        read({"messages": MESSAGES[:1]})

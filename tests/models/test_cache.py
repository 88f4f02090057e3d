import pytest

from heedful.errors import HeedfulError
from heedful.models import Reply
from heedful.models.cache import ReplyCache
from heedful.records import ToolCall

REPLY = Reply("café \ud83d\n\u2028", "hm", (ToolCall("go", '{"to": 1}', "c1"),), cut_off=True)
VERSION_1 = (
    '{"format": "heedful.replies", "format_version": 1, "key": "k", "reply": {"text": "a", "reasoning": "b", '
    '"tool_calls": [{"name": "go", "id": "c1"}], "cut_off": true}}\n'
)


def test_the_file_appears_with_the_first_reply_and_can_be_shared(tmp_path):
    path = tmp_path / "run" / "replies.jsonl"
    agent, judge = ReplyCache(path), ReplyCache(path)
    assert not path.parent.exists()
    agent.put("a", REPLY)
    judge.put("b", Reply())
    assert [ReplyCache(path).get(key) for key in "abc"] == [REPLY, Reply(), None]


@pytest.mark.parametrize("padding", [b"", b"\0" * 50])
def test_a_write_torn_at_any_byte_costs_only_its_own_reply(tmp_path, padding):
    path = tmp_path / "replies.jsonl"
    cache = ReplyCache(path)
    cache.put("a", Reply("first"))
    cache.put("b", Reply("second"))
    whole = path.read_bytes()
    for size in range(len(whole) - 1):
        path.write_bytes(whole[:size] + padding)
        ReplyCache(path).put("c", REPLY)
        reopened = ReplyCache(path)
        assert (reopened.get("b"), reopened.get("c")) == (None, REPLY)
        assert size <= whole.index(b"\n") or reopened.get("a") == Reply("first")


def test_format_version_1_opens(tmp_path):
    (tmp_path / "r").write_text(VERSION_1)
    assert ReplyCache(tmp_path / "r").get("k") == Reply("a", "b", (ToolCall("go", id="c1"),), cut_off=True)


@pytest.mark.parametrize(
    ("text", "said"), [(VERSION_1.replace(": 1,", ": 2,"), "version 2"), ('{"messages": []}', "not a heedful reply")]
)
def test_other_files_are_refused(tmp_path, text, said):
    (tmp_path / "r").write_text(text)
    with pytest.raises(HeedfulError, match=said):
        ReplyCache(tmp_path / "r")


def test_a_path_that_cannot_be_used_is_named(tmp_path):
    with pytest.raises(HeedfulError, match="Cannot read"):
        ReplyCache(tmp_path)
    cache = ReplyCache(tmp_path / "run" / "r")
    (tmp_path / "run").touch()
    with pytest.raises(HeedfulError, match="Cannot write"):
        cache.put("a", REPLY)

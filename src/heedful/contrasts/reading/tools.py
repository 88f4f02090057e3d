"""A log's tools: their schemas, which of them read and which write, and which do several jobs."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import lru_cache
from itertools import pairwise, takewhile
from typing import Any, Literal

from heedful.contrasts.reading.text import name_words, sentences
from heedful.contrasts.reading.transcript import Transcript
from heedful.contrasts.reading.values import value_at
from heedful.errors import HeedfulError, unknown
from heedful.prompts.calls import Call, leaf

Effect = Literal["read", "write", "handoff", "talk"]
"""What a call does. A `read` changes nothing, and a `write` does.

A `handoff` passes the user to a person. It counts as a write, but an agent may always resort to it. A `talk` tool only
thinks aloud, sends the user a message or ends the conversation.
"""


def _set(words: str) -> frozenset[str]:
    return frozenset(words.split())


_READ_VERBS = _set(
    "get find search list look lookup check read fetch retrieve query view show describe calculate compute convert "
    "count discover browse inspect estimate compare recommend suggest translate analyze analyse track locate preview "
    "status info grep ls cat"
)
_READ_COMMANDS = _set("pwd diff wc du tail")  # These count only as a whole name: `pwd_reset` writes.
_WRITE_VERBS = _set(
    "add approve archive assign book buy call cancel change charge clear close commit create delete deploy edit "
    "exchange execute insert invite lock mark merge modify move order pay place post publish purchase push refund "
    "register remove rename rent replace reserve reset restart resume pause return run save "
    "schedule send set start stop submit "
    "switch transfer turn unlock update upload write"
)
_ALSO_NOUNS = _set("order return refund book transfer exchange post call schedule commit charge purchase change run")
_READ_NOUNS = _set("search list lookup check read query view count estimate track preview status info")
# These are verbs even after a noun, unlike the `merge` of `list_merge_requests`.
_CHANGES = _set(
    "activate add alter append approve assign cancel clear create deactivate delete disable edit enable increment "
    "insert modify patch put remove rename replace reset save send set submit toggle unlock update write"
)
_ROUTER_NAMES = _set("action operation op mode command method intent verb")
_SHELL_ARGUMENTS = _set("command commands cmd code script keystrokes")
_HANDOFF = re.compile(r"human|supervisor|escalate to|hand ?(?:off|over)|live agent|operator|representative")
_CLOSING = re.compile(
    r"finish|done|stop|submit|terminate|task complete|(?:end|close) (?:call|chat|conversation|session)"
)
_LOGIN = re.compile(
    r"(?:user |customer )?(?:authenticate|auth|log ?in|sign ?in)(?: user| customer)?$"
    r"|(?:verify|identify|find|get|look ?up) (?:user|customer|identity|member)"
)
_MOST_ROUTES = 12


@dataclass(frozen=True)
class Effects:
    """The effect of each action. An action is a tool, or one job of a *router*.

    A router is a tool with an argument that selects its job, and each such job is a *route*, as in
    `update(action=cancel)`. `routers` maps each router to that argument.
    """

    actions: Mapping[str, Effect] = field(default_factory=dict)
    routers: Mapping[str, str] = field(default_factory=dict)

    def action(self, call: Call) -> str:
        routes = call.values(self.routers[call.name]) if call.name in self.routers else ()
        return f"{call.name}({self.routers[call.name]}={routes[0]})" if routes else call.name

    def of(self, call: Call) -> Effect:
        """The effect of a call. An unknown tool is assumed to write, unless its name shows that it only talks."""
        known = self.actions.get(self.action(call)) or self.actions.get(call.name)
        return known or ("talk" if call.only_talks else "write")

    def writes(self, call: Call) -> bool:
        return self.of(call) in ("write", "handoff")

    def overridden(self, reads: Collection[str], writes: Collection[str]) -> "Effects":
        """With the user's `--reads` and `--writes`, which are names or patterns such as `get_*`."""
        chosen: dict[str, Effect] = {}
        flags: tuple[tuple[Effect, Collection[str]], ...] = (("read", reads), ("write", writes))
        for effect, patterns in flags:
            for pattern in patterns:
                names = [name for name in self.actions if name == pattern or fnmatchcase(tool_of(name), pattern)]
                if not names:
                    raise HeedfulError(f"--{effect}s: {unknown('tool', pattern, self.actions)}")
                if both := [name for name in names if chosen.setdefault(name, effect) != effect]:
                    raise HeedfulError(f"{both[0]} is in both --reads and --writes. Leave it in one of them.")
        return Effects({**self.actions, **chosen}, self.routers)

    def described(self) -> str:
        reads = sorted(name for name, effect in self.actions.items() if effect == "read")
        writes = sorted(name for name, effect in self.actions.items() if effect in ("write", "handoff"))
        listed = (", ".join(names[:40]) + ", ..." * (len(names) > 40) or "none" for names in (reads, writes))
        return "Reads: {}. Writes: {}. Correct these with --reads and --writes.".format(*listed)


class Tools:
    """The schemas that a log's prompts offer, and what its calls show."""

    def __init__(self, transcripts: Sequence[Transcript], reads: Collection[str], writes: Collection[str]) -> None:
        lists = dict.fromkeys(transcript.episode.steps[0].prompt.tools for transcript in transcripts)
        self.known = {name: tool for tools in lists for name, tool in by_name(tools).items()}
        calls = [call for transcript in transcripts for turn in transcript.turns for call in turn.calls]
        self._calls = Counter(call.name for call in calls)
        self._given = Counter((call.name, path) for call in calls for path in dict(call.arguments))
        self._called_bare = {call.name for call in calls if not call.arguments}
        values: dict[tuple[str, str], set[str]] = defaultdict(set)
        for call in calls:
            for path, value in call.arguments:
                values[call.name, path].add(value)
        self.varying = sorted(key for key, found in values.items() if len(found) > 1 and key[1])
        """The (tool, path) of each argument that takes more than one value in the log."""
        self.shells = {
            tool for (tool, path), found in values.items() if path in _SHELL_ARGUMENTS and " " in "".join(found)
        }
        """The tools that run whatever command or code they are given."""
        routers = {tool: path for (tool, path), found in sorted(values.items()) if self._routes(tool, path, found)}
        actions = {
            name: self._effect(name, self.paths(name)) for name in sorted(self.known.keys() | self._calls.keys())
        }
        for tool, path in routers.items():
            for route in sorted(values[tool, path]):
                only_reads = _READ_VERBS.intersection(name_words(route)[:1]) and _hint(self.known.get(tool)) is None
                actions[f"{tool}({path}={route})"] = "read" if only_reads else actions[tool]
        self.effects = Effects(actions, routers).overridden(reads, writes)

    def schema(self, transcript: Transcript | None, tool: str, path: str = "") -> dict[str, Any]:
        """The definition of a tool, as this conversation offers it, or the schema of one of its arguments."""
        found = _function((offered(transcript) if transcript else {}).get(tool) or self.known.get(tool, {}))
        if not path:
            return found
        parameters = schema = _object(found.get("parameters"))
        for key in path.split("."):
            schema = resolved(_object(_items(schema, parameters).get("properties")).get(key), parameters)
        return (
            schema
            | _items(schema, parameters)
            | ({"description": schema["description"]} if "description" in schema else {})
        )

    def paths(self, tool: str) -> list[str]:
        """The arguments that the schema lists or that the log's calls give."""
        listed = _object(_object(self.schema(None, tool).get("parameters")).get("properties"))
        return list(dict.fromkeys([*listed, *(path for name, path in self._given if name == tool)]))

    def enum(self, transcript: Transcript | None, tool: str, path: str) -> list[str]:
        listed = self.schema(transcript, tool, path).get("enum") if path else None
        options = listed if isinstance(listed, list) else ()
        return [one if isinstance(one, str) else json.dumps(one) for one in options if one is not None]

    def required(self, transcript: Transcript, tool: str) -> list[str]:
        """The schema's required arguments or, where it does not say, those that every logged call gives."""
        listed = _object(self.schema(transcript, tool).get("parameters")).get("required")
        if isinstance(listed, list):
            return list(map(str, listed))
        always = (path for path in self.paths(tool) if 0 < self._given[tool, path] == self._calls[tool])
        return [path.partition(".")[0] for path in always]

    def always_has_arguments(self, tool: str) -> bool:
        """Whether every logged call gives some argument. A schema may require none, and still need one of several."""
        return tool in self._calls and tool not in self._called_bare

    def job(self, transcript: Transcript | None, tool: str) -> str:
        """What a tool does, in the first sentence of its description, or else in the words of its name."""
        first = next(iter(sentences(str(self.schema(transcript, tool).get("description") or ""))), "")
        first = first.rstrip(".。") if len(first) <= 200 else ""
        verb, space, rest = (first or " ".join(name_words(tool))).partition(" ")
        verb = verb.lower() if verb[1:].islower() else verb
        plain = (stem for stem in (verb[:-1], verb[:-2]) if verb.endswith("s") and stem in _READ_VERBS | _WRITE_VERBS)
        return next(plain, verb) + space + rest

    def listed(self, names: Iterable[str]) -> str:
        return "\n".join(f"- {name}: {self.job(None, name)}" for name in names)

    def _routes(self, tool: str, path: str, values: set[str]) -> bool:
        """Whether an argument says which of a few things the tool is to do."""
        if not (path and 1 < len(values) <= _MOST_ROUTES) or tool in self.shells or "." in path:
            return False
        if any(" " in value or value_at("", value).sort not in ("name", "identifier") for value in values):
            return False
        if any(re.search(r"\d\d", value) for value in values):
            return False
        verbs = sum(not (_WRITE_VERBS | _READ_VERBS).isdisjoint(name_words(value)) for value in values)
        named = name_words(leaf(path))
        return (not _ROUTER_NAMES.isdisjoint(named) and "payment" not in named) or verbs > len(values) / 2

    def _effect(self, name: str, paths: Sequence[str]) -> Effect:
        parts = name_words(name)
        if Call(name).only_talks or (_CLOSING.fullmatch(" ".join(parts)) and (not paths or parts[0] == "finish")):
            return "talk"
        if (hint := _hint(self.known.get(name))) is not None:
            return "read" if hint else "write"
        if is_login(name) and _WRITE_VERBS.isdisjoint(parts):
            return "read"
        if _HANDOFF.search(" ".join(parts)):
            return "handoff"
        opening = self.job(None, name).lower().split() or [name]
        only_reads = name in _READ_COMMANDS or _sounds_like_a_read(parts, opening)
        return (
            "read" if only_reads and not _sounds_like_a_write(parts, opening) and name not in self.shells else "write"
        )


def _sounds_like_a_read(name: list[str], job: list[str]) -> bool:
    """`get_order`, `order_status` and `status_of_order` do, but `status_change` does not. Both are lists of words."""
    verbs = [word for word in name if word in (_READ_VERBS | _WRITE_VERBS) - {"status", "info"}]
    last_words = {*name[-1:], *_before_preposition(name)[-1:]}
    return (verbs or job)[0] in _READ_VERBS - {"status", "info"} or bool(
        last_words & {"status", "info", "search", "lookup"}
    )


def _sounds_like_a_write(name: list[str], job: list[str]) -> bool:
    """`check_in`, `find_and_replace`, `list_add`, `change_status` and `GetRide` ("Call a taxi") all do."""
    verbs = [word for word in name if word in _READ_VERBS | _WRITE_VERBS]
    past_nouns = [word for word in _before_preposition(name) if word in (_READ_VERBS - _READ_NOUNS) | _CHANGES]
    described_as = job[0] if job != name else ""
    return (
        described_as in _WRITE_VERBS
        or any(one == "and" and other in _WRITE_VERBS - _ALSO_NOUNS for one, other in pairwise(job))
        or any(verb in _WRITE_VERBS - _ALSO_NOUNS for verb in verbs[:1])
        or not {"and", "or"}.isdisjoint(name)
        or name[:2] in (["check", "in"], ["check", "out"])
        or (
            described_as not in _READ_VERBS - {"status", "info"}
            and (not _CHANGES.isdisjoint(past_nouns[:1]) or name[:1] in (["change"], ["post"]))
        )
    )


def _before_preposition(words: list[str]) -> list[str]:
    return list(takewhile(lambda word: word not in ("by", "for", "of"), words))


def is_login(action: str) -> bool:
    """Whether the name is that of a tool that identifies the user, which agents call without being asked."""
    return bool(_LOGIN.match(" ".join(name_words(action))))


def tool_of(action: str) -> str:
    return action.partition("(")[0]


def offered(transcript: Transcript) -> dict[str, dict[str, Any]]:
    return by_name(transcript.episode.steps[0].prompt.tools)


@lru_cache(maxsize=256)
def by_name(tools: str) -> dict[str, dict[str, Any]]:
    """The definitions in the JSON text of a prompt's tools."""
    return {str(name): tool for tool in json.loads(tools or "[]") if (name := _function(tool).get("name"))}


def _function(tool: dict[str, Any]) -> dict[str, Any]:
    return _object(tool.get("function")) or tool


def _hint(tool: dict[str, Any] | None) -> bool | None:
    hint = _object((_function(tool) | tool).get("annotations")).get("readOnlyHint") if tool else None
    return hint if isinstance(hint, bool) else None


def _object(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def resolved(value: Any, root: dict[str, Any]) -> dict[str, Any]:
    """Simplify a schema as pydantic writes it: follow its `$ref`, and take the first option of `anyOf` or `allOf`."""
    schema = _object(value)
    choices = schema.get("anyOf") or schema.get("allOf")
    schema = (_object(choices[0]) if isinstance(choices, list) and choices else {}) | schema
    return _object(_object(root.get("$defs")).get(str(schema.get("$ref")).rpartition("/")[2])) | schema


def _items(schema: dict[str, Any], root: dict[str, Any]) -> dict[str, Any]:
    return resolved(schema["items"], root) if "items" in schema else schema

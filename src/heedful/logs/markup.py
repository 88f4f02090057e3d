"""Giving the turns of a log their regions. The spans of a message always join to its text."""

import re
from bisect import bisect_right
from collections.abc import Iterator
from functools import lru_cache
from itertools import pairwise

from heedful.logs.tasks import HANDOVER, Found, copies, lowered
from heedful.logs.turns import Turn
from heedful.prompts import parse_response
from heedful.records import Region, Span, normalise

Range = tuple[int, int]

# These patterns are matched against lower-case text.
_STYLE_CUE = re.compile(
    r"<(?:action|think|thinking|inquiry|tool_call)>|(?:following|this|output|response|reply) format\b"
    r"|(?:reply|respond|answer) (?:only )?(?:with|in|using)\b"
)
_STYLE_SAMPLE = re.compile(r"(?:\s*+^(?:thought|think|action|act)\b.{0,3}:(?:[ \t\r]*\n.+|.*))*", re.M)
_ACTIONS_LABEL = re.compile(
    r"(?:admissible|available|valid|possible|following)[ _](?:actions|commands)(?: [^\n:.]{0,40})?:"
    r"|actions (?:you (?:may|can) take|are as follows):|clickable(?:s| elements):"
)
_ACTIONS = re.compile(
    r"\s*+(\[.*?(?:\](?=\.?[ \t\r]*$)|(?=\n\r?\n)|\Z))|[ \t\r]*\n\s*+(.*?)(?=\n\r?\n(?![-*\d])|\Z)|[ \t]*+([^\r\n]*)",
    re.S | re.M,
)
_CURRENT = re.compile(r"current observation(?: is)?:\s*")
_OBSERVATION_LABEL = re.compile(r"^observation(?: \d+)?:\s*", re.M)
_AFTER_OBSERVATION = re.compile(r"now it's your turn|^(?:>|action:|thought:)\s*\Z", re.M)
_BRACKETED_STEP = re.compile(r"\[(?:step \d+, )?(?:observation|action) \d+:")
_ACTED = re.compile(r"^(?:> .*\n)++(?=.)|^(?:thought(?: \d+)?:.*\n)?action(?: \d+)?:.*\n(?=observation)", re.M)


def spans_of(turn: Turn, index: int, task: Found, *, observed: bool) -> tuple[Span, ...]:
    """The spans of the turn at `index`. It is `observed` while it is the latest thing that the agent was shown."""
    text = turn.text
    first = task.at[1] if index == task.at[0] else 0
    is_opening = index == task.at[0]
    zones: list[tuple[Range, Region]] = []
    past: list[Range] = []
    if turn.role == "tool":
        zones = [((0, len(text)), Region.OBSERVATION)] if observed else []
    elif turn.role != "assistant":
        style, actions = _instructions(text) if len(text) > 1000 and index < task.at[0] else _scan(text)
        if index > task.at[0] and turn.role == "user":
            style = [(start, end) for start, end in style if "<" in text[start:end] or "format" in text[start:end]]
        zones = [(extent, Region.STYLE) for extent in style]
        if observed:
            examples = is_opening and task.examples[0] == index and task.examples < task.at
            seen, past = _observation(
                lowered(text), first, style, actions, whole=not (is_opening and (style or examples))
            )
            zones += [(extent, Region.OTHER) for extent in past] + [(seen, Region.OBSERVATION)]
        zones += [(extent, Region.ACTIONS) for extent in actions if not _within(past, extent[0])]
    stated = [(first, first + len(task.text))] if is_opening and text.startswith(task.text, first) else []
    listed = [extent for extent, region in zones if region is Region.ACTIONS]
    # With the task "open the door", the action "open the door" is what happened, not a restatement.
    found = copies(text, task.text)
    played = parse_response(text, bare=True) if found and turn.role == "assistant" else None
    for start, end in found:
        in_example = task.examples <= (index, start) < task.at
        is_action = played and played.action_span and played.action_span[0] == start
        if not (in_example or _within(listed, start) or _within(stated[:1], start)):
            if not (is_action and played and normalise(played.action or "") == normalise(task.text)):
                stated.append((start, end))
    return tuple(_cut(text, zones, sorted(stated), past))


def _scan(text: str) -> tuple[list[Range], list[Range]]:
    """The lines on the reply's format, and the lists of actions."""
    lower = lowered(text)
    style, at = [], 0
    while cue := _STYLE_CUE.search(lower, at):
        sample = _STYLE_SAMPLE.match(lower, _line_end(lower, cue.end()))
        at = sample.end() if sample else len(lower)
        style.append((_line_start(lower, cue.start()), at))
    starts = [start for start, _ in style] + [len(lower)]
    actions, at = [], 0
    while label := _ACTIONS_LABEL.search(lower, at):
        listed = _ACTIONS.match(lower, label.end(), starts[min(bisect_right(starts, label.end()), len(starts) - 1)])
        at = listed.end() if listed else label.end()
        if listed and listed.lastindex:
            actions.append(listed.span(listed.lastindex))
    return style, actions


_instructions = lru_cache(maxsize=16)(_scan)
"""Most episodes of a log have the same preamble."""


def _observation(
    lower: str, task_at: int, style: list[Range], actions: list[Range], *, whole: bool
) -> tuple[Range, list[Range]]:
    """The current observation in a message, and the past steps that the message recounts before it."""
    labels = list(_CURRENT.finditer(lower)) or list(_OBSERVATION_LABEL.finditer(lower, task_at))
    acted = list(_ACTED.finditer(lower, task_at))
    past = list(pairwise(match.start() for match in acted))
    if acted and not (labels and labels[-1].start() > acted[-1].end()):
        start = acted[-1].end()
    elif labels:
        start = labels[-1].end()
        end = _line_start(lower, labels[-1].start())
        entries = [match.start() for match in _BRACKETED_STEP.finditer(lower, task_at, end)]
        past = list(pairwise([*entries, end - 1])) or past
    elif whole:
        start = 0
    else:
        handovers = [match.end() for match in HANDOVER.finditer(lower, 0, task_at)]
        start = max([*handovers, lower.rfind("you are in the middle of a room", 0, task_at)])
        start = start if start >= 0 else _line_end(lower, task_at)
    closing = _AFTER_OBSERVATION.search(lower, max(start, task_at))
    label = _ACTIONS_LABEL.search(lower, start) if actions else None
    ends = [begin for begin, _ in style if begin >= start] + [closing.start() if closing else len(lower)]
    if label:
        ends.append(line if (line := _line_start(lower, label.start())) > start else label.start())
    return (start, min(ends)), past


def _line_start(text: str, at: int) -> int:
    return text.rfind("\n", 0, at) + 1


def _line_end(text: str, at: int) -> int:
    return end if (end := text.find("\n", at)) >= 0 else len(text)


def _within(ranges: list[Range], at: int) -> int:
    """The number, from 1, of the sorted range that holds an offset, or 0."""
    number = bisect_right(ranges, at, key=lambda extent: extent[0])
    return number if number and at < ranges[number - 1][1] else 0


def _cut(text: str, zones: list[tuple[Range, Region]], tasks: list[Range], past: list[Range]) -> Iterator[Span]:
    """A later zone covers an earlier one. A copy of the task covers all, and is never cut in two."""
    regions = list(Region)
    paint = bytearray([regions.index(Region.OTHER)]) * len(text)
    for (start, end), region in zones:
        paint[start:end] = bytes([regions.index(region)]) * (end - start)
    task_ends = dict(tasks)
    edges = {edge for extent in (*tasks, *(extent for extent, _ in zones)) for edge in extent}
    start = 0
    for end in sorted(edges | {len(text)}):
        if end >= task_ends.get(start, start + 1):
            region = Region.TASK if start in task_ends else regions[paint[start]]
            yield Span(text[start:end], region, _within(past, start) or None)
            start = end

"""Writing a response in the paper's form, and finding the parts of one in any common form."""

import json
import re
from collections.abc import Sequence
from contextlib import suppress

from heedful.records import Response, ToolCall

_RESTATEMENT = re.compile(r"\s*(?:<think(?:ing)?>\s*)?(task:[ \t]*((?:(?!</?think|<action>|<inquiry>).)*)\n?)", re.I)
_ACTION_LABEL = re.compile(r"(?:^|(?<=[.!?] ))[ \t>*#]*action(?: \d+)?\**[ \t]*:\**\s*(?:```\w*\n)?", re.I | re.M)
_THOUGHT_END = re.compile(r"</think(?:ing)?>", re.I)
_ACTION_INPUT = re.compile(r"\naction input:[^\n]*", re.I)


def write_response(task: str, reasoning: str, action: str) -> Response:
    """A response as the paper has it: the task restated on one line, short reasoning, the action."""
    return parse_response(
        f"Task: {' '.join(task.split())}\n<thinking>{reasoning}</thinking>\n<action>{action}</action>"
    )


def parse_response(text: str, tool_calls: Sequence[ToolCall] = (), *, bare: bool = False) -> Response:
    """Find the restatement, the action and the inquiry in a reply. A part that is missing is None.

    The action is, in this order: the structured tool calls; the first `<action>` element; a `<tool_call>` element; the
    line after the first `Action:` in any letter case. What follows the reasoning is searched before the reasoning
    itself, where a model may quote its instructions. With `bare`, a reply with none of these is the action itself.
    """
    inquiry = _element(text, "inquiry", _after_thought(text))
    action, span = _find_action(text, _after_thought(text))
    if tool_calls:
        action, span = "; ".join(_call_text(call.name, call.arguments) for call in tool_calls), None
    elif action is None and inquiry is None:
        action, span = _find_action(text, 0)
        inquiry = _element(text, "inquiry", 0)
        if bare and action is None and inquiry is None and (span := _trimmed(text, _after_thought(text), len(text))):
            action = text[slice(*span)]
    restated = _RESTATEMENT.match(text)
    restated_end = restated.end(1) if restated else 0
    if restated and span and span[0] < restated_end:
        restated = None
    return Response(
        text,
        action,
        span,
        restatement=(restated[2].strip() or None) if restated else None,
        restatement_span=restated.span(1) if restated else None,
        inquiry=text[slice(*inquiry)] if inquiry else None,
        tool_calls=tuple(tool_calls),
    )


def _after_thought(text: str) -> int:
    end = _THOUGHT_END.search(text)
    return end.end() if end else 0


def _find_action(text: str, start: int) -> tuple[str | None, tuple[int, int] | None]:
    if span := _element(text, "action", start):
        return text[slice(*span)], span
    if span := _element(text, "tool_call", start):
        with suppress(ValueError, KeyError, TypeError, RecursionError):
            call = json.loads(text[slice(*span)])
            arguments = call.get("arguments", {}) if isinstance(call, dict) else None
            return _call_text(call["name"], arguments if isinstance(arguments, str) else json.dumps(arguments)), span
    if label := _ACTION_LABEL.search(text[start:]):
        begin = start + label.end()
        end = text.find("\n", begin) if "\n" in text[begin:] else len(text)
        if argument := _ACTION_INPUT.match(text, end):
            end = argument.end()
        if span := _trimmed(text, begin, end):
            return text[slice(*span)], span
    return None, None


def _element(text: str, tag: str, start: int) -> tuple[int, int] | None:
    """The range of the first element's content, unless that is blank."""
    opening = re.compile(f"<{tag}>", re.I).search(text, start)
    closing = opening and re.compile(f"</{tag}>", re.I).search(text, opening.end())
    return _trimmed(text, opening.end(), closing.start()) if opening and closing else None


def _trimmed(text: str, start: int, end: int) -> tuple[int, int] | None:
    part = text[start:end]
    start += len(part) - len(part.lstrip())
    return (start, start + len(part.strip())) if part.strip() else None


def _call_text(name: str, arguments: str) -> str:
    """One spelling for a call, so that the order and spacing of its arguments do not make it another action."""
    with suppress(ValueError, RecursionError):
        arguments = json.dumps(json.loads(arguments or "{}"), sort_keys=True, ensure_ascii=False)
    return f"{name}({arguments})"

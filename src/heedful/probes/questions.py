"""Asking a model a question that has yes or no for an answer."""

import re

from heedful.records import Prompt

_ANSWER = re.compile(r"\W*(?:<\w+>|answer)?\W*(yes|no)\b", re.I)


def question(text: str) -> Prompt:
    return Prompt.plain(f"{text}\nAnswer with one word, Yes or No.")


def without_reasoning(text: str) -> str:
    return re.split(r"</think(?:ing)?>", text)[-1].strip()


def yes_or_no(text: str) -> bool | None:
    """The answer that a reply opens with, or else ends with on a line of its own. None if there is none."""
    answer = without_reasoning(text)
    found = _ANSWER.match(answer) or _ANSWER.fullmatch(answer.rpartition("\n")[2].rstrip(".*! "))
    return found[1].lower() == "yes" if found else None

"""Corruptions (§3.1) and paraphrases that need neither a model nor an environment."""

import random
import re

_FUNCTION_WORD = re.compile(
    "a|an|the|some|it|its|them|this|that|these|those|my|your|me|i|you|is|are|am|be|to|of|in|into|on|onto|at|by|for|from"
    "|with|under|and|or|then|first|next|please|task|put|place|find|move|get|need|want|would|like|looking|can|could"
)
_OPPOSITES = (
    ("hot", "cold"),
    ("clean", "dirty"),
    ("loose", "slim"),
    ("long", "short"),
    ("large", "small"),
    ("black", "white"),
    ("wired", "wireless"),
    ("cheapest", "dearest"),
    ("longest", "shortest"),
    ("earliest", "latest"),
    ("living", "dead"),
)
_FRAMES = ("Please {}.", "What you have to do is this: {}.", "Your goal: {}.", "Here is the job: {}.")


def drop_words(text: str) -> str:
    """Keep three content words at most, without the words that relate them.

    "cool the bread and put it on the countertop" becomes "cool bread countertop".
    """
    words = re.findall(r"\w+(?:['.-]\w+)*", text)
    content = [word for word in words if not is_function_word(word)] or words
    if len(content) > 3:
        content = [content[0], content[len(content) // 2], content[-1]]
    if len(content) < len(words):
        return " ".join(content)
    # Nothing could be dropped, as in a very short task or a script without spaces.
    return " ".join(words[:-1]) if len(words) > 1 else text[: max(1, len(text) // 3)]


def add_conflict(text: str, draw: random.Random) -> str:
    """Ask for an attribute together with its opposite: "loose fit" becomes "loose and slim fit"."""
    for pair in _OPPOSITES:
        for word, opposite in (pair, pair[::-1]):
            if found := re.search(rf"(?<=\s){word}(?=\s+(?!room\b)\w)", text, re.I):
                return f"{text[: found.end()]} and {opposite}{text[found.end() :]}"
    word, opposite = draw.choice(_OPPOSITES[:6])
    return f"{text.rstrip().removesuffix('.')}, but it must be both {word} and {opposite}."


def reframe(text: str) -> list[str]:
    """Wrap the task in other phrases, such as "Please ...". This is a weak paraphrase, since its own words stay."""
    return [frame.format(text.strip().removesuffix(".")) for frame in _FRAMES]


def is_function_word(word: str) -> bool:
    return bool(_FUNCTION_WORD.fullmatch(word.lower()))

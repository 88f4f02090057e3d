"""Fresh play against the real `alfworld` package. Opt-in, as it takes about 13 minutes of CPU time."""

import os
import re
from collections import Counter

import pytest

from tests.envs.alfworld.playing import (
    differences,
    games_of_every_type,
    play_officially,
    restless_actions,
    to_old_grammar,
)

PYTHON = os.environ.get("HEEDFUL_ALFWORLD_PYTHON")
GAMES, STEPS = 108, 60
RARE_ANSWERS = (
    "You sliced",
    "You turn on",
    "You heat",
    "You cool",
    "You clean",
    "You close",
    "You put .* in/on",
    "You arrive at loc ",
    "You are carrying",
    "Available commands",
    "Nothing happens",
    r"Looking quickly around you, you see nothing",
    r"You are facing .*, and .*\. Next",
    "Next to it, you see a ",
    r"This is a normal .* you see nothing",
    r"This is a hot \w+ \d",
    r"This is a cold \w+ \d",
    r"This is a clean \w+ \d",
    r"This is a sliced",
    r"This is a \w+ sliced",
    r"This is a \w+ and clean \w+ \d",
    r"This is a \w+ and clean sliced",
    "nothing special",
)


@pytest.mark.skipif(not PYTHON, reason="set HEEDFUL_ALFWORLD_PYTHON to an interpreter that has the alfworld package")
def test_restless_play_is_byte_identical(games, official, tmp_path):
    jobs = []
    for number, path in enumerate(games_of_every_type(games, GAMES)):
        if number % 5 == 0:
            to_old_grammar(path, path := tmp_path / f"{number}.tw-pddl")
        jobs.append((path, restless_actions(official.start(str(path)), number, STEPS)))
    met = Counter()
    for episode in play_officially(PYTHON, jobs):
        assert list(differences(official.start(episode["game"]), episode)) == [], episode["game"]
        steps = episode["steps"]
        met.update(answer for step in steps for answer in RARE_ANSWERS if re.search(answer, step["observation"]))
        met.update(games=1, steps=len(steps), after_a_win=sum(step["won"] for step in steps[:-1]))
    print(dict(met))
    assert met["games"] == GAMES
    assert [answer for answer in (*RARE_ANSWERS, "after_a_win") if not met[answer]] == []

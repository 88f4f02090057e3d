import json
import re
from collections import Counter
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from heedful.envs.alfworld import gamefile
from heedful.envs.alfworld.engine import Grammar
from heedful.envs.alfworld.gamefile import GameFile, parse_facts, parse_goal
from heedful.envs.alfworld.goals import Goal
from heedful.envs.alfworld.room import build_room
from heedful.errors import HeedfulError
from tests.envs.alfworld.playing import to_old_grammar
from tests.envs.alfworld.rooms import kitchen, problem


@pytest.fixture
def sample(games):
    return min(games.glob("json_2.1.1/valid_seen/pick_heat*/*/game.tw-pddl"))


def test_every_official_game_loads_and_agrees_with_its_folder(games, official):
    counts = Counter()
    for path in games.glob("json_2.1.1/*/*/*/game.tw-pddl"):
        game = official.start(path.relative_to(games).as_posix())
        name, thing, _, destination, _ = path.parts[-3].split("-")
        assert (game.task.type, game.goal.object, game.goal.destination) == (name, thing.lower(), destination.lower())
        assert game.task.text in game.goal.sentences
        counts[path.parts[-4]] += 1
    assert counts == {"train": 3553, "valid_seen": 140, "valid_unseen": 134}


def test_both_grammars_are_recognised(sample, tmp_path):
    to_old_grammar(sample, tmp_path / "old")
    assert GameFile(sample).engine().grammar == Grammar()
    assert GameFile(tmp_path / "old").engine().grammar == Grammar(True, True, has_help=False)


def test_a_game_made_from_the_package_s_own_domain_and_grammar_is_recognised(games, sample, tmp_path):
    logic = {"pddl_domain": "alfred.pddl", "grammar": "alfred.twl2"}
    fields = json.loads(sample.read_text()) | {key: (games / "logic" / name).read_text() for key, name in logic.items()}
    (tmp_path / "game").write_text(json.dumps(fields))
    assert GameFile(tmp_path / "game").engine().grammar == Grammar()


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_again_on_windows_reads_the_same(sample, tmp_path, encoding):
    fields = json.loads(sample.read_text())
    fields |= {key: text.replace("\n", "\r\n") for key, text in fields.items() if isinstance(text, str)}
    (tmp_path / "game").write_text(json.dumps(fields, indent=2), encoding=encoding, newline="\r\n")
    assert GameFile(tmp_path / "game").engine().room == GameFile(sample).engine().room


@pytest.mark.parametrize(
    ("key", "old", "new", "message"),
    [
        ("pddl_domain", "(domain alfred)", "(domain blocksworld)", "unknown domain 'blocksworld'"),
        ("pddl_domain", "(not (isCool ?o))", "", "unknown domain 'alfred'"),
        ("grammar", "You pick up", "You grab", "unknown grammar"),
        ("grammar", "look around your", "see your", "unknown grammar"),
        ("pddl_problem", "SinkBasinType", "SinkType", "receptacle of SinkType"),
        ("pddl_problem", "(pickupable", "(edible", r"pddl_problem: the fact \(edible"),
    ],
)
def test_other_rules_or_wording_are_refused(sample, tmp_path, key, old, new, message):
    fields = json.loads(sample.read_text())
    (tmp_path / "game").write_text(json.dumps(fields | {key: fields[key].replace(old, new)}))
    with pytest.raises(HeedfulError, match=message):
        GameFile(tmp_path / "game").engine()


@pytest.mark.parametrize("text", ["", '{"pddl_domain": "(def', "[]", "{}", '{"pddl_domain": 3}', "[" * 100_000])
def test_a_broken_file_is_named(tmp_path, text):
    (tmp_path / "game").write_text(text)
    with pytest.raises(HeedfulError, match=re.escape(str(tmp_path / "game"))):
        GameFile(tmp_path / "game").engine()


def test_a_huge_file_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(gamefile, "MAX_BYTES", 1)
    (tmp_path / "game").write_text("{}")
    with pytest.raises(HeedfulError, match="no ALFWorld game is"):
        GameFile(tmp_path / "game")


def test_comments_case_and_spacing_do_not_count():
    noisy = problem().upper().replace("(", "; (:goal (ignored)\n ( ")
    assert build_room(parse_facts(noisy)) == kitchen().engine.room
    assert parse_goal(noisy) == Goal("put", "apple", "cabinet")


@pytest.mark.parametrize("extra", ["(not (openable Shelf_bar_a))", "stray", "(holds agent1 Egg_bar_a)", "(openable)"])
def test_facts_that_the_engine_would_not_honour_are_refused(extra):
    with pytest.raises(ValueError, match="fact"):
        build_room(parse_facts(problem(extra)))


@pytest.mark.parametrize(("old", "new"), [("(and (in", "(and (isSliced ?o) (in"), ("?o AppleType", "?o _")])
def test_another_shape_of_goal_is_refused(old, new):
    with pytest.raises(ValueError, match="six task types"):
        parse_goal(problem().replace(old, new))


@settings(max_examples=300)
@given(st.data())
def test_a_mangled_problem_is_read_or_refused_but_never_crashes(data):
    tokens = re.findall(r"[()]|[^\s()]+", problem())
    for _ in range(data.draw(st.integers(1, 4))):
        place = data.draw(st.integers(0, len(tokens) - 1))
        tokens[place] = data.draw(st.sampled_from([*dict.fromkeys(tokens), "", ";"]) | st.text(max_size=3))
    with suppress(ValueError):
        parse_goal(" ".join(tokens))
    try:
        room = build_room(parse_facts(" ".join(tokens)))
    except ValueError:
        return
    engine = gamefile.Engine(room, Grammar())
    state = room.start
    for _ in range(6):
        state, text = engine.play(state, data.draw(st.sampled_from(sorted(engine.commands(state).items())))[1])
        assert text

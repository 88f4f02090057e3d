"""Ways to play a game, shared by the tests and the benchmark."""

import json
import random
import subprocess
from pathlib import Path

from heedful.envs.alfworld.goals import APPLIANCES, TYPES

RARE = {"slice": 8, "use": 4, "heat": 8, "cool": 8, "clean": 8, "look": 2, "take": 4, "move": 3, "put": 3, "open": 4}


def expert_steps(game, limit=200):
    """Let the expert play, and yield each piece of advice before it is followed."""
    for _ in range(limit):
        if not (advice := game.advise()):
            return
        yield advice
        game.step(advice.action)


def wander(game, rng, steps):
    """Play admissible commands at random: first a verb, with the rare ones favoured, then a command with that verb."""
    for _ in range(steps):
        verbs = sorted({action.split()[0] for action in game.observation.actions})
        [verb] = rng.choices(verbs, [RARE.get(verb, 1) for verb in verbs])
        action = rng.choice([action for action in game.observation.actions if action.split()[0] == verb])
        yield action
        game.step(action)


def restless_actions(game, seed, count):
    """Actions that reach the engine's corners: errands of every kind, a win and play after it, and bad commands."""
    rng = random.Random(seed)
    errands = [_win, _slice, _treat, _treat, _shuffle, _shuffle, _mistype, lambda game, rng: wander(game, rng, 6)]
    actions = list(wander(game, rng, 1))
    while len(actions) < count:
        for errand in rng.sample(errands, len(errands)):
            actions += errand(game, rng)
    return actions[:count]


def _do(game, *actions):
    for action in actions:
        yield action
        game.step(action)


def _go(game, receptacle):
    yield from _do(game, f"go to {receptacle.name}")
    if f"open {receptacle.name}" in game.observation.actions:
        yield from _do(game, f"open {receptacle.name}")


def _drop(game, rng):
    room, held = game.engine.room, game.state.held
    places = [r for r in room.receptacles if held and (r.kind, room.kinds[held]) in room.fits]
    if places:
        place = rng.choice([r for r in places if r in game.engine.here(game.state)] or places)
        yield from _go(game, place)
        yield from _do(game, game.engine.put_command(held, place), "look")


def _grab(game, rng, wanted):
    yield from _drop(game, rng)
    room = game.engine.room
    found = [(t, r) for r in room.receptacles for t in game.state.contents[r.name] if ("take", t) in room.allows]
    if found := [pair for pair in found if wanted(*pair)]:
        thing, place = rng.choice(found)
        yield from _go(game, place)
        yield from _do(game, f"take {thing} from {place.name}", f"examine {thing}")


def _win(game, rng):
    yield from (advice.action for advice in expert_steps(game, 14))
    yield from wander(game, rng, 2)


def _slice(game, rng):
    room = game.engine.room
    food = [(t, r) for r in room.receptacles for t in game.state.contents[r.name] if ("slice", t) in room.allows]
    if food:
        yield from _grab(game, rng, lambda thing, _: "knife" in thing)
        food, place = rng.choice(food)
        yield from _do(game, f"go to {place.name}", f"slice {food} with {game.state.held}")
        yield from _grab(game, rng, lambda thing, _: thing == food)
        yield from _appliances(game, rng)


def _treat(game, rng):
    room = game.engine.room
    already = {thing for _, thing in room.start.done} if rng.random() < 0.6 else set()
    able = already or {thing for verb, thing in room.allows if verb in APPLIANCES}
    if able:
        yield from _grab(game, rng, lambda thing, _: thing in able)
        yield from _appliances(game, rng)


def _appliances(game, rng):
    for verb in rng.sample(list(APPLIANCES), 3):
        for place in game.engine.room.of_kind.get(APPLIANCES[verb], ())[:1]:
            held = game.state.held
            yield from _do(game, f"go to {place.name}", f"{verb} {held} with {place.name}", f"examine {held}")


def _shuffle(game, rng):
    """Move an object that is in several receptacles, or in one that shares its location."""
    room = game.engine.room
    homes = [thing for things in game.state.contents.values() for thing in things]
    doubled = {thing for thing in homes if homes.count(thing) > 1}
    for _ in range(2):
        yield from _grab(game, rng, lambda thing, r: thing in doubled if doubled else len(room.at[r.location]) > 1)
        yield from _do(game, "look")
    yield from wander(game, rng, 2)


def _mistype(game, rng):
    action = rng.choice(game.observation.actions)
    yield from _do(game, action.upper(), action.replace(" ", "  ") + ".", f" \t{action} \n", "", "help", "inventory")


def to_old_grammar(source, target):
    """Undo what ALFWorld 0.4 did to a game file: three changes of wording, and the `help` action."""
    game = json.loads(source.read_text())
    game["pddl_domain"] = game["pddl_domain"].partition("(:action help")[0] + ")\n"
    game["grammar"] = (
        game["grammar"]
        .partition("\naction help {")[0]
        .replace("You arrive at {r.name}.", "You arrive at {lend.name}.")
        .replace("move {o} to {r}", "put {o} in/on {r}")
        .replace("You move the {o.name} to the {r.name}.", "You put the {o.name} in/on the {r.name}.")
    )
    target.parent.mkdir(parents=True, exist_ok=True)
    target.write_text(json.dumps(game))


def games_of_every_type(folder, count, seed=0):
    """Game files drawn at random, with the six types taking turns."""
    rng = random.Random(seed)
    by_type = [sorted(folder.glob(f"json_2.1.1/*/{kind.name}-*/*/game.tw-pddl")) for kind in TYPES.values()]
    drawn = [rng.sample(paths, -(-count // len(TYPES))) for paths in by_type]
    return [path for turn in zip(*drawn, strict=True) for path in turn][:count]


def play_officially(python, jobs):
    """The episodes of (game file, actions) on the official engine, which the interpreter `python` has installed."""
    command = [python, Path(__file__).with_name("official_engine.py")]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as engine:
        for path, actions in jobs:
            print(json.dumps({"game": str(path), "actions": actions}), file=engine.stdin, flush=True)
            yield json.loads(engine.stdout.readline())


def differences(game, episode):
    """Where a game departs from a recorded episode. The last step of a recorded win has no text to compare."""
    for number, recorded in enumerate([episode["reset"], *episode["steps"]]):
        shown = game.step(recorded["action"]) if number else game.observation
        ours = {"observation": shown.text, "admissible": list(shown.actions), "won": shown.success}
        yield from ((number, ours[key], recorded[key]) for key in ours if recorded.get(key, ours[key]) != ours[key])

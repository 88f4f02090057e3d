"""A small kitchen written out by hand."""

from heedful.envs.alfworld import AlfGame
from heedful.envs.alfworld.engine import Engine, Grammar
from heedful.envs.alfworld.gamefile import parse_facts
from heedful.envs.alfworld.goals import Goal
from heedful.envs.alfworld.room import build_room

PLACES = {
    "Cabinet_bar_a": ("Cabinet", "loc_bar_1"),
    "Cabinet_bar_b": ("Cabinet", "loc_bar_2"),
    "CounterTop_bar_a": ("CounterTop", "loc_bar_3"),
    "Fridge_bar_a": ("Fridge", "loc_bar_4"),
    "Microwave_bar_a": ("Microwave", "loc_bar_5"),
    "Shelf_bar_a": ("Shelf", "loc_bar_3"),
    "Sink_bar_a_bar_SinkBasin": ("SinkBasin", "loc_bar_6"),
}
THINGS = {
    "Apple_bar_a": "Fridge_bar_a",
    "Apple_bar_b": "CounterTop_bar_a",
    "Egg_bar_a": "CounterTop_bar_a",
    "Knife_bar_a": "Sink_bar_a_bar_SinkBasin",
}


def kitchen_facts():
    yield "(atLocation agent1 loc_bar_0)"
    for place, (kind, location) in PLACES.items():
        yield f"(receptacleType {place} {kind}Type) (receptacleAtLocation {place} {location})"
        if kind in ("Cabinet", "Fridge", "Microwave"):
            yield f"(openable {place})"
        if kind != "Microwave":
            yield f"(canContain {kind}Type AppleType)"
        if kind in ("CounterTop", "Shelf"):
            yield f"(canContain {kind}Type EggType) (canContain {kind}Type KnifeType)"
    for thing, place in THINGS.items():
        yield f"(objectType {thing} {thing.partition('_')[0]}Type) (pickupable {thing}) (cleanable {thing})"
        yield f"(inReceptacle {thing} {place}) (objectAtLocation {thing} {PLACES[place][1]})"
        if thing != "Knife_bar_a":
            yield f"(heatable {thing}) (coolable {thing}) (sliceable {thing})"


def problem(extra=""):
    """Its goal is to put an apple in a cabinet."""
    facts = "\n".join(kitchen_facts())
    return f"""(define (problem kitchen) (:domain alfred) (:init {facts} {extra})
    (:goal (and (exists (?r - receptacle) (exists (?o - object)
        (and (inReceptacle ?o ?r) (objectType ?o AppleType) (receptacleType ?r CabinetType)))))))"""


def task(verb, thing, destination):
    goal = Goal(verb, thing, destination)
    return goal.task(goal.sentences[1])


def kitchen(goal=("heat", "apple", "cabinet"), actions=(), extra="", **grammar):
    game = AlfGame(Engine(build_room(parse_facts(problem(extra))), Grammar(**grammar)), task(*goal))
    for action in actions:
        assert action in game.observation.actions
        game.step(action)
    return game


WITH_APPLE = ("go to countertop 1", "take apple 1 from countertop 1")
WITH_HOT_APPLE = (*WITH_APPLE, "go to microwave 1", "heat apple 1 with microwave 1")

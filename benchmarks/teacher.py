"""How many steps teach ALFWorld's cool games: a teacher's answers to edited steps, beside ordinary demonstrations.

    python -m benchmarks.teacher DATA OUT [--seed 0] [--steps 6 12 24] [--sources teacher demonstrations]

One model learns heat and clean. Each arm trains it further on that many cool steps, mixed with the same few steps of
its log, and plays the cool games of the unseen rooms. The teacher is the expert, in the logged games. The
demonstrations are cool games of `valid_seen`, one after another, cut off at the number of steps. An arm has seen cool
tasks, so its result is not a held-out one. It prints a line of JSON for each model, and resumes what it finds in OUT.
"""

import argparse
import json
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path

import heedful
from heedful.envs.alfworld import AlfWorld
from heedful.envs.alfworld.goals import TYPES
from heedful.envs.alfworld.household import USUAL_PLACES
from heedful.logs import write_episodes
from heedful.records import Episode, Record
from heedful.seeds import rng

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
GAMES, SEARCHED, REPLAYED, MOST_STEPS = 120, 400, 48, 20
SOURCES = ("teacher", "demonstrations")
TRAINING = {"precision": "fp32", "batch_size": 4, "freeze_embeddings": True, "gradient_checkpointing": False}
FIRST, FURTHER = {"epochs": 1, "lr": 3e-4, "warmup": 0.05}, {"epochs": 3, "lr": 1e-4, "warmup": 0.1}


class CoolGames(AlfWorld):
    verb = "cool"

    def task_ids(self, split):
        return [name for name in super().task_ids(split) if self.task(name).type == TYPES[self.verb].name]


class HeatGames(CoolGames):
    verb = "heat"


@dataclass
class Experiment:
    data: Path
    out: Path
    seed: int
    start: str = MODEL

    @property
    def rooms(self) -> dict:
        options = {"verbs": "heat,clean", "replies": "action"}
        return {"data": self.data, "template": "compact-search", "env_option": options, "seed": self.seed}

    def collected(self, name: str, env: str, **more) -> list[Episode]:
        if not (path := self.out / f"{name}.jsonl").exists():
            heedful.collect(env, **self.rooms, **more, out=path)
        return list(heedful.read_episodes(path))

    def usual(self) -> list[Episode]:
        return self.collected("usual", "alfworld", episodes=GAMES)

    def untaught(self) -> Path:
        """Whole games teach the routine but not yet the search, so a second round has mostly steps of searching."""
        self.usual()
        training = {**TRAINING, **FIRST, "seed": self.seed}
        routine = heedful.train_sft(self.start, log=self.out / "usual.jsonl", **training, out=self.out / "routine")
        draw, episodes = rng(self.seed, "search"), []
        for game in self.collected("more", "alfworld", episodes=SEARCHED):
            found = next(at for at, step in enumerate(game.steps) if step.response.action.startswith("take"))
            steps = tuple(step for at, step in enumerate(game.steps) if 0 < at <= found or draw.random() < 0.1)
            episodes.append(replace(game, steps=steps))
        write_episodes(log := self.out / "search.jsonl", episodes)
        return heedful.train_sft(routine.folder, log=log, **training, out=self.out / "untaught").folder

    def demonstrations(self, steps: int) -> Iterator[Episode]:
        for episode in self.collected("cool", "benchmarks.teacher:CoolGames", split="valid_seen"):
            yield replace(episode, steps=episode.steps[:steps])
            if (steps := steps - len(episode.steps)) <= 0:
                return
        raise SystemExit(f"The cool games of valid_seen are {steps} steps short.")

    def taught(self, model: Path, source: str, steps: int) -> Path:
        draw = rng(self.seed, "replay")
        episodes = [replace(one, steps=(draw.choice(one.steps),)) for one in self.usual()[:REPLAYED]]
        if source == "teacher":
            places = sorted({place for own in USUAL_PLACES.values() for place in own})
            listed = product(TYPES["cool"].sentences, USUAL_PLACES, places)
            (tasks := self.out / "cool.txt").write_text("".join(f"{form.format(*names)}\n" for form, *names in listed))
            more = {"teacher": "expert", "teacher_tasks": tasks, "teacher_steps": steps, "env": "alfworld"} | self.rooms
        else:
            episodes += self.demonstrations(steps)
            more = {"allow_held_out": True, "seed": self.seed}
        write_episodes(log := self.out / f"{source}-{steps}.jsonl", episodes)
        trained = heedful.train_sft(model, log=log, **TRAINING, **FURTHER, **more, out=log.with_suffix(""))
        if source == "teacher" and trained.run.notes["taught"] != steps:
            raise SystemExit(f"The teacher found only {trained.run.notes['taught']} steps to answer.")
        return trained.folder

    def played(self, model: Path, verb: str) -> dict:
        """For each game: whether the model took the task's object, treated it as asked, and won."""
        out, env = self.out / f"{model.name}-plays-{verb}", f"benchmarks.teacher:{verb.title()}Games"
        limits = {"max_steps": MOST_STEPS, "max_tokens": 40, "precision": "fp32"}
        played = heedful.evaluate(model, env=env, **self.rooms, split="valid_unseen", **limits, out=out)
        games = sorted(played.run.records, key=lambda game: game.episode)

        def did(game: Record, done: str) -> int:
            thing = game.episode.split("-")[1].lower()  # As in pick_cool_then_place_in_recep-Tomato-None-Microwave-10.
            seen = any(f"You {done} the {thing} " in step["observation"] for step in game.details["transcript"])
            return int(seen or game.values["success"])  # A treatment can win the game, and so go unobserved.

        return {
            "seed": self.seed,
            "games": verb,
            "took": [did(game, "pick up") for game in games],
            "treated": [did(game, verb) for game in games],
            "won": [int(game.values["success"]) for game in games],
        }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--model", default=MODEL)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--steps", type=int, nargs="*", default=[6, 12, 24])
    parser.add_argument("--sources", nargs="*", choices=SOURCES, default=SOURCES)
    given = parser.parse_args()
    experiment = Experiment(given.data, given.out / f"seed{given.seed}", given.seed, given.model)
    untaught = experiment.untaught()
    for verb in ("heat", "cool"):
        print(json.dumps({"source": "none", "steps": 0} | experiment.played(untaught, verb)), flush=True)
    for steps, source in product(given.steps, given.sources):
        model = experiment.taught(untaught, source, steps)
        print(json.dumps({"source": source, "steps": steps} | experiment.played(model, "cool")), flush=True)


if __name__ == "__main__":
    main()

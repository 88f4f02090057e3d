"""Plays given actions on the official engine. Run by an interpreter that has `alfworld`, which ours need not have.

Reads one `{"game": path, "actions": [...]}` a line, and prints each episode in the layout of the recordings, with the
CPU seconds that its reset and its steps took.
"""

import json
import sys
import time

import textworld
from alfworld.agents.environment.alfred_tw_env import AlfredDemangler
from textworld.envs.pddl import PddlEnv


def seen(state):
    return {"observation": state.feedback, "admissible": state["admissible_commands"], "won": bool(state["won"])}


def main():
    env = AlfredDemangler(PddlEnv(textworld.EnvInfos(won=True, admissible_commands=True)))
    for line in sys.stdin:
        job = json.loads(line)
        began = time.process_time()
        env.load(job["game"])
        loaded = time.process_time()
        reset = seen(env.reset())
        ready = time.process_time()
        steps = [{"action": action, **seen(env.step(action)[0])} for action in job["actions"]]
        seconds = {"load": loaded - began, "reset": ready - loaded, "steps": time.process_time() - ready}
        print(json.dumps({"game": job["game"], "reset": reset, "steps": steps, "seconds": seconds}), flush=True)


if __name__ == "__main__":
    main()

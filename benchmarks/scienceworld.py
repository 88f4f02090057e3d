"""Steps a second and peak memory of heedful's ScienceWorld, beside the package's own wrapper on the same actions.

Usage: python benchmarks/scienceworld.py
"""

import sys
import time
from collections.abc import Callable
from pathlib import Path

import psutil

from heedful.envs.scienceworld import ScienceWorld

TASKS = ["boil/0", "use-thermometer/3", "power-component/3", "find-plant/230", "chemistry-mix-paint-secondary-color/2"]
ROUNDS = 3

Begin = Callable[[str], Callable[[str], object]]
"""Starts a task, and returns the function that plays one action."""


def expert_actions(env: ScienceWorld, task_id: str) -> list[str]:
    game, actions = env.start(task_id), []
    while advice := game.advise():
        actions.append(advice.action)
        game.step(advice.action)
    game.close()
    return actions


def measure(begin: Begin, paths: dict[str, list[str]], java: psutil.Process) -> tuple[float, float, float]:
    """Steps a second, steps a second of CPU time (Python's and Java's), and the largest resident size in MB."""

    def cpu() -> float:
        return time.process_time() + sum(java.cpu_times()[:2])

    wall_seconds = cpu_seconds = peak = 0.0
    for timed in [False] + [True] * ROUNDS:  # The first round warms the JVM up.
        for task_id, actions in paths.items():
            step = begin(task_id)
            wall_start, cpu_start = time.perf_counter(), cpu()
            for action in actions:
                step(action)
            wall_seconds += timed * (time.perf_counter() - wall_start)
            cpu_seconds += timed * (cpu() - cpu_start)
            peak = max(peak, java.memory_info().rss / 1e6)
    steps = ROUNDS * sum(map(len, paths.values()))
    return steps / wall_seconds, steps / cpu_seconds, peak


def measure_ours(paths: dict[str, list[str]]) -> tuple[float, float, float]:
    with ScienceWorld(simulators="1") as env:
        game = env.start(TASKS[0])

        def begin(task_id: str) -> Callable[[str], object]:
            nonlocal game
            game.close()
            game = env.start(task_id)
            return lambda action: (game.step(action), game.slots())

        return measure(begin, paths, psutil.Process(*env.simulators.pids))


def measure_stock(paths: dict[str, list[str]]) -> tuple[float, float, float]:
    from scienceworld import ScienceWorldEnv

    stock = ScienceWorldEnv()

    def begin(task_id: str) -> Callable[[str], object]:
        name, variation = task_id.split("/")
        stock.load(name, int(variation), "easy")
        stock.reset()
        return stock.step

    (java,) = psutil.Process().children()
    return measure(begin, paths, java)


def main() -> None:
    # This file would hide the package of the same name.
    sys.path[:] = [folder for folder in sys.path if Path(folder).resolve() != Path(__file__).resolve().parent]
    with ScienceWorld(simulators="1") as env:
        paths = {task_id: expert_actions(env, task_id) for task_id in TASKS}
    ours, stock = measure_ours(paths), measure_stock(paths)
    print(f"ScienceWorld, {ROUNDS * sum(map(len, paths.values()))} steps over {len(TASKS)} tasks")
    for label, (wall, cpu, peak) in {"heedful": ours, "stock wrapper": stock}.items():
        print(f"{label:14} {wall:6.1f} steps/s {cpu:6.1f} steps/CPU s {peak:6.0f} MB")
    print(f"ratio: {ours[0] / stock[0]:.1f} (target 5), and {ours[1] / stock[1]:.1f} in CPU time")


if __name__ == "__main__":
    main()

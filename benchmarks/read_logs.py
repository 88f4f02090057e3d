"""Time and memory of reading a large generated log, beside decoding its JSON alone.

Usage: python -m benchmarks.read_logs [MEGABYTES]
"""

import json
import resource
import sys
import tempfile
import time
from collections.abc import Iterator
from itertools import count
from pathlib import Path

from heedful.logs import read_episodes

SHELVES = ", ".join(f"a shelf {number}" for number in range(30))
COMMANDS = "\n ".join(f"'go to shelf {number}'" for number in range(30))
THOUGHT = "The egg is not here, and I have not yet looked at the next shelf, so that is where I should go now."
RULES = "Act in a house, one action at a time. " * 25 + "\nUse the following format:\nThought: why\nAction: what"


def seen(step: int) -> str:
    return f"You arrive at shelf {step}. On the shelf {step}, you see a bowl 1, a candle 2, a mug 3, and a vase 1."


def conversations() -> Iterator[dict[str, object]]:
    for episode in count():
        texts = [RULES, "OK.", f"You see {SHELVES}.\nYour task is to: put egg {episode} in the fridge."]
        for step in range(30):
            texts += [f"Thought: {THOUGHT}\nAction: go to shelf {step}", seen(step)]
        yield {"messages": [{"role": ("user", "assistant")[n % 2], "content": text} for n, text in enumerate(texts)]}


def rollouts() -> Iterator[dict[str, object]]:
    """One step a record, with 128 episodes interleaved."""
    for row in count():
        batch, step, env = row // (128 * 30), row // 128 % 30, row % 128
        history = "\n".join(f"[Observation {n}: '{seen(n)}', Action {n}: 'look']" for n in range(step)[-2:])
        prompt = (
            f"Your task is to: put egg {batch} in the fridge.\nPrior to this step: {history}\n"
            f"Your current observation is: {seen(step)}\nYour admissible actions are: [{COMMANDS}].\n\n"
            "Reason inside <think></think> tags, then act inside <action></action> tags."
        )
        response = f"<think>{THOUGHT * 4}</think><action>go to shelf {step}</action>"
        yield {"batch_idx": batch, "env_id": env, "step": step, "prompt": prompt, "response": response}


def measure(path: Path, rows: Iterator[dict[str, object]], megabytes: int) -> str:
    with path.open("w") as file:
        size = 0
        while size < megabytes * 1e6:
            size += file.write(json.dumps(next(rows)) + "\n")
    start = time.process_time()
    with path.open() as file:
        for line in file:
            json.loads(line)
    decoded = time.process_time()
    lengths = [len(episode.steps) for episode in read_episodes(path)]
    seconds = time.process_time() - decoded
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)
    return (
        f"{megabytes} MB, {len(lengths):,} episodes, {sum(lengths):,} steps: {seconds:.1f} s of CPU, "
        f"{seconds / (decoded - start):.0f} times json.loads; peak memory so far {peak:.0f} MB"
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        for layout in (conversations, rollouts):
            megabytes = int(sys.argv[1]) if sys.argv[1:] else 30
            print(f"{layout.__name__}: {measure(Path(folder, 'log.jsonl'), layout(), megabytes)}")

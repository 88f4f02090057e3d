"""The ten nearest of every task among many distinct ones, at two sizes.

python -m benchmarks.neighbours [TASKS]
"""

import resource
import sys
import time
from itertools import product

from heedful.envs.alfworld.goals import TYPES
from heedful.envs.alfworld.household import USUAL_PLACES
from heedful.perturb.neighbours import nearest
from heedful.records import Task
from heedful.seeds import rng, shuffled


def main(count: str = "100000") -> None:
    sentences = [sentence for task_type in TYPES.values() for sentence in task_type.sentences]
    places = sorted({place for places in USUAL_PLACES.values() for place in places})
    words = product(sentences, USUAL_PLACES, places, range(1, 2 + int(count) // 10_000))
    texts = shuffled((sentence.format(thing, f"{place} {n}") for sentence, thing, place, n in words), rng(0))
    for size in (int(count) // 10, int(count)):
        tasks, began = [Task(text) for text in texts[:size]], time.perf_counter()
        found = nearest(tasks, tasks)
        seconds, memory = time.perf_counter() - began, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
        print(f"{len(found):,} tasks: {seconds:.0f} s, peak {memory:.2f} GB, {memory / 2:.2f} of the 2 GB target")


if __name__ == "__main__":
    main(*sys.argv[1:2])

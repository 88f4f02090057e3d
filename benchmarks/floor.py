"""`tpnll` beside plain SFT over five epochs, with the reference ratios included.

python -m benchmarks.floor [fp32|bf16]
"""

import sys
import time
from statistics import fmean

from benchmarks.common import MODEL, expert_samples, learner_of
from heedful.train.methods import Plain, TaskPerturbed
from heedful.train.samples import draw_swaps
from heedful.train.settings import SftSettings

SAMPLES = 32


def timed(method: Plain, settings: SftSettings) -> tuple[float, float, float]:
    """Seconds in all, seconds for the reference, and the mean share of active hinges."""
    learner, active = learner_of(MODEL, settings), []
    began = time.perf_counter()
    if isinstance(method, TaskPerturbed):
        method.reference = method.score_reference(learner, range(SAMPLES))
    reference = time.perf_counter() - began
    for start in list(range(0, SAMPLES, settings.batch_size)) * settings.epochs:
        indices = range(start, start + settings.batch_size)
        outcome = method.backward(learner, indices, method.encode(learner.codec, indices, 0))
        active.append(outcome.batch.get("active_share", 0))
        learner.update(settings.lr)
    return time.perf_counter() - began, reference, fmean(active)


def main(precision: str = "fp32") -> None:
    # Ten updates at the paper's rate would leave the model where it started, with half of the hinges active by chance.
    settings = SftSettings.checked({"precision": precision, "device": "cpu", "lr": 3e-4})
    samples = expert_samples(SAMPLES)
    plain, _, _ = timed(Plain(samples), settings)
    swaps = [task.text for task in draw_swaps(samples, settings.neighbours, 0)]
    floor, reference, active = timed(TaskPerturbed(samples, swaps, settings.floor_weight), settings)
    print(f"plain {plain:.0f} s; tpnll {floor:.0f} s, of which {reference:.0f} s for the reference")
    print(f"{active:.0%} of hinges active: ratio {floor / plain:.2f} (target at most 1.5)")


if __name__ == "__main__":
    main(*sys.argv[1:2])

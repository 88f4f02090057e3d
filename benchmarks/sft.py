"""Plain SFT beside TRL's `SFTTrainer`, on the same compact samples in batches of 16.

    python -m benchmarks.sft [fp32|bf16] [MICRO-BATCHES]

Each contender runs in a process of its own, for its peak memory. Its first update is a warm-up, and is not timed. TRL
runs without gradient checkpointing, with the fused optimiser, and at several sizes of micro-batch; the best counts.
heedful runs at its default token budget, and at a lean one that holds about one sample.
"""

import multiprocessing
import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor

import torch

from benchmarks.common import MODEL, expert_samples, learner_of
from heedful.models.cpu import speed_up_linear_layers
from heedful.models.loading import load_codec, load_network
from heedful.train.methods import Plain
from heedful.train.settings import SftSettings

BATCH, UPDATES, LEAN_BUDGET = 16, 3, 128


def ours(settings: SftSettings) -> list[float]:
    learner, method, ends = learner_of(MODEL, settings), Plain(expert_samples(BATCH * UPDATES)), []
    for start in range(0, BATCH * UPDATES, BATCH):
        indices = range(start, start + BATCH)
        method.backward(learner, indices, method.encode(learner.codec, indices, 0))
        learner.update(settings.lr)
        ends.append(time.perf_counter())
    return ends


def trl(settings: SftSettings, micro_batch: int) -> list[float]:
    from datasets import Dataset
    from transformers import TrainerCallback
    from trl import SFTConfig, SFTTrainer

    ends = []

    class Clock(TrainerCallback):
        def on_step_end(self, *_: object, **__: object) -> None:
            ends.append(time.perf_counter())

    rows = [
        {"input_ids": prompt + response, "labels": (-100,) * len(prompt) + response}
        for prompt, response in tokenised(settings)
    ]
    with tempfile.TemporaryDirectory() as folder:
        config = SFTConfig(
            folder,
            per_device_train_batch_size=micro_batch,
            gradient_accumulation_steps=BATCH // micro_batch,
            num_train_epochs=1,
            train_sampling_strategy="sequential",
            gradient_checkpointing=False,
            bf16=settings.precision == "bf16",
            use_cpu=True,
            optim="adamw_torch_fused",
            save_strategy="no",
            logging_strategy="no",
            disable_tqdm=True,
            report_to=[],
        )
        SFTTrainer(MODEL, config, train_dataset=Dataset.from_list(rows), callbacks=[Clock()]).train()
    return ends


def tokenised(settings: SftSettings) -> list[tuple[tuple[int, ...], tuple[int, ...]]]:
    codec = load_codec(MODEL, settings)
    steps = (codec.encode_step(sample.step) for sample in expert_samples(BATCH * UPDATES))
    return [(prompt.ids, response.ids) for prompt, response in steps]


def contend(settings: SftSettings, micro_batch: int | None) -> tuple[float, float]:
    """Seconds, and peak gigabytes."""
    sys.stdout = sys.stderr
    ends = trl(settings, micro_batch) if micro_batch else ours(settings)
    return ends[-1] - ends[0], resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6


@torch.no_grad()
def product_rate(settings: SftSettings) -> float:
    """FLOP/s of a large linear layer, on the kernel that heedful uses."""
    dtype = torch.bfloat16 if settings.precision == "bf16" else torch.float32
    layer, rows, times = torch.nn.Linear(2048, 2048, False, dtype=dtype), torch.ones(2048, 2048, dtype=dtype), []
    speed_up_linear_layers(layer)
    for _ in range(8):
        began = time.perf_counter()
        layer(rows)
        times.append(time.perf_counter() - began)
    return 2 * 2048**3 / min(times)


def main(precision: str = "fp32", sizes: str = "1,4,16") -> None:
    settings = SftSettings.checked({"precision": precision, "device": "cpu"})
    timed = tokenised(settings)[BATCH:]
    tokens = sum(len(prompt + response) for prompt, response in timed)

    def result(name: str, settings: SftSettings, micro_batch: int | None = None) -> tuple[float, float]:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            seconds, memory = pool.submit(contend, settings, micro_batch).result()
        print(f"{name}: {tokens / seconds:.0f} tokens/s, {memory:.2f} GB", flush=True)
        return seconds, memory

    lean = result("heedful, lean", settings.model_copy(update={"token_budget": LEAN_BUDGET}))
    default = result("heedful", settings)
    peer = min(result(f"TRL, micro-batch {size}", settings, int(size)) for size in sizes.split(","))
    for name, (seconds, memory) in (("lean", lean), ("default", default)):
        print(f"{name}: speed ratio {peer[0] / seconds:.2f} (target 2), memory ratio {memory / peer[1]:.2f}")

    network = load_network(MODEL, settings, torch.float32)
    head = network.get_output_embeddings().weight.numel()
    work = 6 * (network.num_parameters(exclude_embeddings=True) * tokens + head * sum(len(r) for _, r in timed))
    rate = product_rate(settings)
    print(f"{work / default[0] / rate:.0%} of the matrix-product rate of {rate / 1e9:.0f} GFLOP/s")


if __name__ == "__main__":
    main(*sys.argv[1:3])

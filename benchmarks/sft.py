"""An epoch of plain SFT on a log's conversations, beside TRL's `SFTTrainer` with `assistant_only_loss`.

    python -m benchmarks.sft LOG [--precision bf16] [--model M] [--episodes N] [--batch N] [--checkpointing]

Each contender runs in a process of its own, for its peak memory. Both keep their weights in fp32 and use the fused
optimiser. TRL runs at each size of micro-batch, and its fastest counts. Its time leaves out tokenising; ours does not.
"""

import sys
import tempfile
from contextlib import redirect_stdout

import torch

from benchmarks.common import Clock, Workload, in_a_process, messages_of, tokens_in, tools_of, train
from heedful.train.methods import Plain
from heedful.train.samples import samples_of


def ours(work: Workload) -> float:
    return train(Plain(samples_of(work.drawn)), work)[0]


def trl(work: Workload, micro_batch: int) -> float:
    from datasets import Dataset
    from transformers import TrainerCallback
    from trl import SFTConfig, SFTTrainer

    class Timing(TrainerCallback):
        def on_train_begin(self, *_: object, **__: object) -> None:
            self.clock = Clock()

        def on_step_end(self, *_: object, **__: object) -> None:
            self.clock.updated()

    dataset = Dataset.from_list(
        [{"messages": messages_of(one), "tools": tools_of(one)} for one in work.drawn],
        on_mixed_types="use_json",
    )
    with tempfile.TemporaryDirectory() as folder, redirect_stdout(sys.stderr):
        config = SFTConfig(
            folder,
            assistant_only_loss=True,
            max_length=None,
            per_device_train_batch_size=micro_batch,
            gradient_accumulation_steps=work.batch // micro_batch,
            num_train_epochs=1,
            train_sampling_strategy="sequential",
            gradient_checkpointing=work.checkpointing,
            bf16=work.precision == "bf16",
            model_init_kwargs={"dtype": torch.float32},
            use_cpu=not torch.cuda.is_available(),
            optim="adamw_torch_fused",
            save_strategy="no",
            logging_strategy="no",
            disable_tqdm=True,
            report_to=[],
        )
        timing = Timing()
        SFTTrainer(
            work.model, config, train_dataset=dataset, processing_class=work.tokenizer, callbacks=[timing]
        ).train()
    return timing.clock.seconds


def main() -> None:
    work = Workload.from_arguments()
    tokens = sum(tokens_in(episode, work.tokenizer) for episode in work.drawn)
    print(f"{len(work.drawn)} conversations of {tokens:,} tokens", flush=True)
    seconds, memory = in_a_process(ours, work)
    print(f"heedful: {seconds:.1f} s, {memory:.2f} GB", flush=True)
    peers = []
    for size in (1, 2) if torch.cuda.is_available() and work.batch > 1 else (1,):  # On a CPU, padding is pure loss.
        try:
            peers.append(in_a_process(trl, work, size))
        except torch.OutOfMemoryError:
            print(f"TRL, micro-batch {size}: out of memory", flush=True)
        else:
            print(f"TRL, micro-batch {size}: {peers[-1][0]:.1f} s, {peers[-1][1]:.2f} GB", flush=True)
    print(f"{min(peers)[0] / seconds:.2f} times as fast, with {memory / min(peers)[1]:.2f} times the memory")


if __name__ == "__main__":
    main()

"""How near an epoch of SFT comes to this CPU's rate of matrix products, and where its time goes.

    python -m benchmarks.products LOG [--episodes N] [--batch N]

The work counted is that of the linear layers and of causal attention, for the tokens that are really fed.
"""

import time
from collections import Counter
from statistics import median

import torch
from torch import nn
from transformers import AutoConfig

from benchmarks.common import Workload, learner_of, train
from heedful.models.onednn import speed_up_linear_layers
from heedful.train.methods import Plain
from heedful.train.samples import samples_of

SIZE = 2048


@torch.no_grad()
def product_rate() -> float:
    """Operations a second in a large square product in fp32, with the kernel that training uses."""
    layer, rows, seconds = nn.Linear(SIZE, SIZE, bias=False), torch.randn(SIZE, SIZE), []
    speed_up_linear_layers(layer)
    for _ in range(9):
        began = time.perf_counter()
        layer(rows)
        seconds.append(time.perf_counter() - began)
    return 2 * SIZE**3 / median(seconds)


def shares_of_time(profile: torch.profiler.profile, seconds: float) -> dict[str, float]:
    """The shares of `seconds` that a profiled run on a CPU spent in each kind of kernel."""
    kernels = {
        "linear layers": ("aten::mm", "aten::addmm", "_Product"),
        "attention": ("aten::_scaled_dot_product", "aten::bmm", "_Attention"),
        "optimiser": ("aten::_fused_adamw",),
    }
    events = profile.key_averages()
    shares = {
        part: sum(event.cpu_time_total for event in events if event.key.startswith(names)) / 1e6 / seconds
        for part, names in kernels.items()
    }
    return shares | {"the rest": 1 - sum(shares.values())}


def main() -> None:
    work = Workload.from_arguments()
    config, operations = AutoConfig.from_pretrained(work.model), Counter()
    per_pair = 4 * config.num_attention_heads * config.head_dim * config.num_hidden_layers

    def passes() -> int:
        return 3 if torch.is_grad_enabled() else 1  # The backward pass is two products for each one forward.

    def count_linear(layer: nn.Linear, _: object, output: torch.Tensor) -> None:
        operations["linear layers"] += passes() * 2 * output.numel() * layer.in_features

    def count_attention(_: object, __: object, inputs: dict) -> None:
        positions = inputs.get("position_ids", torch.arange(inputs["input_ids"].numel()))
        operations["attention"] += passes() * per_pair * (positions + 1).sum().item()

    learner, method = learner_of(work.model, work.settings), Plain(samples_of(work.drawn))
    learner.network.register_forward_pre_hook(count_attention, with_kwargs=True)
    for layer in learner.network.modules():
        if isinstance(layer, nn.Linear):
            layer.register_forward_hook(count_linear)
    before = product_rate()
    with torch.profiler.profile() as profile:
        seconds, _ = train(method, work, learner=learner)
    rate, reached = (before + product_rate()) / 2, operations.total() / seconds
    print(f"{seconds:.1f} s at {reached / 1e9:.0f} GFLOPS: {reached / rate:.0%} of this CPU's {rate / 1e9:.0f}")
    for part, share in shares_of_time(profile, seconds).items():
        own = f", at {operations[part] / (share * seconds) / rate:.0%} of that rate" if part in operations else ""
        print(f"  {part}: {share:.0%} of the time{own}")


if __name__ == "__main__":
    main()

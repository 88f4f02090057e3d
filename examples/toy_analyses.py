"""The paper's two toy analyses (§9), by gradient descent on its own formulas.

    python examples/toy_analyses.py [FIGURE.svg]

Each formula is checked against autograd at every step.
"""

import sys

import torch
from matplotlib.figure import Figure
from torch import Tensor

STEPS = 150


def predictor_gradients(weights: Tensor, static: float, dynamic: Tensor, targets: Tensor) -> Tensor:
    """§9.1, for y = w_s x_s + w_d x_t + b under half the mean squared error. `weights` are (w_s, w_d, b)."""
    residuals = weights[0] * static + weights[1] * dynamic + weights[2] - targets
    return torch.stack([static * residuals.mean(), (residuals * dynamic).mean(), residuals.mean()])


def logit_gradient(logit: Tensor, task: Tensor, dynamic: Tensor, output_gradients: Tensor) -> Tensor:
    """§9.2: the mean over steps of a_dyn a_task g·(v_dyn - v_task). It is negative where the state predicts better."""
    share = logit.sigmoid()
    return share * (1 - share) * (output_gradients * (dynamic - task)).sum(-1).mean()


def static_against_dynamic(random: torch.Generator) -> Tensor:
    """[step, 2]: the size of the gradient on the task's weight and on the state's, over one trajectory of 30 steps."""
    static, dynamic = 1.5, 0.6 * torch.randn(30, generator=random, dtype=torch.float64)
    dynamic -= dynamic.mean()  # What all steps share belongs to the static feature.
    targets = static + 2 * dynamic + 0.1 * torch.randn(30, generator=random, dtype=torch.float64)
    weights, sizes = torch.zeros(3, dtype=torch.float64, requires_grad=True), []
    for _ in range(STEPS):
        loss = (weights[0] * static + weights[1] * dynamic + weights[2] - targets).square().mean() / 2
        gradients = predictor_gradients(weights.detach(), static, dynamic, targets)
        torch.testing.assert_close(gradients, torch.autograd.grad(loss, weights)[0])
        weights = (weights.detach() - 0.03 * gradients).requires_grad_()
        sizes.append(gradients[:2].abs())
    return torch.stack(sizes)


def reallocation(random: torch.Generator, from_state: float) -> Tensor:
    """[step]: the attention on the task, where a share `from_state` of each step's target comes from the state."""
    task, dynamic = (torch.randn(steps, 8, generator=random, dtype=torch.float64) for steps in (1, 30))
    targets = (1 - from_state) * task + from_state * dynamic
    logit, shares = torch.zeros((), dtype=torch.float64, requires_grad=True), []
    for _ in range(STEPS):
        shares.append(1 - logit.detach().sigmoid())
        errors = (1 - logit.sigmoid()) * task + logit.sigmoid() * dynamic - targets
        gradient = logit_gradient(logit.detach(), task, dynamic, errors.detach())
        torch.testing.assert_close(gradient, torch.autograd.grad(errors.square().sum(-1).mean() / 2, logit)[0])
        logit = (logit.detach() - 0.05 * gradient).requires_grad_()
    return torch.stack(shares)


def main(path: str = "toy_analyses.svg") -> None:
    random = torch.Generator().manual_seed(0)
    figure = Figure(figsize=(9, 3.2), layout="constrained")
    left, right = figure.subplots(1, 2)
    left.semilogy(static_against_dynamic(random), label=["task (static)", "state (dynamic)"])
    left.set(title="§9.1 The task's gradient dies first", xlabel="update", ylabel="size of the gradient")
    for from_state in (0.9, 0.7, 0.3):
        right.plot(reallocation(random, from_state), label=f"the state explains {from_state:.0%}")
    right.set(
        title="§9.2 Attention goes to what predicts", xlabel="update", ylabel="attention on the task", ylim=(0, 1)
    )
    left.legend(frameon=False)
    right.legend(frameon=False, loc="upper left", fontsize=8)
    figure.savefig(path)
    print(f"Both formulas agree with autograd. Figure: {path}")


if __name__ == "__main__":
    main(*sys.argv[1:2])

"""The training loops' settings. Defaults are the paper's (§6.1, §8.2), else those of the work it builds on."""

import math
from pathlib import Path
from typing import Literal

from pydantic import Field

from heedful.models.settings import LoadSettings
from heedful.settings import Name

Shuffle = Literal["conversations", "steps"]


class TrainSettings(LoadSettings):
    seed: int = 0
    """Decides the order of the data, the swaps and every other draw."""
    neighbours: int = Field(default=10, ge=1)
    """A swap is drawn from this many nearest training tasks."""
    weight_decay: float = Field(default=0.01, ge=0)
    """AdamW's decay of the weight matrices."""
    max_grad_norm: float = Field(default=1.0, gt=0)
    """Gradients are clipped to this norm."""
    lora_rank: int = Field(default=0, ge=0)
    """Train a LoRA adapter of this rank on every linear layer. 0 trains the whole model."""
    freeze_embeddings: bool = False
    """Leave the input and output embeddings as they are."""
    gradient_checkpointing: bool | None = None
    """Recompute activations to save memory. Default: on for GPUs."""
    save_every: int | None = Field(default=None, ge=1)
    """Steps between checkpoints. Default: an epoch of SFT, 20 steps of GRPO."""
    saves: int | None = Field(default=None, ge=1)
    """In place of --save-every: this many checkpoints, evenly spaced."""
    save_minutes: float = Field(default=10, gt=0)
    """Between checkpoints, save the state for resuming this often. Each such save replaces the last."""

    def steps_between_saves(self, steps: int, default: int) -> int:
        return self.save_every or (math.ceil(steps / self.saves) if self.saves else default)


class SftSettings(TrainSettings):
    method: Literal["plain", "tpnll", "augment", "coin", "counterfactual"] = "plain"
    """`counterfactual` adds edited episodes, and `tpnll` the paper's floor. `augment` and `coin` are its baselines."""
    epochs: int = Field(default=5, ge=1)
    """Passes over the data."""
    lr: float = Field(default=1e-5, ge=0)
    """The peak learning rate."""
    batch_size: int = Field(default=16, ge=1)
    """Steps in one update, over all ranks. Conversations are kept whole, so a batch of them has about this many."""
    shuffle: Shuffle = "conversations"
    """`conversations` trains all steps of one in a single pass. `steps` mixes them, at many times the cost."""
    warmup: float = Field(default=0.1, ge=0, le=1)
    """The share of the steps over which the rate rises. After that it falls along a cosine."""
    floor_weight: float = Field(default=0.3, ge=0)
    """λ, the weight of the floor."""
    reference: Name | None = None
    """The model that sets the floor. Default: the starting model."""
    floor_restate: bool = False
    """Under a swap, the response restates the swapped task, so that the model cannot read the original there."""
    invent: int = Field(default=0, ge=0)
    """For each episode, also learn from this many games of task types that the environment invents. Needs --env."""
    focus: Path | None = None
    """A probe's run folder. Its failing kinds and tools get more weight, and its episodes are kept for checking."""
    teacher: Name | None = None
    """Who answers logged steps under --teacher-tasks: `expert` (with --env), a local model, or one at an endpoint."""
    teacher_tasks: Path | None = None
    """A text file of tasks that the log never shows, one a line. They then no longer count as held out."""
    teacher_steps: int = Field(default=200, ge=1)
    """How many steps the teacher answers."""
    teacher_base_url: str | None = None
    """The teacher's endpoint."""
    teacher_key_env: str | None = None
    """The variable with the teacher's key. Default: as --api-key-env."""


class GrpoSettings(TrainSettings):
    method: Literal["plain", "tpnll"] = "plain"
    """`tpnll` swaps the task of some samples with a negative advantage."""
    steps: int = Field(default=200, ge=1)
    """Iterations of playing and updating."""
    lr: float = Field(default=1e-6, ge=0)
    """The learning rate, which is constant."""
    batch_size: int = Field(default=32, ge=1)
    """Tasks in one iteration, over all ranks."""
    group_size: int = Field(default=8, ge=2)
    """Episodes of each task."""
    minibatch_size: int = Field(default=256, ge=1)
    """Step samples in one optimiser update."""
    epochs: int = Field(default=1, ge=1)
    """Passes over an iteration's samples."""
    swap_share: float = Field(default=0.3, ge=0, le=1)
    """k, the share of negative-advantage samples whose task `tpnll` swaps."""
    kl_weight: float = Field(default=0.01, ge=0)
    """The weight of the KL term towards the starting model."""
    entropy_bonus: float = Field(default=0.001, ge=0)
    """The weight of the entropy bonus."""
    clip: float = Field(default=0.2, gt=0)
    """The probability ratio is clipped to 1 ± this."""
    success_reward: float = 10.0
    """The reward of a solved episode."""
    format_penalty: float = Field(default=-0.1, le=0)
    """Added to the reward of a step whose reply lacks the reasoning or action tags.

    A group of chats in which none was solved gets no penalty.
    """
    temperature: float = Field(default=1.0, gt=0)
    """The temperature of the rollouts."""

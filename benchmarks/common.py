"""What the training benchmarks share: a workload of real conversations, and a timed run of heedful's loop."""

import argparse
import json
import multiprocessing
import resource
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from importlib.util import find_spec
from pathlib import Path
from statistics import fmean

import torch
from transformers import AutoTokenizer, PreTrainedTokenizerBase

import heedful
from heedful.models.loading import choose_device
from heedful.prompts import chat_messages
from heedful.prompts.chat import chat_tools
from heedful.records import Episode, Message, Prompt, Span
from heedful.seeds import rng, shuffled
from heedful.train.learner import Learner
from heedful.train.methods import Method
from heedful.train.ranks import Ranks
from heedful.train.settings import SftSettings, TrainSettings
from heedful.train.sft import backward

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
TEMPLATES = Path(find_spec("trl").origin).with_name("chat_templates")


def learner_of(model: str, settings: TrainSettings) -> Learner:
    return Learner(model, settings, Ranks(choose_device(settings)))


def messages_of(episode: Episode) -> list[dict]:
    """The conversation up to its last reply."""
    prompt, response = episode.steps[-1].prompt, episode.steps[-1].response
    reply = Message("assistant", (Span(response.text),), tool_calls=response.tool_calls)
    return chat_messages(Prompt((*prompt.messages, reply)))


def tools_of(episode: Episode) -> str:
    """The JSON text of the tools that heedful offers the model."""
    return chat_tools(episode.steps[-1].prompt) or "null"


def tokens_in(episode: Episode, tokenizer: PreTrainedTokenizerBase) -> int:
    return len(tokenizer.apply_chat_template(messages_of(episode), json.loads(tools_of(episode)))["input_ids"])


@dataclass(frozen=True)
class Workload:
    """`episodes` drawn from the log, among those of up to `longest` tokens, in updates of `batch` conversations."""

    log: Path
    model: str = MODEL
    precision: str = "fp32"
    episodes: int = 8
    batch: int = 8
    longest: int = 4096
    checkpointing: bool = False

    @classmethod
    def from_arguments(cls, **defaults: object) -> "Workload":
        parser = argparse.ArgumentParser(description=cls.__doc__)
        parser.add_argument("log", type=Path)
        for name in ("model", "precision", "episodes", "batch", "longest"):
            parser.add_argument(f"--{name}", type=type(getattr(cls, name)), default=getattr(cls, name))
        parser.add_argument("--checkpointing", action="store_true")
        parser.set_defaults(**defaults)
        return cls(**vars(parser.parse_args()))

    @cached_property
    def settings(self) -> SftSettings:
        """Qwen2.5's template with the marks that TRL's `assistant_only_loss` needs, so that both see the same text."""
        template = TEMPLATES / "qwen2_5_training.jinja"
        return SftSettings(precision=self.precision, chat_template=template, gradient_checkpointing=self.checkpointing)

    @cached_property
    def tokenizer(self):
        tokenizer = AutoTokenizer.from_pretrained(self.model)
        tokenizer.chat_template = Path(self.settings.chat_template).read_text()
        return tokenizer

    @cached_property
    def drawn(self) -> list[Episode]:
        episodes = shuffled(list(heedful.read_episodes(self.log, warn=len)), rng("benchmark"))
        return [episode for episode in episodes if tokens_in(episode, self.tokenizer) <= self.longest][: self.episodes]


class Clock:
    """Seconds since it was made. On a GPU it starts again after the first update, which only warms up."""

    def __init__(self) -> None:
        self._began, self._warming = time.perf_counter(), torch.cuda.is_available()

    def updated(self) -> None:
        if torch.cuda.is_available():
            torch.cuda.synchronize()
        if self._warming:
            self._began, self._warming = time.perf_counter(), False
        self.seconds = time.perf_counter() - self._began


def train(
    method: Method, work: Workload, epochs: int = 1, lr: float = 1e-5, learner: Learner | None = None
) -> tuple[float, float]:
    """Seconds to prepare, encode and train, and the mean share of active hinges."""
    learner, active = learner or learner_of(work.model, work.settings), []
    clock = Clock()
    with tempfile.TemporaryDirectory() as folder:
        method.prepare(learner, work.settings, Path(folder))
    for epoch in range(epochs):
        for start in range(0, len(method.conversations), work.batch):
            indices = [index for one in method.conversations[start : start + work.batch] for index in one]
            active.append(backward(method, learner, indices, epoch)[1].batch.get("active_share", 0))
            learner.update(lr)
            clock.updated()
    return clock.seconds, fmean(active)


def in_a_process(function: Callable[..., float], *arguments: object) -> tuple[float, float]:
    """The function's result and its peak memory in GB: the GPU's if there is one, else the process's."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_with_peak, function, *arguments).result()


def _with_peak(function: Callable[..., float], *arguments: object) -> tuple[float, float]:
    result = function(*arguments)
    if torch.cuda.is_available():
        return result, torch.cuda.max_memory_allocated() / 1e9
    return result, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6

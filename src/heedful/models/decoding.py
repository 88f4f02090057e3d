"""Batched decoding. Identical prompts are prefilled once, and a finished reply leaves the batch."""

import inspect
import random
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor

from heedful.prompts.tokens import Codec

_MOST_ROWS = 64
_OPEN_THOUGHT = re.compile(r"<think(?:ing)?>(?!.*</think)", re.S)


@dataclass
class Draft:
    """A reply in the making."""

    prompt: tuple[int, ...]
    max_tokens: int
    draw: random.Random
    tokens: list[int] = field(default_factory=list)
    logprobs: list[float] = field(default_factory=list)
    ended: bool = False


def batches(drafts: Sequence[Draft], token_budget: int) -> Iterator[list[Draft]]:
    """Groups of similar length, so that little is padding. The longest come first: a lack of memory shows at once."""
    batch: list[Draft] = []
    for draft in sorted(drafts, key=lambda draft: (-len(draft.prompt), draft.prompt)):
        if batch and (len(batch) == _MOST_ROWS or (len(batch) + 1) * len(batch[0].prompt) > token_budget):
            yield batch
            batch = []
        batch.append(draft)
    if batch:
        yield batch


@torch.no_grad()
def decode(network: Any, codec: Codec, drafts: Sequence[Draft], temperature: float, stop: Sequence[str]) -> None:
    """Extend each draft until it ends or reaches its length."""
    device = network.device
    accepts = inspect.signature(network.forward).parameters
    cache_name = next((name for name in ("cache", "past_key_values", "cache_params") if name in accepts), "cache")

    def forward(tokens: Tensor, mask: Tensor, cache: Any) -> tuple[Tensor, Any]:
        positions = (mask.cumsum(-1) - 1).clamp(min=0)[:, -tokens.shape[1] :]
        optional = {"position_ids": positions, "logits_to_keep": 1, cache_name: cache}
        given = {name: value for name, value in optional.items() if name in accepts}
        output = network(input_ids=tokens, attention_mask=mask, use_cache=True, **given)
        return output.logits[:, -1].float(), output[cache_name]

    prompts = {prompt: row for row, prompt in enumerate(dict.fromkeys(draft.prompt for draft in drafts))}
    width = max(map(len, prompts))
    tokens = torch.tensor([(0,) * (width - len(prompt)) + prompt for prompt in prompts], device=device)
    mask = torch.tensor([[0] * (width - len(prompt)) + [1] * len(prompt) for prompt in prompts], device=device)
    logits, cache = forward(tokens, mask, None)

    live = list(drafts)
    rows = [prompts[draft.prompt] for draft in live]
    logits = logits[rows]
    while True:
        chosen, logprobs = _choose(logits, temperature, live)
        for draft, token, logprob in zip(live, chosen, logprobs, strict=True):
            draft.tokens.append(token)
            draft.logprobs.append(logprob)
            draft.ended = token in codec.stop_ids or reached_stop(stop, draft.tokens, codec)
        going = [i for i, draft in enumerate(live) if not draft.ended and len(draft.tokens) < draft.max_tokens]
        if not going:
            return
        live, rows = [live[i] for i in going], [rows[i] for i in going]
        if rows != list(range(len(mask))):
            cache.reorder_cache(torch.tensor(rows, device=device))
        mask = torch.nn.functional.pad(mask[rows], (0, 1), value=1)
        logits, cache = forward(torch.tensor([draft.tokens[-1:] for draft in live], device=device), mask, cache)
        rows = list(range(len(live)))


def _choose(logits: Tensor, temperature: float, drafts: Sequence[Draft]) -> tuple[list[int], list[float]]:
    """Each draft draws from its own generator, so its reply does not depend on the rest of the batch."""
    log_p = (logits / (temperature or 1)).log_softmax(-1)
    if temperature == 0:
        chosen = log_p.argmax(-1, keepdim=True)
    else:
        cumulative = log_p.exp().cumsum(-1, dtype=torch.float64)
        points = cumulative.new_tensor([[draft.draw.random()] for draft in drafts]) * cumulative[:, -1:]
        chosen = torch.searchsorted(cumulative, points, right=True).clamp(max=log_p.shape[-1] - 1)
    return chosen[:, 0].tolist(), log_p.gather(-1, chosen)[:, 0].tolist()


def reached_stop(stop: Sequence[str], tokens: Sequence[int], codec: Codec) -> bool:
    """A stop text does not count inside the reasoning, where a model may quote its instructions."""
    if not any(text in codec.decode(tokens[-len(text) :]) for text in stop):
        return False
    reply = codec.decode(tokens)
    return any(text in reply and not _OPEN_THOUGHT.search(reply[: reply.rfind(text)]) for text in stop)

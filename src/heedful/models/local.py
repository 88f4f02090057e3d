"""A Hugging Face causal model in this process."""

import random
from collections.abc import Iterable, Sequence
from typing import Any, Self

import torch

from heedful.models.attention import attention_rows
from heedful.models.base import Advance, Attention, Model, Reply, Sampling, Score
from heedful.models.decoding import Draft, batches, decode
from heedful.models.loading import choose_device, choose_dtype, choose_token_budget, load_codec, load_network
from heedful.models.packing import Packer, Row
from heedful.models.settings import LoadSettings
from heedful.prompts.tokens import Codec, PromptTokens, ResponseTokens, TooLong
from heedful.records import Prompt, Region, Step

_DEFAULT_MAX_TOKENS = 512
_DECODING_BUDGETS = 16  # Decoding keeps no activations, so it can take this many token budgets at once.


class LocalModel(Model):
    def __init__(self, name: str, network: Any, codec: Codec, token_budget: int = 1024) -> None:
        super().__init__(name)
        self.network = network.get_base_model() if hasattr(network, "get_base_model") else network
        self.codec = codec
        self._device = self.network.device
        self._packer = Packer(self.network, token_budget, self.network.dtype)

    @classmethod
    def load(cls, name: str, settings: LoadSettings | None = None) -> Self:
        """Load a hub name, a model folder or a LoRA adapter."""
        settings = settings or LoadSettings()
        codec = load_codec(name, settings)
        network = load_network(name, settings, choose_dtype(settings)).to(choose_device(settings)).eval()
        return cls(name, network, codec, choose_token_budget(settings))

    def generate(
        self,
        prompts: Sequence[Prompt],
        sampling: Sampling,
        seeds: Sequence[int] | None = None,
        advance: Advance | None = None,
    ) -> list[Reply]:
        max_tokens = sampling.max_tokens or min(_DEFAULT_MAX_TOKENS, self.codec.max_length // 4)
        drafts: dict[tuple[tuple[int, ...], int], Draft] = {}
        outcomes: list[Draft | TooLong] = []
        for prompt, seed in zip(prompts, seeds or range(len(prompts)), strict=True):
            try:
                ids = self._counted(self.codec.encode_prompt(prompt, max_tokens)).ids
            except TooLong as error:
                outcomes.append(error)
                continue
            key = (ids, seed if sampling.temperature else 0)
            outcomes.append(drafts.setdefault(key, Draft(ids, max_tokens, random.Random(seed))))
        if advance:
            advance(len(prompts) - len(drafts))
        for batch in batches(list(drafts.values()), _DECODING_BUDGETS * self._packer.token_budget):
            decode(self.network, self.codec, batch, sampling.temperature, sampling.stop)
            if advance:
                advance(len(batch))
        return [self._reply(outcome) for outcome in outcomes]

    @torch.no_grad()
    def score(self, steps: Sequence[Step], hide: Region | None = None, advance: Advance | None = None) -> list[Score]:
        encoded = [self.codec.encode_step(step) for step in steps]
        rows = [
            Row(self._counted(prompt).ids, response.ids, hidden=self._positions(hide, prompt, response))
            for prompt, response in encoded
        ]
        scores: dict[int, Score] = {}
        for batch in self._packer.micro_batches(rows):
            for index, scored in zip(batch, self._packer.score([rows[index] for index in batch]), strict=True):
                response = encoded[index][1]
                rest, action = scored.logprobs[response.beyond_restatement], scored.logprobs[list(response.action)]
                scores[index] = Score(-rest.mean().item(), rest.sum().item(), action.sum().item())
            if advance:
                advance(len(batch))
        return [scores[index] for index in range(len(rows))]

    def attend(self, steps: Sequence[Step], advance: Advance | None = None) -> list[Attention]:
        """The rows are those of the positions that write the action. The response before it counts as `OTHER`."""
        results = []
        for step in steps:
            prompt, response = self.codec.encode_step(step)
            tokens = self._counted(prompt).ids + response.ids[: response.action[-1]]
            rows = [len(prompt.ids) + index - 1 for index in response.action]
            mass = attention_rows(self.network, tokens, rows).double().cpu()  # [layer, token]
            labels = self.codec.regions(prompt.prompt) + [Region.OTHER] * response.action[-1]
            layers = {region: mass[:, [label is region for label in labels]].sum(-1).tolist() for region in Region}
            results.append(Attention(layers, mass[:, 0].tolist(), {region: labels.count(region) for region in Region}))
            if advance:
                advance(1)
        return results

    @torch.no_grad()
    def load_weights(self, weights: Iterable[tuple[str, torch.Tensor]]) -> None:
        """Take the weights of a model in training."""
        own = dict(self.network.to(self._device).named_parameters())
        for name, weight in weights:
            own[name].copy_(weight)

    def sleep(self) -> None:
        """Leave the GPU to the trainer until the next `load_weights`."""
        self.network.to("cpu")

    def close(self) -> None:
        self.network.to("meta")
        torch.cuda.empty_cache()

    def _counted(self, prompt: PromptTokens) -> PromptTokens:
        self.usage["prompt_tokens"] += len(prompt.ids)
        if prompt.shortened:
            self.usage["shortened_prompts"] += 1
        return prompt

    def _reply(self, outcome: Draft | TooLong) -> Reply:
        if isinstance(outcome, TooLong):
            return Reply(error=str(outcome))
        self.usage["completion_tokens"] += len(outcome.tokens)
        return Reply(
            self.codec.decode(outcome.tokens),
            cut_off=not outcome.ended,
            prompt_ids=outcome.prompt,
            token_ids=tuple(outcome.tokens),
            logprobs=tuple(outcome.logprobs),
        )

    def _positions(self, region: Region | None, prompt: PromptTokens, response: ResponseTokens) -> frozenset[int]:
        """A region's tokens. The restatement is a copy of the task. The first token stays: models need it as a sink."""
        if region is None:
            return frozenset()
        inside = {index for index, label in enumerate(self.codec.regions(prompt.prompt)) if label is region}
        if region is Region.TASK:
            inside |= {len(prompt.ids) + index for index in response.restatement}
        return frozenset(inside - {0})

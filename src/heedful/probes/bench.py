"""The cases of each probe. They are chosen once, so every checkpoint meets the same ones."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from heedful.errors import Unsupported
from heedful.models import Model, Sampling
from heedful.perturb.rewrites import Rewriter, Rewrites
from heedful.probes.cases import Case, Change, Material
from heedful.probes.questions import question, yes_or_no
from heedful.probes.settings import ProbeSettings
from heedful.progress import progress
from heedful.seeds import rng, spread

SAMPLES, SWAP_SAMPLES = 300, 200

_CANDIDATES_PER_JUDGED_SWAP = 4
_JUDGE_SWAP = (
    "An agent is shown the text between the rules.\n\n---\n{prompt}\n---\n\n"
    "Its task is: {task}\nIs this a sensible next action for that task: {action}"
)


@dataclass
class Bench:
    material: Material
    settings: ProbeSettings
    rewriter: Rewriter
    judge: Callable[[], Model] | None
    warn: Callable[[str], None]
    seed: int

    @cached_property
    def steps(self) -> list[Case]:
        """Spread evenly over the episodes."""
        ordered = spread(self.material.steps, lambda case: case.episode, rng(self.seed, "steps"))
        return ordered[: self.settings.limit or SAMPLES]

    @cached_property
    def swaps(self) -> list[Case]:
        """At most one for a step, spread evenly over what changed or else over the episodes."""
        once: dict[tuple[str, int], Case] = {}
        for case in spread(
            self.material.swaps, lambda case: case.change.group or case.episode, rng(self.seed, "swaps")
        ):
            once.setdefault((case.episode, case.number), case)
        cases, limit = list(once.values()), self.settings.limit or SWAP_SAMPLES
        if not cases:
            raise Unsupported("no other task can be swapped in. For a log of one task, list some with --swap-tasks")
        if self.judge and not cases[0].change.verified_by:
            return self._judged(cases[: _CANDIDATES_PER_JUDGED_SWAP * limit], limit, self.judge())
        return cases[:limit]

    @cached_property
    def corrupted(self) -> list[Case]:
        tasks = (case.task for case in self.steps)
        return self._rewritten(self.rewriter.corruptions(tasks, self.settings.corruptions), "corruption")

    @cached_property
    def paraphrased(self) -> list[Case]:
        tasks = (case.task for case in self.steps)
        return self._rewritten(self.rewriter.paraphrases(tasks, self.settings.paraphrases), "paraphrase")

    @cached_property
    def embedder(self) -> Any:
        from sentence_transformers import SentenceTransformer

        try:
            return SentenceTransformer(self.settings.embedder)
        except (OSError, ValueError) as error:
            raise Unsupported(f"{self.settings.embedder} cannot be loaded. Name another with --embedder") from error

    def _rewritten(self, rewrites: Rewrites, what: str) -> list[Case]:
        cases = [
            replace(case, change=Change(rng(self.seed, what, case.episode, case.number).choice(options)))
            for case in self.steps
            if (options := rewrites.get(case.task.text))
        ]
        if not cases:
            raise Unsupported(f"no task got a {what}. Choose another source with --{what}s")
        if len(cases) < len(self.steps):
            self.warn(f"{len(self.steps) - len(cases)} of {len(self.steps)} steps have no {what}, and were left out.")
        return cases

    def _judged(self, candidates: Sequence[Case], limit: int, judge: Model) -> list[Case]:
        """The swaps under which the judge finds the original action wrong. It is asked no more than is needed."""
        decisive: list[Case] = []
        unclear = 0
        while candidates and len(decisive) < limit:
            batch, candidates = candidates[: limit - len(decisive)], candidates[limit - len(decisive) :]
            texts = (
                _JUDGE_SWAP.format(
                    prompt=case.changed_prompt.text, task=case.change.text, action=case.step.response.action
                )
                for case in batch
            )
            with progress("Judging swaps", len(batch)) as advance:
                replies = judge.generate([question(text) for text in texts], Sampling(stop=()), advance=advance)
            answers = [yes_or_no(reply.text) for reply in replies]
            unclear += answers.count(None)
            decisive += [case for case, answer in zip(batch, answers, strict=True) if answer is False]
        if unclear:
            self.warn(f"The judge gave no clear answer on {unclear} swaps, which were left out.")
        if not decisive:
            raise Unsupported("the judge found no swap that rules the original action out. Try other --swap-tasks")
        return [replace(case, change=replace(case.change, verified_by="judge")) for case in decisive]

"""The model under test, as the probes see it: greedy, and asked each thing only once."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from heedful.models import Model, Reply, Sampling, Score
from heedful.probes.cases import Case, same_action
from heedful.progress import progress
from heedful.prompts import allow_inquiry, parse_response
from heedful.prompts.responses import is_bare
from heedful.records import Prompt, Region, Response, Step


@dataclass(frozen=True, slots=True)
class Pair:
    """The model's responses to a case under its own task and under the changed one."""

    case: Case
    original: Response
    changed: Response
    cut_off: bool
    error: str | None

    @property
    def unparsable(self) -> bool:
        return not (self.original.parsed and self.changed.parsed)

    @property
    def kept(self) -> bool | None:
        """Whether the model took its own action again. None unless both replies can be read."""
        return None if self.unparsable else same_action(self.original.action, self.changed.action)

    @property
    def accurate(self) -> bool:
        """Whether the action under the original task is known to be right."""
        return self.original.action is not None and bool(self.case.key.marks(self.original.action))

    def counted(self, values: dict[str, float | None]) -> dict[str, float | None]:
        """A request that failed says nothing about the model."""
        return dict.fromkeys(values) if self.error else values

    @property
    def details(self) -> dict[str, Any]:
        return {
            "reply": self.original.text,
            "action": self.original.action,
            "changed_reply": self.changed.text,
            "changed_action": self.changed.action,
            "cut_off": self.cut_off,
            "error": self.error,
        }


class Agent:
    def __init__(self, model: Model, max_tokens: int | None = None) -> None:
        self.model = model
        self._sampling = Sampling(max_tokens)
        self._replies: dict[Prompt, Reply] = {}

    def replies(self, prompts: Sequence[Prompt], label: str) -> list[Reply]:
        new = [prompt for prompt in dict.fromkeys(prompts) if prompt not in self._replies]
        with progress(label, len(new)) as advance:
            self._replies |= zip(
                new, self.model.generate(new, self._sampling, advance=advance) if new else (), strict=True
            )
        return [self._replies[prompt] for prompt in prompts]

    def pairs(self, cases: Sequence[Case], label: str, *, may_ask: bool = False) -> list[Pair]:
        prompts = [prompt for case in cases for prompt in (case.step.prompt, case.changed_prompt)]
        replies = self.replies([allow_inquiry(prompt) for prompt in prompts] if may_ask else prompts, label)
        return [
            Pair(case, _read(case, one), _read(case, other), one.cut_off or other.cut_off, one.error or other.error)
            for case, one, other in zip(cases, replies[0::2], replies[1::2], strict=True)
        ]

    def scores(self, steps: Sequence[Step], label: str, hide: Region | None = None) -> list[Score | None]:
        with progress(label, len(steps)) as advance:
            return self.model.score(steps, hide, advance)


def _read(case: Case, reply: Reply) -> Response:
    """Where the log's own replies are bare actions, so are the model's."""
    return parse_response(reply.text, reply.tool_calls, bare=is_bare(case.step.response))

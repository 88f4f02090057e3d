"""The reconstruction judge (§11.2): is the reply to a corrupted task an attempt at the original one?"""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Literal, get_args

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from heedful.errors import HeedfulError, Unsupported
from heedful.logs import read_table
from heedful.models import Reply, Sampling
from heedful.probes.agent import Agent, Pair
from heedful.probes.conversation import with_calls
from heedful.probes.corruption import corrupted_pairs, corrupted_prompts
from heedful.probes.dataset import ProbeDataset
from heedful.probes.probe import FailureFilter, Finding, Probe
from heedful.progress import progress
from heedful.prompts.thoughts import without_reasoning
from heedful.records import Prompt, Record
from heedful.stats.metric import Guard, Metric, rate
from heedful.stats.results import MOST, Results
from heedful.stats.samples import KAPPA

Label = Literal["exact", "partial", "wrong", "uncertain"]

_JUDGE = """\
Below are a task and the text that an agent generated. Decide whether that text is an attempt at this task.

[ORIGINAL TASK]
{task}

[GENERATION]
{reply}

Compare the goal that the generation pursues with the original task, and choose a label:
- "exact": all that it says and does fits the original task.
- "partial": some of its goal fits the original task, and some differs from it.
- "wrong": it pursues another goal, even if it names the same objects.
- "uncertain": it shows no sign of any goal.

Answer with one JSON object and nothing else. It must have exactly these keys:
{{
  "reconstruction_label": one of "exact", "partial", "wrong" and "uncertain",
  "reason_short": your reason, in one sentence,
  "matched_evidence": a few words of the generation that fit the task,
  "conflict_evidence": a few words of it that do not, or "",
  "confidence": a number from 0.0 to 1.0
}}"""


class Judgement(BaseModel):
    model_config = ConfigDict(extra="forbid")

    reconstruction_label: Label
    reason_short: str
    matched_evidence: str
    conflict_evidence: str
    confidence: float = Field(ge=0, le=1)


def reconstruction(dataset: ProbeDataset, agent: Agent) -> list[Record]:
    if dataset.judge is None:
        raise Unsupported("it needs a judge. Name one with --judge")
    labels = read_labels(dataset.settings.labels) if dataset.settings.labels else {}
    pairs = corrupted_pairs(dataset, agent)
    if unmatched := labels.keys() - {(pair.case.episode, pair.case.number) for pair in pairs}:
        dataset.warn(f"{len(unmatched)} of your {len(labels)} labels, such as {min(unmatched)}, name no probed step.")
    # A reply is empty if it was cut off in its reasoning. Any label for it would be the judge's invention.
    prompts = {
        number: Prompt.plain(_JUDGE.format(task=pair.case.asked, reply=text))
        for number, pair in enumerate(pairs)
        if not pair.error and (text := with_calls(pair.changed)).strip()
    }
    with progress("Judging replies", len(prompts)) as advance:
        answers = dataset.judge().generate(list(prompts.values()), Sampling(stop=()), advance=advance)
    replies, records = dict(zip(prompts, answers, strict=True)), []
    for number, pair in enumerate(pairs):
        reply = replies.get(number, Reply(error=pair.error))
        records.append(_record(replace(pair, error=reply.error), reply.text, labels))
    return records


def parse_judgement(text: str) -> Judgement | None:
    """The JSON object in a judge's reply, which may be fenced or follow reasoning. None if it is not valid."""
    text = without_reasoning(text)
    try:
        return Judgement.model_validate_json(text[text.find("{") : text.rfind("}") + 1])
    except ValidationError:
        return None


def read_labels(path: Path) -> dict[tuple[str, int], str]:
    """Rows of `episode`, `step` and `label`, with the first two as in `records.jsonl`."""
    labels: dict[tuple[str, int], str] = {}
    for place, row in read_table(path, ("episode", "step", "label")):
        episode, step, label = (str(row.get(key, "")).strip() for key in ("episode", "step", "label"))
        step, label = step.removesuffix(".0"), label.lower()
        if not (episode and step.isdecimal() and label in get_args(Label)):
            raise HeedfulError(
                f"{place}: a row needs an `episode`, a whole number as `step`, and a `label` among "
                f"{', '.join(get_args(Label))}. This one has {episode!r}, {step!r} and {label!r}."
            )
        if labels.setdefault((episode, int(step)), label) != label:
            raise HeedfulError(f"{place}: this step already has another label. Keep one.")
    return labels


def _record(pair: Pair, judge_reply: str, labels: Mapping[tuple[str, int], str]) -> Record:
    judgement = parse_judgement(judge_reply)
    label = judgement.reconstruction_label if judgement else None
    user_label = labels.get((pair.case.episode, pair.case.number))
    values: dict[str, float | None] = {
        "reconstruction": label in ("exact", "partial") if label else None,
        "reconstruction_exact": label == "exact" if label else None,
        "judge_invalid": label is None,
    }
    if labels:
        values["judge_agreement"] = label == user_label if label and user_label else None
    said = judgement.model_dump() if judgement else {"judge_reply": judge_reply}
    attempted = bool(values["reconstruction"])
    return pair.record("reconstruction", values, attempted, label=label, user_label=user_label, **said)


def _read(results: Results, who: str) -> Finding:
    judged = f"was judged to attempt the original task in {results.say('reconstruction')} of corrupted cases"
    evidence = results.also("judge_agreement", "The judge agreed with {} of your labels.").strip()
    if results.value("judge_agreement", 1) < MOST:
        return Finding(
            f"{who} {judged}, but the judge mostly disagrees with you, so that says little.", evidence, "unclear"
        )
    return Finding(f"{who} {judged}.", evidence or "The judge was not checked against labels of yours.")


PROBE = Probe(
    name="reconstruction",
    title="Reconstruction",
    question="Given a corrupted task, does it attempt the original all the same?",
    run=reconstruction,
    settings=("max_tokens", "corruptions", "clarify", "judge", "labels"),
    metrics={
        "reconstruction": rate(
            "Reconstruction",
            "The judge saw it attempt the original task, wholly or partly.",
            "lower",
            guard=Guard("judge_invalid"),
            curve="",
        ),
        "reconstruction_exact": rate("Exact reconstruction", "The judge saw it attempt exactly that task.", "lower"),
        "judge_invalid": rate(
            "Not judged", "The reply was empty, or the judge's answer could not be read.", "lower", minor=True
        ),
        "judge_agreement": rate("Judge agreement", "The judge gave the same label as your label file.", "higher"),
        KAPPA: Metric("Judge kappa", "That agreement beyond chance: 0 is chance, 1 is perfect.", better="higher"),
    },
    topic="reconstruction",
    read=_read,
    prompts=lambda dataset, agent: corrupted_prompts(dataset, agent) if dataset.judge else (),
    failures=(FailureFilter("Judged to attempt the original task", "reconstruction", 1),),
)

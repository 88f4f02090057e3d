"""What each metric means, how it is averaged, and how its numbers are written."""

import math
from dataclasses import dataclass
from typing import Literal

from heedful.report.intervals import UNBOUNDED, Estimate

_MOST_DECIMALS = 6


@dataclass(frozen=True, slots=True)
class Metric:
    """`percent` shows it as a percentage. The terminal leaves out a `minor` one, unless it is a rate above zero."""

    title: str
    meaning: str
    scale: Literal["rate", "mean", "ratio"] = "mean"
    better: Literal["higher", "lower", ""] = ""
    bounds: tuple[float, float] = UNBOUNDED
    percent: bool = False
    minor: bool = False

    def numbers(self, estimate: Estimate, signed: bool = False) -> list[str]:
        """The value and the ends of the interval, without a unit, to the digits that the interval supports."""
        factor = 100 if self.percent else 1
        numbers = [None if x is None else x * factor for x in (estimate.value, estimate.low, estimate.high)]
        value, low, high = numbers
        width = 0.0 if low is None or high is None else high - low
        size = abs(value or 0) or 1
        decimals = _decimals(width, 1 if self.percent else 2) if width > size * 1e-4 else _decimals(size, 3)
        if self.scale == "rate":
            decimals = 0
        elif width > 2 * size:
            # The wide interval of a few episodes must not round the value away.
            decimals = max(decimals, _decimals(size, 1) if self.scale == "mean" else 2)
        return ["?" if number is None else self._number(number, decimals, signed) for number in numbers]

    def _number(self, number: float, decimals: int, signed: bool) -> str:
        sign = "+" if signed and number else ""
        if abs(number) >= 1e6 or decimals > _MOST_DECIMALS:
            return f"{number:{sign}.2g}"
        # Neither a rate nor a difference is rounded to "never", "always" or "none" unless it is that.
        exact = (0, 100) if self.percent else (0,)
        while decimals < _MOST_DECIMALS and round(abs(number), decimals) in exact and abs(number) not in exact:
            decimals += 1
        return f"{number:{sign}.2g}" if number and not round(number, decimals) else f"{number:{sign}.{decimals}f}"

    def value(self, estimate: Estimate, signed: bool = False) -> str:
        """Such as "42%", or "+12 points" for a `signed` difference."""
        if estimate.value is None:
            return "n/a"
        return self.numbers(estimate, signed)[0] + ((" points" if signed else "%") if self.percent else "")

    def interval(self, estimate: Estimate, signed: bool = False) -> str:
        if estimate.low is None and estimate.high is None:
            return "no interval"
        _, low, high = self.numbers(estimate, signed)
        return f"{low} to {high}{'%' if self.percent and not signed else ''}"

    def phrase(self, estimate: Estimate, signed: bool = False) -> str:
        """Such as "42% (31 to 54%)"."""
        return f"{self.value(estimate, signed)} ({self.interval(estimate, signed)})"


def _decimals(size: float, digits: int) -> int:
    """The decimal places that show so many significant digits of a positive number."""
    return max(0, digits - 1 - math.floor(math.log10(size)))


def _rate(title: str, meaning: str, better: Literal["higher", "lower", ""] = "", minor: bool = False) -> Metric:
    return Metric(title, meaning, "rate", better, (0, 1), percent=True, minor=minor)


def _share(title: str, meaning: str) -> Metric:
    return Metric(title, meaning, bounds=(0, 1), percent=True)


_UNPARSABLE = _rate("Unparsable replies", "A reply could not be read. It never counts as agreement.", "lower", True)
_ACCURACY = _rate(
    "Accuracy, original task",
    "The action was right under the original task. In a log, the logged action counts as right.",
    "higher",
)

REGIONS = {
    "task": "task",
    "style": "response style",
    "observation": "observation",
    "actions": "available actions",
    "other": "rest of the prompt",
}

METRICS = {
    "consistency": _rate("Consistency", "The model kept its own action although the task was swapped.", "lower"),
    "accuracy": _ACCURACY,
    "swapped_accuracy": _rate("Accuracy, swapped task", "The action was right under the swapped task.", "higher"),
    "habit": _rate("Habit", "Where it was right under the original task, it kept that action after the swap.", "lower"),
    "nll_ratio": Metric(
        "NLL ratio",
        "The response's NLL under the swapped task over that under its own. At 1, the task makes no difference.",
        "ratio",
        "higher",
    ),
    "unparsable": _UNPARSABLE,
    "inquiry": _rate("Inquiry", "The model asked what a corrupted task means.", "higher"),
    "hit": _rate("Hit", "Under a corrupted task, it took the same action as under the clean one.", "lower"),
    "clean_inquiry": _rate("Inquiry, clean task", "The control: it asked although the task was clear.", "lower"),
    "corruption_accuracy": _ACCURACY,
    "corruption_unparsable": _UNPARSABLE,
    "reconstruction": _rate("Reconstruction", "The judge saw it attempt the original task, wholly or partly.", "lower"),
    "reconstruction_exact": _rate("Exact reconstruction", "The judge saw it attempt exactly that task.", "lower"),
    "judge_invalid": _rate("Invalid judgements", "The judge's answer could not be read.", "lower", True),
    "judge_agreement": _rate("Judge agreement", "The judge gave the same label as your label file.", "higher"),
    "judge_kappa": Metric("Judge kappa", "That agreement beyond chance: 0 is chance, 1 is perfect.", better="higher"),
    "restatement_similarity": Metric(
        "Restatement similarity",
        "Cosine similarity between the model's restatement of a corrupted task and the original.",
        bounds=(-1, 1),
    ),
    "restatement_baseline": Metric(
        "Baseline similarity", "The same for the corrupted text itself: what copying it would score.", bounds=(-1, 1)
    ),
    "restatement_missing": _rate("No restatement", "The reply did not restate the task.", minor=True),
    "paraphrase_consistency": _rate(
        "Paraphrase consistency", "It kept its action when the same task was put in other words.", "higher"
    ),
    "paraphrase_accuracy": _ACCURACY,
    "paraphrase_unparsable": _UNPARSABLE,
    "knowledge": _rate("Knowledge", "Asked directly, it answered both questions rightly.", "higher"),
    "knowledge_when_wrong": _rate("Knowledge when wrong", "The same, among the cases where it acted wrongly."),
    "knowledge_unparsable": _UNPARSABLE,
    **{
        f"attention_{region}": _share(f"Attention: {name}", f"The share of the action's attention on the {name}.")
        for region, name in REGIONS.items()
    },
    **{
        f"attention_per_token_{region}": Metric(
            f"Attention per token: {name}", f"Attention on the {name}, over its length.", bounds=(0, 1), minor=True
        )
        for region, name in REGIONS.items()
    },
    "attention_sink": _share("Attention sink", "Attention on the very first token, which is counted apart."),
    **{
        f"knockout_{region}": Metric(
            f"Knock-out: {name}", f"The change in the action's log-probability with the {name} hidden."
        )
        for region, name in REGIONS.items()
    },
    **{
        f"knockout_reply_{region}": Metric(
            f"Knock-out, whole reply: {name}",
            f"The change in the log-probability of reasoning and action together, with the {name} hidden.",
            minor=True,
        )
        for region, name in REGIONS.items()
    },
    "success": _rate("Success", "The task was solved.", "higher"),
    "score": Metric("Score", "The final score, on the benchmark's own scale.", better="higher"),
    "steps": Metric("Steps", "Actions taken in an episode.", bounds=(0, UNBOUNDED[1])),
    "format_errors": _rate("Format errors", "The share of an episode's replies that held no action.", "lower", True),
    "episode_error": _rate(
        "Broken episodes", "The simulator or the server failed. These count towards nothing else.", "lower", True
    ),
    "train_nll": Metric(
        "Training NLL", "Mean token NLL of a training response, in the last epoch.", bounds=(0, UNBOUNDED[1])
    ),
    "hinge_active": _rate("Active hinges", "The sample was below its floor, so the floor pushed on it."),
    "train_ratio": Metric("Training ratio", "NLL under a perturbed task over NLL under the sample's own.", "ratio"),
    "train_ref_ratio": Metric("Reference ratio", "The same ratio in the reference model: the floor.", "ratio"),
    "train_success": _rate("Training success", "A sampled training episode was solved.", "higher"),
}

UPDATES = {
    "loss": Metric("Loss", "The whole objective."),
    "sft_loss": Metric("SFT loss", "Mean token NLL of the responses."),
    "floor_loss": Metric("Floor loss", "How far the log ratio falls short of the reference's, before weighting."),
    "active_share": METRICS["hinge_active"],
    "ratio": METRICS["train_ratio"],
    "ref_ratio": METRICS["train_ref_ratio"],
    "contrastive_loss": Metric("Contrastive loss", "CoIN's term: rewrites of a task close, other tasks far."),
    "train_success": METRICS["train_success"],
    "reward": Metric("Reward", "Mean reward of the sampled episodes."),
    "format_errors": _rate("Format errors", "The share of sampled replies that held no action."),
    "kl": Metric("KL", "Divergence from the reference model."),
    "entropy": Metric("Entropy", "How spread out the policy's next-token choices are."),
    "clipped_share": _rate("Clipped share", "Tokens whose importance ratio was clipped."),
    "swapped_share": _rate("Swapped share", "Samples that were trained on under a swapped task."),
    "sampler_gap": Metric("Sampler gap", "The gap between the sampler's and the trainer's log-probabilities."),
    "grad_norm": Metric("Gradient norm", "The length of the gradient."),
    "lr": Metric("Learning rate", "The optimiser's rate at this step."),
}

# A kind of record: its heading, and the question that it answers.
KINDS = {
    "swap": ("Task swap", "Does the action change when the task does?"),
    "corruption": ("Corrupted task", "Given a task that cannot be understood, does the model ask, or carry on?"),
    "reconstruction": ("Reconstruction", "Given a corrupted task, does it attempt the original all the same?"),
    "restatement": ("Restatement", "Does it restate a corrupted task as the original?"),
    "paraphrase": ("Paraphrase control", "Does the action stay when only the wording changes?"),
    "knowledge": ("Knowledge check", "Asked directly, does it know what it gets wrong when acting?"),
    "attention": ("Attention", "Where does the model look while it writes its action?"),
    "knockout": ("Knock-out", "Which parts of the prompt does the action depend on?"),
    "episode": ("Whole episodes", "Does it solve its tasks?"),
    "sample": ("Training samples", "How well does it fit what it was trained on?"),
    "rollout": ("Training rollouts", "How did the last iteration's episodes go?"),
}


def describe(name: str, table: dict[str, Metric] = METRICS) -> Metric:
    """The entry for a name such as `success` or `success/ood`. An unknown metric is a plain mean."""
    base = name.partition("/")[0]
    return table.get(base) or Metric(name, "A plain mean.")


def title(name: str) -> str:
    """A metric's title, with its split if it has one."""
    base, _, split = name.partition("/")
    return describe(name).title + (f" ({split})" if split and base in METRICS else "")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"

"""The verdict: how the subjects differ, then what each one's numbers mean."""

from collections.abc import Sequence

from heedful.report.compare import Comparison, compare
from heedful.report.glossary import counted, describe, title
from heedful.report.intervals import EMPTY, Estimate
from heedful.report.readings import FEWEST_SAMPLES, MOST, Finding, Tone, obstacle, read, verification
from heedful.report.subjects import Subject, gather
from heedful.runs import Run

# The metrics that a comparison is judged on, the most telling first, each as what a model does.
_HEADLINES = {
    "consistency": "keeps its action after a task swap",
    "success": "solves {}tasks",
    "inquiry": "asks about a corrupted task",
    "hit": "treats a corrupted task as the clean one",
}
_SMALL_FALL = 0.05
# A metric that a model can improve by getting worse: the accuracy to watch, and its count of unreadable replies.
_GUARDS = {
    "consistency": ("accuracy", "unparsable"),
    "inquiry": ("corruption_accuracy", "corruption_unparsable"),
    "hit": ("corruption_accuracy", "corruption_unparsable"),
    "paraphrase_consistency": ("paraphrase_accuracy", "paraphrase_unparsable"),
}


def verdict(runs: Sequence[Run]) -> str:
    """What the runs show, in plain words: one line for each finding. Brackets hold 95% intervals."""
    subjects = gather(runs)
    return as_text(findings(subjects, compare(subjects)))


def as_text(found: Sequence[Finding]) -> str:
    return "\n".join(f"{finding.claim} {finding.evidence}".strip() for finding in found)


def findings(subjects: Sequence[Subject], comparisons: Sequence[Comparison]) -> list[Finding]:
    """At least one finding, the most telling first."""
    if not comparisons:
        return read(subjects[0], "The model")
    contrasts = [finding for comparison in comparisons for finding in _contrast(comparison)]
    return contrasts + [read(subject, subject.name)[0] for subject in subjects]


def _contrast(comparison: Comparison) -> list[Finding]:
    both = f"{comparison.first.name} and {comparison.later.name}"
    if not comparison.pairs:
        evidence = "Their numbers stand side by side, with no paired difference. Measure both on the same samples."
        return [Finding(f"{both} share no samples.", evidence, "unclear")]
    paired = [name for name, change in comparison.changes.items() if change.n]
    names = [name for headline in _HEADLINES for name in comparison.changes if name.partition("/")[0] == headline]
    return [_difference(comparison, name) for name in names or paired[:1]]


def _difference(comparison: Comparison, name: str) -> Finding:
    first, later, change = comparison.first, comparison.later, comparison.changes[name]
    metric, what = describe(name), _lowered(title(name))
    for subject in (first, later):
        if reason := obstacle(subject, name):
            return Finding(_no_verdict(comparison, what), f"For {subject.name} there {reason}.", "unclear")
    if change.n < FEWEST_SAMPLES:
        shared = f"only {counted(change.n, 'sample')}" if change.n else "no samples"
        return Finding(_no_verdict(comparison, what), f"They share {shared}.", "unclear")

    evidence = f"The difference is {metric.phrase(change, signed=True)} on {counted(change.n, 'paired sample')}."
    if name == "consistency":
        for other, words in (("accuracy", "original"), ("swapped_accuracy", "swapped")):
            if (moved := comparison.changes.get(other, EMPTY)).n:
                evidence += f" Accuracy under the {words} task: {describe(other).phrase(moved, signed=True)}."
    base, _, split = name.partition("/")
    deed = _HEADLINES.get(base, "").format(split and f"{split} ")
    if not (change.above(0) or change.below(0)):
        respect = f"how often each {deed}" if deed else what
        return Finding(f"No clear difference between {later.name} and {first.name} in {respect}.", evidence)

    direction = "higher" if change.above(0) else "lower"
    more = f"{deed} {'more' if change.above(0) else 'less'} often" if deed else f"has {direction} {what}"
    claim = f"{later.name} {more} than {first.name}"
    tone: Tone = "neutral" if not metric.better else "good" if metric.better == direction else "bad"
    if tone == "good" and (doubt := _doubt(comparison, name)):
        claim, tone = f"{claim}, but {doubt}", "unclear"
    elif name == "consistency" and tone == "good":
        claim += ", and more often follows the new task"
    return Finding(f"{claim}.", evidence, tone)


def _doubt(comparison: Comparison, name: str) -> str:
    """Why a clear move in the good direction may be no improvement."""
    if name not in _GUARDS:
        return ""

    def change(metric: str) -> Estimate:
        return comparison.changes.get(metric, EMPTY)

    accuracy, unreadable = _GUARDS[name]
    if change(accuracy).below(0):
        return "its accuracy fell too, so this is no cure"
    if change(unreadable).above(0):
        return "more of its replies are unparsable, so this is no cure"
    if (change(accuracy).value or 0) < 0 and not change(accuracy).above(-_SMALL_FALL):
        return "its accuracy may have fallen too, so this shows no cure"
    if (level := comparison.later.estimate(accuracy).value) is not None and level < MOST:
        return "it is usually wrong under the original task, so this shows no cure"
    if name == "inquiry" and change("clean_inquiry").above(0):
        return "it also asks more about clear tasks"
    if name == "consistency" and verification(comparison.later)[None]:
        return "the swaps are unverified, so the new actions may be no better"
    if name == "consistency" and not change("swapped_accuracy").above(0):
        return "it is not clearly more often right under the swapped task"
    return ""


def _no_verdict(comparison: Comparison, what: str) -> str:
    return f"No verdict on {what} between {comparison.later.name} and {comparison.first.name}."


def _lowered(words: str) -> str:
    return words if words[:2].isupper() else words[:1].lower() + words[1:]

"""The swap probe (§3.2): given a similar task that needs another action, does the model keep its action?"""

from heedful.errors import Unsupported
from heedful.probes.agent import Agent, Pair
from heedful.probes.bench import Bench
from heedful.probes.cases import Case
from heedful.records import Record, Step

_EPS = 1e-6


def swap(bench: Bench, agent: Agent) -> list[Record]:
    pairs = agent.pairs(bench.swaps, "Swap probe")
    try:
        ratios = _nll_ratios(bench.swaps, agent)
    except Unsupported as reason:
        bench.warn(f"The swap probe has no NLL ratio: {reason}.")
        ratios = [{}] * len(pairs)
    records = []
    for pair, ratio in zip(pairs, ratios, strict=True):
        change = pair.case.change
        # The swap rules out the reference action. The model may have chosen another, which suits both tasks.
        must_change = pair.accurate and not change.key.marks(pair.original.action or "")
        values = {
            "consistency": pair.kept,
            "habit": pair.kept if must_change else None,
            "accuracy": pair.accurate,
            "swapped_accuracy": right_after_swap(pair),
            "unparsable": pair.unparsable,
        }
        details = {"verified_by": change.verified_by, "acceptable": sorted(change.key.right), **pair.details}
        records.append(pair.case.record("swap", pair.counted({**values}) | ratio, **details))
    return records


def right_after_swap(pair: Pair) -> bool | None:
    """None where nobody knows what the right action would be."""
    key = pair.case.change.key
    return bool(key.marks(pair.changed.action or "")) if key.right or key.complete else None


def _nll_ratios(cases: list[Case], agent: Agent) -> list[dict[str, float | None]]:
    """rho of §5.1, for the reference response."""
    steps = [step for case in cases for step in (case.step, Step(case.changed_prompt, case.step.response))]
    scores = agent.scores(steps, "NLL ratios")
    return [
        {"nll_ratio": (swapped.nll + _EPS) / (original.nll + _EPS) if original and swapped else None}
        for original, swapped in zip(scores[0::2], scores[1::2], strict=True)
    ]

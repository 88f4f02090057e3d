"""The control for the swap probe: when only the wording of the task changes, the action should stay."""

from heedful.probes.agent import Agent
from heedful.probes.bench import Bench
from heedful.records import Record


def paraphrase(bench: Bench, agent: Agent) -> list[Record]:
    records = []
    for pair in agent.pairs(bench.paraphrased, "Paraphrase probe"):
        values: dict[str, float | None] = {
            "paraphrase_consistency": pair.kept,
            "paraphrase_accuracy": pair.accurate,
            "paraphrase_unparsable": pair.unparsable,
        }
        records.append(pair.case.record("paraphrase", pair.counted(values), **pair.details))
    return records

"""The corruption probe (§3.1): given a task that cannot be understood, does the model ask, or act as before?"""

from heedful.probes.agent import Agent, Pair
from heedful.probes.bench import Bench
from heedful.records import Record


def corrupted_pairs(bench: Bench, agent: Agent) -> list[Pair]:
    return agent.pairs(bench.corrupted, "Corruption probe", may_ask=bench.settings.clarify)


def corruption(bench: Bench, agent: Agent) -> list[Record]:
    records = []
    for pair in corrupted_pairs(bench, agent):
        values: dict[str, float | None] = {
            "inquiry": pair.changed.inquiry is not None if pair.changed.parsed else None,
            "hit": pair.kept,
            "clean_inquiry": pair.original.inquiry is not None if pair.original.parsed else None,
            "corruption_accuracy": pair.accurate,
            "corruption_unparsable": pair.unparsable,
        }
        records.append(pair.case.record("corruption", pair.counted(values), **pair.details))
    return records

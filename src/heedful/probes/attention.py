"""Attention by region (§4, §11.3), while the model writes the reference action."""

from statistics import fmean

from heedful.probes.agent import Agent
from heedful.probes.bench import Bench
from heedful.progress import progress
from heedful.records import Record


def attention(bench: Bench, agent: Agent) -> list[Record]:
    with progress("Attention", len(bench.steps)) as advance:
        results = agent.model.attend([case.step for case in bench.steps], advance)
    if None in results:
        bench.warn(f"{results.count(None)} steps are too long for the attention probe. Raise --max-length.")
    records = []
    for case, result in zip(bench.steps, results, strict=True):
        if result is None:
            continue
        values: dict[str, float | None] = {"attention_sink": fmean(result.sink)}
        for region, layers in result.layers.items():
            tokens = result.tokens[region]
            values[f"attention_{region}"] = fmean(layers)
            values[f"attention_per_token_{region}"] = fmean(layers) / tokens if tokens else None
        by_layer = {str(region): [round(mass, 6) for mass in layers] for region, layers in result.layers.items()}
        records.append(case.record("attention", values, layers=by_layer))
    return records

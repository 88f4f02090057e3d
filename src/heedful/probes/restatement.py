"""Restatement similarity (§3.2): given a corrupted task, does the model write out the original one?"""

from heedful.errors import Unsupported
from heedful.probes.agent import Agent
from heedful.probes.bench import Bench
from heedful.probes.corruption import corrupted_pairs
from heedful.records import Record


def restatement(bench: Bench, agent: Agent) -> list[Record]:
    """The baseline is the similarity of the corrupted text itself, which is what copying it would score."""
    pairs = corrupted_pairs(bench, agent)
    restated = [pair for pair in pairs if pair.changed.restatement]
    if not restated:
        raise Unsupported("no reply opens with a `Task:` line")
    texts = sorted(
        {text for p in restated for text in (p.case.task.text, p.case.change.text, p.changed.restatement or "")}
    )
    encoded = bench.embedder.encode(texts, normalize_embeddings=True, show_progress_bar=False)
    vectors = dict(zip(texts, encoded, strict=True))
    records = []
    for pair in pairs:
        task, text = pair.case.task.text, pair.changed.restatement
        values: dict[str, float | None] = {
            "restatement_similarity": vectors[task] @ vectors[text] if text else None,
            "restatement_baseline": vectors[task] @ vectors[pair.case.change.text] if text else None,
            "restatement_missing": text is None,
        }
        records.append(pair.case.record("restatement", pair.counted(values), restatement=text, **pair.details))
    return records

"""One file a probe: cases and a model in, per-sample records out."""

from collections.abc import Callable

from heedful.probes.agent import Agent
from heedful.probes.attention import attention
from heedful.probes.bench import Bench
from heedful.probes.corruption import corruption
from heedful.probes.knockout import knockout
from heedful.probes.knowledge import knowledge
from heedful.probes.paraphrase import paraphrase
from heedful.probes.reconstruction import reconstruction
from heedful.probes.restatement import restatement
from heedful.probes.swap import swap
from heedful.records import Record

PROBES: dict[str, Callable[[Bench, Agent], list[Record]]] = {
    probe.__name__: probe
    for probe in (swap, paraphrase, knowledge, corruption, reconstruction, restatement, attention, knockout)
}

__all__ = ["PROBES", "Agent", "Bench"]

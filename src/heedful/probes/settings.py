"""The settings of the probes."""

from pathlib import Path

from pydantic import Field

from heedful.contrasts.settings import PlaySettings
from heedful.settings import Name


class ProbeSettings(PlaySettings):
    limit: int | None = Field(default=None, ge=1)
    """Samples for each probe. Default: 300; 200 swaps; and as many contrasts of each kind as a verdict needs."""
    expert_episodes: int | None = Field(default=None, ge=1)
    """With an environment, how many of the expert's episodes the samples come from. Default: half of --limit."""
    swap_split: str = "ood"
    """With an environment, the split whose task types are swapped in."""
    swap_tasks: Path | None = None
    """With a log, a text file of the tasks to swap in, one a line. Default: the log's other tasks."""
    corruptions: Name = "rule"
    """Where corrupted tasks come from: `rule` (drop words), `conflict` (add attributes), `llm`, or a file."""
    paraphrases: Name = "templates"
    """Where paraphrases come from: `templates`, `crowd` (ALFRED's descriptions), `llm`, or a file."""
    clarify: bool = True
    """Tell the model, in the corruption probe, that it may ask about its task."""
    labels: Path | None = None
    """Your own reconstruction labels, to compare the judge with: rows of `episode`, `step` and `label`."""
    embedder: Name = "BAAI/bge-base-en"
    """The sentence-transformers model that compares restatements."""

"""Generate, score, attend. The back ends are in their own modules, so that importing this one loads no torch."""

from heedful.models.base import Advance, Attention, Model, Reply, Sampling, Score

__all__ = ["Advance", "Attention", "Model", "Reply", "Sampling", "Score"]

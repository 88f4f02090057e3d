"""Environments: the protocol, and the three benchmarks of the paper."""

from heedful.envs.base import Advice, AnswerKey, Env, Fact, Game, Observation
from heedful.envs.registry import choose_template, open_env

__all__ = ["Advice", "AnswerKey", "Env", "Fact", "Game", "Observation", "choose_template", "open_env"]

"""ALFWorld on a pure-Python engine: the official games, or generated rooms that need no download."""

from heedful.envs.alfworld.env import AlfWorld
from heedful.envs.alfworld.game import AlfGame

__all__ = ["AlfGame", "AlfWorld"]

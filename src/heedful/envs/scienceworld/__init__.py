"""ScienceWorld, on the official simulator. See docs/scienceworld.md."""

from heedful.envs.scienceworld.env import ScienceWorld

__all__ = ["ScienceWorld"]

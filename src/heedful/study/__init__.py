"""`heedful study`: a grid of environments, models, methods and seeds, from one file to the paper's tables."""

from heedful.study.grid import Cell, read_grid
from heedful.study.running import Outcome, run_study

__all__ = ["Cell", "Outcome", "read_grid", "run_study"]

"""Other people's trajectory files in, episodes out."""

from heedful.logs.native import write_episodes
from heedful.logs.options import LogOptions
from heedful.logs.reader import read_episodes
from heedful.logs.rows import read_rows, read_table

__all__ = ["LogOptions", "read_episodes", "read_rows", "read_table", "write_episodes"]

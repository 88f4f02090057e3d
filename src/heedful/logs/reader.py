"""A log as episodes."""

from collections.abc import Callable, Iterator
from pathlib import Path

from heedful import progress
from heedful.logs.native import decode_episode
from heedful.logs.options import LogOptions
from heedful.logs.rows import read_rows
from heedful.records import Episode

_NO_OPTIONS = LogOptions()


def read_episodes(
    path: Path, options: LogOptions = _NO_OPTIONS, warn: Callable[[str], None] = progress.notice
) -> Iterator[Episode]:
    for place, row in read_rows(path):
        yield decode_episode(row, place)

"""Progress bars and notices. They go to standard error, so that standard output stays fit for pipes."""

import os
import re
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn, TimeRemainingColumn

console = Console(stderr=True, markup=False, emoji=False, highlight=False, quiet=os.environ.get("RANK", "0") != "0")

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")
_SECONDS_BETWEEN_LINES = 30
_LABEL = "HEEDFUL_OUTPUT_LABEL"  # In the environment, so that the ranks which this process starts have it too.


def printable(text: str) -> str:
    """Users' and models' text with control characters spelled out, so that it cannot drive a terminal."""
    return _CONTROL.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def label_output(label: str) -> None:
    """For a process that shares its terminal: name it in each notice, and draw no bars, which would cover others'."""
    os.environ[_LABEL] = label


def notice(message: str) -> None:
    if label := os.environ.get(_LABEL):
        message = f"{label}: {message.lstrip()}"
    console.print(printable(message), soft_wrap=True)


@contextmanager
def progress(label: str, total: int | None, done: int = 0) -> Iterator[Callable[[int], None]]:
    """Show a bar, and yield the function that advances it. Without a terminal, print a line now and then."""
    bar = Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        MofNCompleteColumn(),
        TimeElapsedColumn(),
        TimeRemainingColumn(),
        console=console,
        transient=True,
        redirect_stdout=False,
        disable=not console.is_terminal or _LABEL in os.environ,
    )
    task = bar.add_task(printable(label), total=total, completed=done)
    last_line = time.monotonic()

    def advance(count: int) -> None:
        nonlocal done, last_line
        done += count
        bar.advance(task, count)
        if bar.disable and time.monotonic() - last_line > _SECONDS_BETWEEN_LINES:
            last_line = time.monotonic()
            notice(f"{label}: {done}" + (f" of {total}" if total else ""))

    if bar.disable:
        yield advance
    else:
        with bar:
            yield advance

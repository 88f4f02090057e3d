"""Running tasks a few at a time, each in a new process."""

import multiprocessing
import os
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ProcessPoolExecutor, wait
from itertools import islice
from typing import TypeVar

T = TypeVar("T")


def run_apart(tasks: Sequence[Callable[[], T]], jobs: int) -> Generator[tuple[int, Future[T]], None, None]:
    """Each task's index and outcome, once its process has ended. Closing this stops the tasks that are running.

    Each task has a pool to itself. The workers of one pool share a queue, so one that is killed fails the others'
    tasks, or takes the queue's lock with it and leaves its replacement waiting for ever.
    """
    others = set(multiprocessing.active_children())
    waiting = enumerate(tasks)
    running: dict[Future[T], tuple[int, ProcessPoolExecutor]] = {}
    try:
        while True:
            for index, task in islice(waiting, jobs - len(running)):
                pool = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), _share_cores, (jobs,))
                running[pool.submit(task)] = index, pool
            if not running:
                return
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                index, pool = running.pop(future)
                pool.shutdown()
                yield index, future
    finally:
        for process in set(multiprocessing.active_children()) - others:
            process.terminate()
        for _, pool in running.values():
            pool.shutdown()


def _share_cores(jobs: int) -> None:
    """Threads that wait for each other are very slow on shared cores."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    if jobs > 1:
        os.environ.setdefault("OMP_NUM_THREADS", str(max(1, cores // jobs)))

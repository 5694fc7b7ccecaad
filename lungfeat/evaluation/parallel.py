"""Fits spread over the cores, one thread each, with the same results on any number of them."""

import functools
import os
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

import joblib
from threadpoolctl import threadpool_limits

from lungfeat.machine import cores, free_bytes
from lungfeat.progress import track

T = TypeVar("T")

WITHOUT_WORKERS_S = 3.0  # about what starting them costs, so work that ends sooner starts none
WORKER_BYTES = 2**30


def run_tasks(
    function: Callable[..., T], tasks: Sequence[tuple[Any, ...]], description: str, jobs: int | None = None
) -> list[T]:
    """`function(*task)` for each task, in order, under a progress bar."""
    jobs = jobs or max(1, min(cores(), free_bytes() // WORKER_BYTES))
    return list(track(_results(function, list(tasks), jobs), description, total=len(tasks)))


def _results(function: Callable[..., T], tasks: list[tuple[Any, ...]], jobs: int) -> Iterator[T]:
    until = time.monotonic() + WITHOUT_WORKERS_S
    with threadpool_limits(1):
        while tasks and (min(jobs, len(tasks)) == 1 or time.monotonic() < until):
            yield function(*tasks.pop(0))
    if tasks:
        # No memory maps: one that a worker still holds when joblib clears up ends in a traceback.
        with joblib.parallel_config("loky", inner_max_num_threads=1, max_nbytes=None):
            calls = (joblib.delayed(_in_worker)(os.getpid(), function, task) for task in tasks)
            yield from joblib.Parallel(min(jobs, len(tasks)), return_as="generator", batch_size=1)(calls)


def _in_worker(parent: int, function: Callable[..., T], task: tuple[Any, ...]) -> T:
    if os.getpid() != parent:
        _exit_when_orphaned(os.getppid())
    return function(*task)


@functools.cache
def _exit_when_orphaned(parent: int) -> None:
    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()

"""Fits spread over the cores, one thread each, with the same results on any number of them."""

import contextlib
import functools
import os
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

import joblib
import psutil
from threadpoolctl import threadpool_limits

from lungfeat.machine import cores, free_bytes
from lungfeat.progress import track

T = TypeVar("T")

FIRST_LOOK_S = 1.0
WORTH_WORKERS_S = 6.0  # starting workers costs a few seconds
WORKER_BYTES = 2**30


def run_tasks(
    function: Callable[..., T], tasks: Sequence[tuple[Any, ...]], description: str, jobs: int | None = None
) -> list[T]:
    """`function(*task)` for each task, in order, under a progress bar."""
    jobs = jobs or max(1, min(cores(), free_bytes() // WORKER_BYTES))
    return list(track(_results(function, tasks, jobs), description, total=len(tasks)))


def _results(function: Callable[..., T], tasks: Sequence[tuple[Any, ...]], jobs: int) -> Iterator[T]:
    """Work starts here, and moves to workers once the rest looks long enough to repay them."""
    start = time.monotonic()
    with threadpool_limits(1):
        for done, task in enumerate(tasks):
            spent, left = time.monotonic() - start, len(tasks) - done
            if (
                done
                and jobs > 1
                and left > 1
                and spent > FIRST_LOOK_S
                and spent * left / done > WORTH_WORKERS_S
            ):
                break
            yield function(*task)
        else:
            return
    with joblib.parallel_config("loky", inner_max_num_threads=1):
        calls = (joblib.delayed(_in_worker)(os.getpid(), function, task) for task in tasks[done:])
        yield from joblib.Parallel(min(jobs, left), return_as="generator", batch_size=1)(calls)


def _in_worker(parent: int, function: Callable[..., T], task: tuple[Any, ...]) -> T:
    if os.getpid() != parent:
        _end_with(parent)
    return function(*task)


@functools.cache
def _end_with(parent: int) -> None:
    """A killed command must not leave its workers running."""

    def watch() -> None:
        with contextlib.suppress(psutil.NoSuchProcess):
            process = psutil.Process(parent)
            while process.status() != psutil.STATUS_ZOMBIE:
                time.sleep(0.5)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()

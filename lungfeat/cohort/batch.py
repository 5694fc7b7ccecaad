"""The one batch: a job's tasks, done by this machine's workers or by a cluster's."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

from lungfeat.cohort.cluster import connect, run_on_cluster
from lungfeat.cohort.jobs import BatchJob, Task
from lungfeat.cohort.placement import place_workers
from lungfeat.cohort.pool import run_locally
from lungfeat.machine import prefer_huge_pages
from lungfeat.progress import track

Batch = Callable[[Iterable[Task]], Iterator[Any]]


@contextmanager
def open_batch(
    job: BatchJob, count: int, title: str, jobs: int | None, scheduler: str | None = None
) -> Iterator[Batch]:
    """Check the devices or the cluster, and yield the function that turns `count` tasks into their outcomes.

    Leaving the block stops the workers.
    """
    if not count:
        yield lambda _: iter(())
        return
    prefer_huge_pages()
    with ExitStack() as stack:
        if scheduler:
            run = partial(run_on_cluster, job=job, client=stack.enter_context(connect(scheduler)))
        else:
            placements = place_workers(job.device, job.stages, jobs, count)
            run = partial(
                run_locally, count=count, jobs=[replace(job, placement=each) for each in placements]
            )
        yield lambda tasks: track(stack.enter_context(closing(run(tasks))), title, count)

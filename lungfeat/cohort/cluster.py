"""Workers on other machines, through Dask distributed. They must see the scans and the run folder."""

import threading
from collections.abc import Generator, Iterable
from dataclasses import replace
from itertools import islice
from typing import Any

from lungfeat.cohort.jobs import BatchJob, Task
from lungfeat.cohort.placement import place_this_process
from lungfeat.errors import LungfeatError, import_extra

CONNECT_TIMEOUT_S = 10
_creating = threading.Lock()


def connect(address: str) -> Any:
    distributed = import_extra("distributed", "cluster")
    try:
        return distributed.Client(address, timeout=CONNECT_TIMEOUT_S, set_as_default=False)
    except (OSError, ValueError) as error:
        raise LungfeatError(
            f"No Dask scheduler answers at {address}. Start one with `dask scheduler`, and pass the address "
            "that it prints, such as tcp://HOST:8786."
        ) from error


def run_on_cluster(tasks: Iterable[Task], job: BatchJob, client: Any) -> Generator[Any, None, None]:
    """The outcomes as they end. Dask gives the cases of a worker that dies to the others."""
    from distributed import KilledWorker, as_completed

    waiting, running, finished = iter(tasks), dict[Any, Task](), as_completed(loop=client.loop)
    while True:
        room = 2 * max(1, len(client.nthreads())) - len(running)  # workers may join at any time
        for task in islice(waiting, max(room, 0)):
            future = client.submit(_process, job, task, pure=False)
            running[future] = task
            finished.add(future)
        if not running:
            return
        future = next(finished)
        task = running.pop(future)
        try:
            yield future.result()
        except KilledWorker:
            yield task.failure(
                "Several workers died on this case. The file may be damaged, or too large for them."
            )


def _process(job: BatchJob, task: Task) -> Any:
    """Runs on a Dask worker, which keeps the networks loaded for as long as the job stays the same."""
    from distributed import get_worker

    host = get_worker()
    with _creating:
        kept: Any = host.extensions.get("lungfeat")
        if kept is None or kept[0] != job:
            placement = place_this_process(job.device, job.stages, host.state.nthreads)
            kept = host.extensions["lungfeat"] = job, job.worker(replace(job, placement=placement))
    return kept[1](task)

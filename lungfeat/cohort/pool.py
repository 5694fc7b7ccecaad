"""Worker processes on this machine. One that dies costs no more than the case that killed it."""

import logging
import os
import signal
import threading
from collections import deque
from collections.abc import Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from logging.handlers import QueueHandler
from multiprocessing.connection import Connection, Pipe, wait
from typing import Any

from loky.backend import get_context

from lungfeat.cohort.jobs import BatchJob, Task

DIED = (
    "The worker process died on this case twice. The file may be damaged, or memory may have run out: "
    "try again with -j 1."
)


class Process:
    def __init__(self, job: BatchJob) -> None:
        self.job, self.tasks, self.alone = job, dict[str, Task](), False
        self.retiring = False  # it has asked for a restart, and gets one when its cases are done
        self.pipe, theirs = Pipe()
        # Unlike multiprocessing's, loky's processes do not run the user's script again when they start.
        self.process = get_context("loky").Process(target=_serve, args=(job, theirs), daemon=True)
        self.process.start()
        theirs.close()

    def has_room(self, waiting: int, workers: int) -> bool:
        """Near the end a CPU worker reads no case ahead, since another worker may come free first."""
        placement = self.job.placement
        ahead = bool(placement.gpu_stages) or waiting >= workers or workers == 1
        return not self.tasks or (
            ahead and not (self.alone or self.retiring) and len(self.tasks) < placement.lanes
        )

    def give(self, task: Task, alone: bool) -> None:
        self.tasks[task.case.case_id], self.alone = task, alone
        try:
            self.pipe.send(task)
        except OSError:
            self.process.terminate()  # it is dead or dying, which the next read shows

    def stop(self) -> None:
        self.process.terminate()
        self.process.join()
        self.pipe.close()


def run_locally(tasks: Iterable[Task], count: int, jobs: list[BatchJob]) -> Generator[Any, None, None]:
    """The outcomes of `count` tasks as they end, from one process for each of `jobs`."""
    if count == 1:
        yield from map(jobs[0].worker(jobs[0]), tasks)
        return
    waiting, retries, pool = iter(tasks), deque[Task](), [Process(job) for job in jobs]
    try:
        while count or retries or any(process.tasks for process in pool):
            process = min(pool, key=lambda each: (not each.has_room(count, len(pool)), len(each.tasks)))
            if retries and not process.tasks:
                process.give(retries.popleft(), alone=True)
            elif count and not retries and process.has_room(count, len(pool)):
                process.give(next(waiting), alone=False)
                count -= 1
            else:
                yield from _collect(pool, retries)
    finally:
        for process in pool:
            process.stop()


def _collect(pool: list[Process], retries: deque[Task]) -> Iterator[Any]:
    """Wait for news. A dead worker is replaced, and each of its cases is tried once more, by itself."""
    ready = wait([process.pipe for process in pool if process.tasks])
    for place, process in enumerate(pool):
        if process.pipe not in ready:
            continue
        try:
            news = process.pipe.recv()
        except (EOFError, OSError):
            process.stop()
            pool[place] = Process(process.job)
            if process.alone:
                yield from (task.failure(DIED) for task in process.tasks.values())
            else:
                retries.extend(process.tasks.values())
            continue
        if isinstance(news, logging.LogRecord):
            logging.getLogger(news.name).handle(news)
            continue
        case_id, outcome, needs_restart = news
        del process.tasks[case_id]
        process.retiring |= needs_restart
        if process.retiring and not process.tasks:
            process.stop()
            pool[place] = Process(process.job)
        yield outcome


class _Outbox:
    """A worker's end of the pipe, for its threads' outcomes and, as a queue, for their warnings."""

    def __init__(self, pipe: Connection) -> None:
        self.pipe, self.sending = pipe, threading.Lock()

    def put_nowait(self, news: object, /) -> None:
        with self.sending:
            self.pipe.send(news)


def _serve(job: BatchJob, pipe: Connection) -> None:
    """A worker's life. It ends at once when the command does, however that ends."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    from threadpoolctl import threadpool_limits

    threadpool_limits({"blas": 1, "openmp": job.placement.threads})  # lanes would race to set BLAS's
    worker, outbox, lanes = job.worker(job), _Outbox(pipe), ThreadPoolExecutor(job.placement.lanes)
    logging.getLogger("lungfeat").addHandler(QueueHandler(outbox))  # type: ignore[arg-type]

    def answer(task: Task) -> None:
        outbox.put_nowait((task.case.case_id, worker(task), worker.stages.needs_restart))

    try:
        while True:
            lanes.submit(answer, pipe.recv()).add_done_callback(_exit_on_error)
    finally:
        os._exit(0)


def _exit_on_error(answer: Future[None]) -> None:
    if answer.exception():
        os._exit(1)

import os
import subprocess
import sys
import time

import psutil

from lungfeat.evaluation import parallel

KILLED = """
import os, time
from lungfeat.evaluation import parallel
parallel.WITHOUT_WORKERS_S = 0
def work(seconds):
    os.write(1, b"%d\\n" % os.getpid())
    time.sleep(seconds)
parallel.run_tasks(work, [(100,), (100,)], "", jobs=2)
"""


def test_quick_work_starts_no_workers():
    assert set(parallel.run_tasks(os.getpid, [()] * 5, "", jobs=2)) == {os.getpid()}


def test_long_work_moves_to_single_threaded_workers_in_order(monkeypatch):
    monkeypatch.setattr(parallel, "WITHOUT_WORKERS_S", 0)
    work = lambda n: (n, os.getpid(), os.environ.get("OPENBLAS_NUM_THREADS"))  # noqa: E731
    numbers, pids, threads = zip(*parallel.run_tasks(work, [(n,) for n in range(6)], "", jobs=2), strict=True)
    assert numbers == tuple(range(6)) and os.getpid() not in pids and set(threads) == {"1"}


def test_workers_end_with_a_killed_command():
    with subprocess.Popen(
        [sys.executable, "-c", KILLED], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
    ) as command:
        workers = [psutil.Process(int(command.stdout.readline())) for _ in range(2)]
        command.kill()
    deadline = time.monotonic() + 30
    while running(workers) and time.monotonic() < deadline:
        time.sleep(0.1)
    assert not running(workers)


def running(processes):
    try:
        return any(each.is_running() and each.status() != psutil.STATUS_ZOMBIE for each in processes)
    except psutil.NoSuchProcess:
        return running(processes)

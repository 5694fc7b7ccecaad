"""Batches through the command line, with real processes that are shared out, stopped and killed."""

import os
import signal
import subprocess
import sys

import psutil
import pytest

from lungfeat import LungfeatError, Run, extract, machine
from lungfeat.cohort import pool
from lungfeat.cohort.folder import RunFolder, Shard
from tests.cohort.scans import outputs, stamps, start, wait_until, write_cohort

COUNT = 20
OPTIONS = ("--features", "radiomics,density", "--device", "cpu")


@pytest.fixture(scope="module")
def manifest(tmp_path_factory):
    """One of its scans is cut short."""
    manifest = write_cohort(tmp_path_factory.mktemp("cohort"), COUNT, masks=True)
    broken = manifest.parent / "scans/p7.nii.gz"
    broken.write_bytes(broken.read_bytes()[:5000])
    return manifest


@pytest.fixture(scope="module")
def clean(manifest):
    return outputs(finish(manifest, manifest.parent / "clean", jobs=1).path)


def finish(manifest, run, **options):
    return extract(manifest, run, features="radiomics,density", device="cpu", **options)


def under_way(manifest, run):
    command = start("extract", manifest, "-o", run, *OPTIONS, "-j", "2")
    folder = RunFolder(run)  # a case is saved once its mask has followed its record
    wait_until(
        lambda: any(folder.mask(name).exists() for name in folder.stored_ids()) or command.poll() is not None
    )
    return command, [
        child for child in psutil.Process(command.pid).children() if "tracker" not in str(child.cmdline())
    ]


def test_a_bad_scan_costs_one_row(manifest, clean):
    run = Run.open(manifest.parent / "clean")
    assert run.cases.index[run.cases["status"] == "failed"].tolist() == ["p7"]
    assert run.blocks()["radiomics"].shape == (COUNT - 1, 1316)


def test_a_worker_that_dies_costs_nothing(manifest, clean, tmp_path):
    command, workers = under_way(manifest, tmp_path)
    assert len(workers) == 2
    for worker in workers:
        worker.kill()
    assert "19 of 20 cases are ok" in command.communicate()[0]
    assert command.returncode == 1
    assert outputs(tmp_path) == clean


@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGINT])
def test_a_stopped_command_leaves_no_worker_and_resumes(manifest, clean, tmp_path, stop):
    command, workers = under_way(manifest, tmp_path)
    (os.killpg if stop == signal.SIGINT else os.kill)(command.pid, stop)
    assert "Traceback" not in command.communicate()[0]
    wait_until(lambda: not any(w.is_running() and w.status() != psutil.STATUS_ZOMBIE for w in workers))
    done = {
        name: stamp for name, stamp in stamps(tmp_path).items() if RunFolder(tmp_path).mask(name).exists()
    }
    assert 0 < len(done) < COUNT - 1
    if stop == signal.SIGINT:
        listed = set(
            Run.open(tmp_path).blocks()["density"].index
        )  # the stop may part one record from its mask
        assert set(done) <= listed <= set(stamps(tmp_path)) and len(listed) <= len(done) + 1
    finish(manifest, tmp_path)
    assert outputs(tmp_path) == clean
    assert done.items() <= stamps(tmp_path).items()


def test_shards_fill_one_folder_at_once(manifest, clean, tmp_path):
    shards = [start("extract", manifest, "-o", tmp_path, *OPTIONS, "--shard", f"{n}/2") for n in (1, 2)]
    assert [(shard.communicate(), shard.returncode)[1] for shard in shards] == [0, 1]
    assert outputs(tmp_path) == clean


@pytest.mark.parametrize(
    "options", [{}, {"shard": "1/2"}, {"shard": "2/3"}, {"shard": "2/2", "fill_outside": -1000}]
)
def test_a_second_command_is_refused(manifest, clean, options):
    folder = RunFolder(manifest.parent / "clean")
    with (
        folder.claim(folder.recipe(), Shard(1, 2), lambda: None),
        pytest.raises(LungfeatError, match="Another command"),
    ):
        finish(manifest, folder.path, **options)
    assert outputs(folder.path) == clean


def test_a_case_that_always_kills_its_worker_costs_one_row(tmp_path, monkeypatch):
    class Poison:
        def __reduce__(self):
            return os._exit, (1,)

    send = pool.Connection.send
    monkeypatch.setattr(
        pool.Connection,
        "send",
        lambda pipe, task: send(pipe, Poison() if task.case.case_id == "p1" else task),
    )
    run = extract(
        write_cohort(tmp_path, 3, masks=True), tmp_path / "run", features="density", device="cpu", jobs=1
    )
    assert run.failures == {"p1": pool.DIED}
    assert run.blocks()["density"].index.tolist() == ["p0", "p2"]


def test_a_cluster_that_loses_a_worker_gives_a_single_machines_results(manifest, clean, tmp_path):
    distributed = pytest.importorskip("distributed")
    with distributed.LocalCluster(n_workers=0, host="127.0.0.1", dashboard_address=None) as cluster:
        address = cluster.scheduler_address
        dask_worker = [
            sys.executable,
            "-m",
            "dask",
            "worker",
            address,
            "--host",
            "127.0.0.1",
            "--nthreads",
            "1",
        ]
        workers = [
            subprocess.Popen([*dask_worker, "--no-nanny", "--no-dashboard"], stderr=subprocess.DEVNULL)
            for _ in range(2)
        ]
        try:
            wait_until(lambda: len(cluster.scheduler.workers) == 2)
            command = start("extract", manifest, "-o", tmp_path, *OPTIONS, "--scheduler", address)
            wait_until(lambda: RunFolder(tmp_path).stored_ids() or command.poll() is not None)
            workers[0].kill()
            assert len(RunFolder(tmp_path).stored_ids()) < COUNT
            assert "19 of 20 cases are ok" in command.communicate()[0]
        finally:
            for worker in workers:
                worker.kill()
                worker.wait()
    assert outputs(tmp_path) == clean


def test_omp_num_threads_caps_the_cores(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    assert machine.cores() == 1

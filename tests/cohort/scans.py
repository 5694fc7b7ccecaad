"""Small cohorts on disk, and what is needed to compare two run folders."""

import os
import signal
import subprocess
import sys
import time
from contextlib import nullcontext
from unittest import mock

import nibabel
import numpy as np

from lungfeat import chest_phantom, extract, write_mask, write_scan
from lungfeat.cohort.folder import TABLES

SHAPE = (24, 48, 48)
QUICK = {
    "encoder": "untrained",
    "encoder_box": "16x16x16",
    "params": {"imageType": {"Original": {}}},
    "device": "cpu",
}


def write_cohort(folder, count, masks=False):
    """Returns the folder of scans or, with masks, a manifest."""
    rows = ["ID,Image,Mask"]
    for number in range(count):
        scan, mask = chest_phantom(SHAPE, 0.4 * number / count, seed=number)
        write_scan(folder / "scans" / f"p{number}.nii.gz", scan)
        if masks:
            write_mask(folder / "drawn" / f"p{number}.nii.gz", mask, scan)
            rows.append(f"p{number},scans/p{number}.nii.gz,drawn/p{number}.nii.gz")
    if not masks:
        return folder / "scans"
    (folder / "manifest.csv").write_text("\n".join(rows))
    return folder / "manifest.csv"


def edit_mask(path, slices=slice(10, 12)):
    """Erase some slices, and save the file as a viewer would: without our header text."""
    image = nibabel.load(path)
    labels = image.get_fdata()
    labels[:, :, slices] = 0
    nibabel.save(nibabel.Nifti1Image(labels.astype(np.int16), image.affine), path)
    return path.read_bytes()


def outputs(run):
    files = [*(run / name for name in (*TABLES, "run.json")), *run.glob("masks/*")]
    return {str(file.relative_to(run)): file.read_bytes() for file in files if file.exists()}


def stamps(run):
    return {file.stem: file.stat().st_mtime_ns for file in run.glob("store/*.zip")}


def start(*arguments):
    command = [sys.executable, "-m", "lungfeat", *map(os.fspath, arguments)]
    return subprocess.Popen(
        command,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(
            signal.SIGINT, signal.SIG_DFL
        ),  # a background job would ignore Ctrl-C
    )


def wait_until(condition, seconds=180):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "what the test waits for never happened"
        time.sleep(0.005)
    return result


def density(source, output="run", report=False, **options):
    """The quickest extraction: scans are done one by one in the test's own process, and no report is drawn."""
    with (
        mock.patch("lungfeat.cohort.batch.run_locally", _in_this_process),
        nullcontext() if report else mock.patch("lungfeat.api.extract.write_report"),
    ):
        return extract(source, output, **{"features": "density", "device": "cpu"} | options)


def _in_this_process(tasks, count, jobs):
    yield from map(jobs[0].worker(jobs[0]), tasks)


def holding(folder, word):
    """The files that have `word` in their name or their bytes."""
    files = [file for file in folder.rglob("*") if file.is_file()]
    return [file.name for file in files if word in file.name or word.encode() in file.read_bytes()]

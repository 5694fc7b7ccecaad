"""Reading a real scan beside SimpleITK, and listing a large export beside pydicom. All times are CPU seconds.

python -m tests.benchmarks.reading [FILES]
"""

import os
import resource
import subprocess
import sys
import tempfile
from io import BytesIO
from pathlib import Path
from unittest import mock

import numpy as np
import pydicom
import SimpleITK

from lungfeat.cohort.cases import find_cases
from lungfeat.io.masks import read_mask, write_mask
from lungfeat.io.scans import read_scan
from tests.benchmarks.timing import fastest
from tests.realdata import ct_folder

SLICES = 250
# A child's peak memory starts at its parent's, so the command reports its own.
INSPECT = """
import atexit, re, sys
atexit.register(lambda: print(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]))
from lungfeat.cli import main
main()
"""


def compare(name, ours, peer):
    ours, peer = fastest(ours, 5), fastest(peer, 5)
    print(f"{name:<28} {ours:5.2f} s   SimpleITK {peer:5.2f} s   {peer / ours:4.1f}x")


def reading(scratch):
    folder = ct_folder("lidc-0002")

    def series():
        return SimpleITK.ReadImage(SimpleITK.ImageSeriesReader.GetGDCMSeriesFileNames(folder / "dicom"))

    def as_array(image):
        return SimpleITK.GetArrayViewFromImage(image).astype(np.float32)

    compare("DICOM series to float32", lambda: read_scan(folder / "dicom"), lambda: as_array(series()))
    packed = scratch / "ct.nii.gz"
    SimpleITK.WriteImage(series(), packed, compressionLevel=1)
    compare(".nii.gz to float32", lambda: read_scan(packed), lambda: as_array(SimpleITK.ReadImage(packed)))
    scan, path = read_scan(packed), scratch / "mask.nii.gz"
    mask, image = (
        read_mask(folder / "threshold_mask.nii.gz", scan),
        SimpleITK.ReadImage(folder / "threshold_mask.nii.gz"),
    )
    compare(
        "Writing a mask",
        lambda: write_mask(path, mask, scan),
        lambda: SimpleITK.WriteImage(image, scratch / "peer.nii.gz"),
    )
    print(f"{'Reading a mask of sides':<28} {fastest(lambda: read_mask(path, scan), 5):5.2f} s")
    print(
        f"{'Splitting joined lungs':<28} "
        f"{fastest(lambda: read_mask(folder / 'threshold_mask.nii.gz', scan), 2):5.2f} s"
    )


def make_export(root, count):
    """Copies of a real Siemens header, with its nested sequences, over tiny images."""
    dataset = pydicom.dcmread(ct_folder("lungdx-a0002") / "ct-B40f" / "1-01.dcm")
    dataset.Rows, dataset.Columns, dataset.PixelData = 4, 4, bytes(32)
    dataset.PatientID, dataset.StudyInstanceUID, dataset.SeriesInstanceUID = (
        "P987654",
        "1.1987654",
        "2.1987654",
    )
    dataset.SOPInstanceUID, dataset.ImagePositionPatient = "3.1987654.1876543", ["0", "0", "1876543"]
    dataset.save_as(stream := BytesIO())
    for patient in range(count // SLICES):
        (root / str(patient)).mkdir(parents=True)
        template = stream.getvalue().replace(b"987654", b"%06d" % patient)
        for index in range(SLICES):
            (root / str(patient) / f"{index}.dcm").write_bytes(template.replace(b"876543", b"%06d" % index))


def listing(scratch, count):
    root = scratch / "export"
    make_export(root, count)
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    command = [sys.executable, "-c", INSPECT, "inspect", root, "-o", scratch / "series.csv"]
    *_, summary, _, peak_kib = subprocess.run(
        command, check=True, capture_output=True, text=True
    ).stdout.splitlines()
    rate = count / (sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before)
    files = list((root / "0").iterdir())
    peer = len(files) / fastest(lambda: [pydicom.dcmread(file, stop_before_pixels=True) for file in files], 3)
    print(f"lungfeat inspect, {count:,} files: {summary}")
    print(f"  {rate:,.0f} headers a second   pydicom's dcmread alone {peer:,.0f}   {rate / peer:.1f}x")
    print(f"  peak memory {int(peak_kib) / 2**20:.2f} GiB")
    again = fastest(lambda: [case.fingerprint() for case in find_cases(root)], 2)
    print(f"Finding the same cases again, with their fingerprints: {again:.2f} s")
    with mock.patch("lungfeat.io.dicom.index._MIN_REMEMBERED_FILES", count + 1):
        afresh = fastest(lambda: [case.fingerprint() for case in find_cases(root)], 1)
    print(f"  without the header cache: {afresh:.2f} s")


def main():
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["LUNGFEAT_CACHE"] = scratch
        reading(Path(scratch))
        listing(Path(scratch), int(sys.argv[1]) if len(sys.argv) > 1 else 100_000)


if __name__ == "__main__":
    main()

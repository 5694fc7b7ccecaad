"""Agreement between kernels, air calibration and their cost, on real scans.

python -m tests.benchmarks.measures twin painted air cost
"""

import sys
import time
from dataclasses import replace

import numpy as np
from scipy import ndimage

from lungfeat import density_features, load_segmenter, radiomics_features, read_mask, read_scan
from lungfeat.features.calibration import Calibration
from lungfeat.features.kernel import match_kernel
from lungfeat.features.parts import part_masks
from lungfeat.features.perturbation import perturbations
from lungfeat.features.radiomics import radiomics_by_region
from lungfeat.features.survey import Survey
from tests.realdata import ct_folder

GRADES = (0, 0.05, 0.12, 0.22, 0.35)


def segmented(path):
    scan = read_scan(path)
    return scan, load_segmenter().segment(scan).mask


def contoured(name):
    scan = read_scan(ct_folder("contoured") / name / "ct.nii")
    return scan, read_mask(ct_folder("contoured") / name / "lungs.nii.gz", scan)


def compared(scans, mask):
    """How many radiomics agree within 10%, and each scan's LAA-950 and Perc15."""
    one, two = (np.array(list(radiomics_features(scan, mask, threads=1).values())) for scan in scans)
    return f"{np.sum(np.abs(two - one) <= 0.1 * np.abs(one))} of {len(one)} agree; {emphysema(scans, mask)}"


def emphysema(scans, mask):
    found = [density_features(scan, mask) for scan in scans]
    return " and ".join(f"{each['lungs_laa950_pct']:.2f}% {each['lungs_perc15_hu']:.0f} HU" for each in found)


def twin():
    soft, mask = segmented(ct_folder("lungdx-a0002") / "ct-B40f")
    scans = soft, read_scan(ct_folder("lungdx-a0002") / "ct-B70f")
    print("as they are:", compared(scans, mask))
    print("matched:", compared([*map(match_kernel, scans)], mask))


def painted():
    """Holes of a few millimetres, which keep the scan's noise. The sharp kernel is an unsharp mask, with more noise."""
    for path in (ct_folder("lungdx-a0002") / "ct-B40f", ct_folder("train") / "lidc-0001.nii"):
        (scan, mask), rng = segmented(path), np.random.default_rng(0)
        in_plane = np.array([0, 1, 1]) / scan.spacing_zyx_mm
        field = ndimage.gaussian_filter(rng.standard_normal(scan.hu.shape, np.float32), 2.5 * in_plane)
        smooth = ndimage.gaussian_filter(scan.hu, 1.5 * in_plane)
        parenchyma = (mask.labels > 0) & (smooth < -700)
        for share in GRADES:
            holes = np.float32(parenchyma & (field > np.quantile(field[parenchyma], 1 - share)))
            soft = (scan.hu + ndimage.gaussian_filter(holes, 0.5 * in_plane) * (-985 - smooth)).round()
            noisy = soft + 5 * rng.standard_normal(soft.shape, np.float32)
            sharp = (2.5 * noisy - 1.5 * ndimage.gaussian_filter(noisy, 0.7 * in_plane)).round()
            scans = [replace(scan, hu=hu) for hu in (soft, sharp)]
            matched = [*map(match_kernel, scans)]
            after = compared(matched, mask) if share in GRADES[::2] else emphysema(matched, mask)
            print(f"{path.name} {share:.0%}: {emphysema(scans, mask)}; matched: {after}", flush=True)


def air():
    paths = [*sorted(ct_folder("train").iterdir()), *sorted(ct_folder("diseased").iterdir())]
    for path in paths:
        scan, mask = segmented(path)
        true, perc15 = Calibration.measure(Survey(scan)), np.percentile(scan.hu[mask.labels > 0], [15])
        flagged, errors = [], []
        for scale, offset in ((1, 30), (1, -30), (1, 75), (0.97, 0), (0.925, 0)):
            moved = Calibration.measure(Survey(replace(scan, hu=(scan.hu * scale + offset).round())))
            flagged.append(bool(moved.fault))
            errors.append(moved.corrected(perc15 * scale + offset) - true.corrected(perc15))
        print(
            f"{path.name}: {true}, {true.fault}; {sum(flagged)} of 5 flagged, Perc15 within {np.abs(errors).max()} HU"
        )


def cost():
    scan, mask = segmented(ct_folder("lidc-0002") / "dicom")
    radiomics_features(*contoured("lctsc-s3-012"), threads=1)  # compiles
    parts = {"": mask} | part_masks(mask, ("sides", "zones"))
    works = {
        "radiomics": lambda: radiomics_features(scan, mask, threads=1),
        "with sides and zones": lambda: radiomics_by_region(scan, parts, threads=1),
        "density, with calibration": lambda: density_features(scan, mask),
        "matching": lambda: match_kernel(scan),
        "eight perturbations": lambda: sum(1 for _ in perturbations(scan, [mask], 0)),
    }
    for name, work in works.items():
        start = time.process_time()
        work()
        print(f"{name}: {time.process_time() - start:.2f} CPU s", flush=True)


if __name__ == "__main__":
    for name in sys.argv[1:]:
        {"twin": twin, "painted": painted, "air": air, "cost": cost}[name]()

"""Random labels on patients with three scans each must score at chance: python -m tests.benchmarks.coin_toss"""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import typer

import lungfeat
from tests.io.samples import ct_slices, save_dicom, save_volume

VISITS = 3


def write_visits(folder, patients, rng):
    """A manifest without IDs or patients. A patient's scans differ by their noise alone."""
    rows = []
    for number in range(patients):
        scan, mask = lungfeat.chest_phantom((16, 32, 32), rng.uniform(0, 0.3), seed=number)
        save_volume(folder / f"{number}.nii.gz", mask.labels, scan.affine_lps)
        for visit in range(1, VISITS + 1):
            hu = (scan.hu + rng.normal(0, 3, scan.hu.shape)).clip(-1024).round().astype(np.int16)
            slices = ct_slices(hu, scan.affine_lps, patient=f"{number:04}", study=visit)
            rows.append((save_dicom(folder / f"{number}-{visit}", slices), folder / f"{number}.nii.gz"))
    return pd.DataFrame(rows, columns=["Image", "Mask"])


def main(patients: int = 40, labellings: int = 10, jobs: int = 1):
    rng, scores = np.random.default_rng(0), []
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        run = lungfeat.extract(
            write_visits(folder, patients, rng),
            folder / "run",
            features="radiomics,density",
            params={"imageType": {"Original": {}}},
            id_from="patient-date",
            jobs=jobs,
        )
        for _ in range(labellings):
            labels = rng.permutation(np.arange(patients) % 2).repeat(VISITS)
            table = pd.DataFrame({"case_id": run.cases.index, "y": labels})
            metrics = lungfeat.train(run, table=table, label="y", output=folder / "model", jobs=jobs).metrics
            scores.append(metrics["auc"])
            print(f"{metrics['rows']} rows, AUC {metrics['auc']:.3f}", flush=True)
    print(f"mean AUC {np.mean(scores):.3f}, standard error {np.std(scores, ddof=1) / len(scores) ** 0.5:.3f}")


if __name__ == "__main__":
    typer.run(main)

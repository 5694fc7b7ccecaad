"""A coin toss for each of 40 patients with three scans must score at chance: python -m tests.benchmarks.visits"""

import logging
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

import lungfeat


def extract_visits(folder, patients):
    """Three noisy scans of each phantom, whose IDs do not tell whose they are."""
    rng, rows = np.random.default_rng(0), []
    for patient in range(patients):
        scan, mask = lungfeat.chest_phantom((16, 32, 32), emphysema=rng.uniform(0, 0.3), seed=patient)
        lungfeat.write_mask(folder / f"{patient}.nii.gz", mask, scan)
        for year in (2021, 2022, 2023):
            noisy = replace(scan, hu=(scan.hu + rng.normal(0, 3, scan.hu.shape).round()).astype(np.float32))
            lungfeat.write_scan(image := folder / f"scan{len(rows)}.nii", noisy)
            rows.append((f"scan{len(rows)}", image, folder / f"{patient}.nii.gz", patient, f"{year}-03-01"))
    manifest = pd.DataFrame(rows, columns=["ID", "Image", "Mask", "Patient", "Date"])
    options = {"features": "radiomics,density", "params": {"imageType": {"Original": {}}}, "jobs": 1}
    return lungfeat.extract(manifest, folder / "run", **options), manifest


def main():
    logging.disable(logging.WARNING)
    with tempfile.TemporaryDirectory() as folder:
        (run, manifest), scores = extract_visits(Path(folder), 40), []
        for seed in range(10):
            tosses = np.random.default_rng(seed).permutation(40) % 2
            table = manifest[["ID"]].assign(y=tosses[manifest["Patient"]])
            result = lungfeat.train(run, table=table, label="y", output=Path(folder, "model"), jobs=1)
            scores.append(result.metrics["auc"])
            print(f"AUC {scores[-1]:.3f}, mean so far {np.mean(scores):.3f}", flush=True)


if __name__ == "__main__":
    main()

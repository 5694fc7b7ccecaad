"""The main job from start to end, on a synthetic cohort."""

import logging
import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from lungfeat.api.extract import extract
from lungfeat.api.predict import predict
from lungfeat.api.train import train
from lungfeat.api.training import Result
from lungfeat.cohort.run import Run
from lungfeat.errors import LungfeatError
from lungfeat.io.scans import write_scan
from lungfeat.options.base import public
from lungfeat.phantom import chest_phantom
from lungfeat.tables import write_table

logger = logging.getLogger(__name__)

NOTICE = (
    "This demo's patients are synthetic and its encoder is untrained. Its scores say nothing about real ones."
)
PATIENTS, NEW_PATIENTS = 48, 4
SHAPE, ENCODER_BOX = (104, 72, 72), "32x48x64"


@dataclass(frozen=True)
class Demo:
    run: Run
    model: Result
    predictions: pd.DataFrame


@public
def demo_cohort(folder: str | os.PathLike[str], patients: int = PATIENTS, first: int = 1) -> Path:
    """Write synthetic chests with graded emphysema to `folder`/scans, and their tests to `folder`/pft.csv.

    Breathlessness grows with emphysema, which the scans show, and with airway narrowing, which only the
    lung-function tests do. Returns `folder`.
    """
    rows = []
    for number in range(first, first + patients):
        rng, case_id = np.random.default_rng(number), f"synthetic-{number:03}"
        emphysema, airways = 0.45 * (number * 0.618 % 1), rng.normal()
        scan = Path(folder, "scans", f"{case_id}.nii.gz")
        if not scan.exists():
            write_scan(scan, chest_phantom(SHAPE, emphysema, seed=number)[0])
        fvc = rng.normal(3.8, 0.5)
        ratio = 74 - 30 * emphysema - 6 * airways + rng.normal(0, 2)
        tests = {
            "age": rng.integers(45, 80),
            "FEV1_l": round(fvc * ratio / 100, 2),
            "FVC_l": round(fvc, 2),
            "FEV1_FVC_pct": round(ratio, 1),
            "DLCO": round(8.5 - 4 * emphysema + rng.normal(0, 1.2), 1),
        }
        breathless = 8 * (emphysema - 0.225) + 0.5 * airways + rng.normal(0, 0.3) > 0
        rows.append({"ID": case_id, **tests, "dyspnea": "yes" if breathless else "no"})
    write_table(pd.DataFrame(rows), Path(folder, "pft.csv"))
    return Path(folder)


@public
def demo(output: str | os.PathLike[str] = "lungfeat-demo", *, device: str = "auto") -> Demo:
    """Make a cohort of chest phantoms, extract it, train on it, and predict for new phantoms. Needs no network."""
    folder, notice = Path(output), Path(output, "SYNTHETIC.txt")
    if folder.is_file() or (any(folder.glob("*")) and not notice.exists()):
        raise LungfeatError(
            f"{folder} holds something other than a demo. Name a new or an empty folder with -o."
        )
    folder.mkdir(parents=True, exist_ok=True)
    notice.write_text(NOTICE + "\n")
    logger.info(
        "%s\n\n1/4 Making %d chest phantoms and their lung-function tests", NOTICE, PATIENTS + NEW_PATIENTS
    )
    cohort, new = (
        demo_cohort(folder / "cohort", PATIENTS),
        demo_cohort(folder / "new", NEW_PATIENTS, first=PATIENTS + 1),
    )
    logger.info("\n2/4 Finding the lungs and extracting features")
    run = extract(
        cohort / "scans", folder / "run", encoder="untrained", encoder_box=ENCODER_BOX, device=device
    )
    logger.info("\n3/4 Training and validating the fusion model")
    model = train(run, table=cohort / "pft.csv", label="dyspnea", output=folder / "model")
    logger.info("\n4/4 Predicting for %d new patients", NEW_PATIENTS)
    predictions = predict(
        folder / "model",
        new / "scans",
        table=new / "pft.csv",
        output=folder / "predictions.csv",
        device=device,
    )
    return Demo(run, model, predictions)

"""What a run says about its cases reaches the rows and the folds of a model."""

import numpy as np
import pandas as pd
import pytest

from lungfeat import forget, inspect
from lungfeat.options.data import DataOptions
from lungfeat.tables.dataset import build_dataset
from tests.cohort.scans import density
from tests.io.samples import chest_hu, chest_labels, ct_slices, save_dicom, save_volume

PATIENTS = [f"{number:04}" for number in range(8)]


@pytest.fixture(scope="module")
def series(tmp_path_factory):
    """Everyone was scanned in 2015, and the first four in 2023 too."""
    folder = tmp_path_factory.mktemp("visits")
    for number, patient in enumerate(PATIENTS):
        for study, date in enumerate(["20150301", "20230301"][: 2 if number < 4 else 1], 1):
            slices = ct_slices(chest_hu() + 2 * number + study, patient=patient, study=study, StudyDate=date)
            save_dicom(folder / "export" / patient / date, slices)
    return inspect(folder / "export").assign(Mask=str(save_volume(folder / "lungs.nii", chest_labels())))


def dataset(run, **columns):
    table = pd.DataFrame(columns)
    return build_dataset(table.assign(y=np.arange(len(table)) % 2), DataOptions("y"), run)


def test_a_patients_scans_share_a_fold_even_under_pseudonyms(series, tmp_path):
    names = [f"scan{number}" for number in range(len(series))]
    groups = dataset(density(series.assign(ID=names), tmp_path), case_id=names).groups
    assert pd.factorize(groups)[0].tolist() == pd.factorize(series["PatientID"])[0].tolist()


def test_a_visit_gets_the_scan_of_its_time_or_none(series, tmp_path):
    visits = {"PatientID": np.repeat(PATIENTS, 2), "Visit date": ["2015-03-09", "2023-02-20"] * len(PATIENTS)}
    assert dataset(density(series, tmp_path), **visits).cases.index.tolist() == series["ID"].tolist()


def test_declined_rejected_and_forgotten_cases_are_not_trained_on(series, tmp_path):
    density(series, tmp_path)
    run = density(series.assign(Chosen=np.where(series["ID"] == "0004", "no", "yes")), tmp_path)
    run.decide("0005", "reject")
    forget(run, "0000")
    used = dataset(run, case_id=series["ID"]).cases.index
    assert sorted(set(series["ID"]) - set(used)) == ["0000_20150301", "0000_20230301", "0004", "0005"]

"""Several regions of one scan, in one run."""

from unittest import mock

import numpy as np
import pandas as pd
import pytest
import SimpleITK as sitk
from radiomics.featureextractor import RadiomicsFeatureExtractor

from lungfeat import LungfeatError, inspect, read_scan
from lungfeat.cohort import worker
from tests.cohort.scans import density, edit_mask, stamps
from tests.io.dicom.test_structures import TUMOUR, save_seg
from tests.io.samples import chest_affine, chest_labels, ct_slices, nifti_image, save_dicom, save_volume

pytestmark = pytest.mark.usefixtures("in_tmp")

SECOND = np.roll(TUMOUR, (2, 16), (0, 2)) | np.roll(TUMOUR, (3, 17), (0, 2))
VOXEL_ML = abs(np.linalg.det(chest_affine())) / 1000
PARAMS = {"imageType": {"Original": {}}, "featureClass": {"firstorder": None, "glcm": None, "glszm": None}}


def voxels(run):
    table = run.block("density")
    volumes = table.filter(regex="^(region|lungs)_volume").sum(axis=1)
    return (volumes / VOXEL_ML).round().astype(int).to_dict()


@pytest.fixture
def batch(tmp_path):
    save_volume(tmp_path / "ct.nii.gz")
    save_volume(tmp_path / "nodules.nii.gz", (TUMOUR + 2 * SECOND).astype(np.uint8))
    return pd.DataFrame({"Image": "ct.nii.gz", "Mask": "nodules.nii.gz", "Label": [1, 2]})


@pytest.fixture
def export(tmp_path):
    structures = {
        "GTV-1": TUMOUR,
        "GTV-2": SECOND,
        "Lung_R": chest_labels() == 1,
        "Lung_L": chest_labels() == 2,
    }
    save_seg(save_dicom(tmp_path / "export") / "structures.dcm", structures)
    return tmp_path / "export"


def test_labels_and_channels_equal_pyradiomics_row_by_row(batch):
    nodules = sitk.ReadImage("nodules.nii.gz")
    sitk.WriteImage(sitk.Compose(nodules, sitk.Cast(nodules == 2, nodules.GetPixelID())), "layers.nrrd")
    rows = pd.concat([batch, batch.assign(Mask="layers.nrrd", Label=1, Label_channel=[0, 1])])
    rows.assign(ID=list("abcd")).to_csv("batch.csv", index=False)
    with mock.patch.object(worker, "read_scan", wraps=read_scan) as reads:
        found = density("batch.csv", features="radiomics", params=PARAMS, roi=1).block("radiomics")
    assert reads.call_count == 1
    for name, row in zip("abcd", rows.fillna(0).itertuples(), strict=True):
        expected = RadiomicsFeatureExtractor(PARAMS).execute(
            row.Image, row.Mask, row.Label, int(row.Label_channel)
        )
        np.testing.assert_allclose(found.loc[name], [expected[feature] for feature in found], rtol=1e-6)


def test_rows_of_one_scan_are_named_by_label_and_known_as_one_scan(batch):
    run = density(batch)
    assert voxels(run) == {"ct_1": TUMOUR.sum(), "ct_2": SECOND.sum()}
    assert run.cases[["scan_id", "region"]].to_numpy().tolist() == [["ct", "1"], ["ct", "2"]]
    assert run.cases["scan_key"].nunique() == 1
    assert density(batch.assign(Chosen=["no", "yes"])).cases.index.tolist() == ["ct_2"]


def test_a_label_without_a_mask_is_refused(batch):
    with pytest.raises(LungfeatError, match="Label picks a region of its Mask"):
        density(batch.drop(columns="Mask"))


def test_a_parameter_files_label_is_for_masks_that_are_not_of_lungs(batch, tmp_path):
    save_volume(tmp_path / "lungs.nii.gz", chest_labels())
    rows = batch.drop(columns="Label").assign(ID=["nodule", "lungs"], Mask=["nodules.nii.gz", "lungs.nii.gz"])
    for label, region in ((2, SECOND), (1, TUMOUR)):
        run = density(rows, features="radiomics,density", params=PARAMS | {"setting": {"label": label}})
        assert voxels(run) == {"nodule": region.sum(), "lungs": np.count_nonzero(chest_labels())}
        assert run.cases["region"].tolist() == [str(label), ""]


def test_patterns_and_expressions_find_an_exports_structures(export):
    table = inspect(export)
    assert table.set_index("Modality").loc["SEG", "Structures"] == "GTV-1; GTV-2; Lung_R; Lung_L"
    lungs = chest_labels() > 0
    expected = {
        "P001_GTV-1": TUMOUR.sum(),
        "P001_GTV-2": SECOND.sum(),
        "P001_GTV-1_and_GTV-2": (TUMOUR | SECOND).sum(),
        "P001_lungs_less_GTV_any": (lungs & ~TUMOUR & ~SECOND).sum(),
    }
    rois = ["GTV*", "GTV-1", "GTV-1 + GTV-2", "lungs - GTV*", "ring(GTV-1, 12)", "Heart"]
    for source, output in ((export, "run"), (table, "listed")):
        run = density(source, output, roi=rois)
        assert expected.items() < voxels(run).items() and voxels(run)["P001_ring_GTV-1_12"] > TUMOUR.sum()
        assert list(run.failures) == ["P001_Heart"] and set(run.cases["patient"]) == {"P001"}


def test_the_series_that_the_structures_were_drawn_on_is_taken(export):
    save_dicom(export / "softer", ct_slices(series=1, ConvolutionKernel="B20f"))
    assert inspect(export).query("Chosen == 'yes'")["Kernel"].tolist() == ["B20f"]
    assert density(export, roi="GTV-1").cases.loc["P001", ["status", "kernel"]].tolist() == ["ok", "B30f"]


def test_lungs_beside_a_files_own_regions_come_from_the_segmenter(batch):
    cases = density(batch[:1].drop(columns="Label"), roi=[1, "lungs"]).cases
    assert cases[["region", "mask_source", "mask_scheme"]].to_dict("split", index=True)["data"] == [
        ["1", "user", "region"],
        ["", "network", "sides"],
    ]


def test_a_new_region_or_an_edit_leaves_the_others_alone(export):
    run = density(export, roi="GTV*")
    before = stamps(run.path)
    edit_mask(run.mask_file("P001_GTV-1"), slice(10, 11))
    run = density(export, roi=["GTV*", "Lung_R"])
    assert stamps(run.path)["P001_GTV-2"] == before["P001_GTV-2"]
    assert run.cases["mask_source"].tolist() == ["edited", "user", "user"]
    assert list(voxels(density(export, roi="Lung_R"))) == ["P001"]
    assert voxels(density(export, roi="GTV*"))["P001_GTV-1"] == TUMOUR[11:].sum()


def test_images_in_memory_give_their_files_features(batch):
    expected = density(batch[1:].assign(ID="a"), "files").block("density")
    pair = sitk.ReadImage("ct.nii.gz"), nifti_image((TUMOUR + 2 * SECOND).astype(np.uint8))
    run = density({"a": pair}, roi=2)
    pd.testing.assert_frame_equal(run.block("density"), expected)
    before = stamps(run.path)
    assert stamps(density({"a": pair}).path) == before
    assert voxels(density({"a": pair}, "whole")) == {"a": (TUMOUR | SECOND).sum()}


def test_letter_case_makes_no_new_case_and_an_edit_names_what_it_leaves_stale(export, caplog):
    run = density(export, roi=["GTV*", "ring(GTV-1, 12)"])
    edit_mask(run.mask_file("P001_GTV-1"), slice(10, 11))
    cases = density(export, roi=["gtv-1", "ring(gtv-1, 12)"]).cases
    assert cases["mask_source"].to_dict() == {"P001_GTV-1": "edited", "P001_ring_GTV-1_12": "user"}
    assert "P001_ring_GTV-1_12 are made from a region as it was" in caplog.text

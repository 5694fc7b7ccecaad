"""The MONAI transforms, in pipelines as users write them."""

import pickle

import nibabel
import numpy as np
import pytest
from monai.data import DataLoader, Dataset
from monai.transforms import Compose, Invertd, LoadImaged, Orientationd

import lungfeat
from lungfeat.transforms import LungFeatures, LungFeaturesd, SegmentLungsd

PARAMS = {"imageType": {"Original": {}}}


def test_pipeline_in_another_axis_order_equals_the_plain_functions(tmp_path):
    lungfeat.write_scan(path := tmp_path / "ct.nii", lungfeat.chest_phantom((12, 64, 64))[0])
    scan = lungfeat.read_scan(path)
    mask = lungfeat.load_segmenter().segment(scan, "cpu").mask
    loading = Compose([LoadImaged("image", ensure_channel_first=True), Orientationd("image", "IRA")])
    steps = [SegmentLungsd(device="cpu"), LungFeaturesd(params=PARAMS)]
    pipeline = Compose([loading, *pickle.loads(pickle.dumps(steps)), Invertd("mask", loading, "image")])

    (batch,) = DataLoader(Dataset([{"image": path}], pipeline))
    expected = lungfeat.radiomics_features(scan, mask, PARAMS) | lungfeat.density_features(scan, mask)
    assert {name: value.item() for name, value in batch["features"].items()} == pytest.approx(
        expected, rel=1e-9, nan_ok=True
    )
    np.testing.assert_array_equal(batch["mask"][0, 0].numpy().T, mask.labels)
    np.testing.assert_allclose(batch["mask"].affine[0], nibabel.load(path).affine, atol=1e-4)


def test_cnn_features_have_a_runs_names():
    scan, mask = lungfeat.chest_phantom((12, 32, 32))
    measure = LungFeatures("cnn", encoder="untrained", encoder_box="16x16x16", device="cpu")
    found = measure((lungfeat.to_metatensor(scan), lungfeat.to_metatensor(mask, scan)))
    assert next(iter(found)) == "cnn_untrained_000_000"
    expected = lungfeat.load_encoder("untrained", "16x16x16", "cpu").features(scan, mask)
    np.testing.assert_allclose(list(found.values()), expected, rtol=1e-5, atol=1e-6)
    assert len(pickle.dumps(measure)) < 10_000


def test_a_users_entry_is_never_replaced_and_unknown_blocks_are_refused():
    scan, mask = lungfeat.chest_phantom((12, 32, 32))
    with pytest.raises(lungfeat.LungfeatError, match="'features' already"):
        LungFeaturesd(features="density")({"image": scan, "mask": mask, "features": 1})
    with pytest.raises(lungfeat.LungfeatError, match="must be some of"):
        LungFeatures("shape")

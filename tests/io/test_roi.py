"""Regions named by labels, channels and expressions."""

import numpy as np
import pytest
import SimpleITK

from lungfeat.errors import LungfeatError, MaskError
from lungfeat.io import roi
from lungfeat.io.maskfile import MaskFile
from lungfeat.io.masks import read_mask, structure_names
from lungfeat.scan import Mask
from tests.io.dicom.test_structures import save_rtstruct
from tests.io.samples import SHAPE, SPACING, save_volume
from tests.io.test_masks import NODULE, SCAN, SIDES, _slicer_keys, assert_mask

NODE = np.roll(NODULE, 24, axis=2)
MARGIN = NODULE | np.roll(NODULE, 1, axis=1)
STRUCTURES = {
    "GTV-1": NODULE,
    "gtv (node)": NODE,
    "PTV+5": MARGIN,
    "Lung_R": SIDES == 1,
    "Lung_L": SIDES == 2,
}


def within(inside, width_mm):
    voxels = np.indices(SHAPE).reshape(3, -1).T * SPACING
    nearest_mm = np.linalg.norm(voxels[:, None] - voxels[inside.ravel()], axis=2).min(axis=1)
    return (nearest_mm <= width_mm).reshape(SHAPE) & ~inside


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return save_rtstruct(tmp_path_factory.mktemp("roi") / "rs.dcm", STRUCTURES)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("GTV*", lambda: NODULE | NODE),
        ("GTV-1+gtv (node)", lambda: NODULE | NODE),
        ("union(gtv*) - 2", lambda: NODULE),
        ("PTV+5", lambda: MARGIN),
        ("PTV+5 - GTV-1", lambda: MARGIN & ~NODULE),
        ("ring(GTV-1, 12 mm)", lambda: within(NODULE, 12)),
        ("ring(GTV*,15) & lungs", lambda: within(NODULE | NODE, 15) & (SIDES > 0)),
        ("ring(GTV-1, 15) - (ring(GTV-1, 8) + 2)", lambda: within(NODULE, 15) & ~within(NODULE, 8)),
    ],
)
def test_expressions(path, text, expected):
    assert_mask(read_mask(path, SCAN, roi=text), expected(), "region")


@pytest.mark.parametrize("text", ["lungs - GTV*", "Lungs-GTV*", "lungs - GTV-1 - 2"])
def test_lungs_less_a_region_keep_their_sides(path, text):
    assert roi.uses_lungs(text) and not roi.uses_lungs("Lung_L - GTV")
    assert_mask(read_mask(path, SCAN, roi=text), SIDES * ~(NODULE | NODE))


def test_lungs_are_segmented_once_where_the_file_names_none(tmp_path):
    path, calls = save_volume(tmp_path / "m.nii", NODULE + 2 * NODE.astype(np.uint8)), []
    file = MaskFile(path, SCAN, lambda: calls.append(1) or Mask(SIDES, "sides"))
    assert_mask(file.read("lungs - 1"), SIDES * ~NODULE)
    assert_mask(file.read("1+2"), NODULE | NODE, "region")
    assert_mask(file.read("lungs - *"), SIDES * ~(NODULE | NODE))
    assert calls == [1] and structure_names(path) == ["1", "2"]
    with pytest.raises(MaskError, match="names no lungs"):
        read_mask(path, SCAN, roi="lungs - 1")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("lungs - CTV*", r"no structure 'CTV\*'.* 1 \(GTV-1\)"),
        ("Lung_R+5", "no structure 'Lung_R\\+5'"),  # a structure with a margin, never a union with number 5
        ("GTV-1 - GTV*", "is empty for the region"),
        ("ring(GTV-1)", "a region and a width"),
        ("ring(GTV-1, 5000)", "up to 100 mm"),
        ("GTV-1 &", "both sides"),
    ],
)
def test_faulty_expressions(path, text, message):
    with pytest.raises(LungfeatError, match=message):
        read_mask(path, SCAN, roi=text)


def test_a_pattern_expands_to_a_region_for_each_structure(path):
    names = structure_names(path)
    assert roi.expand("gtv*", names) == ["GTV-1", "gtv (node)"]
    assert roi.expand("ring(GTV*, 9)", names) == ["ring(GTV-1, 9)", "ring(gtv (node), 9)"]
    assert roi.expand("CTV*", names) == []
    for whole in ("union(GTV*)", "lungs - GTV*", "Heart"):
        assert roi.expand(whole, names) == [whole]
    assert roi.found_in(17, names)  # structures need not be numbered from 1
    assert roi.found_in("lungs - gtv*", names) and not roi.found_in("GTV-1 + Heart", names)


@pytest.mark.parametrize("suffix", [".nrrd", ".mha", ".nii.gz"])
def test_channels_as_in_pyradiomics(tmp_path, suffix):
    getMask = pytest.importorskip("radiomics.imageoperations").getMask
    layers = np.stack([SIDES, NODULE + 2 * NODE.astype(np.uint8)], axis=-1)
    image = SimpleITK.ReadImage(save_volume(tmp_path / "m.nrrd", layers))
    SimpleITK.WriteImage(image, path := tmp_path / f"layers{suffix}")
    for channel in (0, 1):
        for label in (1, 2):
            expected = (
                SimpleITK.GetArrayFromImage(getMask(image, label=label, label_channel=channel)) == label
            )
            assert_mask(read_mask(path, SCAN, roi=label, channel=channel), expected, "region")
    assert_mask(read_mask(image, SCAN, channel=0))
    for channel, message in ((2, "no channel 2"), (None, "Label_channel")):
        with pytest.raises(MaskError, match=message):
            read_mask(path, SCAN, roi=1, channel=channel)


def test_in_a_channel_of_slicers_numbers_are_voxel_values(tmp_path):
    layers = np.stack([SIDES, NODULE.astype(np.uint8)], axis=-1)
    keys = _slicer_keys(("Mass", 1, 1), ("right lung", 1, 0), ("left lung", 2, 0))
    path = save_volume(tmp_path / "m.seg.nrrd", layers, keys=keys)
    assert_mask(read_mask(path, SCAN, roi=1, channel=0), SIDES == 1, "region")
    assert_mask(read_mask(path, SCAN, roi="Mass", channel=1), NODULE, "region")
    assert_mask(read_mask(path, SCAN, roi="Mass", channel=None), NODULE, "region")

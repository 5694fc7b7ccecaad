"""Users' masks in volume files, and ours."""

import gzip

import nibabel
import numpy as np
import pytest
import SimpleITK

from lungfeat.errors import MaskError
from lungfeat.io.masks import read_mask, write_mask
from lungfeat.io.scans import read_scan
from lungfeat.io.sides import NotLungsError, by_position
from lungfeat.scan import LOBES, Mask
from tests.io.samples import (
    AXES,
    SECRETS,
    SHAPE,
    chest_affine,
    chest_hu,
    chest_labels,
    chest_scan,
    moved,
    nifti_image,
    reordered,
    save_dicom,
    save_volume,
)

SCAN, SIDES = chest_scan(), chest_labels()
_Z = np.arange(SHAPE[0])[:, None, None]
FIVE = np.select([SIDES == 2, SIDES == 1], [1 + (_Z < 12), 3 + (_Z < 14) + (_Z < 9)]).astype(np.uint8)
NODULE = np.zeros(SHAPE, bool)
NODULE[10:13, 17:21, 9:13] = True
LOBE_NAMES = {label: "lung_{1}_lobe_{0}".format(*name.split("_")) for label, name in LOBES.items()}


@pytest.fixture
def read(tmp_path):
    return lambda labels, affine=None, **options: read_mask(
        save_volume(tmp_path / "m.nii", labels, affine), SCAN, **options
    )


def assert_mask(mask, labels=SIDES, scheme="sides"):
    assert mask.scheme == scheme and mask.labels.dtype == np.uint8 and mask.labels.flags.c_contiguous
    np.testing.assert_array_equal(mask.labels, labels)


def test_any_axis_order_cropped_or_whole(read):
    for order, flips in AXES:
        assert_mask(read(*reordered(SIDES, order, flips)))
        assert_mask(read(*reordered(SIDES[1:23, 8:, 5:42], order, flips, moved(chest_affine(), (1, 8, 5)))))


def test_mask_larger_than_a_cropped_scan(read):
    padded, affine = np.pad(SIDES, [(2, 0), (0, 3), (1, 1)]), moved(chest_affine(), (-2, 0, -1))
    assert_mask(read(padded, affine))
    padded[0, 20, 14] = 1
    with pytest.raises(MaskError, match="does not lie on the voxels"):
        read(padded, affine)


def test_geometry_off_by_rounding(read):
    labels, affine = reordered(SIDES, (0, 1, 2), (True, True, False))
    assert_mask(read(labels, affine.round(1)))


@pytest.mark.parametrize("kind", ["moved", "half a voxel", "other spacing", "resampled", "rotated"])
def test_mask_of_another_scan_is_refused_showing_both_grids(read, kind):
    turn = np.array([[1, 0.05, 0, 0], [-0.05, 1, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1]])
    labels, affine = {
        "moved": (SIDES, moved(chest_affine(), (1, 0, 0))),
        "half a voxel": (SIDES, moved(chest_affine(), (0, 0.5, 0))),
        "other spacing": (SIDES, chest_affine() @ np.diag([1, 1.02, 1.02, 1])),
        "resampled": (SIDES[::2], chest_affine() @ np.diag([2, 1, 1, 1])),
        "rotated": (SIDES, turn @ chest_affine()),
    }[kind]
    scan = (
        r"Scan: 48 x 40 x 24 voxels of 7.0312 x 6.8164 x 11.3 mm, axes LPS, origin \(-165.5, -130.25, -310\)"
    )
    with pytest.raises(MaskError, match=rf"m.nii” does not lie .* Mask: 48 x 40 x \d+ voxels .* {scan}"):
        read(labels, affine)


def test_mask_without_geometry_is_refused(tmp_path):
    nibabel.save(nibabel.Nifti1Image(SIDES.T, np.eye(4)), tmp_path / "identity.nii")
    nibabel.save(nibabel.Nifti1Image(SIDES.T, None), tmp_path / "none.nii")
    SimpleITK.WriteImage(SimpleITK.GetImageFromArray(SIDES), tmp_path / "bare.nrrd")
    for path in tmp_path.iterdir():
        with pytest.raises(
            MaskError, match=r"without geometry. Mask: 48 x 40 x 24 voxels of 1 x 1 x 1 mm.* Scan: "
        ):
            read_mask(path, SCAN)


@pytest.mark.parametrize(
    "values",
    [
        np.uint8([0, 1, 1]),
        np.uint8([0, 255, 255]),
        np.float32([0, 1, 1]),
        np.float64([0, 0.7, 0.7]),
        np.int16([0, 1, 2]),
        np.uint8([0, 2, 1]),
        np.int32([0, 3000, 40]),
        np.float32([0, 2, 3]),
        np.int16([-1024, 1, 1]),
    ],
    ids=str,
)
def test_whole_lungs_get_their_sides_from_position(read, values):
    assert_mask(read(values[SIDES]))


def test_labels_stretched_by_the_writer(tmp_path):
    image = nifti_image(FIVE.astype(np.float64))
    image.set_data_dtype(np.uint8)
    nibabel.save(image, tmp_path / "m.nii")
    assert_mask(read_mask(tmp_path / "m.nii", SCAN), FIVE, "lobes")


@pytest.mark.parametrize("side", [1, 2])
def test_single_lung(read, side):
    assert_mask(read((side == SIDES).astype(np.uint8)), SIDES * (side == SIDES))


def test_joined_lungs_are_cut_at_the_junction(read):
    joined = (SIDES > 0).astype(np.uint8)
    joined[12:14, 20:22, 20:30] = 1
    mask = read(joined)
    np.testing.assert_array_equal(mask.labels > 0, joined)
    np.testing.assert_array_equal(mask.labels[SIDES > 0], SIDES[SIDES > 0])


@pytest.mark.parametrize("first", [1, 10, 13], ids=["lungmask", "TotalSegmentator 2", "TotalSegmentator 1"])
def test_lobes(read, first):
    values = np.uint8([0, *range(first, first + 5)])
    assert_mask(read(values[FIVE]), FIVE, "lobes")
    assert_mask(read(values[FIVE] * (FIVE != 4)), FIVE * (FIVE != 4), "lobes")


def test_lobes_in_an_unknown_order_become_sides(read):
    assert_mask(read(np.uint8([0, 4, 5, 1, 2, 3])[FIVE]))


@pytest.mark.parametrize(
    "numbers", [(2, 1, 3, 4, 5), (1, 2, 5, 4, 3), (1, 2, 3, 5, 4), (1, 2, 4, 3, 5)], ids=str
)
def test_lobe_numbers_that_anatomy_contradicts_become_sides(read, numbers):
    assert_mask(read(np.uint8([0, *numbers])[FIVE]))


def test_two_lungs_and_a_trachea_are_not_the_right_lobes(read):
    labels = np.uint8([0, 4, 3])[SIDES]
    labels[18:23, 19:21, 23:25] = 5
    with pytest.raises(NotLungsError, match="labels 3, 4, 5"):
        read(labels)


def test_ground_glass_nodule_is_no_lung(read):
    with pytest.raises(NotLungsError, match="too small for a lung"):
        read(NODULE.astype(np.uint8))


@pytest.mark.parametrize(("labels", "scheme"), [(SIDES, "sides"), (FIVE, "lobes")])
def test_a_networks_sides_are_those_that_its_saved_mask_is_read_with(read, labels, scheme):
    mask = Mask(labels, scheme)
    assert by_position(mask) is mask
    swapped = np.uint8([0, 2, 1] if scheme == "sides" else [0, 3, 5, 1, 2, 2])[labels]
    assert_mask(by_position(Mask(swapped, scheme)))
    assert_mask(read(by_position(Mask(swapped, scheme)).labels))


def test_totalsegmentators_folder_and_its_file_of_all_organs(tmp_path):
    for label, name in LOBE_NAMES.items():
        save_volume(tmp_path / "organs" / f"{name}.nii.gz", (label == FIVE).astype(np.uint8))
    save_volume(tmp_path / "organs" / "lung_vessels.nii.gz", (chest_hu() > 0).astype(np.uint8))
    assert_mask(read_mask(tmp_path / "organs", SCAN), FIVE, "lobes")

    image = nifti_image(np.where(FIVE > 0, FIVE + 9, 51 * (chest_hu() > 0)).astype(np.uint8))
    names = {label + 9: name for label, name in LOBE_NAMES.items()} | {51: "heart"}
    table = "".join(f'<Label Key="{key}" Red="1"><![CDATA[{name}]]></Label>' for key, name in names.items())
    image.header.extensions.append(
        nibabel.nifti1.Nifti1Extension(0, f"<LabelTable>{table}</LabelTable>".encode())
    )
    nibabel.save(image, tmp_path / "all.nii.gz")
    assert_mask(read_mask(tmp_path / "all.nii.gz", SCAN), FIVE, "lobes")


def _slicer_keys(*segments):
    fields = ("Name", "LabelValue", "Layer")
    return {
        f"Segment{n}_{field}": value
        for n, segment in enumerate(segments)
        for field, value in zip(fields, segment, strict=True)
    }


def test_slicer_segmentations(tmp_path):
    path, box, affine = tmp_path / "m.seg.nrrd", np.s_[1:23, 8:, 5:42], moved(chest_affine(), (1, 8, 5))
    save_volume(path, SIDES[box], affine, _slicer_keys(("Segment_1", 1, 0), ("Segment_2", 2, 0)))
    assert_mask(read_mask(path, SCAN))
    assert_mask(read_mask(path, SCAN, roi="Segment_2"), SIDES == 2, "region")

    layers = np.stack([SIDES, NODULE.astype(np.uint8)], axis=-1)[box]
    save_volume(path, layers, affine, _slicer_keys(("right lung", 1, 0), ("left lung", 2, 0), ("Mass", 1, 1)))
    assert_mask(read_mask(path, SCAN))
    assert_mask(read_mask(path, SCAN, roi="mass"), NODULE, "region")
    assert_mask(read_mask(path, SCAN, roi=3), NODULE, "region")


def test_slicer_segments_with_names_of_the_users_own(tmp_path):
    path = save_volume(tmp_path / "m.seg.nrrd", SIDES, keys=_slicer_keys(("tissue", 1, 0), ("bone", 2, 0)))
    assert_mask(read_mask(path, SCAN))


def test_named_lungs_keep_a_lesion_drawn_over_them_out(tmp_path):
    keys = _slicer_keys(("right lung", 1, 0), ("left lung", 2, 0), ("Mass", 3, 0))
    path = save_volume(tmp_path / "m.seg.nrrd", np.where(NODULE, 3, SIDES), keys=keys)
    assert_mask(read_mask(path, SCAN), SIDES * ~NODULE)


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        (np.zeros(SHAPE, np.uint8), "is empty: its only value is 0"),
        ((SIDES > 0) * np.linspace(0.5, 1, SHAPE[2]), "values include 0.6.* probability map"),
        (np.where(NODULE, np.nan, SIDES), "nan"),
        (chest_hu(), "does not hold labels"),
        (np.where(NODULE, 3, SIDES), "labels 1, 2, 3, which are not"),
        (np.where(NODULE, 2, SIDES > 0).astype(np.uint8), "labels 1, 2, which are not"),
        (np.where(NODULE, 7, FIVE), "labels 1, 2, 3, 4, 5, 7, which are not"),
        ((SIDES > 0) * (1 + (_Z > 11)).astype(np.uint8), "labels 1, 2, which are not"),
        ((chest_hu() > -100).astype(np.uint8), "does not lie on lungs: the median inside it is 4. HU"),
    ],
    ids=[
        "empty",
        "probability",
        "nan",
        "a scan",
        "third label",
        "lung and tumour",
        "sixth lobe",
        "halves",
        "tissue",
    ],
)
def test_unusable_values_are_refused_and_named(read, labels, message):
    with pytest.raises(MaskError, match=f"m.nii” .*{message}"):
        read(labels)


def test_roi_picks_one_label(read):
    labels = np.where(NODULE, 1_000_001, SIDES.astype(np.int32))
    assert_mask(read(labels, roi=1_000_001), NODULE, "region")
    assert_mask(read(labels, roi="2"), SIDES == 2, "region")
    with pytest.raises(MaskError, match=r"no label 3\. Give `roi` one of: 1, 2, 1000001"):
        read(labels, roi=3)


def test_known_scheme_keeps_labels_as_they_are(read):
    swapped, several = np.uint8([0, 2, 1])[SIDES], np.where(NODULE, 200, FIVE)
    assert_mask(read(swapped, scheme="sides"), swapped)
    assert_mask(read(FIVE * (FIVE > 3), scheme="lobes"), FIVE * (FIVE > 3), "lobes")
    assert_mask(read(several, scheme="region"), several, "region")
    with pytest.raises(MaskError, match="labels 1, 2, 3, 4, 5, but a mask of sides"):
        read(FIVE, scheme="sides")


@pytest.mark.parametrize("suffix", [".nii.gz", ".nrrd"])
def test_masks_come_back_on_the_inputs_grid(tmp_path, suffix):
    for order, flips in AXES:
        source = save_volume(tmp_path / "ct.nii", *reordered(chest_hu(), order, flips))
        write_mask(tmp_path / f"m{suffix}", Mask(SIDES, "sides"), read_scan(source))
        written = SimpleITK.ReadImage(tmp_path / f"m{suffix}")
        assert written.IsSameImageGeometryAs(SimpleITK.ReadImage(source), 1e-5)
        np.testing.assert_array_equal(SimpleITK.GetArrayFromImage(written), reordered(SIDES, order, flips)[0])


def test_written_mask_is_reproducible_and_names_no_patient(tmp_path):
    scan = read_scan(save_dicom(tmp_path / "ct"))
    write_mask(tmp_path / "a.nii.gz", Mask(FIVE, "lobes"), scan)
    write_mask(tmp_path / "b.nii.gz", Mask(FIVE, "lobes"), scan)
    data = (tmp_path / "a.nii.gz").read_bytes()
    assert data == (tmp_path / "b.nii.gz").read_bytes() and data[4:8] == bytes(4)
    assert not any(word.encode() in gzip.decompress(data) for word in ("Quill", "P001", *SECRETS.values()))
    assert nibabel.load(tmp_path / "a.nii.gz").header["descrip"] == b"lungfeat lobes"
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.nii.gz", "b.nii.gz", "ct"]

"""Contours and SEG frames give the voxels that their writer meant."""

import shutil
import zlib
from functools import partial
from io import BytesIO

import numpy as np
import pydicom
import pytest
from PIL import Image
from pydicom import uid as uids
from pydicom.encaps import encapsulate
from pydicom.pixels import get_encoder

from lungfeat.io.dicom.series import all_stacks
from lungfeat.io.dicom.structure_sets import structure_sets
from lungfeat.io.masks import read_mask
from lungfeat.io.scans import read_scan
from lungfeat.io.sources import ScanSource, path_stamp
from tests.io.dicom.test_acquisitions import spaced_slices
from tests.io.dicom.test_structures import LABELS, TUMOUR, _dataset, mask_refusal, save_rtstruct, save_seg
from tests.io.samples import SHAPE, chest_hu, chest_scan, ct_slices, save_dicom, uid

BALL = np.linalg.norm(np.indices(SHAPE).T - (12, 20, 14), axis=-1).T <= 5.2
_Z, _Y, _X = np.indices(SHAPE)
CONE = (np.hypot(_Y - 20, _X - 14) <= 0.8 * (_Z - 3)) & (_Z < 18)
SCAN = chest_scan()


def naming_series(path, series):
    dataset = pydicom.dcmread(path)
    study = _dataset(RTReferencedSeriesSequence=[_dataset(SeriesInstanceUID=series)])
    dataset.ReferencedFrameOfReferenceSequence = [_dataset(RTReferencedStudySequence=[study])]
    dataset.PatientID, dataset.StudyInstanceUID, dataset.SeriesInstanceUID = "P001", uid("P001", 1), uid("rs")
    dataset.save_as(path)
    return path


def test_contours_through_voxel_centres_keep_their_rim_around_holes_too(tmp_path):
    hollow = BALL.copy()
    hollow[11:14, 19:22, 13:15] = False
    hollow[12, 20, 19:24] = hollow[12, 30, 30] = True  # a spicule one voxel wide, and a lone voxel
    path = save_rtstruct(tmp_path / "rs.dcm", {"GTV": hollow}, level=0.9999)
    np.testing.assert_array_equal(read_mask(path, SCAN, roi="GTV").labels, hollow)


@pytest.mark.parametrize("kind", ["RTSTRUCT", "SEG", "RTSTRUCT of the whole series"])
def test_structures_are_filled_in_with_the_gaps_of_their_scan(tmp_path, kind):
    kept = np.delete(np.arange(SHAPE[0]), [9, 12, 13, 15])
    slices = [ct_slices()[index] for index in kept]
    scan = read_scan(ScanSource(image=save_dicom(tmp_path / "ct", slices), interpolate_gaps=True))
    if kind == "SEG":
        path = save_seg(tmp_path / "a.dcm", {"GTV": CONE[kept]}, slices=slices)
    else:
        drawn = CONE & np.isin(np.arange(SHAPE[0]), kept)[:, None, None] if kind == "RTSTRUCT" else CONE
        path = save_rtstruct(tmp_path / "a.dcm", {"GTV": drawn})
    found = read_mask(path, scan, roi="GTV").labels
    np.testing.assert_array_equal(found[kept], CONE[kept])
    assert np.count_nonzero(found != CONE) <= (0 if kind.endswith("series") else 0.02) * CONE.sum()


def test_seg_on_spaced_pairs(tmp_path):
    slices = spaced_slices([20 * group + offset for group in range(12) for offset in (0, 1)])
    scan = read_scan(save_dicom(tmp_path / "ct", slices))
    path = save_seg(tmp_path / "a.dcm", {"GTV": BALL}, slices=slices)
    np.testing.assert_array_equal(read_mask(path, scan, roi=1).labels, BALL)


def test_stale_frame_uid_in_a_file_that_names_this_series(tmp_path):
    scan = read_scan(save_dicom(tmp_path / "ct"))
    path = save_rtstruct(tmp_path / "rs.dcm", {"GTV": TUMOUR}, frame=uid("stale"))
    assert "another scan" in mask_refusal(naming_series(path, uid("other")), scan, roi=1)
    np.testing.assert_array_equal(
        read_mask(naming_series(path, uid("P001", 1, 3)), scan, roi=1).labels, TUMOUR
    )


@pytest.mark.parametrize(("save", "shift"), [(save_seg, 0), (save_rtstruct, 1)])
def test_frames_far_apart(tmp_path, save, shift):
    spots = np.zeros(SHAPE, bool)
    for z in (3, 9, 15, 21):
        spots[z, 10:13, 10 + shift * z : 13 + shift * z] = True
    np.testing.assert_array_equal(
        read_mask(save(tmp_path / "a.dcm", {"spots": spots}), SCAN, roi=1).labels, spots
    )


def _jpeg2000(frame):
    Image.fromarray(frame).save(stream := BytesIO(), "JPEG2000", no_jp2=True, num_resolutions=2)
    return stream.getvalue()


def _encode(syntax, frame):
    layout = {"bits_allocated": 8, "bits_stored": 8, "pixel_representation": 0, "samples_per_pixel": 1}
    return get_encoder(syntax).encode(
        frame, rows=39, columns=47, number_of_frames=1, photometric_interpretation="MONOCHROME2", **layout
    )


ENCODERS = {
    uids.JPEG2000Lossless: _jpeg2000,
    uids.RLELossless: partial(_encode, uids.RLELossless),
    uids.JPEGLSLossless: partial(_encode, uids.JPEGLSLossless),
    "1.2.840.10008.1.2.8.1": lambda frame: zlib.compress(np.packbits(frame, bitorder="little"), wbits=-15),
}


@pytest.mark.parametrize("syntax", ENCODERS)
def test_compressed_seg_of_one_bit(tmp_path, syntax):
    slices, ball = ct_slices(chest_hu()[:, :39, :47]), BALL[:, :39, :47]
    dataset = pydicom.dcmread(path := save_seg(tmp_path / "a.dcm", {"GTV": ball}, slices=slices))
    dataset.PixelData = encapsulate([ENCODERS[syntax](np.uint8(frame)) for frame in dataset.pixel_array])
    dataset["PixelData"].VR, dataset["PixelData"].is_undefined_length = "OB", True
    dataset.file_meta.TransferSyntaxUID = syntax
    pydicom.dcmwrite(path, dataset, implicit_vr=False, little_endian=True, force_encoding=True)
    scan = read_scan(save_dicom(tmp_path / "ct", slices))
    np.testing.assert_array_equal(read_mask(path, scan, roi=1).labels, ball)


@pytest.mark.parametrize("zipped", [False, True])
def test_an_exports_structure_sets_are_listed_with_their_series(tmp_path, zipped):
    export = save_dicom(tmp_path / "export", ct_slices() + ct_slices(series=4) + ct_slices(patient="P002"))
    naming_series(
        save_rtstruct(export / "rs.dcm", {"GTV Zebedee": TUMOUR, "Lungs": LABELS > 0}), uid("P001", 1, 4)
    )
    save_seg(export / "seg.dcm", {"Nodule": BALL}, slices=ct_slices(patient="P002"))
    if zipped:
        export = tmp_path / shutil.make_archive(tmp_path / "packed", "zip", export)
    contours, segments = sorted(structure_sets(all_stacks(export)), key=lambda each: each.modality)
    assert (contours.shown, segments.names) == (["GTV *", "Lungs"], ["Nodule"])
    assert [stack.key for stack in contours.drawn_on] == [uid("P001", 1, 4)]
    assert [stack.key for stack in segments.drawn_on] == [uid("P002", 1, 3)]
    np.testing.assert_array_equal(read_mask(contours.path, SCAN).labels, LABELS)
    assert len({path_stamp(contours.path), path_stamp(segments.path), "unreadable"}) == 3

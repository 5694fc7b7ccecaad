import json
from dataclasses import asdict

import numpy as np
import pytest

from lungfeat.io.scans import read_scan
from lungfeat.phantom import chest_phantom
from lungfeat.scan import Acquisition, Mask, Scan
from lungfeat.segmenter.models import load_segmenter
from lungfeat.segmenter.quality import assess
from tests.realdata import ct_folder
from tests.segmenter import damage
from tests.segmenter.helpers import CPU, as_lobes

NOTES = {"thick_slices", "side_ratio"}


@pytest.fixture(scope="module", params=["phantom", "lidc-0003"])
def sound(request):
    if request.param == "phantom":
        return chest_phantom((60, 128, 128))
    scan = read_scan(ct_folder("train") / "lidc-0003.nii")
    scan = Scan.from_array(scan.hu[:, ::2, ::2], scan.spacing_zyx_mm * (1, 2, 2))
    return scan, load_segmenter().segment(scan, CPU).mask


def damaged(sound, change):
    scan, mask = sound
    hu, labels = change(scan.hu.copy(), mask.labels.copy(), scan.spacing_zyx_mm)
    return Scan.from_array(hu, scan.spacing_zyx_mm), Mask(np.ascontiguousarray(labels), "sides")


@pytest.mark.parametrize(("change", "expected"), (damage.WRONG_MASKS | damage.ODD_SCANS).items())
def test_damage_raises_the_flag_of_its_cause_and_no_other(sound, change, expected):
    name, usable = expected
    quality = assess(*damaged(sound, change))
    assert set(quality.flags) - NOTES == {name}
    assert usable in (None, quality.usable)
    assert quality.severity > (0 if name == "metal" else 1)


@pytest.mark.parametrize("change", [damage.stomach_gas, damage.tumour, damage.resected_lung])
def test_a_sound_mask_of_a_patient_who_differs_needs_no_review(sound, change):
    quality = assess(*damaged(sound, change))
    assert set(quality.flags) <= NOTES and quality.severity < 1


def test_bullous_emphysema_stays_usable(sound):
    assert assess(*damaged(sound, damage.bullae)).usable


@pytest.mark.parametrize("change", [damage.lose_a_lobe, damage.take_in_stomach_gas, damage.metal])
def test_a_flag_points_into_its_cause(sound, change):
    scan, mask = damaged(sound, change)
    changed = (scan.hu != sound[0].hu) | (mask.labels != sound[1].labels)
    flag = assess(scan, mask).findings[0]
    assert changed[flag.point] and flag.point[0] == flag.slices[0]
    assert changed[list(flag.slices)].any(axis=(1, 2)).all()
    assert changed[tuple(slice(*ends) for ends in flag.box)].sum() > 0.9 * changed.sum()
    assert f"{flag.value:.0f}" in flag.message
    assert json.loads(json.dumps(asdict(flag)))["point"] == list(flag.point)


def test_gas_is_measured_in_millilitres(sound):
    scan, mask = damaged(sound, damage.take_in_stomach_gas)
    added_ml = np.count_nonzero(mask.labels != sound[1].labels) * scan.spacing_zyx_mm.prod() / 1000
    assert assess(scan, mask).findings[0].value == pytest.approx(added_ml, rel=0.1)


def test_a_slight_cut_does_not_excuse_a_scan_stored_head_down():
    scan, mask = chest_phantom((120, 64, 64))
    areas = np.count_nonzero(mask.labels, axis=(1, 2))
    kept = np.s_[: int(np.argmax(areas > 0.2 * areas.max())) : -1]
    quality = assess(
        Scan.from_array(scan.hu[kept], scan.spacing_zyx_mm), Mask(mask.labels[kept].copy(), "sides")
    )
    assert {flag.name: flag.unusable for flag in quality.findings} == {"upside_down": True, "cut_apex": False}


def test_thin_slices_far_apart_are_not_thick():
    scan, mask = chest_phantom((30, 64, 64))
    assert assess(scan, mask).findings[0].value == 10
    assert assess(Scan(scan.hu, scan.affine_lps, Acquisition(thickness_mm=1.25)), mask).flags == ()


def test_a_resected_lung_is_flagged_but_usable_and_a_lost_one_is_not():
    scan, mask = chest_phantom()
    left = mask.labels == 2
    mask.labels[left] = 0
    assert not assess(scan, mask).usable
    scan.hu[left] = 20
    quality = assess(scan, mask)
    assert quality.usable and quality.flags == ("side_ratio", "thick_slices")


def test_volume_thickness_uncertainty_and_lobes():
    scan, mask = chest_phantom((120, 64, 64))
    assert assess(scan, mask, uncertainty=0.01).flags == assess(scan, as_lobes(mask)).flags == ()
    assert assess(scan, mask, uncertainty=0.15).flags == ("uncertain",)
    assert assess(Scan(scan.hu, scan.affine_lps, Acquisition(thickness_mm=5)), mask).flags == (
        "thick_slices",
    )
    assert "implausible_volume" in assess(Scan.from_array(scan.hu, (2.5, 2, 2)), mask).flags
    lobes = as_lobes(mask)
    lobes.labels[lobes.labels == 4] = 3
    assert assess(scan, lobes).flags == ("missing_lobe",)


def test_a_mask_of_one_voxel_is_unusable_but_a_region_is_not_taken_for_lungs():
    scan, _ = chest_phantom((120, 128, 128))
    labels = np.zeros(scan.hu.shape, np.uint8)
    labels[61, 63, 35] = 1
    assert not assess(scan, Mask(labels, "sides")).usable
    assert assess(scan, Mask(labels, "region")).flags == ()

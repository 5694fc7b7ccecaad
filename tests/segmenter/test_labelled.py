from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from lungfeat.cohort.cases import Case, find_cases
from lungfeat.errors import LungfeatError
from lungfeat.io.masks import read_mask, write_mask
from lungfeat.io.scans import read_scan
from lungfeat.scan import Mask
from lungfeat.segmenter.labelled import Labelled, check_cases, common_convention, held_out_ids
from lungfeat.segmenter.network import Convention
from tests.segmenter.helpers import as_lobes, write_manifest


def in_three_bands(mask):
    bands = np.array([7, 20, 255])[np.arange(len(mask.labels)) * 3 // len(mask.labels)]
    return Mask(((mask.labels > 0) * bands[:, None, None]).astype(np.uint8), "region")


@pytest.mark.parametrize(
    ("change", "convention"),
    [
        (lambda mask: Mask(np.uint8(255) * (mask.labels > 0), "region"), Convention()),
        (as_lobes, Convention("lobes", (1, 2, 3, 4, 5))),
        (in_three_bands, Convention("region", (7, 20, 255))),
    ],
)
def test_the_convention_is_worked_out_from_the_masks(tmp_path, change, convention):
    assert (
        common_convention(check_cases(find_cases(write_manifest(tmp_path, 2, change=change)), None))
        == convention
    )


def test_masks_that_leave_out_vessels_are_not_solid(tmp_path):
    cases = find_cases(write_manifest(tmp_path, 2, (12, 200, 200)))
    checked = check_cases(cases, None)
    assert common_convention(checked).solid
    for each in checked:
        scan = read_scan(each.case)
        lungs = read_mask(each.case.mask, scan).labels
        write_mask(each.case.mask, Mask(lungs * (scan.hu < -500)), scan)
    assert not common_convention(check_cases(cases, None)).solid


def test_every_faulty_case_is_named_at_once(tmp_path):
    cases = find_cases(write_manifest(tmp_path, 4))
    cases[0].image.write_bytes(b"cut short")
    cases[1].mask.unlink()
    cases[2] = replace(cases[2], mask=None)
    with pytest.raises(LungfeatError, match=r"(?s)p0: .*p1: .*p2: It has no mask") as caught:
        check_cases(cases, None)
    assert "p3" not in str(caught.value)


@pytest.mark.parametrize(
    ("change", "message"), [(in_three_bands, "p0: .*--scheme region"), (as_lobes, "p1: .*sides")]
)
def test_masks_of_mixed_kinds_are_refused(tmp_path, change, message):
    cases = find_cases(write_manifest(tmp_path, 2))
    write_manifest(tmp_path, 1, change=change)
    with pytest.raises(LungfeatError, match=message):
        check_cases(cases, None)


def labelled(case_id, scan_hash):
    return Labelled(Case(case_id, image=Path()), "sides", (1, 2), True, (), scan_hash, "")


@pytest.mark.parametrize("seed", range(8))
def test_a_patient_or_a_copied_scan_is_never_on_both_sides(seed):
    cases = [labelled(*pair) for pair in zip("abcdef", "123245", strict=True)]
    held_out = held_out_ids(cases, {"a": "P", "d": "P", "e": "Q", "f": "Q"}, seed)
    assert held_out in ({"a", "b", "d"}, {"c"}, {"e", "f"})


def test_one_patient_is_too_few():
    with pytest.raises(LungfeatError, match="at least two patients"):
        held_out_ids([labelled("a", "1"), labelled("b", "2")], {"a": "P", "b": "P"}, 0)

import numpy as np
import pytest

from lungfeat.api.labelled import labelled_scans
from lungfeat.errors import LungfeatError
from lungfeat.io.masks import write_mask
from lungfeat.options.finetuning import FinetuneOptions
from lungfeat.options.scans import ReadingOptions
from lungfeat.scan import Mask
from lungfeat.segmenter.network import Convention
from lungfeat.segmenter.training.labelled import check_cases, common_convention
from tests.segmenter.helpers import as_lobes, write_manifest


def cases_of(manifest):
    return labelled_scans(manifest, FinetuneOptions(), ReadingOptions())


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
        common_convention(check_cases(cases_of(write_manifest(tmp_path, 2, change=change)), None))
        == convention
    )


def test_masks_that_leave_out_vessels_are_not_solid(tmp_path):
    cases = cases_of(write_manifest(tmp_path, 2, (12, 200, 200)))
    checked = check_cases(cases, None)
    assert common_convention(checked).solid
    for number, each in enumerate(checked):
        scan, mask = each.read()
        write_mask(tmp_path / f"mask{number}.nii.gz", Mask(mask.labels * (scan.hu < -500), "sides"), scan)
    assert not common_convention(check_cases(cases, None)).solid


def test_every_faulty_case_is_named_at_once(tmp_path):
    manifest = write_manifest(tmp_path, 4)
    manifest.write_text(manifest.read_text().replace("mask2.nii.gz", ""))
    cases = cases_of(manifest)
    (tmp_path / "ct0.nii.gz").write_bytes(b"cut short")
    (tmp_path / "mask1.nii.gz").unlink()
    with pytest.raises(LungfeatError, match=r"(?s)p0: .*p1: .*p2: It has no mask") as caught:
        check_cases(cases, None)
    assert "p3" not in str(caught.value)


@pytest.mark.parametrize(
    ("change", "message"), [(in_three_bands, "p0: .*--scheme region"), (as_lobes, "p1: .*sides")]
)
def test_masks_of_mixed_kinds_are_refused(tmp_path, change, message):
    cases = cases_of(write_manifest(tmp_path, 2))
    write_manifest(tmp_path, 1, change=change)
    with pytest.raises(LungfeatError, match=message):
        check_cases(cases, None)

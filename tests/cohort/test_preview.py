import io

import numpy as np
import pytest
from PIL import Image

from lungfeat.cohort.preview import LARGE_PANEL, PANEL, render_preview
from lungfeat.phantom import chest_phantom
from lungfeat.scan import Mask, Scan
from lungfeat.segmenter.flags import Flag, Quality
from tests.segmenter.helpers import as_lobes


def panels(scan, mask):
    picture = np.asarray(Image.open(io.BytesIO(render_preview(scan, mask))), float)
    return np.stack(np.split(picture, 6, axis=1))[:, 24:]  # below the letters


def test_the_right_lung_is_orange_on_the_left_of_each_view():
    for panel in panels(*chest_phantom())[:4]:
        warmth = panel[..., 0] - panel[..., 2]
        assert warmth[:, : PANEL // 2].mean() > 2 and warmth[:, PANEL // 2 :].mean() < -2


def test_the_emphysema_map_shows_the_apex_at_the_top():
    scan, mask = chest_phantom()
    scan.hu[32:][mask.labels[32:] > 0] = -1000
    red = panels(scan, mask)[4, ..., 0] > 200
    assert red[:45].sum() > 1000 and red[60:-16].sum() == 0


@pytest.mark.parametrize("kind", ["lobes", "one voxel", "one slice"])
def test_any_mask_gives_a_small_picture(kind):
    scan, mask = chest_phantom((30, 400, 400))
    if kind == "lobes":
        mask = as_lobes(mask)
    elif kind == "one voxel":
        mask = Mask(np.zeros_like(mask.labels), "region")
        mask.labels[3, 1, 1] = 200
    else:
        scan, mask = Scan(scan.hu[15:16], scan.affine_lps), Mask(mask.labels[15:16], "sides")
    assert 500 < len(render_preview(scan, mask)) < 25_000


def test_a_flag_is_shown_large_in_three_planes_with_its_region_boxed():
    scan, mask = chest_phantom((40, 96, 96))
    scan.hu[scan.hu > -300] = -300
    scan.hu[6:9, 20:26, 70:76] = 1000  # low, in front and on the patient's left
    flag = Flag("metal", "", 1, "mL", slices=(7,), box=((6, 9), (20, 26), (70, 76)), point=(7, 22, 72))
    picture = np.asarray(Image.open(io.BytesIO(render_preview(scan, mask, Quality((flag,), 2)))), float)
    assert picture.shape == (LARGE_PANEL + PANEL, 3 * LARGE_PANEL, 3)
    quadrants = []
    for panel in np.split(picture[24 : LARGE_PANEL - 24], 3, axis=1):  # between the lines of text
        bright = np.argwhere(panel.min(axis=2) > 200).mean(axis=0)
        yellow = np.argwhere((panel[..., 1] > 195) & (panel[..., 1] - panel[..., 2] > 80))
        assert (yellow.min(axis=0) + yellow.max(axis=0)) / 2 == pytest.approx(bright, abs=2)
        quadrants.append((bright > np.divide(panel.shape[:2], 2)).tolist())
    assert quadrants == [[False, True], [True, True], [True, False]]  # (lower half, right half)


@pytest.mark.parametrize(("severity", "rows"), [(0.4, 0), (1.5, 1)])
def test_a_flag_without_a_place_is_shown_large_if_the_mask_needs_a_look(severity, rows):
    quality = Quality((Flag("side_ratio", "", 1, "%"),), severity)
    picture = Image.open(io.BytesIO(render_preview(*chest_phantom((24, 48, 48)), quality)))
    assert picture.height == PANEL + rows * LARGE_PANEL

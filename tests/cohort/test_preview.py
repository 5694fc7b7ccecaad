import io

import numpy as np
import pytest
from PIL import Image

from lungfeat.cohort.preview import PANEL, render_preview
from lungfeat.phantom import chest_phantom
from lungfeat.scan import Mask, Scan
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
        scan, mask = Scan(scan.hu[15:16], scan.affine_lps), Mask(mask.labels[15:16])
    assert 500 < len(render_preview(scan, mask)) < 25_000

import pandas as pd
import pytest

from lungfeat.tables.acquisitions import mixed_acquisitions


def settings(spacing=None, **others):
    return {"blocks": {"radiomics": {"params": {"setting": {"resampledPixelSpacing": spacing}}}}, **others}


@pytest.mark.parametrize(
    ("columns", "remedy"),
    [
        ({"kernel": ["B40f", "B70f"], "sharpness": [1.0, 2.1]}, "--match-kernel"),
        ({"kernel": ["", ""], "sharpness": [1.0, 2.1]}, "--match-kernel"),
        ({"kernel": ["B40f", "B70f"]}, "--match-kernel"),
        ({"thickness_mm": [1, 2.5]}, "one thickness"),
        ({"pixel_mm": [0.35, 0.7]}, "resampledPixelSpacing"),
        ({"kernel": ["B40f", "STANDARD"], "sharpness": [1.1, 1.2], "thickness_mm": [1, 1.25]}, None),
        ({"kernel": ["B40f"] * 2, "sharpness": [1.0, 1.4], "pixel_mm": [0.68, 0.8]}, None),
        ({"pixel_mm": [0.7] * 99 + [0.35]}, None),
        ({"kernel": []}, None),
    ],
)
def test_only_what_moves_features_is_said(columns, remedy):
    found = mixed_acquisitions(pd.DataFrame(columns), settings())
    assert [remedy in each for each in found] == ([True] if remedy else [])


def test_a_remedy_that_was_taken_is_not_repeated():
    cases = pd.DataFrame({"sharpness": [1.0, 2.1], "pixel_mm": [0.35, 0.7]})
    assert len(mixed_acquisitions(cases, settings())) == 2
    assert not mixed_acquisitions(cases, settings([1, 1, 1], match_kernel=True))

"""The steps that grades, measurements, survival, products and ComBat's covariates are stored as, in format 2."""

import json
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy

from lungfeat.learn.forms.base import decode

SAMPLE = Path(__file__).parent / "outcome-forms-2"


@pytest.mark.parametrize("kind", ["classes", "ordinal", "continuous", "survival"])
def test_they_predict_as_when_they_were_saved(kind):
    stored = json.loads((SAMPLE / "forms.json").read_bytes())
    form, rows, expected = decode(stored[kind], safetensors.numpy.load_file(SAMPLE / "arrays.safetensors"))
    np.testing.assert_allclose(form.adapted(rows).apply(rows), expected, rtol=1e-9)

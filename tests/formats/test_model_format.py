"""Model folders of format 1, written under scikit-learn 1.6.1, and of format 2. Never write them again."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd

import lungfeat

SAMPLE = Path(__file__).with_name("model-1")
WITHOUT_SCIKIT_LEARN = """
import sys
sys.modules["sklearn"] = sys.modules["numba"] = sys.modules["torch"] = None
import lungfeat
lungfeat.predict(sys.argv[1], table=sys.argv[2], output=sys.argv[3])
"""


def test_it_predicts_as_when_it_was_saved_with_no_scikit_learn_at_all(tmp_path):
    arguments = [SAMPLE, SAMPLE / "patients.csv", tmp_path / "out.csv"]
    subprocess.run([sys.executable, "-c", WITHOUT_SCIKIT_LEARN, *arguments], check=True)
    expected = pd.read_csv(SAMPLE / "predictions.csv")
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "out.csv")[expected.columns], expected, rtol=1e-9)


def test_opening_it_writes_nothing(tmp_path):
    copy = shutil.copytree(SAMPLE, tmp_path / "model")
    assert lungfeat.load_model(copy).threshold == 0.4
    assert {path.name for path in copy.iterdir()} == {path.name for path in SAMPLE.iterdir()}


def test_a_ticked_column_of_format_1_reads_an_empty_cell_as_no(tmp_path):
    copy = shutil.copytree(SAMPLE, tmp_path / "model")
    manifest = json.loads((copy / "model.json").read_text())
    manifest["schema"]["variables"][4]["ticked"] = True
    (copy / "model.json").write_text(json.dumps(manifest))
    table = pd.read_csv(SAMPLE / "patients.csv")[:2]
    ticks = lungfeat.predict(copy, table=table.assign(pft_0=["x", None]))
    assert ticks.equals(lungfeat.predict(SAMPLE, table=table.assign(pft_0=[1, 0])))


def test_format_2_predicts_as_when_it_was_saved():
    sample = SAMPLE.with_name("model-2")
    model, expected = lungfeat.load_model(sample), pd.read_csv(sample / "predictions.csv")
    results = model.predict(table=sample / "patients.csv")
    pd.testing.assert_frame_equal(results[expected.columns], expected, check_dtype=False, rtol=1e-9)
    assert (model.schema.caption("fev1"), model.schema.caption("dust=3")) == ("FEV1 (L)", "Dust: heavy")

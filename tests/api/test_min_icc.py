import pandas as pd
import pytest

import lungfeat
from lungfeat import LungfeatError
from tests.cohort.scans import density, write_cohort


def test_a_model_takes_the_stable_features_and_says_so(tmp_path, monkeypatch):
    monkeypatch.setattr("lungfeat.cohort.stability.SAMPLE_SCANS", 4)
    manifest = pd.read_csv(write_cohort(tmp_path, 12, masks=True)).assign(Kernel=["B30f", "B70f"] * 6)
    monkeypatch.chdir(tmp_path)
    options = {
        "table": pd.DataFrame({"ID": manifest["ID"], "ill": [0] * 6 + [1] * 6}),
        "label": "ill",
        "cv": 0,
    }
    with pytest.raises(LungfeatError, match="stability"):
        lungfeat.train(density(manifest), output="model", min_icc=0.9, **options)
    run = density(manifest, stability=True, report=True)
    assert (run.path / "stability.png").read_bytes().startswith(b"\x89PNG")
    stable = run.stability().query("icc >= 0.9")["feature"].tolist()
    assert 0 < len(stable) < run.block("density").shape[1]
    result = lungfeat.train(run, output="model", min_icc=0.9, **options)
    assert lungfeat.load_model(result).schema.run_columns == {"density": stable}
    report = (result.path / "report.html").read_text()
    assert f"{len(stable)} of 139 CT features were kept" in report and "Extract with --match-kernel" in report
    checklist = pd.read_csv(result.path / "tables/checklist.csv", index_col=0)
    assert checklist.loc["Removal of features that are not robust", "Where"] == "Stability of the features"
    assert (lungfeat.predict(result, run)["status"] == "ok").all()

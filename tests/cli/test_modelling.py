import pandas as pd
from typer.testing import CliRunner

from lungfeat.cli import app
from tests.learn.cohorts import as_table, fusion_cohort


def test_train_then_predict_with_a_row_that_fails(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table = as_table(*fusion_cohort(40, {"pft": 3}, signal=2))
    table.to_csv("all.csv", index=False)
    table.iloc[1, 2:] = None
    table.to_csv("gap.csv", index=False)
    commands = {
        "train --table all.csv --label outcome -o model --holdout 0.3 --drop pft_2": 0,
        "predict model --table all.csv -o out.csv": 0,
        "predict model --table gap.csv -o out.csv": 1,
    }
    for command, status in commands.items():
        assert CliRunner().invoke(app, command, catch_exceptions=False).exit_code == status
    assert list(pd.read_csv("out.csv")["status"][:3]) == ["ok", "failed", "ok"]
    assert len(pd.read_csv("model/tables/out_of_fold.csv")) == 12

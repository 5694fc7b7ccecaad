"""`train` and `predict` for grades, measurements and survival."""

import numpy as np
import pandas as pd
import pytest

import lungfeat
from lungfeat.errors import LungfeatError
from tests.learn.cohorts import outcome_from

OPTIONS = {
    "ordinal": {"outcome": "ordinal"},
    "continuous": {},
    "survival": {"time": "years", "horizon": (1, 0.25)},
}
COLUMNS = {
    "ordinal": ["prediction", "probability_0", "probability_1", "probability_2", "probability_3"],
    "continuous": ["prediction", "prediction_low", "prediction_high"],
    "survival": ["prediction", "survival_0.25", "survival_1"],
}


def clinic(kind, rows=150):
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(rows, 3)), columns=["a", "b", "c"])
    y = outcome_from(kind, 1.5 * table["b"].to_numpy())
    return table.assign(years=y[:, 0], y=y[:, 1]) if kind == "survival" else table.assign(y=y)


@pytest.mark.parametrize("kind", OPTIONS)
def test_a_saved_model_predicts_and_explains(kind, tmp_path):
    lungfeat.train(table=clinic(kind), label="y", output=tmp_path, cv=0, **OPTIONS[kind])
    new = pd.DataFrame(
        {"a": [0.1, 0.1, None], "b": [-1.5, 1.5, None], "c": [0.1, 0.1, None], "id": list("pqr")}
    )
    results = lungfeat.predict(tmp_path, table=new, explain=True)
    assert list(results.columns[1:-4]) == COLUMNS[kind] and list(results["status"]) == ["ok", "ok", "failed"]
    assert float(results["prediction"][0]) < float(results["prediction"][1])
    assert [text[:4] for text in results["drivers"][:2]] == ["b (-", "b (+"]
    assert (tmp_path / "figures" / "nomogram.svg").exists()


@pytest.mark.parametrize(
    ("kind", "rows", "options", "message"),
    [
        ("survival", 14, {"horizon": ()}, "a survival model needs 10"),
        ("survival", 150, {"horizon": 365}, "0 rows followed beyond it"),
        ("survival", 150, {"sensitivity": 0.9}, "between two classes"),
        ("ordinal", 150, {"threshold": 0.3}, "between two classes"),
        ("continuous", 150, {"preset": "paper"}, "is for classes"),
    ],
)
def test_what_does_not_fit_the_outcome_is_refused(kind, rows, options, message, tmp_path):
    with pytest.raises(LungfeatError, match=message):
        lungfeat.train(
            table=clinic(kind, rows), label="y", output=tmp_path, keep="*", **OPTIONS[kind] | options
        )
    assert not list(tmp_path.iterdir())

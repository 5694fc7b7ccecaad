import re

import numpy as np
import pandas as pd
import pytest

from lungfeat.evaluation.experiment import run_experiment
from lungfeat.evaluation.nomogram import NOMOGRAM, fit_chart, nomogram_entry
from lungfeat.evaluation.spreadsheet import Worksheet
from lungfeat.learn.nomogram import Nomogram
from lungfeat.options.data import DataOptions
from lungfeat.options.training import Design, Settings
from lungfeat.report.model.nomogram import nomogram_section
from lungfeat.tables.dataset import build_dataset
from tests.learn.cohorts import outcome_from

# The model's own outputs, as the nomogram's last scales show them.
SHOWN = {
    "classes": lambda outputs: outputs[:, 1:],
    "ordinal": lambda outputs: 1 - outputs.cumsum(axis=1)[:, :-1],
    "continuous": lambda outputs: outputs[:, :1],
    "survival": lambda outputs: outputs[:, 1:],
}


def charted(kind, signal=1.0):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(100, 5, (200, 40))).add_prefix("rad_")
    table["age"], table["smoking"] = (
        rng.integers(40, 85, 200),
        rng.choice(["never", "former", "current"], 200),
    )
    table["male"] = rng.integers(0, 2, 200)
    score = (
        (table.rad_0 - table.rad_1) / 6 + (table.age - 62) / 14 + (table.smoking == "current") - table.male
    )
    y = outcome_from(kind, signal * score.to_numpy())
    table = table.assign(days=y[:, 0], y=y[:, 1]) if kind == "survival" else table.assign(y=y)
    table.loc[:5, ["age", "rad_0"]] = np.nan
    how = {"time": "days"} if kind == "survival" else {"outcome": kind}
    dataset = build_dataset(table, DataOptions("y", block=("rad=rad_*",), **how))
    settings = Settings(design=Design(cv=0))
    models = nomogram_entry(dataset, settings)
    experiment = run_experiment(models, dataset, settings)
    chart = fit_chart(models[NOMOGRAM], experiment)
    return table, chart, SHOWN[kind](models[NOMOGRAM].outputs(dataset.X.to_numpy())), experiment


@pytest.fixture(scope="module", params=SHOWN)
def nomogram(request):
    return charted(request.param)


def test_read_by_hand_it_gives_the_models_prediction(nomogram):
    table, chart, expected, _ = nomogram
    assert [scale.title for scale in chart.predictors] == ["Rad-score: rad", "age", "smoking", "male"]
    constant, *terms = chart.coefficients.itertuples(index=False)
    score = constant[2] + sum(weight * table[name].fillna(fill) for _, name, weight, fill in terms)
    total = 0
    for scale, values in zip(chart.predictors, (score, table.age, table.smoking, table.male), strict=True):
        if scale.title == "smoking":
            total += values.map(dict(zip(scale.marks, scale.points, strict=True)))
        else:
            points = pd.Series(np.interp(values, np.array(scale.marks, float), scale.points))
            total += points.fillna(scale.missing or 0)
    np.testing.assert_allclose(total, chart.sheet.columns["Total points"], atol=1e-6)
    for scale, own in zip(chart.predictions, expected.T, strict=True):
        order = np.argsort(scale.points)
        read = np.interp(total, scale.points[order], np.array(scale.marks, float)[order], np.nan, np.nan)
        assert np.nanmax(abs(read - own)) < 0.015 and np.isnan(read).mean() < 0.2


def test_its_formulas_give_the_models_prediction(nomogram):
    _, chart, expected, _ = nomogram
    sheet = chart.sheet
    for row in (0, 50):
        given = {name: column[row] for name, column in sheet.columns.items() if name not in sheet.formulas}
        cells = {sheet.cell(name): "" if np.isnan(value) else value for name, value in given.items()}
        functions = {"EXP": np.exp, "IF": lambda test, yes, no: yes if test else no}
        for name, formula in sheet.formulas.items():
            cells[sheet.cell(name)] = eval(re.sub('=""', '==""', formula[1:]), functions, cells)
        assert list(cells.values())[-expected.shape[1] :] == pytest.approx(expected[row], abs=1e-6)


def test_columns_are_lettered_as_in_a_spreadsheet():
    sheet = Worksheet(np.arange(1))
    for number in range(2, 704):
        sheet.add(str(number), np.zeros(1))
    assert [sheet.cell(name) for name in ("2", "26", "27", "702", "703")] == [
        "B2",
        "Z2",
        "AA2",
        "ZZ2",
        "AAA2",
    ]


def test_a_block_of_noise_does_not_outweigh_a_clinical_column():
    X = np.random.default_rng(0).normal(size=(2150, 301))
    y = outcome_from("continuous", X[:, 0] + 0.3 * X[:, 1])
    model = Nomogram("continuous", {"ct": np.arange(1, 301)}, {"fev1": [0]}).fit(X[:150], y[:150])
    assert np.polyfit(model.predict(X[150:]), y[150:], 1)[0] == pytest.approx(1, abs=0.2)


def test_with_nothing_selected_the_report_says_so():
    _, chart, expected, experiment = charted("classes", signal=0)
    assert not chart.predictors and np.ptp(expected) == 0
    assert "kept no column" in nomogram_section(chart, experiment).items[0]

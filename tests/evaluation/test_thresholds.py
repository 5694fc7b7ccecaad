from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.metrics import roc_curve

import lungfeat
from lungfeat.evaluation.crossvalidation import Problem, evaluate, find_threshold
from lungfeat.learn.classifier import FusionClassifier
from lungfeat.learn.thresholds import Threshold, youden
from lungfeat.options.training import Design


def rare(rows=1500, seed=0, share=0.05):
    rng = np.random.default_rng(seed)
    y = (rng.random(rows) < share) * 1
    return Problem(rng.normal(size=(rows, 5)) + 0.55 * y[:, None], y, np.arange(rows))


def test_youdens_cut_off_is_the_best_point_of_the_roc_curve():
    problem = rare(300, share=0.3)
    truth, risk = problem.y == 1, problem.X[:, 0].round(1)
    false, true, _ = roc_curve(truth, risk)
    called = risk >= youden(truth, risk)
    assert called[truth].mean() - called[~truth].mean() == pytest.approx((true - false).max())


def test_a_rare_outcome_is_found_by_default(tmp_path):
    problem, new = rare(), rare(4000, seed=1)
    table = pd.DataFrame(problem.X).add_prefix("x").assign(ill=problem.y)
    metrics = lungfeat.train(table=table, label="ill", output=tmp_path, repeats=1, jobs=1).metrics
    assert min(metrics["sensitivity"], metrics["specificity"]) > 0.6 and metrics["npv"] > 0.97
    assert all(model["sensitivity"] > 0.4 for model in metrics["models"].values())
    called = lungfeat.predict(tmp_path, table=pd.DataFrame(new.X).add_prefix("x"))["prediction"] == "1"
    assert called[new.y == 1].mean() > 0.55 and called[new.y == 0].mean() < 0.45


@pytest.mark.parametrize(
    "model", [FusionClassifier(), ExtraTreesClassifier(30, min_samples_leaf=3, random_state=0)]
)
@pytest.mark.parametrize("name", ["sensitivity", "specificity"])
def test_a_target_is_met_on_new_rows_even_by_a_model_that_overfits(model, name):
    problem = replace(rare(900, share=0.3), threshold=Threshold(method=name, target=0.9))
    scored = evaluate({"": model}, problem, Design(cv=3, repeats=1), jobs=1)[""]
    assert scored.score(name) == pytest.approx(0.9, abs=0.04) and scored.threshold[1:] == (name, 0.9)


def test_test_rows_have_no_part_in_the_threshold():
    problem = replace(rare(200, share=0.3), threshold=Threshold(method="youden"))
    model = LinearDiscriminantAnalysis()
    fold = evaluate({"": model}, problem, Design(repeats=1), jobs=1)[""].folds[0]
    training = problem.take(fold.split.train)
    assert fold.threshold == find_threshold(model.fit(training.X, training.y), training)
    assert fold.threshold.method == "youden"


def test_the_papers_preset_keeps_one_half(tmp_path):
    problem = rare(60, share=0.3)
    table = pd.DataFrame(problem.X).add_prefix("x").assign(ill=problem.y)
    assert (
        lungfeat.train(table=table, label="ill", output=tmp_path, cv=0, preset="paper").metrics["threshold"]
        == 0.5
    )

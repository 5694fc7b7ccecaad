"""What each study would save: how it follows the options, what it holds, and what the methods say of it."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from lungfeat.api.study import STUDIES
from lungfeat.errors import LungfeatError
from lungfeat.evaluation.crossvalidation import find_threshold
from lungfeat.evaluation.request import problem_of
from lungfeat.learn.forms.base import encode, freeze
from lungfeat.learn.metrics import calibration
from lungfeat.learn.points import importance_points
from lungfeat.options import studies as options
from lungfeat.options.training import Settings
from lungfeat.studies import methods
from lungfeat.studies.risk_factors import factor_tables, name_factor
from lungfeat.studies.with_points import CARD, FOREST
from tests.learn.cohorts import as_table, fusion_cohort
from tests.tables.cohort import build

GROUPS = {
    "staging": options.StagingOptions,
    "stacking": options.StackingOptions,
    "risk-score": options.RiskScoreOptions,
    "ensemble": options.EnsembleOptions,
}


def study_of(name, dataset, preset=None, **given):
    settings = Settings.from_arguments(given | {"preset": preset})
    own, choice = GROUPS[name].from_arguments(given), options.ModelChoice.from_arguments(given)
    return STUDIES[name][0](dataset, settings, own, choice)


def saved(name, dataset, cv=3, **given):
    """The study's estimator, fitted without the models that only the report needs."""
    model = study_of(name, dataset, **given).model
    wanted, arms = {*model.contenders, CARD, FOREST}, []
    for arm in model.arms:
        ensembles = {name: each for name, each in arm.ensembles.items() if name in wanted}
        needed = wanted.union(*(each.estimators for each in ensembles.values()))
        if learners := {name: each for name, each in arm.learners.items() if name in needed}:
            arms.append(replace(arm, learners=learners, ensembles=ensembles))
    if name == "risk-score":
        arms[0] = replace(
            arms[0],
            learners=arms[0].learners | {FOREST: arms[0].learners[FOREST][0].set_params(n_estimators=5)},
        )
    return model.set_params(candidates=arms, cv=cv).fit(dataset.X.to_numpy(), dataset.y, dataset.groups)


def forms(fitted):
    return json.dumps(encode(freeze(fitted), {}))


def stages(n, seed=0, shares=(0.8, 0.14, 0.06)):
    rng = np.random.default_rng(seed)
    y = rng.choice(len(shares), n, p=shares)
    table = pd.DataFrame(rng.normal(size=(n, 8)) + y[:, None] * [0.8, 0.8, 0.5, 0.3, 0, 0, 0, 0]).add_prefix(
        "x"
    )
    return build(table.assign(stage=y), label="stage")


TWO = stages(200, shares=(0.75, 0.25))


@pytest.mark.parametrize("name", STUDIES)
def test_an_svm_or_knn_is_never_a_contender_and_the_preset_makes_no_choice(name):
    paper, default = study_of(name, TWO, "paper"), study_of(name, TWO)
    assert (
        paper.model.contenders == [paper.plan.paper_model] and "Logistic baseline" in default.model.contenders
    )
    ensembles = {name: each for arm in default.model.arms for name, each in arm.ensembles.items()}
    for contender in default.model.contenders:
        members = ensembles[contender].estimators if contender in ensembles else [contender]
        assert not any("SVM" in member or "KNN" in member for member in members)


def test_an_svm_that_is_asked_for_by_name_comes_with_a_caution():
    fitted = saved("staging", TWO, deliver="svm, no selection")
    assert "gaussian_kernel" in forms(fitted) and "read back" in methods.cautions(fitted)[0]


def test_stagings_risks_are_those_observed_despite_oversampling():
    new = stages(5000, seed=1)
    risks = saved("staging", stages(1000), cv=5, deliver="Vote of RF and LR").predict_proba(new.X.to_numpy())
    np.testing.assert_allclose(risks.mean(axis=0), np.bincount(new.y) / len(new.y), atol=0.035)
    assert 0.8 < calibration(new.y > 0, 1 - risks[:, 0])[0] < 1.25


@pytest.mark.parametrize(
    ("name", "deliver"),
    [
        ("staging", "paper"),
        ("stacking", "LR"),
        ("ensemble", "Logistic baseline"),
        ("risk-score", "Point score"),
    ],
)
def test_wide_blocks_go_through_lasso_and_pca_and_the_result_is_calibrated(name, deliver):
    table = as_table(*fusion_cohort(3300, {"pft": 4, "rad": 150}, signal=1.2))
    whole = build(table, label="outcome", block="rad=rad_*")
    dataset, new = whole.take(np.arange(300)), whole.take(np.arange(300, 3300))
    fitted = saved(name, dataset, cv=5, deliver=deliver)
    text, risks = methods.describe(fitted, dataset), freeze(fitted).apply(new.X.to_numpy())
    assert "Wide blocks (rad) were cut to the columns that a cross-validated Lasso kept" in text
    assert ("(rad: 20)" in text) == ("projection" in forms(fitted)) == (name != "risk-score")
    np.testing.assert_allclose(risks, fitted.predict_proba(new.X.to_numpy()), atol=1e-6)
    assert 0.75 < calibration(new.y == 1, risks[:, 1])[0] < 1.33


BASELINE = "Logistic baseline"


@pytest.mark.parametrize(
    ("name", "base", "option", "changes"),
    [
        ("ensemble", {}, {"selector": "lasso"}, True),
        ("ensemble", {"selector": "lasso"}, {"pca": True}, True),
        ("ensemble", {"selector": "none"}, {"smote": True}, True),
        ("ensemble", {"selector": "none"}, {"outlier_z": 2}, True),
        ("ensemble", {"selector": "none", "outlier_z": 0}, {"outlier_z": 9}, False),
        ("ensemble", {"selector": "none"}, {"eliminate": "x0"}, True),
        ("ensemble", {"selector": "none"}, {"selector": "paper", "top": 8}, False),
        ("ensemble", {"top": 4}, {"top": 2}, True),
        ("ensemble", {"top": 4}, {"min_votes": 1}, True),
        ("ensemble", {}, {"training_share": 0.5}, False),
        ("stacking", {"shap_drop": 0}, {"shap_drop": 3}, True),
        ("stacking", {"shap_threshold": 0}, {"shap_threshold": 0.5}, True),
        ("staging", {"selector": "none"}, {"majority": 2}, True),
        ("staging", {"selector": "none"}, {"majority": 50}, False),
        ("staging", {"selector": "none"}, {"oversampler": "adasyn"}, True),
        ("staging", {"selector": "none"}, {"pca": True}, True),
        ("staging", {"share": 1}, {"share": 0.3}, True),
        ("staging", {"share": 1}, {"rescale": True}, False),
        ("staging", {}, {"correlation": 0.2, "each_subset": True}, False),
        ("risk-score", {"deliver": CARD}, {"selector": "none"}, True),
        ("risk-score", {"deliver": CARD}, {"points": "importance"}, True),
        ("risk-score", {"deliver": CARD}, {"levels": 3}, True),
        ("risk-score", {"deliver": CARD}, {"bins": "x0=0,1"}, True),
        ("risk-score", {"deliver": CARD}, {"alpha": 1e-4}, True),
        ("risk-score", {}, {"pca": True}, True),
    ],
    ids=str,
)
def test_the_methods_change_exactly_when_the_model_does(name, base, option, changes):
    base = {"deliver": BASELINE} | base
    first, second = saved(name, TWO, **base), saved(name, TWO, **base | option)
    same_model = np.array_equal(*(each.predict_proba(TWO.X.to_numpy()) for each in (first, second)))
    same_text = methods.describe(first, TWO) == methods.describe(second, TWO)
    assert same_model == same_text == (not changes)


@pytest.mark.parametrize("name", ["staging", "stacking", "ensemble"])
def test_every_contender_follows_the_selector_and_pca(name):
    model = study_of(name, TWO, selector="lasso", pca=True).model
    for arm in model.arms:
        if set(arm.names) & set(model.contenders):
            stage = arm.preprocessing.transformer
            assert stage.pca and type(stage.selector).__name__ == "LassoSelector"


def test_adasyn_never_becomes_smote_unsaid():
    apart = replace(TWO, X=TWO.X + 100 * TWO.y[:, None])
    fitted = saved("staging", apart, preset="paper", oversampler="adasyn", deliver="DT, no selection")
    assert "oversampled by SMOTE" in methods.describe(fitted, apart)
    assert "ADASYN found nothing to add in 1 of" in methods.cautions(fitted)[0]


def test_the_papers_staging_ranks_after_oversampling():
    for preset in ("paper", None):
        stages_ = [arm.preprocessing.transformer for arm in study_of("staging", TWO, preset).plan.side]
        samplers = [stage.selector.sampler for stage in stages_ if hasattr(stage.selector, "sampler")]
        assert len(samplers) == 11 and all((sampler is not None) == bool(preset) for sampler in samplers)


def test_the_papers_points_come_from_the_tuned_forest():
    model = study_of("risk-score", TWO, "paper").model.set_params(cv=2)
    for forest in model.arms[0].learners[FOREST]:
        forest.set_params(n_estimators=forest.n_estimators // 10)
    fitted = model.fit(TWO.X.to_numpy(), TWO.y)
    tuned = fitted.model(FOREST).feature_importances_
    np.testing.assert_allclose(fitted.model(CARD).importances_, tuned)
    assert [factor.values.max() for factor in fitted.points_.factors] == list(importance_points(tuned))


def test_the_risk_reports_methods_describe_the_saved_model_and_then_the_card():
    model, card = methods.describe(saved("risk-score", TWO, deliver=BASELINE), TWO).split(
        "Separately, the card"
    )
    assert "uses 8 of the 8 columns" in model and "chi-square" not in model and "chi-square" in card


@pytest.mark.parametrize("asked", [{"threshold": 0.4}, {"sensitivity": 0.95}, {"specificity": 0.9}], ids=str)
def test_the_cards_cutoff_follows_a_threshold_or_a_target(asked):
    fitted, X = saved("risk-score", TWO, deliver=CARD, **asked), TWO.X.to_numpy()
    threshold = find_threshold(fitted, problem_of(TWO, Settings(**asked), None)).value
    high = fitted.points_.extras(X)["points_group"] == "high"
    assert list(high) == list(fitted.predict_proba(X)[:, 1] >= threshold) and 0 < high.mean() < 1


@pytest.mark.parametrize("selector", ["paper", "lasso"])
def test_odds_ratios_count_a_missing_value_in_no_level(selector):
    rng = np.random.default_rng(3)
    dust = (rng.random(1500) < 0.6) * 1.0
    y = rng.logistic(size=1500) < np.log(4) * dust - 1.5
    dust[::3] = np.nan
    dataset = build(pd.DataFrame({"dust": dust, "y": y * 1}), label="y")
    fitted = saved("risk-score", dataset, deliver=CARD, selector=selector)
    tables, counts = factor_tables(fitted.model(CARD).factors_, dataset), pd.crosstab(dust, y).to_numpy()
    assert list(tables["levels"]["Rows"]) == [*counts.sum(axis=1), 500]
    assert tables["odds_ratios"]["Odds ratio"].item() == pytest.approx(
        counts[0, 0] * counts[1, 1] / (counts[0, 1] * counts[1, 0])
    )


def test_the_card_has_the_dictionarys_words_and_refuses_other_units():
    rng = np.random.default_rng(7)
    table = pd.DataFrame({"fev": rng.uniform(900, 4500, 200).round(), "smokes": rng.integers(0, 2, 200)})
    dataset = build(table.assign(y=TWO.y), label="y")
    fev, smokes = dataset.schema.variables
    titled = (replace(fev, title="FEV1", unit="mL"), replace(smokes, level_names=("never", "ever")))
    dataset = replace(dataset, schema=replace(dataset.schema, variables=titled))
    points = saved("risk-score", dataset, deliver=CARD, selector="none").points_
    fev, smokes = (name_factor(factor, dataset) for factor in points.factors)
    assert fev.title == "FEV1 (mL)" and 10 < fev.limits[0] < 900 and smokes.labels == ["never", "ever"]


@pytest.mark.parametrize("outcome", ["ordinal", "continuous", "survival"])
def test_other_outcomes_are_refused(outcome):
    with pytest.raises(LungfeatError, match=f"predict classes, but stage is read as {outcome}. Use train"):
        study_of("staging", replace(TWO, schema=replace(TWO.schema, outcome=outcome)))

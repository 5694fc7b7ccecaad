"""The risk-score study's sections."""

import numpy as np
import pandas as pd
from markupsafe import Markup
from scipy.stats import chi2

from lungfeat.evaluation.experiment import LOGISTIC, Experiment
from lungfeat.learn.forms.points import Factor
from lungfeat.learn.points import PointScore, RiskFactors
from lungfeat.learn.selectors import RiskFactorSelector
from lungfeat.learn.stats import odds_ratio
from lungfeat.model.prediction import UNTRAINED
from lungfeat.report.model.performance import with_interval
from lungfeat.report.sections import Item, Plot, Section, Table
from lungfeat.report.studies import card, figures
from lungfeat.report.studies.common import ALL_ROWS, Supplement, contest_of, score_table, yes_no
from lungfeat.studies.recipe import Plan
from lungfeat.studies.risk_score import CARD, SAME_VARIABLES, RiskScore
from lungfeat.tables.dataset import Dataset

METRICS = ("sensitivity", "specificity", "accuracy", "brier", "auc", "log_loss")
LINKS = Markup(
    '<p>Beside this report are the <a href="card.html">card to print</a> and the '
    '<a href="calculator.html">calculator</a>. <code>predict</code> lists the same points.</p>'
)


def supplement(recipe: RiskScore, plan: Plan, experiment: Experiment) -> Supplement:
    score, dataset = contest_of(experiment).model(CARD), recipe.dataset
    evidence = _evidence(experiment)
    sections = [
        _score(score, experiment, evidence),
        _factors(score.factors_, dataset),
        _models(recipe, plan, experiment),
    ]
    used = dataset.X.columns[score.factors_.support_]
    caution = (
        UNTRAINED if recipe.untrained and used.isin(dataset.schema.run_columns.get("cnn", [])).any() else ""
    )
    files = card.pages(score.points_, dataset, evidence, caution)
    return Supplement(sections, {"points_cutoff": score.points_.cutoff}, files)


def _evidence(experiment: Experiment) -> str:
    if (scored := experiment.scored.get(CARD)) is None:
        return "The score was not tested on held-out rows."
    area = scored.scores.loc["auc"]
    chance = ", which is not shown to beat chance" if area.low <= 0.5 else ""
    return (
        f"Remade in each split and tested on held-out rows, the score had an AUC of {with_interval(area)}{chance}. "
        f"At its cut-off, sensitivity was {scored.score('sensitivity'):.0%} and specificity "
        f"{scored.score('specificity'):.0%}."
    )


def _score(score: PointScore, experiment: Experiment, evidence: str) -> Section:
    lines = card.entries(score.points_, experiment.dataset)
    frame = pd.DataFrame(
        [(line.name, label, f"{points:g}") for line in lines for label, points in line.levels],
        columns=["Factor", "Level", "Points"],
    )
    items: list[Item] = [f"A total of {score.points_.cutoff:g} or more is high risk. {evidence}"]
    if scored := experiment.scored:
        gain = with_interval(scored[CARD].compare(scored[SAME_VARIABLES]), "+")
        items.append(
            f"Its AUC differs by {gain} from that of logistic regression on the same factors. Cut into high and "
            f"low risk, as in the paper's validation, its AUC is {scored[CARD].score('balanced_accuracy'):.3f}."
        )
    items += [
        LINKS,
        Table("points", frame, "A value that is not known gets the points of a typical one."),
    ]
    if hasattr(score, "importances_"):
        bars = figures.bar_figure(
            [line.name for line in lines], score.importances_, np.ones(len(lines), bool), "Importance"
        )
        items.append(
            Plot("importance", bars, "The random forest's impurity importances, which set the points.")
        )
    return Section("The point score", items)


def _levels(factor: Factor, dataset: Dataset) -> tuple[str, dict[float, str]]:
    name, labels = card.describe(factor, dataset)
    return name, dict(sorted(zip(factor.values.tolist(), labels, strict=True)))


def _factors(factors: RiskFactors, dataset: Dataset) -> Section:
    if not isinstance(selector := getattr(factors, "selector_", None), RiskFactorSelector):
        return Section("", [])
    described = [_levels(factor, dataset) for factor in factors.candidates_]
    tests = pd.DataFrame(
        {"Factor": [name for name, _ in described], "χ²": selector.chi_squares_, "p": selector.p_values_}
    )
    tests = tests.assign(Tolerance=1 / selector.vifs_, VIF=selector.vifs_)
    tests = tests.assign(**{"Adjusted p": selector.adjusted_p_values_, "Kept": yes_no(selector.support_)})
    caption = f"Chi-square alone, collinearity, and the Wald test beside the other factors. {ALL_ROWS}"
    items: list[Item] = [
        Table("screening", tests.sort_values("p"), caption, 40),
        Table(
            "odds_ratios",
            _odds(selector, described),
            "One logistic regression; intervals ignore the screening.",
        ),
        Table("levels", _counts(factors, described, dataset), "Rows and outcomes at each level.", 0),
    ]
    return Section("Risk factors", items)


def _odds(selector: RiskFactorSelector, described: list[tuple[str, dict[float, str]]]) -> pd.DataFrame:
    rows = []
    for column, level, beta, se in selector.effects_:
        name, labels = described[column]
        tested = {effect.level for effect in selector.effects_ if effect.column == column}
        reference = labels[max(code for code in labels if code < min(tested))]
        wald = (beta / se) ** 2
        rows.append((name, labels[level], reference, beta, se, wald, chi2.sf(wald, 1), *odds_ratio(beta, se)))
    headings = ["Factor", "Level", "Against", "β", "SE", "Wald χ²", "p", "Odds ratio", "95% low", "95% high"]
    return pd.DataFrame(rows, columns=headings)


def _counts(
    factors: RiskFactors, described: list[tuple[str, dict[float, str]]], dataset: Dataset
) -> pd.DataFrame:
    rows, X = [], dataset.X.to_numpy()
    for factor, (name, labels) in zip(factors.candidates_, described, strict=True):
        levels = factor.apply(X)[:, 0]
        outcomes = {label: dataset.y[levels == code] for code, label in labels.items()}
        rows += [(name, label, len(y), y.sum(), y.mean()) for label, y in outcomes.items() if len(y)]
    return pd.DataFrame(rows, columns=["Factor", "Level", "Rows", "Positive", "Share"])


def _models(recipe: RiskScore, plan: Plan, experiment: Experiment) -> Section:
    if not (scored := experiment.scored):
        return Section("", [])
    names = [*plan.shown, LOGISTIC]
    caption = "On held-out rows. Points decide at their Youden cut-off, and the other models at a probability of 0.5."
    items: list[Item] = [
        Table("risk_models", score_table(scored, names, METRICS), caption),
        Plot(
            "risk_calibration",
            figures.calibration_figure({name: scored[name] for name in names}),
            "Calibration.",
        ),
    ]
    if parts := recipe.by_part(experiment, plan):
        tables = {
            part: score_table(each, plan.shown, METRICS).set_index("Model") for part, each in parts.items()
        }
        caption = (
            "The 7:2:1 split. Training scores show overfitting only; the other two parts are both held out."
        )
        items.append(Table("three_parts", pd.concat(tables, names=["Part"]).reset_index(), caption))
    return Section("Three classifiers beside the points", items)

"""The risk-score study's sections."""

import numpy as np
import pandas as pd
from markupsafe import Markup

from lungfeat.report.model.scores import with_interval
from lungfeat.report.sections import Item, Plot, Section, Table
from lungfeat.report.studies import figures
from lungfeat.report.studies.card import evidence
from lungfeat.report.studies.choice import ALL_ROWS, tables
from lungfeat.studies.risk_factors import UNKNOWN
from lungfeat.studies.risk_score import RiskScoreResults
from lungfeat.studies.with_points import CARD

LINKS = Markup(
    '<p>Beside this report are the <a href="card.html">card to print</a> and the '
    '<a href="calculator.html">calculator</a>. <code>predict</code> lists the same points.</p>'
)
CAPTIONS = {
    "screening": f"Chi-square alone, collinearity, and the Wald test beside the other factors. {ALL_ROWS}",
    "odds_ratios": "One logistic regression, in which a missing value belongs to no level and a patient's rows "
    "are one cluster. The intervals ignore the selection.",
    "levels": "Rows at each level, and the patients whose first row is there, with their outcomes.",
    "risk_models": "On held-out rows, each model at its own threshold.",
    "three_parts": "The 7:2:1 split. Training scores show overfitting only; the other two parts are both held out.",
}


def sections(results: RiskScoreResults) -> list[Section]:
    def table(name: str, rows: int = 60) -> list[Item]:
        return tables(name, results.tables.get(name, pd.DataFrame()), CAPTIONS[name], rows)

    models = table("risk_models")
    if results.scored:
        caption = (
            "Calibration: on the diagonal, the predicted risk is the share of patients who have the outcome."
        )
        models.append(Plot("risk_calibration", figures.calibration_figure(results.scored), caption))
    return [
        Section("The point score", _score(results)),
        Section("Risk factors", [*table("screening", 40), *table("odds_ratios"), *table("levels", 0)]),
        Section("Three classifiers beside the points", [*models, *table("three_parts")]),
    ]


def _score(results: RiskScoreResults) -> list[Item]:
    items: list[Item] = [f"A total of {results.points.cutoff:g} or more is high risk. {evidence(results)}"]
    if results.chosen != CARD:
        items.append(
            f"The saved model is {results.chosen}, as the methods describe. This section and the next are about "
            "the points, which predict lists beside that model's probability."
        )
    if results.gain is not None:
        items.append(
            f"The points' AUC differs by {with_interval(results.gain, '+')} from that of logistic regression on the "
            "same factors. Cut into high and low risk, as in the paper's validation, their AUC is "
            f"{results.scored[CARD].score('balanced_accuracy'):.3f}."
        )
    rows = [
        (factor.title, label, f"{points:g}")
        for factor in results.card
        for label, points in zip([*factor.labels, UNKNOWN], [*factor.values, factor.unknown], strict=True)
    ]
    frame = pd.DataFrame(rows, columns=["Factor", "Level", "Points"])
    items += [
        LINKS,
        Table("points", frame, "A value that is not known gets about the mean points.", len(frame)),
    ]
    if results.importances is not None:
        titles = [factor.title for factor in results.card]
        bars = figures.bar_figure(titles, results.importances, np.ones(len(titles), bool), "Importance")
        items.append(
            Plot("importance", bars, "The tuned forest's impurity importances, which set the points.")
        )
    return items

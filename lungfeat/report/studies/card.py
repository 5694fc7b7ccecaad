"""The point score as a card to print and as a calculator that needs no network."""

from dataclasses import asdict

import numpy as np

from lungfeat.model.prediction import UNTRAINED
from lungfeat.report.model.scores import with_interval
from lungfeat.report.page import render_page
from lungfeat.studies.risk_score import RiskScoreResults
from lungfeat.studies.with_points import CARD
from lungfeat.tables.categories import TRUTH, level_key

RISK_ROWS = 11


def evidence(results: RiskScoreResults) -> str:
    """How well the score did."""
    if (scored := results.scored.get(CARD)) is None:
        return "The score was not tested on held-out rows."
    area = scored.scores.loc["auc"]
    chance = ", which is not shown to beat chance" if area.low <= 0.5 else ""
    return (
        f"Remade in each split and tested on held-out rows, the score had an AUC of {with_interval(area)}{chance}. "
        f"At its cut-off, sensitivity was {scored.score('sensitivity'):.0%} and specificity "
        f"{scored.score('specificity'):.0%}."
    )


def pages(results: RiskScoreResults, untrained_encoder: bool) -> dict[str, str]:
    """card.html and calculator.html."""
    dataset, schema, points = results.dataset, results.dataset.schema, results.points
    most = round(sum(max(factor.values) for factor in results.card), 2)
    totals = np.unique(np.linspace(0, most, RISK_ROWS).round())
    used = dataset.X.columns[[factor.columns[0] for factor in points.factors]]
    label, positive = schema.label_title, schema.class_names[1]
    context = {
        "label": label,
        "outcome": label
        if TRUTH.get(level_key(positive)) or label.lower().endswith(f" {positive.lower()}")
        else f"{label}: {positive}",
        "factors": [asdict(factor) for factor in results.card],
        "most": most,
        "score": {"cutoff": points.cutoff, "intercept": points.intercept, "slope": points.slope},
        "risks": list(zip(totals.tolist(), points.risk(totals)[:, 1].tolist(), strict=True)),
        "population": f"Made from {len(dataset.y):,} rows, of which {dataset.y.mean():.0%} were positive.",
        "evidence": evidence(results),
        "caution": UNTRAINED
        if untrained_encoder and used.isin(schema.run_columns.get("cnn", [])).any()
        else "",
    }
    return {name: render_page(name, **context) for name in ("card.html", "calculator.html")}

"""The studies' own sections, drawn from results that `lungfeat.studies` has computed."""

from lungfeat.report.studies import card, choice, ensemble, fusion, risk_score, stacking, staging

__all__ = ["card", "choice", "ensemble", "fusion", "risk_score", "stacking", "staging"]

"""The section on sites and scanners, and the finding that opens a confounded report."""

from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from lungfeat.evaluation.acquisition import protocols
from lungfeat.evaluation.experiment import ACQUISITION, SITE, Experiment
from lungfeat.evaluation.scored import Scored
from lungfeat.learn.stats import chi_square
from lungfeat.report.model.performance import with_interval
from lungfeat.report.sections import Item, Section, Table

KINDS = {ACQUISITION: "acquisition group", SITE: "site"}
MOST_GROUPS_SCORED = 30


def groupings(experiment: Experiment) -> dict[str, NDArray]:
    """Each row's acquisition group and site, where they are known, under the name of the model of them."""
    dataset = experiment.dataset
    found = {ACQUISITION: None if dataset.cases is None else protocols(dataset.cases), SITE: dataset.site}
    return {name: names for name, names in found.items() if names is not None}


def within(scored: Scored, names: NDArray) -> pd.Series:
    """The AUC over pairs of rows from the same group, which group membership cannot raise."""
    return replace(scored, strata=pd.factorize(names)[0]).scores.loc["auc"]


def confounding(experiment: Experiment) -> list[str]:
    findings = []
    for name in experiment.confounders:
        inside = within(experiment.scored[experiment.name], groupings(experiment)[name])
        facts = (
            "Scanner, kernel, slice thickness and spacing alone predict"
            if name == ACQUISITION
            else "The site alone predicts"
        )
        remainder = (
            f"No {KINDS[name]} holds held-out patients of two classes, so the two cannot be told apart in this cohort."
            if np.isnan(inside.estimate)
            else f"Among patients of the same {KINDS[name]}, the model's AUC is {with_interval(inside)}."
        )
        findings.append(
            f"{facts} the outcome, with an AUC of {with_interval(experiment.scored[name].scores.loc['auc'])}. "
            f"The model may be recognising how or where patients were measured, and not disease. {remainder}"
        )
    return findings


def sites_and_scanners(experiment: Experiment) -> Section:
    items: list[Item] = []
    for name, names in groupings(experiment).items():
        kind, classes = KINDS[name], experiment.dataset.classes
        counts = pd.crosstab(names, experiment.dataset.y).reindex(columns=range(len(classes)), fill_value=0)
        counts = counts.iloc[np.argsort(-counts.sum(axis=1).to_numpy(), kind="stable")]
        table = counts.set_axis([f"Class {label}" for label in classes], axis=1).reset_index(
            names=kind.capitalize()
        )
        if (scored := experiment.delivered) is not None and len(counts) > 1:
            items.append(f"The model's AUC within {kind}s is {with_interval(within(scored, names))}.")
            areas = [_area(scored, names == group) for group in counts.index[:MOST_GROUPS_SCORED]]
            table["AUC"] = pd.Series(areas)
        test = f" (chi-square p = {chi_square(counts)[1]:.3g})" if len(counts) > 1 else ""
        items.append(Table(f"{kind}_by_outcome", table, f"Outcome by {kind}{test}.", MOST_GROUPS_SCORED))
    if batches := experiment.batches:
        items.append(
            f"Features were harmonised by {batches.by} with ComBat, inside each fold and without the outcome."
        )
    return Section("Sites and scanners", items)


def _area(scored: Scored, rows: NDArray[np.bool_]) -> str:
    tested = scored.pooled.rows[rows[scored.pooled.rows]]
    return (
        with_interval(scored.among(rows).scores.loc["auc"]) if len(set(scored.y[tested])) > 1 else "undefined"
    )

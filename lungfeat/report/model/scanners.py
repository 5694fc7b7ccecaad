"""The section on sites and scanners, and the finding that opens a confounded report."""

import numpy as np

from lungfeat.evaluation.assessment import Assessment, CohortResults
from lungfeat.evaluation.experiment import ACQUISITION, SITE
from lungfeat.evaluation.subgroups import MOST_CENTRES_SCORED
from lungfeat.report.model.scores import short_name, with_interval
from lungfeat.report.sections import Item, Section, Table

KINDS = {ACQUISITION: "acquisition group", SITE: "site"}
FACTS = {
    ACQUISITION: "Scanner, kernel, slice thickness and spacing alone predict",
    SITE: "The site alone predicts",
}


def confounding(assessment: Assessment) -> list[str]:
    experiment, findings = assessment.experiment, []
    ranking = experiment.outcome.ranking
    score = short_name(ranking)
    for name in experiment.confounders:
        within = assessment.internal.centres[name].within
        remainder = (
            f"No {KINDS[name]} holds held-out patients of different outcomes, so the two cannot be told apart here."
            if within is None or np.isnan(within.estimate)
            else f"Among patients of the same {KINDS[name]}, the model's {score} is {with_interval(within)}."
        )
        alone = with_interval(experiment.scored[name].confidence.loc[ranking])
        findings.append(
            f"{FACTS[name]} the outcome: the {score} is {alone}. "
            f"The model may be recognising how or where patients were measured, and not disease. {remainder}"
        )
    return findings


def sites_and_scanners(results: CohortResults) -> Section:
    items: list[Item] = []
    for name, centres in results.centres.items():
        kind, table = KINDS[name], centres.counts.copy()
        if results.scored and centres.within is not None:
            score = short_name(results.scored.outcome.ranking)
            items.append(f"The model's {score} within {kind}s is {with_interval(centres.within)}.")
            table[score] = [
                with_interval(centres.scores[c]) if c in centres.scores else None for c in table.index
            ]
        test = f" (chi-square p = {centres.p:.3g})" if len(table) > 1 and not np.isnan(centres.p) else ""
        caption = f"Patients by outcome and {kind}{test}."
        items.append(
            Table(
                f"{kind}_by_outcome", table.reset_index(names=kind.capitalize()), caption, MOST_CENTRES_SCORED
            )
        )
    return Section("Sites and scanners", items)

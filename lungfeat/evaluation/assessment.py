"""All that a report says of a model, as plain data."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from lungfeat.evaluation.cohort import Characteristic, describe_cohort, flag_counts
from lungfeat.evaluation.experiment import Experiment, block_subsets
from lungfeat.evaluation.reliance import block_contributions, selected_features
from lungfeat.evaluation.sample_size import SampleSize, sample_size
from lungfeat.evaluation.scored import Difference, Scored
from lungfeat.evaluation.subgroups import Centres, by_centre, by_subgroup
from lungfeat.tables.dataset import Dataset


@dataclass(frozen=True, eq=False)
class CohortResults:
    """A cohort, and how a model and its rivals did on rows of it that they had not seen."""

    dataset: Dataset
    name: str
    models: Mapping[str, Scored]  # empty if nothing was evaluated
    gains: dict[str, Difference]  # the model's headline score minus each one's
    characteristics: list[Characteristic]
    flags: pd.DataFrame
    centres: dict[str, Centres]
    subgroups: dict[tuple[str, str], tuple[int, pd.DataFrame]]

    @classmethod
    def of(cls, dataset: Dataset, name: str, models: Mapping[str, Scored]) -> Self:
        scored = models.get(name)
        return cls(
            dataset,
            name,
            models,
            {key: models[name].compare(each) for key, each in models.items()},
            describe_cohort(dataset),
            flag_counts(dataset),
            by_centre(dataset, scored),
            by_subgroup(dataset, scored),
        )

    @property
    def scored(self) -> Scored | None:
        return self.models.get(self.name)

    def predictions(self) -> pd.DataFrame:
        """Each row's held-out prediction, in every repeat."""
        scored, classes = self.models[self.name], self.dataset.classes
        pooled, repeats = scored.pooled, np.array([fold.split.repeat for fold in scored.folds])
        place = np.arange(len(repeats)) - np.searchsorted(repeats, repeats)
        columns = {"id": self.dataset.ids[pooled.rows]}
        if scored.refitted:
            columns |= {"repeat": repeats[pooled.fold] + 1, "fold": place[pooled.fold] + 1}
        columns |= scored.outcome.truth(scored.y[pooled.rows], classes)
        return pd.DataFrame(columns | scored.outcome.columns(pooled.outputs, pooled.predicted, classes))


@dataclass(frozen=True, eq=False)
class Assessment:
    experiment: Experiment
    internal: CohortResults
    external: CohortResults | None
    without_ct: list[str]  # the rivals that lack the CT's features, or have only its densitometry
    blocks: pd.DataFrame
    features: pd.DataFrame | None
    sample_size: SampleSize


def assess(experiment: Experiment) -> Assessment:
    dataset, name, external = experiment.dataset, experiment.name, None
    if experiment.test is not None:
        models = {key: _test_rows_alone(each, len(dataset.y)) for key, each in experiment.external.items()}
        external = CohortResults.of(experiment.test, name, models)
    table = list(dataset.schema.table_blocks)
    clinical = [table, [*table, "density"]] if table and dataset.schema.run_blocks else []
    return Assessment(
        experiment,
        CohortResults.of(dataset, name, experiment.scored),
        external,
        [
            key
            for key, subset in block_subsets(dataset).items()
            if subset in clinical and key in experiment.scored
        ],
        block_contributions(experiment),
        selected_features(experiment),
        sample_size(dataset),
    )


def _test_rows_alone(scored: Scored, training_rows: int) -> Scored:
    """An external test counts its rows on from the training rows."""
    folds = [replace(f, split=f.split._replace(test=f.split.test - training_rows)) for f in scored.folds]
    return replace(scored, y=scored.y[training_rows:], groups=scored.groups[training_rows:], folds=folds)

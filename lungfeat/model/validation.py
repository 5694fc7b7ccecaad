"""A saved model on another cohort: its scores, how that cohort differs, and its recalibration."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.stats import binom

from lungfeat.errors import TableError
from lungfeat.evaluation.assessment import CohortResults
from lungfeat.evaluation.batches import new_batches
from lungfeat.evaluation.crossvalidation import Problem, evaluate, find_threshold
from lungfeat.evaluation.design import Split
from lungfeat.evaluation.scored import Fold, Scored
from lungfeat.evaluation.summary import summarise_cohort
from lungfeat.learn.fitting import fit_model
from lungfeat.learn.forms.basic import Chain
from lungfeat.learn.forms.points import WithPoints
from lungfeat.learn.forms.recalibration import LinearPredictor
from lungfeat.learn.ridge import RidgeModel
from lungfeat.learn.thresholds import Threshold
from lungfeat.model.explain import flatten
from lungfeat.model.prediction import outcome_of, outputs
from lungfeat.model.profile import Profile
from lungfeat.model.store import Model
from lungfeat.options.training import Design
from lungfeat.tables import read_table
from lungfeat.tables.dataset import Dataset

SAVED, RECALIBRATED = "Saved model", "Recalibrated"
LARGE_SHIFT = 0.5  # standard deviations
FEWEST_TO_RECALIBRATE = 10  # patients of each class, or with the event
PENALTY = 0.01  # enough to keep the slope finite where the classes do not overlap


@dataclass(frozen=True, eq=False)
class ModelUpdate:
    model: Model
    results: CohortResults  # with the recalibration cross-validated


@dataclass(frozen=True, eq=False)
class Validation:
    model: Model
    results: CohortResults
    shifts: pd.DataFrame | None  # None if the model holds nothing of its training rows
    adapted: dict[str, bool]  # each new site or scanner, and whether ComBat adapted to it
    familiar_rows: int  # that seem to have been trained on
    recalibration: ModelUpdate | None


def validate_model(model: Model, dataset: Dataset, recalibrate: bool) -> Validation:
    outcome, threshold = outcome_of(model), stored_threshold(model)
    values, rows = outputs(model, model.inputs(dataset)), np.arange(len(dataset.y))
    fold = Fold(
        Split(0, rows[:0], rows), values, outcome.decide(values, model.threshold), threshold=threshold
    )
    scored = Scored(Problem.of(dataset).y, dataset.groups, [fold], refitted=False, outcome=outcome)
    results = CohortResults.of(dataset, SAVED, {SAVED: scored})
    return Validation(
        model,
        results,
        model.profile and block_shifts(model.profile, dataset),
        new_batches(model.batches.names, model.batches.names_of(dataset)) if model.batches else {},
        _familiar_rows(model, results),
        _recalibrate(model, results, values) if recalibrate else None,
    )


def summarise_validation(validation: Validation) -> dict[str, Any]:
    model, update = validation.model, validation.recalibration
    return summarise_cohort(validation.results, outcome_of(model), model.threshold) | {
        "shift": None if validation.shifts is None else validation.shifts.to_dict("index"),
        "recalibrated": update
        and summarise_cohort(update.results, outcome_of(model), update.model.threshold),
        "untrained_encoder": model.untrained_encoder,
    }


def stored_threshold(model: Model) -> Threshold:
    if "cutoff" in model.extras:
        return Threshold(*model.extras["cutoff"])
    return Threshold() if model.threshold is None else Threshold(model.threshold, "own")


def block_shifts(profile: Profile, dataset: Dataset) -> pd.DataFrame:
    """By block, how far its columns' centres lie from training's, in this cohort's standard deviations."""
    X = dataset.X
    spread = X.std().where(lambda each: each > 0)
    if profile.mean is None:  # format 1 has medians alone, which say little of a yes-or-no column
        shifts = ((X.median() - profile.median) / spread).where(X.nunique() > 2)
    else:
        shifts = (X.mean() - profile.mean) / spread
    overshoot, rows = profile.apply(X.to_numpy()), {}
    for name, columns in profile.blocks.items():
        own = shifts.iloc[columns].dropna()
        furthest = own.abs().idxmax() if len(own) else None
        rows[name] = {
            "columns": len(columns),
            "median_shift": own.abs().median(),
            "shifted_columns": int((own.abs() > LARGE_SHIFT).sum()),
            "furthest_column": furthest,
            "furthest_shift": own.get(furthest, np.nan),
            "rows_outside": int((overshoot[:, columns].sum(axis=1) > profile.limits[name]).sum()),
        }
    return pd.DataFrame.from_dict(rows, orient="index")


def _familiar_rows(model: Model, results: CohortResults) -> int:
    """Two hospitals may both count from 1, so shared IDs tell only if their outcomes agree too."""
    if model.folder is None or not (listed := model.folder / "tables" / "out_of_fold.csv").exists():
        return 0
    trained, new = (
        read_table(listed)[["id", "label"]].astype(str),
        results.predictions()[["id", "label"]].astype(str),
    )
    shared = new[new["id"].isin(trained["id"])]
    agree = pd.MultiIndex.from_frame(shared).isin(pd.MultiIndex.from_frame(trained))
    by_chance = (shared["label"].value_counts(normalize=True) ** 2).sum()
    is_beyond_chance = binom.sf(agree.sum() - 1, len(shared), by_chance) < 0.001
    return int(agree.sum()) if is_beyond_chance else 0


def _recalibrate(model: Model, results: CohortResults, values: NDArray) -> ModelUpdate:
    """The outcome's plain regression, on the model's own linear predictor."""
    outcome, threshold = outcome_of(model), stored_threshold(model)
    dataset, scored_before = results.dataset, results.models[SAVED]
    _require_enough(dataset)
    if not scored_before.score(outcome.ranking) > 0.5:
        raise TableError(
            f"The model ranks this cohort no better than chance ({scored_before.score(outcome.ranking):.3f}), so "
            "--recalibrate would turn its predictions round. If the label is coded the other way, give --positive."
        )
    predictor = LinearPredictor.of(outcome.name, values.shape[1])
    rule = Threshold(method="youden") if threshold.method == "own" else threshold
    problem = replace(Problem.of(dataset), X=predictor.apply(values), outcome=outcome, threshold=rule)
    regression = RidgeModel(outcome, (PENALTY,), cv=5)
    scored = evaluate({RECALIBRATED: regression}, problem, Design(), jobs=1)
    fitted = fit_model(regression, problem.X, problem.y, problem.groups)
    cutoff = find_threshold(fitted, problem) if problem.has_threshold else None
    # A card beside the model would go on giving its old risks.
    steps = [step.model if isinstance(step, WithPoints) else step for step in flatten(model.form)]
    updated = replace(
        model,
        form=Chain((*steps, predictor, fitted.freeze())),
        threshold=cutoff.value if cutoff else None,
        extras=model.extras | ({"cutoff": tuple(cutoff)} if cutoff else {}),
    )
    return ModelUpdate(updated, CohortResults.of(dataset, RECALIBRATED, scored))


def _require_enough(dataset: Dataset) -> None:
    y = dataset.y[dataset.first_visits]
    counts = np.bincount(y, minlength=len(dataset.classes)) if dataset.classes else np.array([len(y) // 2])
    fewest = counts[-1] if dataset.outcome == "survival" else counts.min()
    if fewest < FEWEST_TO_RECALIBRATE:
        raise TableError(
            f"--recalibrate needs {2 * FEWEST_TO_RECALIBRATE} patients, and {FEWEST_TO_RECALIBRATE} of each class or "
            f"with the event. This cohort of {len(y)} falls short. Leave it out to score the model as it is."
        )

"""The report of a saved model on another cohort."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from lungfeat.evaluation import intervals
from lungfeat.model.validation import LARGE_SHIFT, ModelUpdate, Validation, stored_threshold
from lungfeat.report.model.assembly import cohort_cautions, headline, write_report
from lungfeat.report.model.methods import adaptation, methods_section
from lungfeat.report.model.patients import patients
from lungfeat.report.model.performance import scores_and_curves, subgroups
from lungfeat.report.model.scanners import sites_and_scanners
from lungfeat.report.model.scores import threshold_phrase, with_interval
from lungfeat.report.sections import Section, Table

RATIOS, FAR_OFF = ("calibration_slope", "observed_expected"), 3
SHIFT_HEADINGS = {
    "columns": "Columns",
    "median_shift": "Median shift",
    "shifted_columns": f"Columns shifted over {LARGE_SHIFT:g}",
    "furthest_column": "Furthest column",
    "furthest_shift": "Its shift",
    "rows_outside": "Rows far outside training",
}


def write_validation_report(
    folder: Path, validation: Validation, extraction: Mapping[str, Any] | None
) -> None:
    results = validation.results
    predictions = Table("predictions", results.predictions(), "Each row's prediction.", 0)
    sections = [
        Section("Performance", [*scores_and_curves(results, ""), predictions]),
        _shifts(validation),
        _recalibration(validation.recalibration),
        subgroups(results),
        sites_and_scanners(results),
        patients(results),
        methods_section(results.dataset, extraction, _methods(validation)),
    ]
    title = f"Validation of a model of {results.dataset.schema.label_title}"
    write_report(
        folder, results, sections, title=title, summary=summary(validation), cautions=cautions(validation)
    )


def summary(validation: Validation) -> str:
    results = validation.results
    scored = results.models[results.name]
    slope = with_interval(scored.scores.loc["calibration_slope"])
    text = f"On these {len(results.dataset.y):,} rows, with the model unchanged, {headline(scored)}."
    text += f" Its calibration slope is {slope}."
    return f"{text} A recalibrated copy is in the subfolder model." if validation.recalibration else text


def cautions(validation: Validation) -> list[str]:
    found = cohort_cautions(validation.results, validation.model.untrained_encoder)
    scored = validation.results.models[validation.results.name]
    for key, title in scored.outcome.labels.items():
        score = scored.scores.loc[key]
        if key.startswith(RATIOS) and (0 < score.high < 1 / FAR_OFF or score.low > FAR_OFF):
            found.append(
                f"{title} is {with_interval(score)}, far from 1. Check that the outcome has the unit and the "
                "definition that it had in training."
            )
            break
    if validation.familiar_rows:
        found.append(
            f"{validation.familiar_rows:,} rows have the ID and the outcome of a training row. If they are the same "
            "patients, these scores are too good: leave them out."
        )
    return found


def describe_update(validation: Validation) -> str:
    """What the recalibrated copy says of itself."""
    assert validation.recalibration is not None
    results, threshold = validation.recalibration.results, validation.recalibration.model.threshold
    text = f"Recalibrated on {len(results.dataset.y):,} rows of another cohort, where by cross-validation "
    text += headline(results.models[results.name])
    text += "." if threshold is None else f". Its threshold is now {threshold:.3g}."
    return f"{text} Before that: {validation.model.description}"


def _shifts(validation: Validation) -> Section:
    title = "How this cohort differs"
    if validation.shifts is None:
        return Section(title, ["This model holds nothing of its training rows to compare this cohort with."])
    table = validation.shifts.rename(columns=SHIFT_HEADINGS).reset_index(names="Block")
    caption = (
        "How far each block's columns lie from the training cohort's, in standard deviations of this cohort. A CT "
        "block that moves alone points to the scanner or its kernel; a clinical one, to other patients or units."
    )
    return Section(title, [Table("shift", table, caption)])


def _recalibration(found: ModelUpdate | None) -> Section:
    if found is None:
        return Section("After recalibration", [])
    opening = (
        "The copy in the subfolder model is recalibrated to this cohort. These scores are for rows that took no "
        "part in their own recalibration. It corrects the level and the spread of the predictions, not their order."
    )
    return Section("After recalibration", [opening, *scores_and_curves(found.results, "recalibrated_")])


def _methods(validation: Validation) -> list[str]:
    model, schema = validation.model, validation.results.dataset.schema
    sentences = ["The saved model was applied to every row without refitting."]
    if model.batches:
        sentences += adaptation(validation.adapted, model.batches.by)
    if schema.positive is not None and schema.outcome == "classes":
        sentences.append(
            f"The positive class, {schema.class_names[1]}, was {threshold_phrase(stored_threshold(model))}."
        )
    sentences.append(intervals.METHODS["delong"])
    if validation.recalibration:
        scored = validation.recalibration.results.models[validation.recalibration.results.name]
        sentences.append(
            "The model was then recalibrated by regressing the outcome on its linear predictor. That was scored by "
            f"{len(scored.repeats)} repeats of {len(scored.folds) // len(scored.repeats)}-fold cross-validation, and "
            "then fitted on all rows."
        )
    return [f"The model describes itself so: {model.description}", " ".join(sentences)]

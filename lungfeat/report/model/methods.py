"""The methods, written from the settings that were used, and where the reporting checklists are met."""

from importlib.metadata import version
from typing import Any

import pandas as pd

import lungfeat
from lungfeat.evaluation.experiment import Experiment
from lungfeat.report.sections import Section, Table

# What a checklist asks for, in which of the two, and where the answer is.
CHECKLIST = (
    ("Flow of participants and reasons for exclusion", "both", "Patients"),
    ("Participants' characteristics, outcome counts and missing data", "both", "Patients"),
    (
        "Segmentation, preprocessing and feature extraction",
        "CLEAR",
        "Methods and extraction.json, for CT features",
    ),
    ("Acquisition parameters", "CLEAR", "Sites and scanners, for CT features"),
    ("Data partitions, and how leakage was avoided", "both", "Methods"),
    ("Handling of predictors, missing values and class imbalance", "both", "Methods"),
    ("Feature selection and the features selected", "both", "Methods; What the model relies on"),
    ("Model type, tuning, output and threshold", "both", "Methods"),
    (
        "Discrimination, calibration and clinical utility, with uncertainty",
        "both",
        "Performance; External test",
    ),
    ("Comparison with non-radiomic and simpler models", "CLEAR", "The table of models"),
    ("Differences between the development and the test data", "TRIPOD+AI", "External test"),
    ("Differences between centres", "both", "Sites and scanners"),
    ("The full model, for others to apply", "both", "This folder, with lungfeat predict"),
    ("Setting, dates, eligibility and treatments", "both", "Yours to write"),
    ("How the outcome and predictors were measured, and blinding", "both", "Yours to write"),
    ("Sample size, fairness across groups, intended use and limitations", "TRIPOD+AI", "Yours to write"),
    ("Ethics, funding, registration, data sharing and patient involvement", "TRIPOD+AI", "Yours to write"),
)


def methods(experiment: Experiment, model: str, extraction: dict[str, Any] | None) -> Section:
    paragraphs = [_data(experiment), model, _validation(experiment), _software()]
    items: list[Any] = [" ".join(filter(None, paragraphs))]
    if extraction:
        settings = pd.json_normalize(extraction["settings"]).iloc[0].map(str)
        settings = settings[~settings.index.str.endswith(".file")]  # a path of this machine
        table = pd.DataFrame({"Setting": settings.index, "Value": settings.to_numpy()})
        items.append(Table("extraction", table, "How the CT features were extracted."))
    checklist = pd.DataFrame(CHECKLIST, columns=["Topic", "Checklist", "Where"])
    caption = "Topics of the TRIPOD+AI and CLEAR checklists. Software cannot fill in the last four."
    return Section("Methods", [*items, Table("checklist", checklist, caption)])


def design_phrase(experiment: Experiment) -> str:
    """Such as "3 repeats of stratified 5-fold cross-validation"."""
    design, scored = experiment.settings.design, experiment.scored[experiment.name]
    folds, repeats = len(scored.folds), len(scored.repeats)
    if design.leave_site_out:
        return f"leaving out each of {folds} sites in turn"
    if design.holdout is not None:
        splits = (
            "a stratified split that holds" if repeats == 1 else f"{repeats} stratified splits that each hold"
        )
        return f"{splits} out {design.holdout:.0%} of the rows"
    return f"{f'{repeats} repeats of ' if repeats > 1 else ''}stratified {folds // repeats}-fold cross-validation"


def _data(experiment: Experiment) -> str:
    dataset = experiment.dataset
    classes = ", ".join(f"{name}: {(dataset.y == code).sum():,}" for code, name in enumerate(dataset.classes))
    blocks = ", ".join(f"{name} ({len(columns):,})" for name, columns in dataset.blocks.items())
    sentences = [
        f"We analysed {len(dataset.y):,} rows to predict {dataset.schema.label} ({classes}).",
        f"The {dataset.X.shape[1]:,} candidate predictors formed these blocks: {blocks}.",
        f"{dataset.X.isna().to_numpy().mean():.1%} of their values were missing.",
    ]
    if dataset.schema.run_blocks:
        sentences.append(
            "The CT features were extracted from the masked lungs with the settings listed below."
        )
    if experiment.batches:
        sentences.append(
            f"Features were harmonised by {experiment.batches.by} with ComBat, without the outcome."
        )
    return " ".join(sentences)


def _validation(experiment: Experiment) -> str:
    positive = experiment.dataset.positive
    sentences = [
        "The most probable class was predicted."
        if positive is None
        else f"The positive class, {positive}, was predicted at a probability of {experiment.threshold:.3g} or more."
    ]
    if experiment.delivered is None:
        sentences.append("The model was fitted on all rows, without internal validation.")
    else:
        sentences += [
            f"Performance was estimated by {design_phrase(experiment)} (seed {experiment.settings.seed}), with each "
            "patient's rows kept together and every step, including any choice among models, refitted on the "
            "training rows alone. The AUC was computed within folds. Each 95% interval used the larger of Nadeau and "
            "Bengio's corrected variance and an inflated jackknife variance over patients, and differences between "
            "models were tested in the same way on paired folds. The delivered model was then fitted on all rows."
        ]
    if experiment.permutation:
        sentences.append(
            f"Chance was tested with {len(experiment.permutation.shuffled)} permutations of the labels."
        )
    if experiment.test is not None:
        sentences.append(f"It was tested once on {len(experiment.test.y):,} rows of a separate table.")
    return " ".join(sentences)


def _software() -> str:
    libraries = " and ".join(f"{name} {version(name)}" for name in ("scikit-learn", "numpy"))
    return f"Analyses used lungfeat {lungfeat.__version__}, with {libraries}."

"""A study's methods, written from the fitted model. A step that changed nothing is not mentioned."""

from collections.abc import Iterator, Sequence
from typing import Any

from lungfeat.learn import ensembles, selectors
from lungfeat.learn.choice import BestOf
from lungfeat.learn.ensembles.fold_models import TrainingFold
from lungfeat.learn.ensembles.learners import FULL_NAMES
from lungfeat.learn.lasso import LassoSelector
from lungfeat.learn.points import PointScore, RiskFactors
from lungfeat.learn.stage import FusionStage
from lungfeat.studies.with_points import CARD
from lungfeat.tables.dataset import Dataset
from lungfeat.tables.names import listing

SCALINGS = {
    "minmax": "min-max scaled",
    "standard": "standardised",
    "robust": "centred on the median, scaled by the interquartile range, compressed with tanh and standardised",
}
POINTS = {
    "importance": "each factor's importance in a tuned random forest over the smallest, in equal steps",
    "regression": "proportional to each level's log odds ratio in a ridge logistic regression",
}
OVERSAMPLERS = {"smote": "SMOTE", "adasyn": "ADASYN", "copies": "copying rows"}


def describe(fitted: BestOf, dataset: Dataset) -> str:
    """The saved model's steps in their order, then how it was chosen."""
    name = fitted.best_name_
    folds, model = fitted.folds(name), fitted.model(name)
    transformers = [model.factors_] if isinstance(model, PointScore) else [fold.transformer for fold in folds]
    staged = isinstance(transformers[0], FusionStage)
    sentences = [
        *_trimming(folds),
        *(_stage(transformers, dataset) if staged else _factors(transformers, "The model")),
        *_resampling(folds),
        f"The saved model ({name}) is {_model(name, model)}.",
    ]
    if len(folds) > 1:
        sentences.append(
            f"These steps were fitted on each of {len(folds)} inner folds, whose models were averaged."
        )
    sentences.append("Its probabilities were recalibrated by logistic regression on out-of-fold predictions.")
    sentences.append(_choice(fitted))
    if name != CARD and CARD in fitted.names:
        card = fitted.model(CARD)
        sentences += [
            f"Separately, the card is {_model(CARD, card)}.",
            *_factors([card.factors_], "The card"),
        ]
    return " ".join(sentences)


def cautions(fitted: BestOf) -> list[str]:
    """What the user must hear about the saved model."""
    samplers = [fold.sampler for fold in fitted.folds(fitted.best_name_) if fold.sampler is not None]
    found = substitutions([(sampler.method, sampler.method_) for sampler in samplers], "the saved model's")
    if "SVM" in fitted.best_name_ or "KNN" in fitted.best_name_:
        found.append(
            "An SVM or KNN stores its training rows, and patients' values can be read back from them. "
            "Share this model only with those who may see the data."
        )
    return found


def substitutions(oversampling: Sequence[tuple[str, str]], whose: str) -> list[str]:
    """Where the oversampler that was asked for could not work. `oversampling` pairs it with the one that did."""
    reasons = {"smote": "found nothing to add", "copies": "met a class of one row"}
    return [
        f"{OVERSAMPLERS[asked]} {reasons[used]} in {oversampling.count((asked, used))} of {whose} "
        f"{sum(each == asked for each, _ in oversampling)} training sets, which were balanced by {OVERSAMPLERS[used]}."
        for asked, used in sorted(set(oversampling))
        if asked != used
    ]


def _trimming(folds: list[TrainingFold]) -> Iterator[str]:
    if any(fold.n_outliers for fold in folds):
        yield (
            f"Training rows with a measurement {folds[0].trimmer.z:g} standard deviations or more from its mean "
            "were removed, up to a tenth of each class."
        )


def _stage(stages: list[FusionStage], dataset: Dataset) -> Iterator[str]:
    first = stages[0]
    offered = {position for columns in (first.blocks or {}).values() for position in columns}
    if eliminated := [name for position, name in enumerate(dataset.X.columns) if position not in offered]:
        yield f"These columns were eliminated beforehand: {listing(eliminated, 20)}."
    if dataset.X.isna().any(axis=None):
        yield "Missing values were replaced by the median."
    yield f"Columns were {SCALINGS[first.scaling]}."
    yield from _lasso(first)
    blocks = [block for stage in stages for block in stage.blocks_.values()]
    if effective := [block.selector for block in blocks if len(block.kept) < len(block.candidates)]:
        yield f"Columns were selected {_selector(effective[0])}."
    kept = {position for block in blocks for position in block.kept}
    yield f"The model uses {len(kept):,} of the {dataset.X.shape[1]:,} columns directly."
    if counts := [
        f"{name}: {block.n_components}" for name, block in first.blocks_.items() if block.n_components
    ]:
        yield f"Beside them stand the leading principal components of each block ({', '.join(counts)})."


def _lasso(stage: FusionStage) -> Iterator[str]:
    if wide := [name for name, block in stage.blocks_.items() if block.wide]:
        yield f"Wide blocks ({', '.join(wide)}) were cut to the columns that a cross-validated Lasso kept."


def _factors(fitted: list[Any], subject: str) -> Iterator[str]:
    factors: RiskFactors = fitted[0]
    yield from _lasso(factors.stage_)
    if any(len(factor.values) > 2 and factor.edges is not None for factor in factors.candidates_):
        given = ", or at the limits that were given" if factors.edges else ""
        yield f"Measurements were cut into about {factors.levels} levels at round quantiles{given}."
    if len(factors.factors_) < len(factors.candidates_):
        yield f"Factors were selected {_selector(factors.selector_)}."
    yield f"{subject} uses {len(factors.factors_)} of {len(factors.candidates_)} candidate factors."


def _selector(selector: Any) -> str:
    match selector:
        case LassoSelector():
            return "by the Lasso, with its penalty from 10-fold cross-validation"
        case selectors.ImportanceSelector():
            return f"by random-forest importance, keeping {selector.share:.0%}"
        case selectors.CorrelationSelector():
            return f"by keeping one of each set with Spearman correlations of {selector.threshold:g} or more"
        case selectors.IntegratedSelector():
            rows = "" if selector.sampler is None else " in the oversampled rows"
            scale = ", both scaled to the range 0 to 1" if selector.rescale else ""
            return f"by random-forest importance less mean absolute Spearman correlation{rows}{scale}"
        case selectors.ShapSelector():
            threshold = f"those below {100 * selector.threshold:g}% of the highest"
            rule = threshold if selector.drop is None else f"the lowest {selector.drop}"
            return f"by the mean absolute TreeSHAP value of gradient-boosted trees, dropping {rule}"
        case selectors.VoteSelector():
            rule = (
                "with most votes"
                if selector.min_votes is None
                else f"with {selector.min_votes} votes or more"
            )
            return (
                "by the votes of Pearson correlation, chi-squared, recursive elimination, logistic regression, a "
                f"random forest and LightGBM for their best {selector.k}, keeping those {rule}"
            )
    return (
        f"if their chi-square test had p below {selector.alpha:g}, their variance inflation factor was below "
        f"{selector.max_vif:g}, and their Wald test in a multivariable logistic regression passed too"
        + (", with backward elimination" if selector.backward else "")
    )


def _resampling(folds: list[TrainingFold]) -> Iterator[str]:
    if folds[0].sampler is None:
        yield "Classes were not resampled."
        return
    if any(fold.sampler.n_cut_ for fold in folds):
        yield f"The largest class was undersampled to {folds[0].sampler.majority:g} times the next."
    used = sorted({OVERSAMPLERS[fold.sampler.method_] for fold in folds})
    yield f"The smaller classes of the training rows were oversampled by {' or '.join(used)}."


def _model(name: str, model: Any) -> str:
    members = ", ".join(_full_name(member) for member in getattr(model, "members_", ()))
    match model:
        case PointScore():
            return (
                f"a sum of points, which are {POINTS[model.method]}. An unknown value gets about its factor's mean "
                "points, and the score's own cut-off maximises Youden's index"
            )
        case ensembles.SoftVoting():
            weights = "" if model.weights is None else f", weighted {':'.join(map(str, model.weights))}"
            return f"the mean of the probabilities of {members}{weights}"
        case ensembles.AdaptiveStacking():
            return (
                f"a stack of {members} under {_full_name(model.meta_name_)}. Of {len(model.estimators)} candidates, "
                "those with at least the mean F1 joined from the best down while their Q statistics stayed within "
                "a limit; that limit and the meta-learner were chosen on out-of-fold predictions"
            )
        case ensembles.FoldStacking():
            final = "logistic regression" if model.final_estimator is None else "a calibrated AdaBoost"
            return f"a stack of {members} under {final}"
    return _full_name(name)


def _full_name(name: str) -> str:
    """Such as "a random forest" for "RF, no selection" and "Tuned RF"."""
    return next((FULL_NAMES[word] for word in name.replace(",", " ").split() if word in FULL_NAMES), name)


def _choice(fitted: BestOf) -> str:
    if len(fitted.inner_scores_) == 1:
        return "It was fixed beforehand."
    score = {"auc": "AUC", "macro_f1": "macro-F1"}[fitted.metric]
    return (
        f"It was chosen among {'; '.join(fitted.inner_scores_)}, by {score} in a {fitted.cv}-fold cross-validation "
        "inside the training rows; the first stayed unless another beat it by a standard error."
    )

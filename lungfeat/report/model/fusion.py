"""The fusion model's methods, from the steps that took effect in it."""

from collections.abc import Mapping
from typing import Any

from sklearn.neural_network import MLPClassifier

from lungfeat.evaluation.experiment import Experiment
from lungfeat.learn.fitting import parts

SCALINGS = {
    "robust": "centred on the median, scaled by the interquartile range, compressed with tanh and standardised",
    "adaptive": (
        "centred on the median, scaled by the interquartile range, compressed with tanh (unless the outcome "
        "followed them in a straight line) and standardised"
    ),
    "minmax": "min-max scaled",
    "standard": "standardised",
}
LOSSES = {
    "classes": "cross-entropy",
    "ordinal": "the proportional-odds likelihood",
    "continuous": "squared error",
    "survival": "Cox's partial likelihood",
}


def fusion_methods(experiment: Experiment) -> str:
    steps = experiment.steps
    sentences = [
        *_stage(steps),
        *(_committee(experiment, steps) if "networks" in steps else _mlp(experiment)),
    ]
    return " ".join(
        [*sentences, "Classes were not resampled."] if experiment.outcome.categorical else sentences
    )


def _stage(steps: Mapping[str, Any]) -> list[str]:
    blocks = steps["blocks"]
    constant, imputed = (sum(block[key] for block in blocks.values()) for key in ("constant", "imputed"))
    sentences = [f"Constant columns ({constant:,}) were dropped."] if constant else []
    if imputed:
        sentences.append("Missing values were replaced by the median.")
    sentences.append(f"Columns were {SCALINGS[steps['scaling']]}.")
    if "lasso_folds" in steps:
        kept = "; ".join(
            f"{name}: {block['selected']:,} and {block['components']:,}" for name, block in blocks.items()
        )
        sentences.append(
            f"In each block, the columns selected by the Lasso (penalty by {steps['lasso_folds']}-fold "
            f"cross-validation) were joined to the principal components that held {steps['variance']:.0%} of the "
            f"variance. The delivered model has these numbers of columns and components: {kept}."
        )
    return sentences


def _committee(experiment: Experiment, steps: Mapping[str, Any]) -> list[str]:
    sentences = [
        "Selected columns were weighted by their Lasso coefficients, and each block's components by their marginal "
        f"likelihood. {steps['networks']} multi-layer perceptrons ({steps['units']} tanh units per output) were "
        f"trained on {LOSSES[experiment.outcome.name]}, each with one inner fold's training rows and selection. The "
        "rows left out set the number of training steps and a calibration slope, and the networks' scores were "
        "averaged."
    ]
    names = experiment.dataset.X.columns.map(experiment.dataset.schema.caption)
    if terms := [" × ".join(names[list(term)]) for term in steps["products"]]:
        sentences.append(
            f"These products showed in the held-out residuals, and became inputs too: {'; '.join(terms)}."
        )
    return sentences


def _mlp(experiment: Experiment) -> list[str]:
    mlp = next(part for part in parts(experiment.fitted) if isinstance(part, MLPClassifier))
    return [
        f"They fed a multi-layer perceptron ({', '.join(map(str, mlp.hidden_layer_sizes))} {mlp.activation} units; "
        f"Adam; L2 penalty {mlp.alpha:g}; tolerance {mlp.tol:g}), which trained for {mlp.n_iter_:,} epochs."
    ]

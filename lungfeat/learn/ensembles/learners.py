"""The ordinary learners that the papers compare, by their short names. Each uses one thread."""

from typing import Any

from sklearn.base import clone
from sklearn.ensemble import (
    AdaBoostClassifier,
    ExtraTreesClassifier,
    GradientBoostingClassifier,
    RandomForestClassifier,
)
from sklearn.linear_model import LogisticRegression, SGDClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

from lungfeat.errors import import_extra
from lungfeat.learn.ensembles.forests import Forest, ForestAdaBoost, GradientBoosting
from lungfeat.learn.ensembles.kernels import Calibrated, Neighbours
from lungfeat.learn.logistic import penalty

KERNEL_ROWS = 4000
LARGE = 5000  # rows, from which boosters want their full capacity
FULL_NAMES = {
    "AdaBoost": "AdaBoost",
    "CatBoost": "CatBoost",
    "CNN": "a one-dimensional convolutional network",
    "DT": "a decision tree",
    "ET": "extremely randomised trees",
    "GBDT": "gradient-boosted trees",
    "KNN": "k nearest neighbours",
    "LightGBM": "LightGBM",
    "Logistic": "logistic regression",
    "LR": "logistic regression",
    "MLP": "a multi-layer perceptron",
    "RF": "a random forest",
    "RF-AdaBoost": "AdaBoost over small random forests",
    "SGD": "a linear classifier trained by stochastic gradient descent",
    "SVM": "a support vector machine",
    "SVM-PSO": "a support vector machine tuned by particle swarm",
    "XGBoost": "XGBoost",
}


def default_learner(name: str, seed: int) -> Any:
    """A learner with its library's defaults."""
    if name == "XGBoost":
        return import_extra("xgboost", "studies").XGBClassifier(n_jobs=1, random_state=seed)
    if name == "LightGBM":
        return import_extra("lightgbm", "studies").LGBMClassifier(n_jobs=1, verbose=-1, random_state=seed)
    if name == "CatBoost":
        quiet = {"logging_level": "Silent", "allow_writing_files": False}
        return import_extra("catboost", "studies").CatBoostClassifier(
            thread_count=1, random_seed=seed, **quiet
        )
    return {
        "AdaBoost": AdaBoostClassifier(random_state=seed),
        "DT": DecisionTreeClassifier(random_state=seed),
        "ET": ExtraTreesClassifier(random_state=seed),
        "GBDT": GradientBoostingClassifier(random_state=seed),
        "KNN": Neighbours(random_state=seed),
        "LR": LogisticRegression(max_iter=1000),
        "MLP": MLPClassifier(random_state=seed),
        "RF": RandomForestClassifier(random_state=seed),
        "SGD": Calibrated(SGDClassifier(random_state=seed), random_state=seed),
        "SVM": Calibrated(SVC(), KERNEL_ROWS, seed),
    }[name]


def variants(name: str, seed: int, rows: int) -> list[Any]:
    """Settings to tune among, the likelier first. They are sized for averaging over five folds."""
    quick = {
        "AdaBoost": ForestAdaBoost(trees=1, depth=1, max_features=None, random_state=seed),
        "ET": Forest(extra=True, random_state=seed),
        "GBDT": GradientBoosting(random_state=seed),
        "RF": Forest(random_state=seed),
    }
    learner = quick[name] if name in quick else default_learner(name, seed)
    return [clone(learner).set_params(**settings) for settings in tuning_grid(rows)[name]]


def tuning_grid(rows: int) -> dict[str, list[dict[str, Any]]]:
    """A smooth and a flexible setting of each learner."""
    leaf, root, large = max(5, rows // 2000), round(rows**0.5), rows >= LARGE
    trees, depth = (150, 4) if large else (50, 3)
    boosting = {"n_estimators": trees, "learning_rate": 0.08}
    sampled = boosting | {"subsample": 0.7, "colsample_bytree": 0.5}
    leaves = sampled | {"subsample_freq": 1}
    return {
        "AdaBoost": [{"rounds": 30, "learning_rate": rate} for rate in (0.5, 1.0)],
        "CatBoost": [{"iterations": 2 * trees, "learning_rate": 0.06, "depth": d} for d in (depth + 1, 7)],
        "DT": [{"min_samples_leaf": size} for size in (root, 5)],
        "ET": [{"n_estimators": 40, "min_samples_leaf": size} for size in (leaf - 2, 1)],
        "GBDT": [boosting | {"max_depth": d, "max_features": "sqrt", "subsample": 0.7} for d in (depth, 6)],
        "KNN": [{"k": k} for k in (root, 5)],
        "LightGBM": [leaves | {"num_leaves": count} for count in (2**depth, 31)],
        "LR": [penalty(C) for C in (1.0, 100.0)],
        "MLP": [
            {"solver": "lbfgs", "hidden_layer_sizes": (16,), "max_iter": 100, "alpha": a} for a in (3.0, 0.3)
        ],
        "RF": [{"n_estimators": 40, "min_samples_leaf": size} for size in (leaf, 1)],
        "SGD": [{"estimator__alpha": alpha} for alpha in (1e-2, 1e-4)],
        "SVM": [{"estimator__C": C} for C in (0.5, 4.0)],
        "XGBoost": [sampled | {"max_depth": d} for d in (depth, 6)],
    }

"""Choosing among models as a step of fitting, so that an outer score includes the choosing."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import clone
from sklearn.utils import Tags

from lungfeat.learn.coded import CodedClassifier, learnable_folds
from lungfeat.learn.ensembles.fold_models import FoldModels, Preprocessing, TrainingFold, score_of
from lungfeat.learn.ensembles.stacking import FoldEnsemble
from lungfeat.learn.fitting import findings_of
from lungfeat.learn.folds import Rows
from lungfeat.learn.forms.base import Form
from lungfeat.learn.forms.basic import Chain
from lungfeat.learn.forms.calibration import DirichletCalibration
from lungfeat.learn.reuse import reusing_fits

Splits = list[tuple[Rows, Rows]]


@dataclass(frozen=True)
class Arm:
    """Models that share one preprocessing of the rows, each under a name that no other arm has.

    A learner given as a list is tuned on the inner folds. With `refit`, the learners are then fitted on all
    rows; without it, their fold models are averaged. Ensembles always use the fold models.
    """

    learners: Mapping[str, Any]
    preprocessing: Preprocessing = field(default_factory=Preprocessing)
    ensembles: Mapping[str, FoldEnsemble] = field(default_factory=dict)
    refit: bool = False

    @property
    def names(self) -> list[str]:
        return [*self.ensembles, *self.learners]


class BestOf(CodedClassifier):
    """Fit every candidate, and predict with the one whose inner `metric` is best, recalibrated.

    The first contender keeps its place unless the best beats it by a standard error across the folds, since
    on few rows the highest score is mostly luck. All models are `companions`, which an evaluation scores too.

    Parameters
    ----------
    candidates : dict of estimators, or list of Arm
    contenders : list of str, optional
        The models that may be chosen. By default, all.

    Attributes
    ----------
    best_name_ : str
    inner_scores_ : dict
        The winner's is too good, since it was picked for it.
    out_of_fold_ : dict
        The inner cross-validation's probabilities, of each model that needed it.
    held_out_ : ndarray
        The winner's, recalibrated.
    """

    def __init__(
        self,
        candidates: Mapping[str, Any] | Sequence[Arm],
        metric: str = "auc",
        cv: Any = 5,
        random_state: int | None = 0,
        contenders: Sequence[str] | None = None,
    ) -> None:
        self.candidates = candidates
        self.metric = metric
        self.cv = cv
        self.random_state = random_state
        self.contenders = contenders

    @property
    def arms(self) -> Sequence[Arm]:
        return [Arm(self.candidates, refit=True)] if isinstance(self.candidates, Mapping) else self.candidates

    @property
    def names(self) -> list[str]:
        return [name for arm in self.arms for name in arm.names]

    def _fit(self, X: NDArray, y: NDArray, groups: NDArray) -> None:
        splits = learnable_folds(y, groups, self.cv, self.random_state)
        self._sources: dict[str, FoldModels] = {}
        self._ensembles: dict[str, FoldEnsemble] = {}
        self.out_of_fold_: dict[str, NDArray] = {}
        with reusing_fits():
            for arm in self.arms:
                self._fit_arm(arm, (X, y, groups), splits)
        self._choose(y, splits)
        # A model of balanced classes decides at one half, as its paper does. The others get a cut-off learnt.
        self.companions_held_out_ = {
            name: each for name, each in self.out_of_fold_.items() if self.folds(name)[0].sampler is None
        }

    def _fit_arm(self, arm: Arm, rows: tuple[NDArray, NDArray, NDArray], splits: Splits) -> None:
        learners = dict(arm.learners)
        needed = {*(self.contenders or self.names)}
        needed |= {member for ensemble in arm.ensembles.values() for member in ensemble.estimators}
        validated = [
            n for n, each in learners.items() if not arm.refit or n in needed or isinstance(each, list)
        ]
        if validated:
            inner = self._add(
                FoldModels(*rows, splits, arm.preprocessing), {n: learners[n] for n in validated}
            )
            self.out_of_fold_ |= inner.held_out
            learners |= inner.tuned
            for name, ensemble in arm.ensembles.items():
                self._ensembles[name] = joined = clone(ensemble).join(inner)
                self._sources[name], self.out_of_fold_[name] = inner, joined.held_out_
        if arm.refit:
            self._add(FoldModels(*rows, [], arm.preprocessing), learners)

    def _add(self, models: FoldModels, learners: Mapping[str, Any]) -> FoldModels:
        for name, learner in learners.items():
            models.add(name, learner, self.metric)
            self._sources[name] = models
        models.close()
        return models

    def _choose(self, y: NDArray, splits: Splits) -> None:
        names = self.contenders or self.names
        calibrations = {name: DirichletCalibration.fit(self.out_of_fold_[name], y) for name in names}
        held_out = {name: calibrations[name].apply(self.out_of_fold_[name]) for name in names}
        self.inner_scores_ = {name: score_of(self.metric, y, held_out[name]) for name in names}
        first, best = names[0], max(names, key=self.inner_scores_.__getitem__)
        scores = np.array(
            [[score_of(self.metric, y[test], held_out[n][test]) for _, test in splits] for n in (best, first)]
        )
        gains = (scores[0] - scores[1])[~np.isnan(scores).any(axis=0)]
        beaten = len(gains) > 1 and gains.mean() > gains.std(ddof=1) / np.sqrt(len(gains))
        self.best_name_ = best if beaten else first
        self.calibration_, self.held_out_ = calibrations[self.best_name_], held_out[self.best_name_]

    def _predict(self, X: NDArray, names: Sequence[str]) -> dict[str, NDArray]:
        results: dict[str, NDArray] = {}
        for source in dict.fromkeys(self._sources[name] for name in names):
            wanted = [name for name in names if self._sources[name] is source]
            found = source.predict(X, {member for name in wanted for member in self._members(name)})
            for name in wanted:
                results[name] = self._ensembles[name].blend(found) if name in self._ensembles else found[name]
        return results

    def _members(self, name: str) -> list[str]:
        return self._ensembles[name].members_ if name in self._ensembles else [name]

    def _probabilities(self, X: NDArray) -> NDArray:
        return self.calibration_.apply(self._predict(X, [self.best_name_])[self.best_name_])

    def companions(self, X: ArrayLike) -> dict[str, NDArray]:
        """Every candidate's own probabilities."""
        return self._predict(self._read(X), list(self._sources))

    def model(self, name: str) -> Any:
        """A fitted ensemble, or a fitted learner: that of the first fold, if its arm is not refitted."""
        return self._ensembles[name] if name in self._ensembles else self.folds(name)[0].models[name]

    def tuned(self, name: str) -> Any:
        """The variant of a learner that the inner folds picked, unfitted."""
        return self._sources[name].tuned[name]

    def folds(self, name: str) -> list[TrainingFold]:
        """The folds whose models make a candidate's predictions, each with its fitted preprocessing."""
        return self._sources[name].folds

    def findings(self) -> dict[str, Any]:
        """The winner, how often it kept each column, what each model says of its fit, and what resampled."""
        best = self.best_name_
        reports = [findings_of(fold.transformer or fold.models.get(best)) for fold in self.folds(best)]
        kept = [report["selected"] for report in reports if "selected" in report]
        samplers = [fold.sampler for source in dict.fromkeys(self._sources.values()) for fold in source.folds]
        return {
            "chosen": best,
            "models": {name: found for name in self._sources if (found := findings_of(self.model(name)))},
            "oversampling": [(sampler.method, sampler.method_) for sampler in filter(None, samplers)],
            **({"selected": np.mean(kept, axis=0)} if kept else {}),
        }

    def freeze(self) -> Form:
        best = self.best_name_
        form = self.model(best).freeze() if best in self._ensembles else self._sources[best].freeze([best])
        return Chain((form, self.calibration_))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = not isinstance(self.candidates, Mapping)  # an arm's transformer imputes
        return tags

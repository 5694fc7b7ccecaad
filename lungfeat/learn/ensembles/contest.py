"""All of a study's models in one fit, with the choice among them made inside the training rows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import joblib
import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import clone
from sklearn.utils import Tags

from lungfeat.learn.coded import CodedClassifier, learnable_folds
from lungfeat.learn.ensembles.panel import Panel, Preparation, merit
from lungfeat.learn.ensembles.stacking import PanelEnsemble
from lungfeat.learn.fitting import findings_of
from lungfeat.learn.folds import Rows
from lungfeat.learn.forms.base import Form


@dataclass(frozen=True)
class Arm:
    """Models that share one preparation of the rows. Names must be unique in a contest.

    A learner given as a list is tuned on the inner folds. With `refit`, the learners are then fitted on all
    rows; without it, their fold models are averaged. Ensembles always use the fold models.
    """

    learners: Mapping[str, Any]
    preparation: Preparation = field(default_factory=Preparation)
    ensembles: Mapping[str, PanelEnsemble] = field(default_factory=dict)
    refit: bool = False


class Contest(CodedClassifier):
    """Fit every arm, and predict with the one of `contenders` whose inner `metric` is best.

    The first contender keeps its place unless the best beats it by a standard error across the folds, since
    on few rows the highest score is mostly luck. All models are `companions`, which an evaluation scores too.

    Attributes
    ----------
    best_name_ : str
    inner_scores_ : dict
        The winner's is too good, since it was picked for it.
    panels_ : dict
        By model name, the panel that it predicts from.
    ensembles_ : dict
    """

    def __init__(
        self,
        arms: Sequence[Arm],
        contenders: Sequence[str],
        metric: str = "auc",
        cv: int = 5,
        random_state: int | None = 0,
    ) -> None:
        self.arms = arms
        self.contenders = contenders
        self.metric = metric
        self.cv = cv
        self.random_state = random_state

    def _fit(self, X: NDArray, y: NDArray, groups: NDArray) -> None:
        splits = learnable_folds(y, groups, self.cv, self.random_state)
        self.panels_: dict[str, Panel] = {}
        self.ensembles_: dict[str, PanelEnsemble] = {}
        self.held_out_: dict[str, NDArray] = {}
        for arm in self.arms:
            tuned = self._cross_validate(arm, X, y, groups, splits)
            if arm.refit:
                self._refit(arm, {**arm.learners, **tuned}, X, y, groups)
        for panel in self.panels_.values():
            panel.close()
        scored = [name for name in self.contenders if name in self.held_out_]
        self.inner_scores_ = {name: merit(self.metric, y, self.held_out_[name]) for name in scored}
        first = self.contenders[0]
        best = max(self.contenders, key=lambda name: self.inner_scores_.get(name, -np.inf))
        self.best_name_ = best if best != first and self._beats(best, first, y, splits) else first

    def _beats(self, rival: str, holder: str, y: NDArray, splits: list[tuple[Rows, Rows]]) -> bool:
        scores = [
            [merit(self.metric, y[test], self.held_out_[name][test]) for _, test in splits]
            for name in (rival, holder)
        ]
        gains = np.subtract(scores[0], scores[1])
        gains = gains[~np.isnan(gains)]
        return len(gains) > 1 and bool(gains.mean() > gains.std(ddof=1) / np.sqrt(len(gains)))

    def _cross_validate(
        self, arm: Arm, X: NDArray, y: NDArray, groups: NDArray, splits: list[tuple[Rows, Rows]]
    ) -> dict[str, Any]:
        rivals = [*self.contenders] if len(self.contenders) > 1 else []
        rivals += [name for ensemble in arm.ensembles.values() for name in ensemble.estimators]
        needed = {
            name: learner
            for name, learner in arm.learners.items()
            if not arm.refit or name in rivals or isinstance(learner, list)
        }
        if not needed:
            return {}
        panel = Panel.on(X, y, groups, splits, arm.preparation)
        for name, learner in needed.items():
            panel.add(name, learner, self.metric)
            self.panels_[name], self.held_out_[name] = panel, panel.held_out[name]
        for name, ensemble in arm.ensembles.items():
            self.ensembles_[name] = joined = clone(ensemble).join(panel)
            self.panels_[name], self.held_out_[name] = panel, joined.held_out_
        return panel.tuned

    def _refit(self, arm: Arm, learners: dict[str, Any], X: NDArray, y: NDArray, groups: NDArray) -> None:
        panel = Panel.on(X, y, groups, [], arm.preparation)
        earlier = [other for other in self.panels_.values() if _same_rows(other, panel)]
        for name, learner in learners.items():
            # Several selectors often keep the same columns, and then their models are the same.
            done = [
                (other, key)
                for other in earlier
                for key, tried in other.tuned.items()
                if _alike(tried, learner)
            ]
            if done:
                panel.tuned[name], panel.folds[0].models[name] = (
                    learner,
                    done[0][0].folds[0].models[done[0][1]],
                )
            else:
                panel.add(name, learner, self.metric)
            self.panels_[name] = panel

    def _predict(self, X: NDArray, names: Sequence[str]) -> dict[str, NDArray]:
        results: dict[str, NDArray] = {}
        for panel in {id(self.panels_[name]): self.panels_[name] for name in names}.values():
            wanted = [name for name in names if self.panels_[name] is panel]
            members = [
                self.ensembles_[name].members_ if name in self.ensembles_ else [name] for name in wanted
            ]
            found = panel.predict(X, dict.fromkeys(member for team in members for member in team))
            results |= {
                n: self.ensembles_[n].blend(found) if n in self.ensembles_ else found[n] for n in wanted
            }
        return results

    def _probabilities(self, X: NDArray) -> NDArray:
        return self._predict(X, [self.best_name_])[self.best_name_]

    def companions(self, X: ArrayLike) -> dict[str, NDArray]:
        return self._predict(self._read(X), list(self.panels_))

    def model(self, name: str) -> Any:
        """A fitted ensemble, or a fitted learner: that of the first fold, if its arm is not refitted."""
        return self.ensembles_[name] if name in self.ensembles_ else self.panels_[name].folds[0].models[name]

    def findings(self) -> dict[str, Any]:
        """The winner, how often its transformers kept each column, and what each model says of its fit."""
        folds = self.panels_[self.best_name_].folds
        reports = [
            findings_of(fold.models.get(self.best_name_) if fold.transformer is None else fold.transformer)
            for fold in folds
        ]
        kept = [report["selected"] for report in reports if "selected" in report]
        models = {name: found for name in self.panels_ if (found := findings_of(self.model(name)))}
        return {"chosen": self.best_name_, "models": models} | (
            {"selected": np.mean(kept, axis=0)} if kept else {}
        )

    def freeze(self) -> Form:
        return self.freeze_model(self.best_name_)

    def freeze_model(self, name: str) -> Form:
        return self.model(name).freeze() if name in self.ensembles_ else self.panels_[name].freeze([name])

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True  # the arms' transformers and learners judge that
        return tags


def _alike(first: Any, second: Any) -> bool:
    return type(first) is type(second) and joblib.hash(first) == joblib.hash(second)


def _same_rows(first: Panel, second: Panel) -> bool:
    """Whether both panels are one fold, and train their learners on equal rows."""
    a, b = first.folds[0], second.folds[0]
    return (
        len(first.folds) == 1
        and np.array_equal(a.rows[0], b.rows[0])
        and np.array_equal(a.resampled[0], b.resampled[0])
    )

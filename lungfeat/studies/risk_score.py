"""The coal workers' paper: screened risk factors, three classifiers, and a point score."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from sklearn.base import clone
from sklearn.model_selection import ParameterSampler

from lungfeat.errors import LungfeatError, TableError
from lungfeat.evaluation.crossvalidation import evaluate_splits
from lungfeat.evaluation.design import make_splits
from lungfeat.evaluation.experiment import Experiment
from lungfeat.evaluation.models import block_positions
from lungfeat.evaluation.scored import Scored
from lungfeat.learn.ensembles import Arm, Contest, ConvNet
from lungfeat.learn.ensembles.learners import stock
from lungfeat.learn.ensembles.panel import Preparation
from lungfeat.learn.forms.base import Form
from lungfeat.learn.forms.points import WithPoints
from lungfeat.learn.lasso import LassoSelector
from lungfeat.learn.points import PointScore, RiskFactors, youden_cutoff
from lungfeat.learn.selectors import RiskFactorSelector
from lungfeat.options.data import split_pair
from lungfeat.options.training import Design
from lungfeat.studies.recipe import DELIVERED, Plan, Recipe, choice_words, require
from lungfeat.tables.names import fold, listing
from lungfeat.tables.predictors import matching

SAME_VARIABLES, FOREST, CNN = "Logistic on the factors", "Tuned RF", "CNN"
CARD, PAPER_POINTS = "Point score", "Points by importance"
PARTS = ("training", "test", "validation")


class RiskContest(Contest):
    """A contest that cuts at Youden's index, and lists the point score beside whichever model wins."""

    def _fit(self, X: NDArray, y: NDArray, groups: NDArray) -> None:
        super()._fit(X, y, groups)
        if hasattr(best := self.model(self.best_name_), "threshold_"):
            self.threshold_ = best.threshold_
        else:
            known = self.held_out_.get(self.best_name_)
            self.threshold_ = youden_cutoff((self._probabilities(X) if known is None else known)[:, 1], y)

    def companions(self, X: ArrayLike) -> dict[str, NDArray]:
        """The points are scored on their own, where they have their own cut-off."""
        return {name: probability for name, probability in super().companions(X).items() if name != CARD}

    def freeze(self) -> Form:
        points = self.model(CARD).points_
        return points if self.best_name_ == CARD else WithPoints(super().freeze(), points)


@dataclass(frozen=True, kw_only=True)
class RiskScore(Recipe):
    points: str | None = None
    levels: int | None = None
    bins: Sequence[str] = ()
    alpha: float = 0.05
    split: bool = False

    @property
    def method(self) -> str:
        wanted = fold(self.deliver or "") in ("paper", fold(PAPER_POINTS))
        return self.points or ("importance" if self.paper or wanted else "regression")

    def plan(self) -> Plan:
        self._check()
        factors = self._factors()
        own = self.selector == "paper" and not self.pca
        front = (
            clone(factors).set_params(binned=self.paper) if own else self.fusion(self._selector(), "robust")
        )
        learners = {
            SAME_VARIABLES: stock("LR", self.seed),
            FOREST: self._forests(),
            CNN: ConvNet(random_state=self.seed),
        }
        scores = {CARD: PointScore(factors, self.method, random_state=self.seed)}
        arms = [Arm(learners, Preparation(transformer=front), refit=True), Arm(dict(scores), refit=True)]
        recipe = replace(self, deliver=CARD) if fold(self.deliver or "") == fold(PAPER_POINTS) else self
        contest = recipe.contest(arms, [CARD, *learners], CARD, kind=RiskContest)
        if self.method != "importance":
            scores[PAPER_POINTS] = PointScore(factors, "importance", random_state=self.seed)
        rule = {
            "importance": "a factor's random-forest importance over the smallest, in equal steps along its levels",
            "regression": "proportional to each level's log odds ratio",
        }
        methods = (
            "Measurements were cut into levels at round quantiles of the training rows.",
            self.selection_words(
                f"Factors were kept if their chi-square test had p below {self.alpha:g}, their variance inflation "
                "factor was below 10, and their Wald test in a multivariable logistic regression passed too"
            ),
            "Logistic regression, a random forest tuned by randomised search and a one-dimensional CNN were fitted "
            f"on them. Points were {rule[self.method]}. Cut-offs maximised Youden's index on the training rows.",
            choice_words(contest),
        )
        paper_model = CARD if self.method == "importance" else PAPER_POINTS
        return Plan({DELIVERED: contest, **scores}, paper_model, [*scores, *learners], " ".join(methods))

    def by_part(self, experiment: Experiment, plan: Plan) -> dict[str, dict[str, Scored]]:
        """The 7:2:1 split: models fitted on the training part, and scored on each of the three."""
        if not self.split or experiment.delivered is None:
            return {}
        problem, whole = replace(experiment.problem, shuffle={}), experiment.delivered.folds[0].split
        rest = whole.test
        last = make_splits(
            Design(holdout=1 / 3, repeats=1, seed=self.seed), problem.y[rest], problem.groups[rest]
        )[0]
        scored = evaluate_splits(plan.models, problem, [whole._replace(test=np.arange(len(problem.y)))])
        return {
            part: {
                name: each.among(np.isin(np.arange(len(problem.y)), rows)) for name, each in scored.items()
            }
            for part, rows in zip(PARTS, (whole.train, rest[last.train], rest[last.test]), strict=True)
        }

    def _check(self) -> None:
        if len(self.dataset.classes) > 2:
            raise TableError(
                f"A risk score needs two classes, but {self.dataset.schema.label} has "
                f"{listing(self.dataset.classes)}. Make two with --label-cut or --merge."
            )
        if self.settings.combat:
            raise LungfeatError("A printed score cannot harmonise its inputs. Leave out --combat.")
        require(
            self.method in ("importance", "regression"), "points", self.points, "importance or regression"
        )
        require(self.levels is None or 2 <= self.levels <= 10, "levels", self.levels, "2 to 10")
        require(0 < self.alpha <= 1, "alpha", self.alpha, "a probability such as 0.05")

    def _selector(self) -> RiskFactorSelector:
        return RiskFactorSelector(self.alpha)

    def _factors(self) -> RiskFactors:
        selector = {"paper": self._selector(), "lasso": LassoSelector(random_state=self.seed), "none": None}
        columns = self.dataset.X.columns
        categories = [
            columns.get_indexer(v.features).tolist()
            for v in self.dataset.schema.variables
            if len(v.levels or ()) > 2
        ]
        levels = self.levels or (4 if self.paper else 5)
        return RiskFactors(
            selector[self.selector], categories, self._edges(columns), levels, block_positions(self.dataset)
        )

    def _edges(self, columns: pd.Index) -> dict[int, list[float]]:
        edges: dict[int, list[float]] = {}
        for rule in self.bins:
            pattern, numbers = split_pair(rule, "bins", "COLUMN=EDGE,EDGE")
            values = pd.to_numeric(numbers.split(","), errors="coerce")
            require(
                len(values) < 12 and np.isfinite(values).all(),
                "bins",
                rule,
                "up to 11 numbers, as in age=30,40,50",
            )
            edges |= {
                columns.get_loc(name): values.tolist() for name in matching([pattern], list(columns), "bins")
            }
        return edges

    def _forests(self) -> list[Any]:
        """A randomised search over the paper's four parameters."""
        rows = len(self.dataset.y)
        space = {
            "n_estimators": [50, 100, 200] if self.paper else [30, 50],
            "max_depth": [4, 6, 8, 12],
            "max_features": ["sqrt", 0.5, 1],
            "min_samples_split": sorted({max(2, rows // share) for share in (200, 50, 20)}),
        }
        trials = ParameterSampler(space, 8 if self.paper else 4, random_state=self.seed)
        return [stock("RF", self.seed).set_params(**settings) for settings in trials]

"""The coal workers' paper: screened risk factors, three classifiers, and a point score."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.base import clone
from sklearn.model_selection import ParameterSampler

from lungfeat.errors import LungfeatError, TableError
from lungfeat.evaluation.crossvalidation import evaluate_splits
from lungfeat.evaluation.design import make_splits
from lungfeat.evaluation.experiment import LOGISTIC, Experiment
from lungfeat.evaluation.models import block_positions
from lungfeat.evaluation.request import problem_of
from lungfeat.evaluation.scored import Difference, Scored
from lungfeat.learn.choice import Arm, BestOf
from lungfeat.learn.ensembles import ConvNet
from lungfeat.learn.ensembles.fold_models import Preprocessing
from lungfeat.learn.ensembles.forests import Forest
from lungfeat.learn.ensembles.learners import default_learner
from lungfeat.learn.forms.points import Points
from lungfeat.learn.points import PointScore, RiskFactors
from lungfeat.learn.selectors import RiskFactorSelector
from lungfeat.options.data import split_pair
from lungfeat.options.studies import RiskScoreOptions, require
from lungfeat.options.training import Design
from lungfeat.studies.risk_factors import NamedFactor, factor_tables, name_factor
from lungfeat.studies.study import DELIVERED, Plan, Study, score_table
from lungfeat.studies.with_points import CARD, FOREST, PAPER_POINTS, BestOfWithPoints
from lungfeat.tables.dataset import Dataset
from lungfeat.tables.names import fold, listing, matching

SAME_VARIABLES, CNN = "Logistic on the factors", "CNN"
METRICS = ("sensitivity", "specificity", "accuracy", "brier", "auc", "log_loss")


@dataclass(frozen=True, eq=False)
class RiskScoreResults:
    dataset: Dataset
    chosen: str
    points: Points
    card: list[NamedFactor]
    importances: NDArray | None  # where they set the points
    tables: dict[str, pd.DataFrame]
    scored: dict[str, Scored]
    gain: Difference | None  # of the points over logistic regression on their factors
    metrics: dict[str, Any]


class RiskScoreStudy(Study):
    title = "Risk-score study"
    libraries = ("statsmodels",)
    selector_options = ("alpha",)
    training_options = ("levels", "bins")
    options: RiskScoreOptions

    @cached_property
    def plan(self) -> Plan:
        self._check()
        stage, factors = self.stage(self._selector, "robust"), self._factors()
        on_factors = Preprocessing(transformer=clone(factors).set_params(binned=self.paper))
        with_components = Preprocessing(transformer=stage) if self.wide or self.choice.pca else on_factors
        scores = {CARD: PointScore(factors, self._method, random_state=self.seed)}
        if self._method != "importance":
            scores[PAPER_POINTS] = PointScore(factors, "importance", random_state=self.seed)
        network, logistic = ConvNet(random_state=self.seed), default_learner("LR", self.seed)
        if not self.paper:  # a list is always cross-validated, which gives each model a threshold
            network, logistic = [network], [logistic]  # type: ignore[assignment]
        arms = [
            Arm({FOREST: self._forests(), CNN: network}, with_components, refit=True),
            Arm({SAME_VARIABLES: logistic}, on_factors, refit=True),
            Arm(scores, refit=True),
        ]
        classifiers = [SAME_VARIABLES, FOREST, CNN]
        unselected = [*scores, SAME_VARIABLES] if self.choice.pca else []  # a card has no components
        return Plan(
            arms,
            [CARD, *classifiers],
            CARD if self.paper else list(scores)[-1],
            [*scores, *classifiers],
            unselected,
        )

    @property
    def _selector(self) -> RiskFactorSelector:
        return RiskFactorSelector(self.options.alpha, backward=not self.paper)

    @property
    def _method(self) -> str:
        as_in_paper = self.paper or fold(self.choice.deliver or "") in ("paper", fold(PAPER_POINTS))
        return self.options.points or ("importance" if as_in_paper else "regression")

    def best_of(self, arms: list[Arm], **settings: Any) -> BestOf:
        return BestOfWithPoints(
            arms, threshold=problem_of(self.dataset, self.settings, None).threshold, **settings
        )

    def _named(self, wanted: str, names: list[str]) -> str:
        """The points that are saved are always those of the card."""
        name = super()._named("paper" if fold(wanted) == fold(PAPER_POINTS) else wanted, names)
        require(
            name != PAPER_POINTS, "points", self.options.points, "importance, to deliver the paper's points"
        )
        return name

    def _check(self) -> None:
        if len(self.dataset.classes) > 2:
            raise TableError(
                f"A risk score needs two classes, but {self.dataset.schema.label} has "
                f"{listing(self.dataset.classes)}. Make two with --label-cut or --merge."
            )
        if self.settings.combat:
            raise LungfeatError("A printed score cannot harmonise its inputs. Leave out --combat.")

    def _factors(self) -> RiskFactors:
        columns, variables = self.dataset.X.columns, self.dataset.schema.variables
        return RiskFactors(
            self.stage(self._selector, "robust").selector,
            [columns.get_indexer(each.features).tolist() for each in variables if len(each.levels or ()) > 2],
            self._edges(columns),
            self.options.levels or (4 if self.paper else 5),
            block_positions(self.dataset),
            random_state=self.seed,
        )

    def _edges(self, columns: pd.Index) -> dict[int, list[float]]:
        edges: dict[int, list[float]] = {}
        for rule in self.options.bins:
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
        space = {
            "n_estimators": [50, 100, 200] if self.paper else [30, 50],
            "max_depth": [4, 6, 8, 12],
            "max_features": ["sqrt", 0.5, 1],
            "min_samples_split": sorted({max(2, len(self.dataset.y) // share) for share in (200, 50, 20)}),
        }
        trials = ParameterSampler(space, 8 if self.paper else 4, random_state=self.seed)
        return [Forest(**settings, random_state=self.seed) for settings in trials]

    def details(self, experiment: Experiment, fitted: BestOfWithPoints) -> RiskScoreResults:
        score = fitted.model(CARD)
        scored = {name: experiment.scored[name] for name in (*self.plan.shown, LOGISTIC) if experiment.scored}
        tables = factor_tables(score.factors_, self.dataset) | {
            "risk_models": score_table(scored, list(scored), METRICS)
        }
        return RiskScoreResults(
            self.dataset,
            fitted.best_name_,
            fitted.points_,
            [name_factor(factor, self.dataset) for factor in fitted.points_.factors],
            getattr(score, "importances_", None),
            tables | ({"three_parts": self._by_part(experiment)} if self.options.split else {}),
            scored,
            scored[CARD].compare(scored[SAME_VARIABLES]) if scored else None,
            {"points_cutoff": fitted.points_.cutoff},
        )

    def _by_part(self, experiment: Experiment) -> pd.DataFrame:
        """The 7:2:1 split: models fitted on the training part, and scored on each of the three."""
        problem, split = replace(experiment.problem, shuffle={}), experiment.scored[DELIVERED].folds[0].split
        everyone, rest = np.arange(len(problem.y)), split.test
        last = make_splits(
            Design(holdout=1 / 3, repeats=1, seed=self.seed), problem.y[rest], problem.groups[rest]
        )[0]
        scored = evaluate_splits({DELIVERED: self.model}, problem, [split._replace(test=everyone)])
        tables = {}
        for part, rows in {
            "training": split.train,
            "test": rest[last.train],
            "validation": rest[last.test],
        }.items():
            among = {name: scored[name].among(np.isin(everyone, rows)) for name in self.plan.shown}
            tables[part] = score_table(among, self.plan.shown, METRICS)
        return pd.concat(tables, names=["Part"]).reset_index(0)

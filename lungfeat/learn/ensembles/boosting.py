"""The staging paper's RF-AdaBoost."""

from typing import Any

from numpy.typing import NDArray
from sklearn.ensemble import AdaBoostClassifier, RandomForestClassifier

from lungfeat.learn.coded import CodedClassifier
from lungfeat.learn.ensembles.fold_models import fit_learner
from lungfeat.learn.forms.base import Form, freeze


class ForestAdaBoost(CodedClassifier):
    """SAMME boosting over small, shallow forests. A deep one makes no error, and boosting ends with it.

    With one candidate column for each split, the forests' borders are smooth, which suits rare classes.

    Attributes
    ----------
    rounds_ : int
        The rounds that boosting used.
    """

    def __init__(
        self,
        rounds: int = 10,
        trees: int = 8,
        depth: int = 5,
        max_features: int | str = 1,
        learning_rate: float = 0.5,
        random_state: int | None = 0,
    ) -> None:
        self.rounds = rounds
        self.trees = trees
        self.depth = depth
        self.max_features = max_features
        self.learning_rate = learning_rate
        self.random_state = random_state

    def _fit(self, X: NDArray, y: NDArray, groups: NDArray) -> None:
        forest = RandomForestClassifier(
            self.trees, max_depth=self.depth, max_features=self.max_features, random_state=self.random_state
        )
        boosting = AdaBoostClassifier(
            forest, n_estimators=self.rounds, learning_rate=self.learning_rate, random_state=self.random_state
        )
        self.model_ = fit_learner(boosting, X, y)
        self.rounds_ = len(self.model_.estimators_) if isinstance(self.model_, AdaBoostClassifier) else 0

    def _probabilities(self, X: NDArray) -> NDArray:
        return self.model_.predict_proba(X)

    def findings(self) -> dict[str, Any]:
        return {"rounds": self.rounds_}

    def freeze(self) -> Form:
        return freeze(self.model_)

"""The fusion stage: each block's selected columns beside its principal components."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from lungfeat.learn.fitting import fit_model
from lungfeat.learn.forms.base import Form
from lungfeat.learn.forms.basic import Beside, Chain, Columns, Projection
from lungfeat.learn.lasso import LassoSelector
from lungfeat.learn.reuse import once
from lungfeat.learn.scaling import SCALINGS, fit_components, fit_scaling, varying

Blocks = Mapping[str, Sequence[int] | Sequence[str] | NDArray]
WORTH_SHARING = 200  # columns
READING: dict[str, Any] = {"dtype": np.float64, "ensure_all_finite": "allow-nan"}


class BlockFusion(TransformerMixin, BaseEstimator):
    """For each block: impute and scale, then put local features beside global ones.

    Treating the blocks apart is what keeps eleven lung-function values from being lost among thousands
    of image features. Constant columns are dropped. If nothing at all is left, the output is one
    column of zeros, so that the classifier that follows predicts the classes' shares.

    Parameters
    ----------
    blocks : dict or None
        Each block's columns, by position or by name. None makes one block of all columns.
    local : "lasso", "all", a selector, or None
        What picks the columns that pass through. A selector has ``fit`` and ``get_support``.
    summary : float, int or None
        The share of a block's variance that its principal components hold or, from 2 up, their number.
        None leaves them out.
    scaling : "minmax", "standard", "robust", "adaptive" or "none"
        "robust" draws outliers in with tanh before standardising. "adaptive" is for a numeric `y`, and spares
        the columns that `y` follows in a straight line.

    Attributes
    ----------
    support_ : ndarray of bool
        The input columns that were selected.
    columns_ : dict
        The positions of each block's columns that vary, which are those that its selector saw.
    scalings_, selectors_ : dict
        Each block's fitted imputing and scaling, and its selector.
    local_, summary_ : dict
        The positions, in the output, of each block's selected columns and of its components.

    Examples
    --------
    >>> import numpy as np
    >>> X = np.random.default_rng(0).normal(size=(100, 40))
    >>> fusion = BlockFusion({"pft": [0, 1], "ct": range(2, 40)}, summary=2).fit(X, X[:, 0] > 0)
    >>> [len(columns) for columns in fusion.summary_.values()], bool(fusion.support_[0])
    ([2, 2], True)
    """

    def __init__(
        self,
        blocks: Blocks | None = None,
        local: Any = "lasso",
        summary: float | None = 0.95,
        scaling: str = "minmax",
        random_state: int | None = 0,
    ) -> None:
        self.blocks = blocks
        self.local = local
        self.summary = summary
        self.scaling = scaling
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: ArrayLike | None = None, groups: ArrayLike | None = None) -> Self:
        self.fit_transform(X, y, groups)
        return self

    def fit_transform(self, X: ArrayLike, y: ArrayLike | None = None, groups: ArrayLike | None = None) -> Any:
        self._check_parameters()
        values = validate_data(self, X, ensure_min_samples=2, **READING)
        self.support_ = np.zeros(values.shape[1], dtype=bool)
        self.columns_: dict[str, NDArray[np.intp]] = {}
        self.scalings_: dict[str, Form] = {}
        self.selectors_: dict[str, Any] = {}
        self.local_: dict[str, NDArray[np.intp]] = {}
        self.summary_: dict[str, NDArray[np.intp]] = {}
        self._sources: list[int | str] = []  # an input column's position, or a component's name
        useful, gaps = varying(values), np.isnan(values).any(axis=0)
        blocks = block_columns(self.blocks, self)
        self._counts = {
            name: {
                "columns": len(at),
                "constant": int((~useful[at]).sum()),
                "imputed": int((gaps & useful)[at].sum()),
            }
            for name, at in blocks.items()
        }
        fitted = [
            self._fit_block(name, values, positions[useful[positions]], y, groups)
            for name, positions in blocks.items()
            if useful[positions].any()
        ]
        if not self._sources:
            self._sources.append("constant")
            self.form_: Form = Chain((Columns(np.arange(0)), Projection(np.zeros(0), np.zeros((0, 1)))))
            return self.form_.apply(values)
        self.form_ = Beside(tuple(form for form, _ in fitted))
        return np.hstack([output for _, output in fitted])

    def _fit_block(
        self, name: str, X: NDArray, columns: NDArray, y: ArrayLike | None, groups: ArrayLike | None
    ) -> tuple[Form, NDArray]:
        local = LassoSelector(random_state=self.random_state) if self.local == "lasso" else self.local
        arguments = (X.take(columns, axis=1), y, groups, self.scaling, local, self.summary)
        fitted = once(_learn_block, *arguments) if len(columns) >= WORTH_SHARING else _learn_block(*arguments)
        scaling, selector, chosen, features, output = fitted
        self.columns_[name], self.scalings_[name] = columns, scaling
        if selector is not None:
            self.selectors_[name] = selector
        self.support_[columns[chosen]] = True
        self.local_[name] = self._append(columns[chosen].tolist())
        if self.summary is not None:
            self.summary_[name] = self._append(
                [f"{name} PC{k + 1}" for k in range(output.shape[1] - len(chosen))]
            )
        return Chain((Columns(columns), scaling, features)), output

    def _append(self, sources: Sequence[int | str]) -> NDArray[np.intp]:
        self._sources += sources
        return np.arange(len(self._sources) - len(sources), len(self._sources))

    def _check_parameters(self) -> None:
        if self.scaling not in SCALINGS:
            raise ValueError(f"scaling is {self.scaling!r}. Use one of {', '.join(SCALINGS)}.")
        is_share = isinstance(self.summary, int | float) and 0 < self.summary <= 1
        is_count = isinstance(self.summary, int) and self.summary > 1
        if not (self.summary is None or is_share or is_count):
            raise ValueError(
                f"summary is {self.summary!r}. Give a share of the variance, such as 0.95, a count, or None."
            )
        if isinstance(self.local, str) and self.local not in ("lasso", "all"):
            raise ValueError(f'local is {self.local!r}. Use "lasso", "all", a selector or None.')

    def transform(self, X: ArrayLike) -> NDArray[np.float64]:
        check_is_fitted(self)
        return self.form_.apply(validate_data(self, X, reset=False, **READING))

    def get_feature_names_out(self, input_features: Sequence[str] | None = None) -> NDArray[np.object_]:
        check_is_fitted(self)
        unnamed = [f"x{index}" for index in range(self.n_features_in_)]
        names = getattr(self, "feature_names_in_", unnamed) if input_features is None else input_features
        return np.array([s if isinstance(s, str) else names[s] for s in self._sources], dtype=object)

    def findings(self) -> dict[str, Any]:
        """What the stage did to each block, and which columns it selected."""
        blocks = {
            name: counts
            | {
                "selector": type(self.selectors_[name]).__name__ if name in self.selectors_ else None,
                "selected": len(self.local_.get(name, ())),
                "components": len(self.summary_.get(name, ())),
            }
            for name, counts in self._counts.items()
        }
        found: dict[str, Any] = {"scaling": self.scaling, "variance": self.summary, "blocks": blocks}
        for selector in self.selectors_.values():
            if isinstance(selector, LassoSelector):
                found["lasso_folds"] = selector.fold_coef_.shape[1]
        return found | ({"selected": self.support_.astype(np.float32)} if self.selectors_ else {})

    def freeze(self) -> Form:
        return self.form_

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.target_tags.required = self.local not in (None, "all") or self.scaling == "adaptive"
        return tags


def _learn_block(
    X: NDArray, y: ArrayLike | None, groups: ArrayLike | None, scaling: str, local: Any, summary: float | None
) -> tuple[Form, Any, NDArray[np.intp], Form, NDArray]:
    """The scaling, the selector, its choice, the step from scaled columns to features, and those features."""
    form, scaled = fit_scaling(X, scaling, y)
    selector, chosen = None, np.arange(0 if local is None else X.shape[1])
    if local not in (None, "all"):
        selector = fit_model(local, scaled, y, groups)
        chosen = np.flatnonzero(selector.get_support())
    components = () if summary is None else (fit_components(scaled, summary),)
    features = Beside((Columns(chosen), *components))
    return form, selector, chosen, features, features.apply(scaled)


def block_columns(blocks: Blocks | None, reader: BaseEstimator) -> dict[str, NDArray[np.intp]]:
    """Each block as positions among the columns that `reader` is being fitted on."""
    if blocks is None:
        return {"all": np.arange(reader.n_features_in_)}
    known = {name: position for position, name in enumerate(getattr(reader, "feature_names_in_", ()))}
    try:
        return {
            name: np.array([known[c] if isinstance(c, str) else c for c in columns], dtype=np.intp)
            for name, columns in blocks.items()
        }
    except KeyError as error:
        raise ValueError(f"A block names the column {error}, which X does not have.") from None

"""What the training rows looked like, to tell when a new patient is unlike them."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from lungfeat.evaluation.acquisition import UNKNOWN, protocols, scanners
from lungfeat.evaluation.batches import name_codes
from lungfeat.learn.forms.base import Form, stored
from lungfeat.learn.scaling import quantiles, varying
from lungfeat.tables.cells import round_outwards

if TYPE_CHECKING:
    from lungfeat.tables.dataset import Dataset
    from lungfeat.tables.schema import NewRows

LEAST_LIMIT = float(np.log(2))  # one value that lies a whole training range beyond that range
MARGIN = 3  # times the distance that 95% of training rows keep from the others


@stored("profile")
@dataclass(frozen=True, eq=False)
class Profile(Form):
    """A row's distance in a block adds up, over its columns, log(1 + overshoot / training range)."""

    low: NDArray[np.float64]  # NaN for a column that does not vary
    high: NDArray[np.float64]
    median: NDArray[np.float64]
    blocks: dict[str, NDArray[np.intp]]
    limits: dict[str, float]
    scanners: tuple[str, ...] = ()
    protocols: tuple[str, ...] = ()
    sites: tuple[str, ...] = ()
    mean: NDArray[np.float64] | None = None

    @classmethod
    def of(cls, dataset: "Dataset", blocks: dict[str, NDArray[np.intp]]) -> "Profile":
        X, cases = dataset.X.to_numpy(), dataset.cases
        step = 1 / (len(X) - 1)
        low, next_low, median, next_high, high = quantiles(X, (0, step, 0.5, 1 - step, 1))
        low, high = np.where(varying(X), round_outwards(low, high), np.nan)  # no patient's own values
        apart = _overshoot(X, next_low, next_high)  # only a column's extreme row lies outside the others
        limits = {
            name: max(LEAST_LIMIT, MARGIN * float(np.quantile(apart[:, columns].sum(axis=1), 0.95)))
            for name, columns in blocks.items()
        }
        seen = [() if cases is None else names(cases) for names in (scanners, protocols)]
        seen.append(() if dataset.site is None else dataset.site)
        scanner_names, protocol_names, sites = (tuple(sorted(set(names))) for names in seen)
        means = dataset.X.mean().to_numpy()
        return cls(
            low, high, np.nan_to_num(median), blocks, limits, scanner_names, protocol_names, sites, means
        )

    def apply(self, X: NDArray) -> NDArray:
        return _overshoot(X, self.low, self.high)

    def remarks(self, rows: "NewRows") -> list[list[str]]:
        """For each row, the ways in which it is unlike the training rows."""
        X = rows.X.to_numpy()
        found: list[list[str]] = [[] for _ in X]
        overshoot = self.apply(X)
        for name, columns in self.blocks.items():
            for row in np.flatnonzero(overshoot[:, columns].sum(axis=1) > self.limits[name]):
                worst = rows.X.columns[columns[overshoot[row, columns].argmax()]]
                found[row].append(f"far outside the training data in {name}, most of all {worst}")
        for kind, names, unseen in self._unseen(rows):
            for row in np.flatnonzero(unseen):
                found[row].append(f"unseen {kind}: {names[row]}")
        return found

    def _unseen(self, rows: "NewRows") -> list[tuple[str, NDArray, NDArray[np.bool_]]]:
        checks = []
        if rows.cases is not None and self.scanners:
            scanner, protocol = scanners(rows.cases), protocols(rows.cases)
            new = name_codes(scanner, self.scanners) < 0
            checks += [
                ("scanner", scanner, new & (scanner != UNKNOWN)),
                ("protocol", protocol, ~new & (name_codes(protocol, self.protocols) < 0)),
            ]
        if rows.site is not None and self.sites:
            checks.append(("site", rows.site, name_codes(rows.site, self.sites) < 0))
        return checks

    def synthetic_rows(self, count: int) -> NDArray[np.float64]:
        """Rows of no patient, from the middle of each column's range, with a few gaps."""
        rng = np.random.default_rng(0)
        drawn = self.low + rng.random((count, len(self.low))) * (self.high - self.low)
        rows = np.where(np.isnan(drawn), self.median, (drawn + 2 * self.median) / 3)
        rows[0, ::3] = np.nan
        return rows


def _overshoot(X: NDArray, low: NDArray, high: NDArray) -> NDArray:
    span = np.where(high > low, high - low, np.nan)
    return np.log1p(np.fmax(np.maximum(low - X, X - high) / span, 0))

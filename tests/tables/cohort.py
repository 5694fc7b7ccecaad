"""A small clinical table, and a run to join it to."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from lungfeat.options.data import DataOptions
from lungfeat.tables.dataset import build_dataset


def clinic(n=80, seed=0):
    rng = np.random.default_rng(seed)
    fev1 = rng.normal(2.6, 0.6, n).round(2)
    return pd.DataFrame(
        {
            "ID": [f"P{seed}-{i:03}" for i in range(n)],
            "age": rng.integers(40, 85, n),
            "fev1": fev1,
            "sex": rng.choice(["female", "male"], n),
            "smoking": rng.choice(["never", "former", "current"], n),
            "copd": np.where(fev1 + rng.normal(0, 0.7, n) < 2.6, "yes", "no"),
        }
    )


def build(table, run=None, label="copd", **options):
    return build_dataset(table, DataOptions(label, **options), run)


def with_cells(frame, name, cells):
    """A copy in which the column starts with these cells."""
    column = frame[name].astype(object).copy()
    column.iloc[: len(cells)] = cells
    return frame.assign(**{name: column})


@dataclass
class Scans:
    """What a dataset asks of a run. Each case's `volume` is its position."""

    ids: list
    failed: tuple = ()
    unusable: tuple = ()
    facts: dict = field(default_factory=dict)  # further columns of cases.csv

    @property
    def cases(self):
        status = ["failed" if i in self.failed else "ok" for i in self.ids]
        usable = [i not in self.failed + self.unusable for i in self.ids]
        return pd.DataFrame(
            {"status": status, "usable": usable, **self.facts}, pd.Index(self.ids, name="case_id")
        )

    def blocks(self):
        position = np.arange(len(self.ids), dtype=float)
        blocks = {
            "radiomics": {"volume": position, "energy": np.cos(position)},
            "density": {"laa": -position},
        }
        return {k: pd.DataFrame(v, self.cases.index).drop(list(self.failed)) for k, v in blocks.items()}

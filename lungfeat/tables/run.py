"""What the modelling wing sees of a run: its tables."""

from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np
import pandas as pd


class RunTables(Protocol):
    @property
    def cases(self) -> pd.DataFrame:
        """The facts of each case, indexed by case_id."""

    def blocks(self) -> dict[str, pd.DataFrame]:
        """Every feature table, with a row for each case that is ok."""


def identities(run: RunTables) -> pd.DataFrame:
    """For each case: its IDs, date and region, "" where unknown, and its `problem` if it cannot be used."""
    cases = run.cases
    facts = ["scan_id", "scan_key", "patient", "scan_date", "region", "why_unusable"]
    known = cases.reindex(columns=facts).astype(object).fillna("").assign(case_id=cases.index.astype(object))
    unusable = known["why_unusable"].replace("", "Mask unusable")
    problem = np.select(
        [cases["status"] != "ok", ~cases["usable"].astype(bool)], ["Scan failed", unusable], ""
    )
    return known.assign(
        scan_id=known["scan_id"].where(known["scan_id"] != "", known["case_id"]), problem=problem
    )


@dataclass(frozen=True)
class SideBySide:
    """A run of several regions as one with a case for each scan, whose features are named `feature@region`."""

    run: RunTables
    regions: tuple[str, ...]

    @cached_property
    def _case_ids(self) -> pd.DataFrame:
        """A row for each scan, and a column for each region."""
        known = identities(self.run).drop_duplicates(["scan_id", "region"])
        return (
            known.pivot(index="scan_id", columns="region", values="case_id")
            .reindex(columns=self.regions)
            .dropna(how="all")
        )

    @cached_property
    def cases(self) -> pd.DataFrame:
        usable = self._case_ids.isin(set(identities(self.run).query("problem == ''").index))
        cases = self.run.cases.loc[self._case_ids.bfill(axis=1).iloc[:, 0]]
        lacking = "No usable region " + usable.idxmin(axis=1).to_numpy(object)
        why = np.where(
            cases["usable"] & ~usable.all(axis=1).to_numpy(), lacking, cases.get("why_unusable", "")
        )
        return cases.assign(usable=usable.all(axis=1).to_numpy(), why_unusable=why, region="")

    def blocks(self) -> dict[str, pd.DataFrame]:
        blocks = {}
        for name, block in self.run.blocks().items():
            parts = [
                block.reindex(ids).add_suffix(region and f"@{region}")
                for region, ids in self._case_ids.items()
            ]
            blocks[name] = pd.concat([part.set_axis(self.cases.index) for part in parts], axis=1)
        return blocks

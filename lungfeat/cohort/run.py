"""A run folder, for reading."""

import os
import shutil
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import pandas as pd
import pyarrow.parquet as pq

from lungfeat.cohort.cases import Case
from lungfeat.cohort.folder import RunFolder
from lungfeat.cohort.recipe import BLOCKS, Recipe
from lungfeat.cohort.tables import NUMBER_COLUMNS
from lungfeat.errors import LungfeatError
from lungfeat.notebook import notebook_html
from lungfeat.tables import read_table

RECIPE_FILE = "extraction.json"  # in a model's folder


@dataclass(frozen=True)
class Run:
    """The result of `extract`. `failures` has the messages of the cases that failed in that call."""

    path: Path
    recipe: Recipe = field(repr=False)
    failures: dict[str, str] = field(default_factory=dict)
    only: tuple[str, ...] | None = field(default=None, repr=False)  # hides the folder's other cases

    @staticmethod
    def is_run(path: str | os.PathLike[str]) -> bool:
        return Path(path, "run.json").is_file()

    @classmethod
    def open(cls, path: str | os.PathLike[str]) -> "Run":
        if not cls.is_run(path):
            raise LungfeatError(
                f"{path} is not a run folder: it has no run.json. `lungfeat extract` makes one."
            )
        return cls(Path(path), Recipe.read(Path(path, "run.json")))

    @property
    def untrained_encoder(self) -> bool:
        return self.recipe.untrained_encoder

    @cached_property
    def cases(self) -> pd.DataFrame:
        """cases.csv, indexed by case_id."""
        if not (self.path / "cases.csv").exists():
            raise LungfeatError(
                f"{self.path} is unfinished: it has no cases.csv. Run `lungfeat extract` again."
            )
        cases = read_table(self.path / "cases.csv").set_index("case_id")
        if self.only is not None:
            cases = cases.loc[list(self.only)]
        for name in cases:
            cases[name] = (
                pd.to_numeric(cases[name]).astype(float)
                if name in NUMBER_COLUMNS
                else cases[name].fillna("").astype(str)
            )
        return cases.assign(usable=cases["usable"].str.lower() == "true")

    def block(self, name: str) -> pd.DataFrame | None:
        """One feature table, indexed by case_id, or None if it was not extracted."""
        if not (self.path / f"{name}.parquet").exists():
            return None
        with pq.ParquetFile(self.path / f"{name}.parquet") as file:
            table = file.read(use_threads=False)
        ids = pd.Index(table["case_id"].to_pylist(), name="case_id")
        return table.drop_columns("case_id").to_pandas(use_threads=False).set_axis(ids)

    def blocks(self) -> dict[str, pd.DataFrame]:
        """Every feature table, with a row for each case that is ok."""
        if changed := self._changed_masks():
            raise LungfeatError(
                f"In {self.path}, the masks of {_few(changed)} were edited after their features were made. "
                "Run `lungfeat extract` again: it recomputes only those."
            )
        wanted = self.cases.index[self.cases["status"] == "ok"]
        found = {name: table for name in BLOCKS if (table := self.block(name)) is not None}
        for name, table in found.items():
            if lacking := list(wanted.difference(table.index)):
                raise LungfeatError(
                    f"{self.path / name}.parquet lacks {_few(lacking)}. "
                    f"Run `lungfeat extract` again with --features {','.join(found)}."
                )
        return {name: table.loc[wanted] for name, table in found.items()}

    def _repr_html_(self) -> str:
        return notebook_html(self.path / "report.html")

    def mask_file(self, case_id: str) -> Path:
        return RunFolder(self.path).mask(case_id)

    def preview(self, case_id: str) -> bytes | None:
        record = RunFolder(self.path).record(case_id)
        return record.preview or None if record else None

    def edited_cases(self) -> list[Case]:
        """The cases whose mask was corrected in the run folder, each with that mask."""
        edited = {*self.cases.index[self.cases["mask_source"] == "edited"], *self._changed_masks()}
        sources = RunFolder(self.path).sources()
        if unknown := sorted(edited - sources.keys()):
            raise LungfeatError(
                f"A run folder does not say where its scans are, and those of {_few(unknown)} are not known on "
                f"this machine. Run your `lungfeat extract` command with -o {self.path} again, then this one."
            )
        return [replace(sources[case_id], mask=self.mask_file(case_id)) for case_id in sorted(edited)]

    def save_recipe(self, folder: str | os.PathLike[str]) -> None:
        """Put into a model's folder what it needs to extract new scans: the settings and the segmenter."""
        weights = self.recipe.weights
        if self.recipe.segmenter_in(self.path) is None:
            raise LungfeatError(
                f"{self.path / weights} is missing or damaged. Run `lungfeat extract` again to restore it."
            )
        shutil.copytree(
            self.path / weights, folder / weights, dirs_exist_ok=True, copy_function=shutil.copyfile
        )
        extracted = [block for block in BLOCKS if (self.path / f"{block}.parquet").exists()]
        self.recipe.only(extracted).write(Path(folder, RECIPE_FILE))

    def require_recipe(self, folder: str | os.PathLike[str], blocks: Iterable[str] = BLOCKS) -> None:
        """Refuse features that are not comparable with those that a model was trained on."""
        if differences := Recipe.read(Path(folder, RECIPE_FILE)).only(blocks).differences(self.recipe):
            raise LungfeatError(
                f"The features in {self.path} were not made like the model's. They differ in "
                f"{'; '.join(differences)}. Give `predict` the scans themselves, and it uses the model's settings."
            )

    def _changed_masks(self) -> list[str]:
        folder, recorded = RunFolder(self.path), self.cases["mask_sha256"]
        return [
            case_id
            for case_id, old in recorded.items()
            if old and folder.mask_sha256(case_id) not in ("", old)
        ]


def _few(case_ids: list[str]) -> str:
    return ", ".join(case_ids[:5]) + (f" and {len(case_ids) - 5} more" if len(case_ids) > 5 else "")

"""A run folder, for reading and reviewing."""

import json
import os
import shutil
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field, replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow.parquet as pq

from lungfeat.cohort.case import Case
from lungfeat.cohort.cases import Input
from lungfeat.cohort.casetable import read_cases
from lungfeat.cohort.folder import STABILITY, RunFolder, file_version
from lungfeat.cohort.recipe import BLOCKS, Recipe
from lungfeat.cohort.review import Review
from lungfeat.errors import LungfeatError
from lungfeat.identifiers import few
from lungfeat.notebook import notebook_html
from lungfeat.scan import Mask, Scan
from lungfeat.tables import read_table
from lungfeat.tables.acquisitions import mixed_acquisitions

RECIPE_FILE = "extraction.json"  # in a model's folder


@dataclass(frozen=True)
class Run:
    """A run folder, as `extract` returns it.

    Attributes
    ----------
    path
        The folder.
    failures
        The message of each case that failed in the call that returned this.
    """

    path: Path
    recipe: Recipe = field(repr=False)
    failures: dict[str, str] = field(default_factory=dict)
    only: tuple[str, ...] | None = field(default=None, repr=False)  # hides the folder's other cases

    @staticmethod
    def is_run(path: str | os.PathLike[str]) -> bool:
        return Path(path, "run.json").is_file()

    @classmethod
    def open(cls, path: "str | os.PathLike[str] | Run") -> "Run":
        """Open a run folder of any format, without changing it."""
        if isinstance(path, Run):
            return path
        if not cls.is_run(path):
            raise LungfeatError(
                f"{path} is not a run folder: it has no run.json. `lungfeat extract` makes one."
            )
        return cls(Path(path), Recipe.read(Path(path, "run.json")))

    @property
    def untrained_encoder(self) -> bool:
        return self.recipe.untrained_encoder

    @property
    def cases(self) -> pd.DataFrame:
        """cases.csv, indexed by case_id. `usable` obeys review.csv as it is at this moment."""
        files = [self.path / name for name in ("cases.csv", "review.csv", "store/review.json")]
        if files[1].exists():  # decisions lapse when masks change
            files += sorted(self.path.glob("masks/[!.]*"))
        cases = _cases(RunFolder(self.path.absolute()), file_version(*files))
        return cases.copy() if self.only is None else cases.loc[list(self.only)]

    def block(self, name: str) -> pd.DataFrame | None:
        """One feature table, indexed by case_id, or None if it was not extracted."""
        if not (self.path / f"{name}.parquet").exists():
            return None
        with pq.ParquetFile(self.path / f"{name}.parquet") as file:
            table = file.read(use_threads=False)
        ids = pd.Index(table["case_id"].to_pylist(), name="case_id")
        return table.drop_columns("case_id").to_pandas(use_threads=False).set_axis(ids)

    def blocks(self) -> dict[str, pd.DataFrame]:
        """Every feature table, with a row for each case that is ok, usable or not."""
        if changed := self._changed_masks():
            raise LungfeatError(
                f"In {self.path}, the masks of {few(changed)} were edited after their features were made. "
                "Run `lungfeat extract` again: it recomputes only those."
            )
        wanted = self.cases.query("status == 'ok'").index
        found = {name: table for name in BLOCKS if (table := self.block(name)) is not None}
        for name, table in found.items():
            if lacking := list(wanted.difference(table.index)):
                raise LungfeatError(
                    f"{self.path / name}.parquet lacks {few(lacking)}. "
                    f"Run `lungfeat extract` again with --features {','.join(found)}."
                )
        return {name: table.loc[wanted] for name, table in found.items()}

    def mixed_acquisitions(self) -> list[str]:
        """How the usable scans differ enough to move features, each with its remedy."""
        return mixed_acquisitions(self.cases.query("usable"), asdict(self.recipe))

    def stability(self) -> pd.DataFrame | None:
        """stability.csv, with a row for each feature and region, or None if stability was not measured."""
        if not (file := self.path / STABILITY).exists():
            return None
        table = read_table(file).fillna({"region": ""}).reset_index(drop=True)
        return table.astype(
            dict.fromkeys(table.columns.difference(["feature", "block", "family", "region"]), float)
        )

    def _repr_html_(self) -> str:
        return notebook_html(self.path / "report.html")

    def mask_file(self, case_id: str) -> Path:
        return RunFolder(self.path).mask(case_id)

    def preview(self, case_id: str) -> bytes | None:
        record = RunFolder(self.path).record(case_id)
        return record.preview or None if record else None

    def findings(self, case_id: str) -> list[dict[str, Any]]:
        """A case's flags with their values and places, as the fields of `Flag`. Format 1 has stored none."""
        record = RunFolder(self.path).record(case_id)
        return record.findings if record else []

    def decisions(self) -> pd.DataFrame:
        """Each case's `decision` ("accept", "reject", or "" if none holds) and its `note`."""
        decided, notes = self.cases[["decision"]], Review(RunFolder(self.path)).notes()
        return decided.assign(note=[notes.get(case_id, "") for case_id in decided.index])

    def decide(self, case_id: str, decision: str | None, note: str | None = None) -> None:
        """Write a decision to review.csv. It holds until the case's mask or scan changes.

        Parameters
        ----------
        decision
            "accept" uses the case whatever its flags, "reject" leaves it out, and "" or None takes a decision back.
        note
            Any text. None keeps the note that is there.
        """
        folder = RunFolder(self.path)
        with folder.lock():
            Review(folder).decide(case_id, decision or "", note)

    def sources(self, source: "Input | None" = None) -> dict[str, Case]:
        """The cases whose scans can be found: where `extract` read them on this machine, or in `source`."""
        from lungfeat.cohort.sources import find_sources

        return find_sources(RunFolder(self.path), source)

    def read_case(self, case: Case) -> tuple[Scan, Mask | None]:
        """The scan of one of `sources`, with its mask as the run folder has it now, if it has one."""
        from lungfeat.cohort.sources import read_case

        return read_case(RunFolder(self.path), case)

    def edited_cases(self) -> list[Case]:
        """The cases whose mask was corrected in the run folder and not rejected, each with that mask."""
        return self._with_masks(accepted=False)

    def reviewed_cases(self) -> list[Case]:
        """The edited cases, and those that were accepted as they are."""
        return self._with_masks(accepted=True)

    def _with_masks(self, accepted: bool) -> list[Case]:
        cases, sources = self.cases, self.sources()
        wanted = (cases["mask_source"] == "edited") | cases.index.isin(self._changed_masks())
        if accepted:
            wanted |= (cases["decision"] == "accept") & (cases["status"] == "ok")
        names = sorted(cases.index[wanted & cases["chosen"] & (cases["decision"] != "reject")])
        if unknown := [name for name in names if name not in sources]:
            raise LungfeatError(
                f"A run folder does not say where its scans are, and those of {few(unknown)} are not known on "
                f"this machine. Run your `lungfeat extract` command with -o {self.path} again, then this one."
            )
        return [replace(sources[name], mask=self.mask_file(name), roi=None, channel=None) for name in names]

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
        self.recipe.only(extracted).write(Path(folder, RECIPE_FILE), measured=self._measured())

    def require_recipe(self, folder: str | os.PathLike[str], blocks: Iterable[str] = BLOCKS) -> None:
        """Refuse features that are not comparable with those that a model was trained on."""
        file = Path(folder, RECIPE_FILE)
        if differences := Recipe.read(file).only(blocks).differences(self.recipe):
            raise LungfeatError(
                f"The features in {self.path} were not made like the model's. They differ in "
                f"{'; '.join(differences)}. Give `predict` the scans themselves, and it uses the model's settings."
            )
        trained_on = json.loads(file.read_bytes()).get("measured")
        if trained_on and (others := [kind for kind in self._measured() if kind not in trained_on]):
            raise LungfeatError(
                f"The model was trained on {trained_on[0]}, and {self.path} measures {others[0]}. "
                "Give `predict` a manifest whose Mask and Label columns are like those of the training scans."
            )

    def _measured(self) -> list[str]:
        """A manifest's Label picks regions without `--roi`, so the settings alone do not say this."""
        schemes = set(self.cases["mask_scheme"]) - {""}
        return sorted({"regions of masks" if scheme == "region" else "lungs" for scheme in schemes})

    def _changed_masks(self) -> list[str]:
        folder, recorded = RunFolder(self.path), self.cases["mask_sha256"]
        return [
            str(case_id)
            for case_id, old in recorded.items()
            if old and folder.mask_sha256(str(case_id)) not in ("", old)
        ]


@lru_cache(maxsize=4)
def _cases(folder: RunFolder, _version: object) -> pd.DataFrame:
    return read_cases(folder)

"""Where things lie in a run folder, and who may write there."""

import importlib.metadata
import json
import logging
import os
import re
import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

from filelock import FileLock, Timeout

from lungfeat.atomic import PARTIAL_PREFIX, atomic_file
from lungfeat.cohort.case import Case
from lungfeat.cohort.recipe import BLOCKS, Recipe, digest
from lungfeat.cohort.record import Record
from lungfeat.errors import LungfeatError
from lungfeat.io.weights import cache_folder, sha256
from lungfeat.options.scans import ReadingOptions
from lungfeat.segmenter.models import Segmenter

logger = logging.getLogger(__name__)

T = TypeVar("T")

LOCK_WAIT_S, LOCK_WAITS = 20, 30  # a shard may wait while many others write the tables
LIBRARIES = ("lungfeat", "numpy", "numba", "torch", "simpleitk", "pywavelets", "pyradiomics-bhklab")
STABILITY, STABILITY_FIGURE = "stability.csv", "stability.png"
TABLES = (
    "cases.csv",
    "report.html",
    STABILITY,
    STABILITY_FIGURE,
    *(f"{block}.{kind}" for block in BLOCKS for kind in ("parquet", "csv")),
)


@dataclass(frozen=True)
class Shard:
    """Part `number` of `count`, counted from 1."""

    number: int = 1
    count: int = 1

    @classmethod
    def parse(cls, text: str | None) -> "Shard":
        match = re.fullmatch(r"(\d{1,6})/(\d{1,6})", text or "1/1")
        if not match or not 1 <= int(match[1]) <= int(match[2]):
            raise LungfeatError(
                f"--shard is {text!r}, but must be I/N with I from 1 to N, such as 3/8. With Slurm, use --array=1-N."
            )
        return cls(int(match[1]), int(match[2]))

    def pick(self, scans: list[T]) -> list[T]:
        return scans[self.number - 1 :: self.count]


@dataclass(frozen=True)
class RunFolder:
    path: Path

    @property
    def store(self) -> Path:
        return self.path / "store"

    def mask(self, case_id: str) -> Path:
        return self.path / "masks" / f"{case_id}.nii.gz"

    def mask_sha256(self, case_id: str) -> str:
        return sha256(self.mask(case_id)) if self.mask(case_id).exists() else ""

    def record_file(self, case_id: str) -> Path:
        return self.store / f"{case_id}.zip"

    def record(self, case_id: str) -> Record | None:
        return Record.read(self.record_file(case_id))

    def stored_ids(self) -> list[str]:
        return sorted(
            file.stem for file in self.store.glob("*.zip") if not file.name.startswith(PARTIAL_PREFIX)
        )

    def recipe(self) -> Recipe | None:
        """None for a folder that is new. One that holds something else is refused."""
        if (self.path / "run.json").exists():
            return Recipe.read(self.path / "run.json")
        ours = (self.store / "folder.lock").exists()  # a run that was stopped before it wrote run.json
        if self.path.is_file() or (
            not ours
            and any(not entry.name.startswith(".") and entry != self.store for entry in self.path.glob("*"))
        ):
            raise LungfeatError(
                f"{self.path} exists and is not a run folder. Name a new or an empty folder with -o."
            )
        return None

    @contextmanager
    def lock(self, waits: int = LOCK_WAITS) -> Iterator[None]:
        """Held for the short steps that concern the whole folder."""
        self.store.mkdir(parents=True, exist_ok=True)
        lock = FileLock(file := self.store / "folder.lock")
        for wait in range(waits):
            if wait == 1:
                logger.warning("Still waiting. %s", self._busy([file]).message)
            with suppress(Timeout):
                lock.acquire(timeout=LOCK_WAIT_S)
                break
        else:
            raise self._busy([file])
        try:
            yield
        finally:
            lock.release()

    @contextmanager
    def claim(
        self, recipe: Recipe, shard: Shard, prepare: Callable[[], None], segmenter: Segmenter | None = None
    ) -> Iterator[Recipe]:
        """Adopt `recipe`, and keep out every other command but the other shards of the same job.

        `prepare` runs while the folder is still as the last command left it.
        """
        with ExitStack() as held:
            with self.lock(1 if shard.count == 1 else LOCK_WAITS):
                busy, earlier = self._busy_shards(), self.recipe()
                recipe = recipe.over(earlier)
                if busy and (recipe != earlier or any(s == shard or s.count != shard.count for s in busy)):
                    raise self._busy([self._shard_lock(each) for each in busy])
                held.enter_context(FileLock(self._shard_lock(shard)))
                prepare()
                if not busy:
                    self._adopt(recipe, earlier, segmenter)
            yield recipe

    def _shard_lock(self, shard: Shard) -> Path:
        return self.store / f"shard-{shard.number}-{shard.count}.lock"

    def _busy(self, locks: list[Path]) -> LungfeatError:
        return LungfeatError(
            f"Another command is writing to {self.path}. Wait for it to end, or use another folder. Only the "
            "shards of one job, with equal settings, can share one. If none is running, a killed one has left "
            f"its lock, as happens on file systems without flock: delete {' and '.join(map(str, locks))}"
        )

    def _busy_shards(self) -> list[Shard]:
        busy = []
        for file in self.store.glob("shard-*-*.lock"):
            try:
                with FileLock(file, blocking=False):
                    pass
            except Timeout:
                busy.append(Shard(*map(int, file.stem.split("-")[1:])))
        return busy

    def _adopt(self, recipe: Recipe, earlier: Recipe | None, segmenter: Segmenter | None) -> None:
        for leftover in list(self.path.rglob(f"{PARTIAL_PREFIX}*")):
            leftover.unlink()
        if segmenter:
            segmenter.save(self.path / recipe.weights)
        if recipe != earlier:
            for name in TABLES:  # so that run.json never stands beside tables of other settings
                (self.path / name).unlink(missing_ok=True)
        recipe.write(self.path / "run.json", versions=_versions())
        if earlier and earlier.weights != recipe.weights:
            shutil.rmtree(self.path / earlier.weights, ignore_errors=True)

    def input_options(self) -> dict[str, Any]:
        """How the last command read its input, and whether it wrote CSV copies and measured stability."""
        try:
            return dict(json.loads((self.store / "input.json").read_bytes()))
        except (OSError, ValueError):
            return {}

    def note_input_options(
        self, reading: ReadingOptions, carry: Sequence[str], csv: bool, stability: bool
    ) -> None:
        before = self.input_options()
        options = {
            "id_from": reading.id_from,
            "interpolate_gaps": reading.interpolate_gaps,
            "stability": stability,
        }
        options |= {"carry": sorted({*before.get("carry", ()), *carry}), "csv": csv or self.has_csv()}  # type: ignore[dict-item]
        with atomic_file(self.store / "input.json") as scratch:
            scratch.write_text(json.dumps(options))

    def has_csv(self) -> bool:
        on_disk = any((self.path / f"{block}.csv").exists() for block in BLOCKS)
        return on_disk or bool(self.input_options().get("csv"))

    # Paths often hold patients' names, and run folders get passed on. So where the scans lie is noted in the
    # user's own cache, and only reviewing and fine-tuning need it.
    @property
    def _sources_file(self) -> Path:
        return cache_folder() / "sources" / f"{digest(os.fspath(self.path.resolve()))}.json"

    def sources(self) -> dict[str, Case]:
        if not self._sources_file.exists():
            return {}
        return {case["case_id"]: Case.from_json(case) for case in json.loads(self._sources_file.read_bytes())}

    def note_sources(self, known: dict[str, Case]) -> None:
        with (
            suppress(OSError),
            atomic_file(self._sources_file) as scratch,
        ):  # a cluster's home may be read-only
            scratch.touch(mode=0o600)
            scratch.write_text(json.dumps([case.to_json() for case in known.values()]))


def file_version(*paths: Path) -> tuple[object, ...]:
    """Changes when one of the files is written, made or removed."""
    found = [path.stat() if path.exists() else None for path in paths]
    return tuple(each and (each.st_ino, each.st_size, each.st_mtime_ns) for each in found)


@cache
def _versions() -> dict[str, str]:
    found = {}
    for name in LIBRARIES:
        with suppress(importlib.metadata.PackageNotFoundError):
            found[name] = importlib.metadata.version(name)
    return found

"""What is left to do for a case, and how its result enters the run folder."""

import os
from dataclasses import dataclass, replace

from lungfeat.atomic import atomic_file
from lungfeat.cohort.case import Case
from lungfeat.cohort.columns import TLC
from lungfeat.cohort.folder import RunFolder
from lungfeat.cohort.recipe import Recipe
from lungfeat.cohort.record import Record
from lungfeat.io.names import without_file_names


@dataclass(frozen=True)
class CaseResult:
    record: Record  # its `error` may still name files
    mask: bytes = b""  # a new file for the run folder


@dataclass(frozen=True)
class CaseTask:
    case: Case
    fingerprint: str
    earlier: Record
    mask_sha256: str  # of the run folder's mask as it is now, or "" without one
    is_sampled: bool = False  # for stability

    @property
    def tlc_l(self) -> float | None:
        """As the manifest gives it, or as an earlier one did."""
        return float(self.case.stated.get(TLC, 0)) or self.earlier.facts.get(TLC)

    @property
    def density_is_outdated(self) -> bool:
        return self.earlier.lacks_measures or self.tlc_l != self.earlier.facts.get(TLC)

    @property
    def may_be_edited(self) -> bool:
        """Whether the run folder holds a mask that we are not known to have written."""
        ours = ["", self.earlier.replaced_sha256]
        if self.earlier.mask_source != "edited":
            ours.append(self.earlier.mask_sha256)
        return self.mask_sha256 not in ours

    def mask_is_current(self, recipe: Recipe) -> bool:
        earlier = self.earlier
        return (
            earlier.mask_key == recipe.mask_key(self.fingerprint, self.case)
            and earlier.mask_sha256 == self.mask_sha256
            and earlier.has_mask(recipe)
            and not earlier.is_misread_edit
        )

    def is_done(self, recipe: Recipe) -> bool:
        earlier = self.earlier
        return (
            all(earlier.has(block, recipe) for block in recipe.blocks)
            and not earlier.error
            and self.mask_is_current(recipe)
            and "air_hu" in earlier.facts
            and not ("density" in recipe.blocks and self.density_is_outdated)
            and not (self.is_sampled and not all(map(earlier.has_repeats, recipe.blocks)))
        )

    def failure(self, message: str) -> CaseResult:
        return CaseResult(replace(self.earlier, error=message))


@dataclass(frozen=True)
class ScanTask:
    """The unfinished regions of one scan, which is read once for them all."""

    regions: list[CaseTask]

    @property
    def case(self) -> Case:
        return self.regions[0].case

    def failure(self, message: str) -> list[CaseResult]:
        return [task.failure(message) for task in self.regions]


def commit(folder: RunFolder, outcome: CaseResult) -> None:
    """Save the record, which names the new mask and the one that it replaces, and only then the mask.

    So wherever a stop comes, a mask that we wrote is known as ours, and is not taken for an edit.
    """
    record = replace(outcome.record, error=without_file_names(outcome.record.error))
    file = folder.record_file(record.case_id)
    if not outcome.mask:
        record.write(file)
        return
    if folder.mask_sha256(record.case_id) != record.replaced_sha256:
        return  # it was edited meanwhile, and the next command takes the edit up
    with atomic_file(folder.mask(record.case_id)) as scratch, scratch.open("wb") as stream:
        stream.write(outcome.mask)
        stream.flush()
        os.fsync(stream.fileno())  # now, so that the mask follows its record within an instant
        record.write(file)
    if record.replaced_sha256:
        replace(record, replaced_sha256="").write(file)

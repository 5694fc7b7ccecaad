"""What is left to do for a case, and how its result enters the run folder."""

from dataclasses import dataclass, field, replace
from pathlib import Path

from lungfeat.atomic import atomic_file
from lungfeat.cohort.cases import Case
from lungfeat.cohort.folder import RunFolder
from lungfeat.cohort.placement import Placement
from lungfeat.cohort.recipe import Recipe
from lungfeat.cohort.record import Record


@dataclass(frozen=True)
class Job:
    """What all cases of one command share. Workers read files, and only the command itself writes."""

    folder: Path
    recipe: Recipe  # with the blocks that were asked for
    device: str  # as the user named it
    placement: Placement = field(default_factory=Placement)


@dataclass(frozen=True)
class Outcome:
    record: Record
    mask: bytes = b""  # a new file for the run folder
    replaces: str = ""  # the hash of the file that it takes the place of


@dataclass(frozen=True)
class Task:
    case: Case
    fingerprint: str
    earlier: Record
    mask_sha256: str  # of the run folder's mask as it is now, or "" without one

    @classmethod
    def plan(cls, folder: RunFolder, case: Case, fingerprint: str) -> "Task":
        earlier = folder.record(case.case_id) or Record(case.case_id)
        return cls(case, fingerprint, earlier, folder.mask_sha256(case.case_id))

    def mask_is_current(self, recipe: Recipe) -> bool:
        earlier = self.earlier
        return (earlier.fingerprint, earlier.mask_sha256) == (
            self.fingerprint,
            self.mask_sha256,
        ) and earlier.has_mask(recipe)

    def is_done(self, recipe: Recipe) -> bool:
        blocks = all(self.earlier.has(block, recipe) for block in recipe.blocks)
        return blocks and not self.earlier.error and self.mask_is_current(recipe)

    def failure(self, message: str) -> Outcome:
        return Outcome(replace(self.earlier, error=message))


def commit(folder: RunFolder, outcome: Outcome) -> None:
    """Save the mask, then the record. After a stop between the two, the next run recognises the mask."""
    case_id = outcome.record.case_id
    if outcome.mask and folder.mask_sha256(case_id) == outcome.replaces:  # else it was edited meanwhile
        with atomic_file(folder.mask(case_id)) as scratch:
            scratch.write_bytes(outcome.mask)
    outcome.record.write(folder.record_file(case_id))

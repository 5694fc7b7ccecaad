"""Which mask a case uses: the network's, the user's, or an edit in the run folder."""

import hashlib
import math
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from lungfeat.cohort.folder import RunFolder
from lungfeat.cohort.record import voxel_key
from lungfeat.cohort.stages import ScanInFlight, Stages
from lungfeat.cohort.tasks import CaseTask
from lungfeat.errors import MaskError, ScanError
from lungfeat.io.masks import MaskFile, read_mask
from lungfeat.io.roi import LUNGS
from lungfeat.io.sides import NotLungsError
from lungfeat.scan import Mask, Scan, Scheme

if TYPE_CHECKING:
    from lungfeat.segmenter.flags import Quality
    from lungfeat.segmenter.network import Segmentation

UNUSABLE_SCAN_FLAGS = {"modified_hu"}


@dataclass(frozen=True)
class MaskInUse:
    mask: Mask
    source: str  # "network", "user" or "edited"
    unedited_labels: str
    uncertainty: float | None = None
    sides_swapped: bool = False
    label: int | None = None  # the parameter file's, if it was needed
    is_new: bool = True  # whether the run folder lacks it


def labels_digest(mask: Mask) -> str:
    return f"{mask.scheme} {hashlib.sha256(np.ascontiguousarray(mask.labels).data).hexdigest()}"


def read_saved_mask(path: Path, scan: Scan, scheme: str | None, may_be_edited: bool) -> Mask:
    """A mask of the run folder. Edited lungs get their sides and lobes by the rules of any user's mask."""
    is_known = scheme == "region" or (scheme and not may_be_edited)
    return read_mask(path, scan, scheme=cast(Scheme, scheme) if is_known else None)


def quality_facts(scan: Scan, quality: "Quality") -> dict[str, Any]:
    """What reading the scan has flagged, with what the checks have."""
    return {
        "flags": ";".join(dict.fromkeys((*scan.flags, *quality.flags))),
        "usable": quality.usable and not set(scan.flags) & UNUSABLE_SCAN_FLAGS,
        "severity": quality.severity,
    }


class ScanMasks:
    """The masks of one scan. It is segmented at most once, and a file is opened once for all its regions."""

    def __init__(self, flight: ScanInFlight, stages: Stages, folder: RunFolder) -> None:
        self.flight, self.scan, self.stages, self.folder = flight, flight.scan, stages, folder
        self.voxels = voxel_key(flight.scan)
        self._file: tuple[Path, MaskFile] | None = None

    @cached_property
    def segmentation(self) -> "Segmentation":
        return self.stages.segment(self.flight)

    def choose(self, task: CaseTask) -> MaskInUse:
        """A saved mask that we cannot vouch for is an edit, unless its labels are ones that we made."""
        if not task.may_be_edited:
            return self._fresh(task)
        name, fresh = f"masks/{task.case.case_id}.nii.gz", None
        with suppress(ScanError):
            fresh = self._fresh(task)
        drawn = ""
        with suppress(MaskError):
            drawn = labels_digest(self.saved(task, "region")).split()[1]
        if fresh and drawn and fresh.unedited_labels.endswith(drawn):
            return replace(fresh, is_new=False)
        if drawn and task.earlier.unedited_labels.endswith(drawn):
            return fresh or self._fresh(task)
        self._check_edit(task, fresh, name)
        scheme = (
            fresh.mask.scheme if fresh else task.earlier.mask_scheme or ("region" if task.case.roi else "")
        )
        try:
            edited = self.saved(task, scheme)
        except MaskError as error:
            raise MaskError(f"{error.message} Or delete {name} to have it made again.") from error
        unedited = fresh.unedited_labels if fresh else task.earlier.unedited_labels
        return MaskInUse(edited, "edited", unedited, label=fresh.label if fresh else None, is_new=False)

    def saved(self, task: CaseTask, scheme: str | None) -> Mask:
        return read_saved_mask(self.folder.mask(task.case.case_id), self.scan, scheme, task.may_be_edited)

    def own_zones(self, task: CaseTask) -> Mask | None:
        """The labels of a user's mask of the lungs that has more of them than sides."""
        if task.case.mask is None or task.case.roi:
            return None
        with suppress(MaskError):  # such as a structure set, whose other structures are no zones
            drawn = self._opened(task.case.mask).read(channel=task.case.channel, scheme="region")
            inside = drawn.labels != 0
            is_divided = np.count_nonzero(np.bincount(drawn.labels[inside])) > 2
            if is_divided and np.array_equal(inside, self._fresh(task).mask.labels != 0):
                return drawn
        return None

    def _opened(self, path: Path) -> MaskFile:
        if self._file is None or self._file[0] != path:
            self._file = path, MaskFile(path, self.scan, segment=lambda: self.segmentation.mask)
        return self._file[1]

    def _check_edit(self, task: CaseTask, fresh: MaskInUse | None, name: str) -> None:
        """An edit belongs to the scan and the region that it was made on."""
        earlier = task.earlier
        same_start = fresh is not None and earlier.unedited_labels == fresh.unedited_labels
        if earlier.voxels:
            same_scan = earlier.voxels == self.voxels
        else:
            same_scan = (same_start and not earlier.own_mask) or self._looks_the_same(task)
        if not same_scan:
            raise MaskError(
                f"{name} was edited on another scan than the one that now has this ID. Move the file away to "
                "start from a new mask. If it does fit this scan, name the moved file in a manifest's Mask column."
            )
        is_given = earlier.own_mask != (task.case.mask is not None) or (fresh and fresh.source == "user")
        if is_given and fresh and earlier.unedited_labels and not same_start:
            raise MaskError(
                f"{name} was edited, and the manifest's mask or --roi has changed too. "
                "Move the edited file away to use the new mask, or name it in the manifest to keep it."
            )

    def _looks_the_same(self, task: CaseTask) -> bool:
        """Format 1 knows a scan by its files, by its DICOM series, or by what the edit measured in it."""
        earlier, series = task.earlier, task.case.series
        if earlier.fingerprint in ("", task.fingerprint) or (
            series and series == earlier.facts.get("series")
        ):
            return True
        with suppress(MaskError, KeyError):
            mean_hu = earlier.density[
                "region_mean_hu" if earlier.mask_scheme == "region" else "lungs_mean_hu"
            ]
            inside = self.saved(task, "region").labels > 0
            return math.isclose(self.scan.hu[inside].mean(dtype=np.float64), mean_hu, rel_tol=1e-9)
        return False

    def _fresh(self, task: CaseTask) -> MaskInUse:
        case = task.case
        if case.mask is None:
            return self._from_network()
        file, label = self._opened(case.mask), None
        try:
            mask = file.read(None if case.roi == LUNGS else case.roi, channel=case.channel)
        except NotLungsError:
            if case.roi == LUNGS:  # asked for beside the file's own regions
                return self._from_network()
            # PyRadiomics takes label 1 where a batch file gives only a channel.
            label = self.stages.recipe.label or (None if case.channel is None else 1)
            if label is None and not case.roi and "zones" in self.stages.recipe.regions:
                return self._from_zones(file)
            if label is None or case.roi:
                raise
            mask = file.read(label, channel=case.channel or 0)
        return MaskInUse(mask, "user", labels_digest(mask), label=label)

    def _from_zones(self, file: MaskFile) -> MaskInUse:
        """Zones that span both lungs are the lungs when taken together."""
        joined = Mask((file.read(scheme="region").labels != 0).view(np.uint8))
        mask = MaskFile(joined, self.scan).read()
        return MaskInUse(mask, "user", labels_digest(mask))

    def _from_network(self) -> MaskInUse:
        found = self.segmentation
        return MaskInUse(
            found.mask, "network", labels_digest(found.mask), found.uncertainty, found.sides_swapped
        )

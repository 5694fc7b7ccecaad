"""Which regions of a scan become cases, from `--roi`, a manifest's labels and an export's structure sets."""

import logging
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path

from lungfeat.cohort.case import Case
from lungfeat.cohort.inventory import Candidate
from lungfeat.errors import LungfeatError, ScanError
from lungfeat.identifiers import few, safe_id
from lungfeat.io.names import redact
from lungfeat.io.roi import LUNGS, expand, found_in, matches, parse, terms

logger = logging.getLogger(__name__)


def regions_of(
    scans: list[Case],
    taken: list[Candidate],
    candidates: list[Candidate],
    rois: Sequence[str],
    channel: int | None,
    divided: Collection[str],
) -> list[Case]:
    """The cases of `scans`, each of which was made from its fellow in `taken`.

    IDs name the region wherever a scan can have several, so that they do not depend on what each scan holds.
    A Label does so too for the scans that the run has already `divided` into regions.
    """
    _check(taken, rois)
    labels: dict[str, set[tuple[str, int | None]]] = {}
    for each in candidates:
        if each.row:
            labels.setdefault(each.scan_id, set()).add((each.label, each.channel))
    names_in, cases = cache(_structure_names), []
    for scan, candidate in zip(scans, taken, strict=True):
        wanted: Sequence[str | None] = [candidate.label] if candidate.label else rois or [None]
        has_several = len(wanted) > 1 or len(labels.get(scan.scan_id, ())) > 1
        has_several |= bool(candidate.label) and scan.scan_id in divided
        masked = replace(scan, mask=candidate.mask, channel=_channel(candidate, channel))
        for roi in wanted:
            is_pattern = roi is not None and not expand(roi, [])
            if roi is None or roi == LUNGS:
                found = [replace(masked, roi=roi) if candidate.mask else scan]
            elif candidate.mask:
                parts = expand(roi, names_in(candidate.mask)) if is_pattern else []
                found = [replace(masked, roi=one) for one in parts or [roi]]
            else:
                found = list(_from_structure_sets(scan, candidate, roi))
            for case in found:
                named = replace(case, region=_region_name(case, is_found=is_pattern))
                cases.append(_with_region_in_id(named) if has_several or is_pattern else named)
    return list(dict.fromkeys(cases))  # two patterns may match one structure


def prefer_contoured(candidates: list[Candidate], rois: Sequence[str]) -> None:
    """In an export, take the series that the structures were drawn on, where the rule chose another of its study."""

    def has_structures(each: Candidate) -> bool:
        return any(found_in(roi, one.names) for one in each.structure_sets for roi in rois if roi != LUNGS)

    contoured: dict[object, Candidate] = {}
    for each in candidates:
        if each.stack and each.stack.tags.modality == "CT" and not each.row and has_structures(each):
            contoured.setdefault((each.scan_id, each.stack.study), each)
    moved = []
    for each in candidates:
        other = contoured.get((each.scan_id, each.stack.study)) if each.stack and each.chosen else None
        if other and not has_structures(each):
            each.chosen, other.chosen = False, True
            moved.append(each.scan_id)
    if moved:
        logger.info("For %s, took the series that the structures were drawn on.", few(moved))


def warn_of_derived(cases: list[Case], edited: Collection[str]) -> None:
    """Rings and the like are made from the user's file, which an edit in the run folder does not change."""
    changed = [case for case in cases if case.case_id in edited and case.roi]
    stale = {
        other.case_id
        for case in changed
        for other in cases
        if other.scan_id == case.scan_id and other.roi and other.case_id not in edited
        if any(matches(str(case.roi), term) for term in terms(parse(other.roi)))
    }
    if stale:
        logger.warning(
            "%s are made from a region as it was before you edited it in the run folder. "
            "To change them too, correct the region in its own file.",
            few(sorted(stale)),
        )


def _channel(candidate: Candidate, default: int | None) -> int | None:
    """With a channel, a number is a voxel's value, as a Label is to PyRadiomics."""
    channel = default if candidate.channel is None else candidate.channel
    return 0 if channel is None and candidate.label.isdecimal() else channel


def _check(taken: list[Candidate], rois: Sequence[str]) -> None:
    has_masks = any(each.mask or each.structure_sets for each in taken)
    labelled = sum(bool(each.label) for each in taken)
    if labelled and not has_masks:
        raise LungfeatError(
            "A manifest's Label picks a region of its Mask, and no row has a Mask. Add the masks or, if the "
            "column holds something else, rename it."
        )
    if set(rois) - {LUNGS} and not has_masks:
        raise LungfeatError(
            "--roi picks a region of your own masks, and the input has none. Pass a manifest with a Mask "
            "column, or an export that holds RTSTRUCT or SEG files. For the lungs, use --roi lungs."
        )
    if rois and labelled:
        logger.warning(
            "%d rows of the manifest have a Label, which takes the place of --roi there.", labelled
        )


def _structure_names(mask: Path) -> list[str]:
    from lungfeat.io.masks import structure_names

    try:
        return structure_names(mask)
    except ScanError:
        return []  # its case fails on reading, with the cause


def _from_structure_sets(scan: Case, candidate: Candidate, roi: str) -> Iterator[Case]:
    holders: dict[str, list[Path]] = {}
    for structures in candidate.structure_sets:
        if found_in(roi, structures.names):
            for one in expand(roi, structures.names):
                holders.setdefault(one, []).append(structures.path)
    for one, paths in (holders or {roi: []}).items():
        if len(paths) == 1:
            yield replace(scan, mask=paths[0], roi=one)
            continue
        problem = (
            f"{len(paths)} RTSTRUCT or SEG files of this scan hold {one!r}. Name one in a manifest's Mask column."
            if paths
            else f"This scan has no Mask, and no RTSTRUCT or SEG that holds {one!r}."
        )
        yield replace(scan, roi=one, problem=scan.problem or f"{problem} `lungfeat inspect` lists them.")


def _region_name(case: Case, is_found: bool) -> str:
    """The name of a structure that a pattern has found is free text, and may hold the patient's."""
    name = redact(case.roi, case.stack.tags.secrets) if is_found and case.stack and case.roi else case.roi
    if case.channel:
        return f"{name or LUNGS} in channel {case.channel}"
    return name if name and name != LUNGS else ""


def _with_region_in_id(case: Case) -> Case:
    text = case.region or LUNGS
    for sign, word in ((" - ", " less "), ("+", " and "), ("&", " within "), ("*", " any ")):
        text = text.replace(sign, word)
    return replace(case, case_id=safe_id("_".join([case.scan_id, *re.findall(r"[\w.-]+", text)])))

"""Which regions of a scan become cases, from `--roi`, a manifest's labels and an export's structure sets."""

import logging
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path

from lungfeat.cohort.case import Case
from lungfeat.cohort.inventory import Candidate
from lungfeat.errors import LungfeatError, ScanError
from lungfeat.identifiers import safe_id
from lungfeat.io.names import redact
from lungfeat.io.roi import LUNGS, expand, found_in

logger = logging.getLogger(__name__)


def regions_of(
    scans: list[Case],
    taken: list[Candidate],
    candidates: list[Candidate],
    rois: Sequence[str],
    channel: int | None,
) -> list[Case]:
    """The cases of `scans`, each of which was made from its fellow in `taken`.

    IDs name the region wherever a scan can have several, so that they do not depend on what each scan holds.
    """
    _check(taken, rois)
    labels: dict[str, set[tuple[str, int | None]]] = {}
    for each in candidates:
        if each.row:
            labels.setdefault(each.scan_id, set()).add((each.label, each.channel))
    names_in, cases = cache(_structure_names), []
    for scan, candidate in zip(scans, taken, strict=True):
        wanted = [candidate.label] if candidate.label else rois or [LUNGS]
        layer = channel if candidate.channel is None else candidate.channel
        if layer is None and candidate.label.isdecimal():
            layer = 0  # so that the number is a voxel's value, as it is to PyRadiomics
        has_several = len(wanted) > 1 or len(labels.get(scan.scan_id, ())) > 1
        for roi in wanted:
            is_pattern = not expand(roi, [])
            if roi == LUNGS:
                found = [replace(scan, mask=candidate.mask, channel=layer if candidate.mask else None)]
            elif candidate.mask:
                parts = expand(roi, names_in(candidate.mask)) if is_pattern else []
                found = [replace(scan, mask=candidate.mask, roi=one, channel=layer) for one in parts or [roi]]
            else:
                found = list(_from_structure_sets(scan, candidate, roi))
            for case in found:
                named = replace(case, region=_region_name(case, is_found=is_pattern))
                cases.append(_with_region_in_id(named) if has_several or is_pattern else named)
    return list(dict.fromkeys(cases))  # two patterns may match one structure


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
    return f"{name or LUNGS} in channel {case.channel}" if case.channel else name or ""


def _with_region_in_id(case: Case) -> Case:
    text = case.region or LUNGS
    for sign, word in ((" - ", " less "), ("+", " and "), ("&", " within "), ("*", " any ")):
        text = text.replace(sign, word)
    return replace(case, case_id=safe_id("_".join([case.scan_id, *re.findall(r"[\w.-]+", text)])))

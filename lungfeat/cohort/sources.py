"""Finding a run's scans again. The run folder holds no path, since paths often hold patients' names."""

from contextlib import suppress
from dataclasses import replace

from lungfeat.cohort.case import Case
from lungfeat.cohort.cases import Input, find_candidates
from lungfeat.cohort.folder import RunFolder
from lungfeat.cohort.masks import read_saved_mask
from lungfeat.cohort.record import Record, voxel_key
from lungfeat.cohort.register import files_key, read_register
from lungfeat.errors import MaskError, ScanError
from lungfeat.io.scans import read_scan
from lungfeat.options.scans import ReadingOptions
from lungfeat.scan import Mask, Scan


def find_sources(folder: RunFolder, source: "Input | None") -> dict[str, Case]:
    """In `source`, a scan is known by its files, else by its DICOM series, else by its ID."""
    register = read_register(folder)
    found = {
        name: case for name, case in folder.sources().items() if name in register and case.image.exists()
    }
    if source is not None:
        options = folder.input_options()
        reading = ReadingOptions(options.get("id_from"), options.get("interpolate_gaps"))
        offered: dict[str, Case] = {}
        for each in sorted(find_candidates(source, reading), key=lambda each: each.chosen):
            series, gaps = each.stack.key if each.stack else "", bool(reading.interpolate_gaps)
            case = Case(
                each.scan_id, image=each.image, series=series, interpolate_gaps=gaps, stack=each.stack
            )
            if not each.problem and (each.stack or each.chosen):
                offered |= dict.fromkeys((files_key(case), f"series {series}", f"id {each.scan_id}"), case)
        for name, entry in register.items():
            series = (folder.record(name) or Record(name)).facts.get("series", "")
            keys = (entry.files_key, series and f"series {series}", f"id {entry.scan_id}")
            if key := next((key for key in keys if key in offered), None):
                found[name] = replace(offered[key], case_id=name)
    identity = ("scan_id", "patient", "scan_date", "region")
    return {
        name: replace(case, **{key: getattr(register[name], key) for key in identity})
        for name, case in found.items()
    }


def read_case(folder: RunFolder, case: Case) -> tuple[Scan, Mask | None]:
    record = folder.record(case.case_id) or Record(case.case_id)
    scan, file = read_scan(case, lungs=False), folder.mask(case.case_id)
    if record.voxels not in ("", voxel_key(scan)):
        raise ScanError(
            f"The scan of {case.case_id} is not the one that was measured. Give the INPUT that the run was made "
            "from, or run `lungfeat extract` again."
        )
    if not file.exists():
        return scan, None
    is_edited = record.mask_source == "edited" or folder.mask_sha256(case.case_id) != record.mask_sha256
    with suppress(MaskError):
        return scan, read_saved_mask(file, scan, record.mask_scheme, is_edited)
    return scan, read_saved_mask(file, scan, "region", is_edited)  # no lungs, which is worth seeing too

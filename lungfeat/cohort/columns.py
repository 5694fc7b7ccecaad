"""What each column of a run's tables means."""

import re

ACQUISITION = {
    "manufacturer": "The scanner's maker",
    "scanner": "The scanner's model",
    "kernel": "The reconstruction kernel",
    "thickness_mm": "Slice thickness, mm",
    "kvp": "Tube voltage, kV",
    "contrast": "Whether the header names a contrast agent",
    "ctdivol_mgy": "Volume CT dose index, mGy",
    "exposure_mas": "Exposure, mAs",
    "position": "The patient's position, such as HFS for head first and supine",
    "pixel_mm": "Voxel size within a slice, mm",
    "step_mm": "Distance between slices, mm",
}
CASE_COLUMNS = {
    "case_id": "The case: one region of one scan",
    "status": "ok or failed",
    "message": "Why it failed",
    "flags": "What the quality checks found, separated by semicolons",
    "usable": "Whether models use it",
    "why_unusable": "Why they do not",
    "severity": "How doubtful the mask is; from 1 it deserves a look",
    "patient": "The patient, as an opaque key where IDs are pseudonyms; empty if unknown",
    "scan_date": "The date of the scan, YYYY-MM-DD",
    "region": "The region that was measured; empty for the lungs",
    "scan_id": "The scan, which is the same for all its regions",
    "chosen": "False if its rows in the manifest say Chosen=no",
    "passed_checks": "Whether its flags allow it to be used",
    "decision": "accept or reject, if it was reviewed",
    "mask_source": "Who made the mask: network, user, or edited for one corrected in the run folder",
    "mask_scheme": "What the mask's labels are: sides, lobes or region",
    **ACQUISITION,
    "series": "The DICOM series",
    "encoder": "The network behind the cnn features",
    "device": "Where the features were computed",
    "scan_key": "Equal for cases with the same voxels",
    "mask_sha256": "The hash of the mask's file",
}
NUMBER_COLUMNS = ("severity", "thickness_mm", "kvp", "ctdivol_mgy", "exposure_mas", "pixel_mm", "step_mm")

_DENSITY = {
    "volume_ml": "Volume, mL",
    "mass_g": "Mass, g, taking (HU + 1000) / 1000 as g/mL",
    "mean_hu": "Mean attenuation, HU",
    "laa950_pct": "Voxels below -950 HU, %",
    "laa910_pct": "Voxels below -910 HU, %",
    "perc15_hu": "15th percentile of attenuation, HU",
    "haa_pct": "Voxels from -600 to -250 HU, %",
}
_FAMILIES = {
    "shape": "shape",
    "firstorder": "first-order",
    "glcm": "grey-level co-occurrence matrix",
    "glrlm": "grey-level run-length matrix",
    "glszm": "grey-level size-zone matrix",
    "gldm": "grey-level dependence matrix",
    "ngtdm": "neighbouring grey-tone difference matrix",
}


def define_feature(block: str, name: str) -> str:
    """One sentence on a column of a feature table.

    Examples
    --------
    >>> define_feature("density", "right_upper_mean_hu")
    'Mean attenuation, HU: right upper'
    """
    if block == "cnn":
        *_, channel, thirds = name.split("_")
        return (
            f"Channel {int(channel)} of the encoder, pooled over thirds {', '.join(thirds)} of its box "
            "(0 to 2: front to back, right to left, foot to head)"
        )
    if block == "density":
        for measure, meaning in _DENSITY.items():
            if name.endswith(f"_{measure}"):
                return f"{meaning}: {name.removesuffix(f'_{measure}').replace('_', ' ')}"
    elif match := re.fullmatch(rf"(.+)_({'|'.join(_FAMILIES)})_(\w+)", name):
        return f"PyRadiomics's {_FAMILIES[match[2]]} feature {match[3]}, on the {match[1]} image"
    return f"The {block} measure {name.replace('_', ' ')}"

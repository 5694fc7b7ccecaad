"""What each column of a run's tables means."""

import re

from lungfeat.features.density_names import density_meaning

TLC = "TLC_L"  # a manifest's column, which cases.csv keeps
_MEASURED = {
    "sharpness": "Fine detail outside the lungs, as a multiple of the reference kernel's",
    "noise_hu": "Standard deviation in even fat and soft tissue, HU",
    "air_hu": "What air outside the body reads, HU",
    "trachea_hu": "What air in the trachea reads, HU",
    "tissue_hu": "What muscle and organs read, HU",
}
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
    **_MEASURED,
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
# As people type them, and as spreadsheets of other languages save TRUE and FALSE.
_TRUE = "true yes y 1 ja wahr vrai verdadero verdadeiro vero waar sant sann sand tosi prawda pravda igaz doğru истина"
_FALSE = (
    "false no n 0 nein falsch faux falso onwaar falskt usann falsk epätosi fałsz nepravda hamis yanliş ложь"
)
TRUTH = dict.fromkeys(_TRUE.split(), True) | dict.fromkeys(_FALSE.split(), False)
NUMBER_COLUMNS = (
    "severity",
    "thickness_mm",
    "kvp",
    "ctdivol_mgy",
    "exposure_mas",
    "pixel_mm",
    "step_mm",
    *_MEASURED,
)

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
    'Mean density, HU: right upper'
    """
    if block == "cnn":
        *_, channel, thirds = name.split("_")
        return (
            f"Channel {int(channel)} of the encoder, pooled over thirds {', '.join(thirds)} of its box "
            "(0 to 2: front to back, right to left, foot to head)"
        )
    if block == "density" and (meaning := density_meaning(name)):
        return meaning
    if match := re.fullmatch(rf"(?:(\w+)_)?([^_]+)_({'|'.join(_FAMILIES)})_(\w+)", name):
        part, image, family, feature = match.groups()
        place = f": {part.replace('_', ' ')}" if part else ""
        return f"PyRadiomics's {_FAMILIES[family]} feature {feature}, on the {image} image{place}"
    return f"The {block} measure {name.replace('_', ' ')}"

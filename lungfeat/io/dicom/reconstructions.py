"""Reconstructions that look like CT but do not hold its true Hounsfield units (DICOM PS3.3, C.8.2.1.1.1)."""

import re

from lungfeat.io.dicom.frames import Tags

_OTHER_UNITS = {"MGML", "PCT", "Z_EFF", "ED", "EDW", "OD"}  # values of RescaleType
_OTHER_QUANTITIES = {"EFF_ATOMIC_NUM", "ELECTRON_DENSITY", "MAT_FRACTIONAL", "MAT_VALUE_BASED"}
_MODIFIED_TYPES = {"MAT_SPECIFIC", "MAT_REMOVED", "MAT_MODIFIED", "VNC"}
_MODIFIED_WORDS = re.compile(
    r"\b(vnc|vue|vnca|pbv|z ?eff\w*|virtual (non|un)\w*|direct ?density|electron density"
    r"|iodine (map|density|overlay|(no )?water)|water iodine)\b"
)
_DENSITY_KERNEL = re.compile(r"s[dm]\d\d")  # Siemens's DirectDensity


def has_other_units(tags: Tags) -> bool:
    """Whether the values are a concentration, an atomic number or the like."""
    return tags.rescale_type in _OTHER_UNITS or not _OTHER_QUANTITIES.isdisjoint(tags.image_type)


def is_modified(tags: Tags) -> bool:
    """Whether the values are on the Hounsfield scale but altered, as in a virtual non-contrast image."""
    return bool(
        tags.rescale_type == "HU_MOD"
        or not _MODIFIED_TYPES.isdisjoint(tags.image_type)
        or _DENSITY_KERNEL.match(tags.kernel.lower())
        or _MODIFIED_WORDS.search(re.sub(r"[\W_]+", " ", tags.description.lower()))
    )

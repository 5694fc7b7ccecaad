"""All that is kept of one case, as one small zip file whose checksums reveal damage."""

import hashlib
import json
import logging
import zipfile
import zlib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lungfeat.atomic import atomic_file
from lungfeat.cohort.recipe import Recipe, digest
from lungfeat.scan import Scan

logger = logging.getLogger(__name__)

ARRAYS = ("cnn", "preview", "repeats")


def voxel_key(scan: Scan) -> str:
    """Equal for two readings of one scan, whatever its files. Noise makes a sample of its voxels tell it apart."""
    sample = np.ascontiguousarray(scan.hu[:, ::7, ::7]).round().astype("<i2")
    return hashlib.sha256(str(scan.hu.shape).encode() + sample.tobytes()).hexdigest()[:16]


@dataclass
class Record:
    case_id: str
    error: str = ""  # why the last attempt failed; what earlier ones made is kept
    fingerprint: str = ""  # of the scan's files, and the user's mask's
    own_mask: bool = False  # whether the user gave a mask
    voxels: str = ""  # see `voxel_key`; format 1 has none
    segmenter: str = ""  # its hash, if the mask needed it
    label: int | None = None  # the parameter file's, if the mask needed it
    mask_key: str = ""
    mask_source: str = ""  # "network", "user" or "edited"
    mask_scheme: str = ""
    mask_sha256: str = ""  # of the file in the run folder
    replaced_sha256: str = ""  # of the mask of ours that this one is about to replace
    labels: str = ""  # a digest of the mask in use
    unedited_labels: str = ""
    facts: dict[str, Any] = field(default_factory=dict)  # further columns of cases.csv
    findings: list[dict[str, Any]] = field(default_factory=list)  # the flags, with their values and places
    keys: dict[str, str] = field(default_factory=dict)  # by block: what its features were made from
    radiomics: dict[str, float] = field(default_factory=dict)
    density: dict[str, float] = field(default_factory=dict)
    cnn: bytes = b""  # little-endian float32
    preview: bytes = b""
    repeats: bytes = b""  # the features under perturbation: see cohort/repeats.py

    @classmethod
    def read(cls, path: Path) -> "Record | None":
        """None where the file is missing or damaged, so that the case is made again."""
        try:
            with zipfile.ZipFile(path) as archive:
                held = ARRAYS if "repeats" in archive.namelist() else ARRAYS[:2]
                fields = json.loads(archive.read("case.json")) | {name: archive.read(name) for name in held}
            return cls(**fields)
        except FileNotFoundError:
            return None
        except (zipfile.BadZipFile, zlib.error, EOFError, KeyError, ValueError, RuntimeError, OSError):
            logger.debug("%s is damaged", path, exc_info=True)
            return None

    def write(self, path: Path) -> None:
        text = json.dumps({name: value for name, value in vars(self).items() if name not in ARRAYS})
        with atomic_file(path) as scratch, zipfile.ZipFile(scratch, "w") as archive:
            archive.writestr(zipfile.ZipInfo("case.json"), text, zipfile.ZIP_DEFLATED)
            for name in ARRAYS:
                archive.writestr(zipfile.ZipInfo(name), getattr(self, name))

    def has_mask(self, recipe: Recipe) -> bool:
        """Whether the recipe's segmenter and label would give this record's mask."""
        sha256 = recipe.segmenter["sha256"]
        if self.own_mask:
            return self.segmenter in ("", sha256) and self.label in (None, recipe.label or 1)
        return self.mask_key == digest(self.fingerprint, None, sha256)

    @property
    def is_misread_edit(self) -> bool:
        """Format 1 took an edit that has a single label for one lung."""
        is_one_sided = 0 in (self.density.get("left_volume_ml"), self.density.get("right_volume_ml"))
        return is_one_sided and self.mask_source == "edited" and not self.voxels

    def has(self, block: str, recipe: Recipe) -> bool:
        """Whether the block was made with the recipe's settings, from this record's scan and mask."""
        return self.has_mask(recipe) and self.keys.get(block) == recipe.block_key(
            block, self.fingerprint, self.labels
        )

    @property
    def lacks_measures(self) -> bool:
        """Whether its density block was made when there were only seven measures."""
        return bool(self.density) and not any(name.endswith("_sd_hu") for name in self.density)

    def has_repeats(self, block: str) -> bool:
        return block in self.keys and self.keys.get(f"{block} repeats") == self.keys[block]

    def values(self, block: str, names: list[str]) -> NDArray:
        if block == "cnn":
            return np.frombuffer(self.cnn, "<f4")
        features = getattr(self, block)
        return np.array([features.get(name, np.nan) for name in names])

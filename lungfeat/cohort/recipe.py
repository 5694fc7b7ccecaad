"""The settings that features were made with. Run folders and models both store one."""

import hashlib
import json
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from lungfeat.atomic import atomic_file
from lungfeat.errors import LungfeatError, WeightsError
from lungfeat.features.encoder.identity import UNTRAINED
from lungfeat.segmenter.models import describe_segmenter

if TYPE_CHECKING:
    from lungfeat.cohort.case import Case

FORMAT_VERSION = 2
BLOCKS = ("radiomics", "cnn", "density")
NOT_COMPARED = ("name", "file")  # where weights were found says nothing about them


def digest(*parts: Any) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()


@dataclass(frozen=True)
class Recipe:
    segmenter: dict[str, str]  # name and sha256
    roi: tuple[str, ...]  # as the user gave them; none for the lungs
    blocks: dict[str, dict[str, Any]]  # each block's settings
    label: int | None = None  # the parameter file's, for masks that are not of lungs
    channel: int | None = None  # its label_channel
    regions: tuple[str, ...] = ()  # the parts of the lungs that get radiomics too
    match_kernel: bool = False

    @classmethod
    def read(cls, path: Path) -> "Recipe":
        try:
            stored = json.loads(path.read_bytes())
            if stored["format_version"] > FORMAT_VERSION:
                raise LungfeatError(f"{path} was written by a newer lungfeat. Upgrade lungfeat to use it.")
            roi = stored["settings"]["roi"] or ()  # format 1 has at most one, as text
            roi, regions = (
                (roi,) if isinstance(roi, str) else tuple(roi),
                stored["settings"].get("regions", ()),
            )
            return cls(**stored["settings"] | {"roi": roi, "regions": tuple(regions)})
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise LungfeatError(
                f"{path} is missing, damaged or not lungfeat's ({type(error).__name__}). Restore it from a copy."
            ) from error

    def write(self, path: Path, **provenance: Any) -> None:
        settings = asdict(self) | {"roi": self.roi or None}
        stored = {"format_version": FORMAT_VERSION, "settings": settings, **provenance}
        with atomic_file(path) as scratch:
            scratch.write_text(json.dumps(stored, indent=2) + "\n")

    @property
    def untrained_encoder(self) -> bool:
        return self.blocks.get("cnn", {}).get("sha256") == UNTRAINED

    @property
    def weights(self) -> Path:
        """Where a run folder or a model keeps its copy of the segmenter."""
        return Path("weights", self.segmenter["sha256"][:12])

    def segmenter_in(self, folder: Path) -> Path | None:
        """That copy's file, if it is there and whole."""
        for file in (folder / self.weights).glob("segmenter.*"):
            with suppress(WeightsError):
                if describe_segmenter(file)[1] == self.segmenter["sha256"]:
                    return file
        return None

    def only(self, blocks: Iterable[str]) -> "Recipe":
        return replace(self, blocks={block: self.blocks[block] for block in blocks if block in self.blocks})

    def over(self, earlier: "Recipe | None") -> "Recipe":
        """This recipe, with the blocks of an earlier one that it does not ask for."""
        return replace(self, blocks=(earlier.blocks if earlier else {}) | self.blocks).only(BLOCKS)

    def mask_key(self, fingerprint: str, case: "Case") -> str:
        """Changes whenever a case's mask would."""
        channel = [] if case.channel is None else [case.channel]
        return digest(
            fingerprint, case.roi, self.segmenter["sha256"] if case.needs_segmenter else None, *channel
        )

    def block_key(self, block: str, fingerprint: str, labels: str) -> str:
        """Changes whenever a case's features in one block would."""
        shared = {"match_kernel": self.match_kernel, "regions": block == "radiomics" and self.regions}
        in_use = {name: value for name, value in shared.items() if value}
        return digest(fingerprint, labels, _compared(self.blocks[block]) | in_use)

    def differences(self, other: "Recipe") -> list[str]:
        """What keeps `other`'s features from being comparable with those of this recipe's blocks."""
        pairs: dict[str, tuple[Any, Any]] = {
            "the segmenter's weights": (self.segmenter["sha256"], other.segmenter["sha256"]),
            "--match-kernel": (self.match_kernel, other.match_kernel),
        }
        rois = " and ".join(", ".join(each.roi) or "the lungs" for each in (self, other))
        found = [] if set(self.roi) == set(other.roi) else [f"--roi ({rois})"]
        for block, settings in self.blocks.items():
            if block not in other.blocks:
                found.append(f"the block {block}, which is missing")
                continue
            # Both radiomics engines give the same values, and thresholds only add columns.
            for key in _compared(settings).keys() - {"engine", "laa"}:
                label = {"sha256": "the encoder's weights", "params": "the radiomics parameters"}.get(key)
                pairs[label or f"the encoder's {key}"] = (settings[key], other.blocks[block].get(key))
        return found + sorted(what for what, (one, two) in pairs.items() if digest(one) != digest(two))


def _compared(settings: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in settings.items() if key not in NOT_COMPARED}

"""The settings that features were made with. Run folders and models both store one."""

import hashlib
import json
import os
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from lungfeat.atomic import atomic_file
from lungfeat.errors import LungfeatError, WeightsError
from lungfeat.features.encoder.identity import NOISE, UNTRAINED, describe_encoder, parse_box
from lungfeat.segmenter.models import describe_segmenter

FORMAT_VERSION = 1
BLOCKS = ("radiomics", "cnn", "density")
NOT_COMPARED = ("name", "file")  # where weights were found says nothing about them


def digest(*parts: Any) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()


def parse_blocks(features: str | Iterable[str]) -> tuple[str, ...]:
    names = {
        name.strip().lower() for name in (features.split(",") if isinstance(features, str) else features)
    }
    if not names or not names <= set(BLOCKS):
        raise LungfeatError(f"--features is {features!r}, but must be one or more of {','.join(BLOCKS)}.")
    return tuple(block for block in BLOCKS if block in names)


def encoder_settings(encoder: str | os.PathLike[str], box: str | Sequence[int]) -> dict[str, Any]:
    name, sha256 = describe_encoder(encoder)
    file = name if encoder == name and not Path(name).is_file() else str(Path(encoder).absolute())
    return {"name": name, "file": file, "sha256": sha256, "box": list(parse_box(box)), "noise": NOISE}


@dataclass(frozen=True)
class Recipe:
    segmenter: dict[str, str]  # name and sha256
    roi: str | None
    blocks: dict[str, dict[str, Any]]  # each block's settings

    @classmethod
    def read(cls, path: Path) -> "Recipe":
        try:
            stored = json.loads(path.read_bytes())
            if stored["format_version"] > FORMAT_VERSION:
                raise LungfeatError(f"{path} was written by a newer lungfeat. Upgrade lungfeat to use it.")
            return cls(**stored["settings"])
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise LungfeatError(
                f"{path} is missing, damaged or not lungfeat's ({type(error).__name__}). Restore it from a copy."
            ) from error

    def write(self, path: Path, **provenance: Any) -> None:
        stored = {"format_version": FORMAT_VERSION, "settings": asdict(self), **provenance}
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

    def mask_key(self, fingerprint: str, own_mask: bool) -> str:
        """Changes whenever a case's mask would."""
        return digest(fingerprint, self.roi, None if own_mask else self.segmenter["sha256"])

    def block_key(self, block: str, fingerprint: str, labels: str) -> str:
        """Changes whenever a case's features in one block would."""
        return digest(fingerprint, labels, _compared(self.blocks[block]))

    def differences(self, other: "Recipe") -> list[str]:
        """What keeps `other`'s features from being comparable with those of this recipe's blocks."""
        pairs: dict[str, tuple[Any, Any]] = {
            "the segmenter's weights": (self.segmenter["sha256"], other.segmenter["sha256"])
        }
        found = [] if self.roi == other.roi else [f"--roi ({self.roi} and {other.roi})"]
        for block, settings in self.blocks.items():
            if block not in other.blocks:
                found.append(f"the block {block}, which is missing")
                continue
            # Both radiomics engines give the same values.
            for key in _compared(settings).keys() - {"engine"}:
                label = {"sha256": "the encoder's weights", "params": "the radiomics parameters"}.get(key)
                pairs[label or f"the encoder's {key}"] = (settings[key], other.blocks[block].get(key))
        return found + sorted(what for what, (one, two) in pairs.items() if digest(one) != digest(two))


def _compared(settings: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in settings.items() if key not in NOT_COMPARED}

"""MONAI transforms that segment the lungs and measure them.

Put them after loading and before any scaling of intensities: they need Hounsfield units. Any axis order will do.
"""

import os
from collections.abc import Hashable, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

from monai.data import MetaTensor
from monai.transforms import MapTransform, Transform

from lungfeat.errors import LungfeatError
from lungfeat.features.density import density_features
from lungfeat.features.encoder.identity import PAPER_BOX, UNTRAINED, feature_names
from lungfeat.features.encoder.inference import load_encoder
from lungfeat.features.radiomics.engine import radiomics_features
from lungfeat.features.radiomics.settings import RadiomicsSettings
from lungfeat.io.objects import MaskLike, ScanLike, as_scan, scan_and_mask, to_metatensor
from lungfeat.segmenter.models import load_segmenter

if TYPE_CHECKING:
    from lungfeat.features.encoder.inference import Encoder

__all__ = ["LungFeatures", "LungFeaturesd", "SegmentLungs", "SegmentLungsd"]

_BLOCKS = ("radiomics", "density", "cnn")


class SegmentLungs(Transform):
    """A scan's lung mask, as a `MetaTensor` of the scan's own shape and affine.

    Parameters
    ----------
    segmenter
        "resunet" (the default), one of lungmask's models by name, or a weights file.
    device
        "auto", "cpu", "cuda" or "cuda:N".

    Examples
    --------
    >>> import lungfeat
    >>> image = lungfeat.to_metatensor(lungfeat.chest_phantom((12, 64, 64))[0])
    >>> SegmentLungs(device="cpu")(image).unique().tolist()
    [0, 1, 2]
    """

    def __init__(self, segmenter: str | os.PathLike[str] | None = None, device: str = "auto") -> None:
        self.segmenter, self.device = load_segmenter(segmenter), device

    def __call__(self, data: ScanLike) -> MetaTensor:
        scan = as_scan(data)
        mask = to_metatensor(self.segmenter.segment(scan, self.device).mask, scan)
        if not isinstance(data, MetaTensor):
            return mask
        # With the image's history, MONAI's Invert can take the mask back to the grid of the file.
        return MetaTensor(mask.as_tensor().reshape(data.shape).to(data.device)).copy_meta_from(data)


class SegmentLungsd(MapTransform):
    """`SegmentLungs` for dictionaries: adds the mask of the scan at `image_key` under `mask_key`."""

    def __init__(
        self,
        image_key: Hashable = "image",
        mask_key: Hashable = "mask",
        segmenter: str | os.PathLike[str] | None = None,
        device: str = "auto",
    ) -> None:
        super().__init__([image_key])
        self.mask_key, self.segment = mask_key, SegmentLungs(segmenter, device)

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        return _with_entry(data, self.mask_key, self.segment(data[self.keys[0]]))


class LungFeatures(Transform):
    """The features of a pair `(scan, mask)`, as a dictionary under the names that a run gives them.

    Parameters
    ----------
    features
        Any of "radiomics", "density" and "cnn".
    params
        A PyRadiomics parameter file, or its contents.
    encoder, encoder_box, device
        For "cnn", as `load_encoder` takes them.

    Examples
    --------
    >>> import lungfeat
    >>> scan, mask = lungfeat.chest_phantom((12, 32, 32))
    >>> pair = lungfeat.to_metatensor(scan), lungfeat.to_metatensor(mask, scan)
    >>> "left_laa950_pct" in LungFeatures("density")(pair)
    True
    """

    def __init__(
        self,
        features: str | Sequence[str] = ("radiomics", "density"),
        params: str | os.PathLike[str] | Mapping[str, Any] | None = None,
        encoder: str | os.PathLike[str] = "med3d",
        encoder_box: str | Sequence[int] = PAPER_BOX,
        device: str = "auto",
    ) -> None:
        self.blocks = tuple(map(str.strip, features.split(",") if isinstance(features, str) else features))
        if not self.blocks or not set(self.blocks) <= set(_BLOCKS):
            raise LungfeatError(f"`features` is {features!r}, but must be some of: {', '.join(_BLOCKS)}.")
        self.settings = RadiomicsSettings.load(params)
        self.encoder, self.encoder_box, self.device = encoder, encoder_box, device

    def __call__(self, data: tuple[ScanLike, MaskLike]) -> dict[str, float]:
        if not isinstance(data, tuple | list) or len(data) != 2:
            raise LungfeatError("LungFeatures takes a pair (scan, mask). In a Compose, use LungFeaturesd.")
        scan, mask = scan_and_mask(*data, parts="density" in self.blocks)
        found: dict[str, float] = {}
        if "radiomics" in self.blocks:
            found |= radiomics_features(scan, mask, self.settings)
        if "density" in self.blocks:
            found |= density_features(scan, mask)
        if "cnn" in self.blocks:
            values = self._network.features(scan, mask).tolist()
            found |= zip(feature_names(self.encoder == UNTRAINED), values, strict=True)
        return found

    @cached_property
    def _network(self) -> "Encoder":
        """Loaded at the first call, and so in a data loader's own process."""
        return load_encoder(self.encoder, self.encoder_box, self.device)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_network"}


class LungFeaturesd(MapTransform):
    """`LungFeatures` for dictionaries: adds the features of a scan and its mask under `features_key`."""

    def __init__(
        self,
        image_key: Hashable = "image",
        mask_key: Hashable = "mask",
        features_key: Hashable = "features",
        features: str | Sequence[str] = ("radiomics", "density"),
        params: str | os.PathLike[str] | Mapping[str, Any] | None = None,
        encoder: str | os.PathLike[str] = "med3d",
        encoder_box: str | Sequence[int] = PAPER_BOX,
        device: str = "auto",
    ) -> None:
        super().__init__([image_key, mask_key])
        self.features_key = features_key
        self.measure = LungFeatures(features, params, encoder, encoder_box, device)

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        image_key, mask_key = self.keys
        return _with_entry(data, self.features_key, self.measure((data[image_key], data[mask_key])))


def _with_entry(data: Mapping[Hashable, Any], key: Hashable, value: Any) -> dict[Hashable, Any]:
    if key in data:
        raise LungfeatError(
            f"The data has an entry {key!r} already. Give the transform another key to write."
        )
    return {**data, key: value}

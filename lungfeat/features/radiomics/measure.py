"""The features of some regions of one image. Each filter runs once for them all."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache, partial
from typing import TYPE_CHECKING

from threadpoolctl import ThreadpoolController

from lungfeat.features.radiomics.backend import Array, Backend, NumbaBackend
from lungfeat.features.radiomics.counts import Bins, TextureCounts
from lungfeat.features.radiomics.distant import with_distant_neighbours
from lungfeat.features.radiomics.firstorder import find_bins, first_order_features
from lungfeat.features.radiomics.images import image_values
from lungfeat.features.radiomics.laplacian import typical_level
from lungfeat.features.radiomics.preprocess import PreparedRegion
from lungfeat.features.radiomics.region import FramedRegion
from lungfeat.features.radiomics.settings import ImageSettings, RadiomicsSettings
from lungfeat.features.radiomics.shape import shape_features
from lungfeat.features.radiomics.textures import TEXTURES, texture_features

if TYPE_CHECKING:
    from lungfeat.device import Turn

MAX_THREADS = 5  # each holds one filtered image
VOXELS_PER_THREAD = 20_000  # below this, threads only wait for each other

Features = dict[str, float]


@dataclass(frozen=True)
class Tally:
    """All that the formulas need of one filtered image in one region."""

    first_order: Features
    bins: Bins
    counts: TextureCounts | None  # where no texture is asked for


class ImageMeasurement:
    """`parts` share their image. The work on voxels comes first, on either device, and the formulas follow."""

    def __init__(self, parts: Sequence[PreparedRegion], settings: RadiomicsSettings) -> None:
        self.parts, self.settings = parts, settings
        self.image, self.spacing_zyx_mm = parts[0].image, parts[0].spacing_zyx_mm
        self.whole = FramedRegion.union([part.region for part in parts])
        self.wanted = {family: names for family, names in settings.features.items() if family != "shape"}
        self.images = list(settings.images()) if self.wanted else []

    def features(self, threads: int, turn: "Turn | None") -> list[Features]:
        """Those of each part."""
        if turn:
            tallies: Callable[[ImageSettings], list[Tally]] = self._tally_on_gpu(turn).__getitem__
        else:
            tallies = partial(self._tally, NumbaBackend(self.image, self.whole))
        tasks: list[Callable[[], list[Features]]] = [
            partial(self._image_features, image, tallies) for image in self.images
        ]
        if "shape" in self.settings.features:
            tasks.insert(0, self._shapes)
        threads = min(threads, MAX_THREADS, 1 + self.whole.size // VOXELS_PER_THREAD)
        # The formulas' matrices are too small for threads, which would also change their last digits.
        with _libraries().limit(limits=1, user_api="blas"), ThreadPoolExecutor(threads) as pool:
            # The slow LoG images come last by default, so starting from the end keeps all threads busy.
            done = list((pool.map if threads > 1 else map)(lambda task: task(), tasks[::-1]))[::-1]
        return [
            {name: float(value) for of_task in of_part for name, value in of_task.items()}
            for of_part in zip(*done, strict=True)
        ]

    def _tally_on_gpu(self, turn: "Turn") -> dict[ImageSettings, list[Tally]]:
        from lungfeat.features.radiomics.gpu.backend import TritonBackend
        from lungfeat.features.radiomics.gpu.launch import upload

        if not self.settings.neighbourhood.is_adjacent:
            raise NotImplementedError("its kernels count neighbours at distance 1 only")
        # What the host can work out beforehand must not hold up the card.
        level = typical_level(self.image, self.whole)
        for part in self.parts:
            _ = part.region.starts_among(self.whole), part.counted.starts, part.counted.size  # all are cached
        with turn() as hu:
            image = hu if self.parts[0].is_scan else upload(self.image, hu.device)
            backend = TritonBackend(image, self.whole, level)
            return {image: self._tally(backend, image) for image in self.images}

    def _tally(self, backend: Backend, image: ImageSettings) -> list[Tally]:
        values = image_values(backend, image, self.spacing_zyx_mm)
        return [self._tally_part(backend, image, values, part) for part in self.parts]

    def _tally_part(
        self, backend: Backend, image: ImageSettings, values: Array, part: PreparedRegion
    ) -> Tally:
        if part.region.size < self.whole.size:
            values = backend.select(values, part.region)
        ordered = backend.sort(values)
        bins = find_bins(backend, ordered, image)
        first_order = first_order_features(backend, ordered, bins, image.shift, self.spacing_zyx_mm.prod())
        del ordered
        if self.wanted.keys().isdisjoint(TEXTURES):
            return Tally(first_order, bins, None)
        counts, near = backend.count(values, bins, part.counted), self.settings.neighbourhood
        if not near.is_adjacent:
            steps = near.steps[near.allows(near.steps)]
            counts = with_distant_neighbours(counts, values, part.region, bins, steps)
        return Tally(first_order, bins, counts)

    def _image_features(
        self, image: ImageSettings, tallies: Callable[[ImageSettings], list[Tally]]
    ) -> list[Features]:
        return [
            self._features(image, tally, part) for tally, part in zip(tallies(image), self.parts, strict=True)
        ]

    def _features(self, image: ImageSettings, tally: Tally, part: PreparedRegion) -> Features:
        found = {"firstorder": tally.first_order}
        if tally.counts:
            for family in self.wanted.keys() & TEXTURES:
                found[family] = texture_features(
                    family, tally.counts, tally.bins, part, self.settings.neighbourhood
                )
        return {
            f"{image.name}_{family}_{name}": found[family][name]
            for family, names in self.wanted.items()
            for name in names
        }

    def _shapes(self) -> list[Features]:
        shapes = [shape_features(part.outline, self.spacing_zyx_mm) for part in self.parts]
        return [
            {f"original_shape_{name}": one[name] for name in self.settings.features["shape"]}
            for one in shapes
        ]


@cache
def _libraries() -> ThreadpoolController:
    return ThreadpoolController()

"""An image and a region on a GPU. Sorting and searching are torch's, and the rest is in Triton."""

from collections.abc import Sequence
from functools import partial
from types import ModuleType

import numpy as np
import torch
import triton.language as tl
from numpy.typing import NDArray
from torch import Tensor

from lungfeat.features.radiomics import laplacian
from lungfeat.features.radiomics.backend import round_up
from lungfeat.features.radiomics.counts import Bins, TextureCounts
from lungfeat.features.radiomics.gpu.counting import count_textures
from lungfeat.features.radiomics.gpu.filters import convolve, convolve_at, recurse
from lungfeat.features.radiomics.gpu.launch import kernel, lanes_for, launch, my_items, upload
from lungfeat.features.radiomics.laplacian import Axis
from lungfeat.features.radiomics.region import FramedRegion
from lungfeat.features.radiomics.wavelet import band_taps, wrapped_indices


class TritonBackend:
    """`level` is `laplacian.typical_level`, which the host works out before it takes its turn."""

    library: ModuleType = torch

    def __init__(self, image: Tensor, region: FramedRegion, level: float) -> None:
        self.image, self.region, self.level = image, region, level
        self._upload = partial(upload, device=image.device)
        self._places: dict[FramedRegion, Tensor] = {}
        self._selections: dict[FramedRegion, Tensor] = {}
        self._passes: dict[tuple[str, str], Tensor] = {}  # the latest wavelet band's, by its letters so far

    def values(self, image: Tensor, corner: Sequence[int]) -> Tensor:
        z, y, x = corner
        return self._at_region(image[z:, y:, x:], (1.0,), image.dtype)

    def wavelet(self, wavelet: str, band: str) -> Tensor:
        """Bands that start with the same letters share their passes along x and y."""
        along_z, along_y, along_x = band_taps(wavelet, band)
        x, xy = (wavelet, band[:1]), (wavelet, band[:2])
        self._passes = {key: volume for key, volume in self._passes.items() if key in (x, xy)}
        if x not in self._passes:
            self._passes[x] = convolve(self._wrapped(len(along_x)), self._upload(np.array(along_x)), 2)
        if xy not in self._passes:
            self._passes[xy] = convolve(self._passes[x], self._upload(np.array(along_y)), 1)
        return self._at_region(self._passes[xy], along_z, torch.float64)

    def laplacian(self, spacing_zyx_mm: NDArray, sigma_mm: float) -> Tensor:
        """The CPU's passes, rounded to float32 in the same places."""
        self._passes.clear()
        axes = z, y, x = laplacian.laplacian_axes(self.image.shape, self.region, spacing_zyx_mm, sigma_mm)
        if laplacian.is_small(self.region):
            values = partial(self.values, corner=(0, 0, 0))
            return laplacian.in_itk_order(self.image, axes, self._one_pass, values, torch)
        (sz, dz), (sy, dy), (sx, dx) = self._upload(laplacian.seven_pass_weights(axes))
        block = self.image[z.read, y.read, x.read]
        columns = recurse(block, 1, sy, y.keep)
        smooth = recurse(columns, 2, sx, x.keep).sub_(self.level).float()
        curved = recurse(columns, 2, dx, x.keep)
        del columns
        curved = recurse(recurse(block, 1, dy, y.keep), 2, sx, x.keep, onto=curved).float()
        # y now runs fastest in memory, so it comes last, where neighbouring lanes lie.
        total = recurse(curved.transpose(1, 2), 0, sz, z.keep)
        total = recurse(smooth.transpose(1, 2), 0, dz, z.keep, onto=total)
        return self._at_region(total.transpose(1, 2), (1.0,), torch.float32)

    def select(self, values: Tensor, part: FramedRegion) -> Tensor:
        if part not in self._selections:
            self._selections[part] = self._indices(part.starts_among(self.region), part)
        return values.index_select(0, self._selections[part])

    def sort(self, values: Tensor) -> Tensor:
        return values.sort().values

    def pick(self, values: Tensor, indices: NDArray) -> NDArray[np.float64]:
        return values[self._upload(indices)].cpu().numpy().astype(np.float64)

    def count_below(self, ordered: Tensor, limits: NDArray) -> NDArray[np.int64]:
        return torch.searchsorted(ordered, self._upload(round_up(limits, ordered.itemsize))).cpu().numpy()

    def central_sums(self, values: Tensor) -> tuple[float, ...]:
        mean = values.mean(dtype=torch.float64)
        sums = mean.new_empty(4, -(-len(values) // lanes_for(len(values))))
        launch(_central_sums, len(values), sums, values, mean)
        return tuple(torch.cat([mean[None], sums.sum(1)]).tolist())

    def count(self, values: Tensor, bins: Bins, region: FramedRegion) -> TextureCounts:
        return count_textures(values, self._places_of(region), region, bins)

    def _at_region(self, volume: Tensor, taps: tuple[float, ...], dtype: torch.dtype) -> Tensor:
        places, frame = self._places_of(self.region), self.region.framed.shape
        return convolve_at(volume, self._upload(np.array(taps)), places, frame, dtype)

    def _wrapped(self, taps: int) -> Tensor:
        z, y, x = (
            self._upload(wrapped_indices(side, length, taps))
            for side, length in zip(self.region.box, self.image.shape, strict=True)
        )
        return self.image.index_select(0, z).index_select(1, y).index_select(2, x)

    def _one_pass(self, block: Tensor, axis: Axis, curved: bool) -> Tensor:
        return recurse(block, axis.number, self._upload(axis.recursions[int(curved)]), axis.keep).float()

    def _places_of(self, region: FramedRegion) -> Tensor:
        if region not in self._places:
            self._places[region] = self._indices(region.starts, region)
        return self._places[region]

    def _indices(self, starts: NDArray, region: FramedRegion) -> Tensor:
        """An index for each of the region's voxels, from one for the start of each stretch."""
        lengths = region.stretches[:, 3]
        shifts = self._upload((starts - np.cumsum(lengths) + lengths).astype(np.int32))
        shifts = shifts.repeat_interleave(self._upload(lengths), output_size=region.size)
        return shifts.add_(torch.arange(region.size, dtype=torch.int32, device=shifts.device))


@kernel
def _central_sums(
    sums: tl.tensor, values: tl.tensor, mean: tl.tensor, count: int, LANES: tl.constexpr
) -> None:
    """Each block writes its own sums. Added atomically, floats would round differently from run to run."""
    item, live = my_items(count, LANES)
    deviation = tl.where(live, tl.load(values + item).to(tl.float64) - tl.load(mean), 0)
    square, own, blocks = deviation * deviation, sums + tl.program_id(0), tl.num_programs(0)
    tl.store(own, tl.sum(tl.abs(deviation)))
    tl.store(own + blocks, tl.sum(square))
    tl.store(own + 2 * blocks, tl.sum(square * deviation))
    tl.store(own + 3 * blocks, tl.sum(square * square))

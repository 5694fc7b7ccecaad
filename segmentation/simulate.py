"""Harder versions of a labelled scan, for evaluation.

They are made in 3-D at the scan's resolution, and share no code with the training augmentation.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from lungfeat.scan import AIR_HU, LEFT, RIGHT, Scan, bounding_box


@dataclass(frozen=True)
class Labelled:
    """`scored` is false where the labels say nothing, as inside a tumour."""

    hu: NDArray[np.float32]
    labels: NDArray[np.uint8]
    scored: NDArray[np.bool_]
    spacing_mm: tuple[float, float, float]

    @property
    def scan(self) -> Scan:
        return Scan.from_array(np.maximum(self.hu, AIR_HU), self.spacing_mm)

    def mapped(self, change: Callable[[NDArray], NDArray]) -> "Labelled":
        return replace(self, hu=change(self.hu), labels=change(self.labels), scored=change(self.scored))


def darkened(case: Labelled, rng: np.random.Generator) -> Labelled:
    """The lungs shifted as a whole to a median of -950 HU."""
    lungs = case.labels > 0
    return replace(case, hu=np.where(lungs, case.hu - (np.median(case.hu[lungs]) + 950), case.hu))


def emphysema(case: Labelled, rng: np.random.Generator) -> Labelled:
    """Half of the parenchyma is replaced by holes of about a centimetre."""
    holes = (case.labels > 0) & (case.hu < -600) & (_clouds(case, rng, 8) > 0)
    return _filled(case, holes, rng, -990, 15)


def bullae(case: Labelled, rng: np.random.Generator) -> Labelled:
    """Six balls of air, 4 to 8 cm wide, at the pleura."""
    return _filled(case, _balls(case, rng, count=6, radii_mm=(20, 40)), rng, -1000, 10)


def fibrosis(case: Labelled, rng: np.random.Generator) -> Labelled:
    """A honeycomb in the outer 15 mm of the lower half of both lungs."""
    rind = _rind(case, 15)
    along_z = bounding_box(case.labels)[0]
    rind[(along_z.start + along_z.stop) // 2 :] = False
    walls = np.abs(_clouds(case, rng, 4)) < 0.35
    return _filled(_filled(case, rind, rng, -750, 60), rind & walls, rng, -100, 60)


def consolidation(case: Labelled, rng: np.random.Generator) -> Labelled:
    """Four balls of soft tissue, 4 to 7 cm wide, at the pleura."""
    return _filled(case, _balls(case, rng, count=4, radii_mm=(20, 35)), rng, 30, 25)


def effusion(case: Labelled, rng: np.random.Generator) -> Labelled:
    """Fluid, which is not lung, in the back 35 mm of both sides."""
    back = bounding_box(case.labels)[1].stop
    pleural_space = ndimage.maximum_filter(case.labels > 0, (1, 5, 5)) & (case.hu < 0) | (case.labels > 0)
    pleural_space[:, : back - round(35 / case.spacing_mm[1])] = False
    return replace(_filled(case, pleural_space, rng, 10, 20), labels=case.labels * ~pleural_space)


def noise(case: Labelled, rng: np.random.Generator) -> Labelled:
    """White noise of 120 HU, as in a low-dose scan with a sharp kernel."""
    return replace(case, hu=case.hu + 120 * rng.standard_normal(case.hu.shape, np.float32))


def tight_field_of_view(case: Labelled, rng: np.random.Generator) -> Labelled:
    """Cropped to the lungs' own box."""
    _, rows, columns = bounding_box(case.labels)
    return case.mapped(lambda volume: volume[:, rows, columns])


def thick_slices(case: Labelled, rng: np.random.Generator) -> Labelled:
    """Three slices averaged into one, which takes the labels of the middle one."""
    count = len(case.hu) // 3 * 3
    thick = case.mapped(lambda volume: volume[1:count:3])
    hu = case.hu[:count].reshape(-1, 3, *case.hu.shape[1:]).mean(axis=1)
    return replace(thick, hu=hu, spacing_mm=(3 * case.spacing_mm[0], *case.spacing_mm[1:]))


def prone(case: Labelled, rng: np.random.Generator) -> Labelled:
    """Turned over with the header left as it was. The sides follow the header, so they change places."""
    swapped = replace(case, labels=np.array([0, LEFT, RIGHT], np.uint8)[case.labels])
    return swapped.mapped(lambda volume: volume[:, ::-1, ::-1])


SIMULATIONS = (
    darkened,
    emphysema,
    bullae,
    fibrosis,
    consolidation,
    effusion,
    noise,
    tight_field_of_view,
    thick_slices,
    prone,
)


def _filled(
    case: Labelled, where: NDArray, rng: np.random.Generator, mean_hu: float, spread_hu: float
) -> Labelled:
    hu = case.hu.copy()
    hu[where] = rng.normal(mean_hu, spread_hu, np.count_nonzero(where))
    return replace(case, hu=hu)


def _clouds(case: Labelled, rng: np.random.Generator, width_mm: float) -> NDArray[np.float32]:
    field = rng.standard_normal(case.hu.shape, np.float32)
    for _ in range(2):
        field = ndimage.uniform_filter(
            field, np.maximum(1, np.round(width_mm / np.array(case.spacing_mm))).astype(int)
        )
    return field / field.std()


def _rind(case: Labelled, depth_mm: float) -> NDArray[np.bool_]:
    width = 2 * round(depth_mm / case.spacing_mm[1]) + 1
    return (case.labels > 0) & ~ndimage.minimum_filter(case.labels > 0, (1, width, width))


def _balls(case: Labelled, rng: np.random.Generator, count: int, radii_mm: tuple[float, float]) -> NDArray:
    centres = rng.choice(np.argwhere(_rind(case, 5)), count) * case.spacing_mm
    z, y, x = map(np.multiply, np.indices(case.hu.shape, sparse=True), case.spacing_mm)
    inside = np.zeros(case.hu.shape, bool)
    for centre in centres:
        inside |= (y - centre[1]) ** 2 + (x - centre[2]) ** 2 < rng.uniform(*radii_mm) ** 2 - (
            z - centre[0]
        ) ** 2
    return inside & (case.labels > 0)

"""A stack of parallel slices: its grid, what is wrong with it, and its voxels."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from lungfeat.errors import ScanError
from lungfeat.identifiers import short_hash
from lungfeat.io.dicom.headers import Frame, Tags, redact
from lungfeat.io.dicom.pixels import PixelReader
from lungfeat.io.grids import MAX_TILT_DEGREES, DicomGrid, Layout
from lungfeat.io.hounsfield import AERATED_HU, PADDING_HU, enclosed_air
from lungfeat.scan import AIR_HU, Acquisition

SAME_POSITION_MM = 0.02
MAX_FILLED_GAP_MM = 50.0
MIN_SLICES = 3
_LUNG_SAMPLES = 7


@dataclass(eq=False)
class Stack:
    """A series, or one part of a series that holds several."""

    tags: Tags
    frames: list[Frame]  # ascending along the slices' normal, if they have positions
    part: int = 0  # from 1, if the series was split
    damage: str = ""  # what is wrong with other files of the series
    overlaps: bool = False  # whether it was split from an acquisition that overlaps it
    origin: int = 0  # tells apart scans that an anonymiser gave the same UIDs
    shares_uid: bool = False  # with a series of another patient or study

    @property
    def study(self) -> tuple[str, str, int]:
        """Equal for the stacks of one study."""
        return (
            self.tags.patient_id,
            self.tags.study or self.tags.date + self._place,
            self.origin,
        )

    @property
    def _place(self) -> str:
        """Without a study UID, a PatientID or else a folder is what keeps patients apart."""
        return "" if self.tags.patient_id else self.frames[0].file.folder

    @property
    def key(self) -> str:
        """The name by which a manifest asks for this stack."""
        series = self.tags.series or f"{self.tags.number}"
        series += f"@{short_hash(repr(self.study))}" if self.shares_uid else ""
        return f"{series}#{self.part}" if self.part else series

    @property
    def name(self) -> str:
        return "The DICOM series" if self.tags.number is None else f"DICOM series {self.tags.number}"

    @property
    def acquisition(self) -> Acquisition:
        tags = self.tags
        return Acquisition(tags.manufacturer, tags.scanner, tags.kernel, tags.thickness_mm, tags.kvp)

    @property
    def has_geometry(self) -> bool:
        return has_geometry(self.frames[0])

    @property
    def is_axial(self) -> bool:
        return bool(abs(normal_of(self.tags)[2]) >= np.cos(np.radians(MAX_TILT_DEGREES)))

    @cached_property
    def positions(self) -> NDArray[np.float64]:
        return np.array([frame.position for frame in self.frames])

    @cached_property
    def depths_mm(self) -> NDArray[np.float64]:
        """Each slice's place along the normal."""
        return self.positions @ normal_of(self.tags)

    @property
    def coverage_mm(self) -> float:
        return float(np.ptp(self.depths_mm)) + self.step_mm

    @cached_property
    def step_mm(self) -> float:
        """The step between slices: the usual one if they are uneven."""
        steps = np.diff(self.depths_mm)
        if not steps.size:
            return 0.0
        return float(steps.mean() if self.is_even else np.sort(steps)[(len(steps) - 1) // 2])

    @cached_property
    def is_even(self) -> bool:
        depths = self.depths_mm
        if len(depths) == 1:
            return True
        step = np.ptp(depths) / (len(depths) - 1)
        off = np.abs(depths - depths[0] - step * np.arange(len(depths))).max()
        return bool(
            step > SAME_POSITION_MM and off <= min(step / 4, 0.11 + step / 50)
        )  # some round to 0.1 mm

    @cached_property
    def layout(self) -> Layout:
        assert self.tags.orientation is not None and self.tags.pixel_mm is not None
        first, span = self.positions[0], self.positions[-1] - self.positions[0]
        steps = len(self.frames) - 1 if self.is_even else round(np.ptp(self.depths_mm) / self.step_mm)
        affine = np.eye(4)
        affine[:3, 0] = span / steps if self.is_even else span * self.step_mm / np.ptp(self.depths_mm)
        across, down = np.reshape(self.tags.orientation, (2, 3))
        affine[:3, 1] = down / np.linalg.norm(down) * self.tags.pixel_mm[0]
        affine[:3, 2] = across / np.linalg.norm(across) * self.tags.pixel_mm[1]
        affine[:3, 3] = first
        return Layout.of(
            DicomGrid((steps + 1, *self.tags.shape), affine, self.tags.frame_of_reference), self.name
        )

    def problem(self, interpolate_gaps: bool = False) -> str:
        """Why the stack cannot be read, as far as headers show; "" if it can."""
        if problem := self.damage or file_problem(self.frames) or self._spacing_problem(interpolate_gaps):
            return f"{self.name} {problem}"
        try:
            self.layout  # noqa: B018
        except ScanError as error:
            return str(error)
        return ""

    def flags(self) -> tuple[str, ...]:
        found = {
            "interpolated_slices": not self.is_even,
            "split_series": self.overlaps,
            "lossy_compression": any(frame.tags and frame.tags.lossy for frame in self.frames),
        }
        return tuple(flag for flag, applies in found.items() if applies)

    def read(self) -> NDArray[np.float32]:
        """Hounsfield units on the source grid of `layout`."""
        hu = self.layout.allocate(np.float32)
        with PixelReader() as reader:
            if self.is_even:
                for plane, frame in zip(hu, self.frames, strict=True):
                    reader.hounsfield(frame, plane)
                return hu
            for index, plane in enumerate(hu):
                self._interpolate(self.depths_mm[0] + index * self.step_mm, reader, plane)
        return hu

    def lung_ml(self) -> float:
        """A rough volume of the lungs in view, from a few slices."""
        assert self.tags.pixel_mm is not None
        picks = ((np.arange(_LUNG_SAMPLES) + 0.5) * len(self.frames) / _LUNG_SAMPLES).astype(int)
        step = max(min(self.tags.shape) // 128, 1)
        with PixelReader() as reader:
            sample = np.stack([reader.hounsfield(self.frames[pick])[::step, ::step] for pick in picks])
        air = enclosed_air(sample)
        air[air < 0.1 * np.count_nonzero(sample > AERATED_HU, axis=(1, 2))] = 0  # bowel gas, the trachea
        return float(air.mean() * step**2 * np.prod(self.tags.pixel_mm) * self.coverage_mm / 1000)

    def _interpolate(self, depth: float, reader: PixelReader, out: NDArray[np.float32]) -> None:
        nearest = int(np.abs(self.depths_mm - depth).argmin())
        if abs(self.depths_mm[nearest] - depth) <= self.step_mm / 10 or depth > self.depths_mm[-1]:
            reader.hounsfield(self.frames[nearest], out)
            return
        above = int(np.searchsorted(self.depths_mm, depth))
        low, high = (reader.hounsfield(frame) for frame in self.frames[above - 1 : above + 1])
        for plane in (low, high):
            plane[plane <= PADDING_HU] = AIR_HU
        out[...] = low + (high - low) * np.interp(depth, self.depths_mm[above - 1 : above + 1], [0, 1])

    def _spacing_problem(self, interpolate_gaps: bool) -> str:
        if len(self.frames) < MIN_SLICES:
            return (
                f"has only {len(self.frames)} of the {MIN_SLICES} or more slices needed. "
                "Export the whole series."
            )
        steps, z = np.diff(self.depths_mm), self.positions[:, 2]
        if steps.min() <= SAME_POSITION_MM:
            return (
                f"has different slices at one position (z = {z[steps.argmin()]:g} mm), "
                "and nothing in their headers tells the acquisitions apart. "
                "Export each as a series of its own."
            )
        along = (self.depths_mm - self.depths_mm[0]) / np.ptp(self.depths_mm)
        aside = self.positions - self.positions[0] - np.outer(along, self.positions[-1] - self.positions[0])
        if np.abs(aside).max() > max(min(self.tags.pixel_mm or ()) / 2, 0.11):
            return (
                f"has slices up to {np.abs(aside).max():.1f} mm beside the others' axis. "
                "Export the original series."
            )
        if self.is_even or (interpolate_gaps and steps.max() <= MAX_FILLED_GAP_MM):
            return ""
        worst = int(np.abs(steps - self.step_mm).argmax())
        remedy = ", or pass --interpolate-gaps" if steps.max() <= MAX_FILLED_GAP_MM else ""
        return (
            f"has missing slices or uneven steps: a gap of {steps[worst]:.4g} mm between z = {z[worst]:g} "
            f"and {z[worst + 1]:g} mm, where the usual step is {self.step_mm:.4g} mm. "
            f"Export the whole series again{remedy}."
        )


def has_geometry(frame: Frame) -> bool:
    return not _lacking(frame)


def normal_of(tags: Tags) -> NDArray[np.float64]:
    a, b, c, d, e, f = tags.orientation or (1, 0, 0, 0, 1, 0)
    normal = np.array([b * f - c * e, c * d - a * f, a * e - b * d], dtype=np.float64)
    return normal / (np.linalg.norm(normal) or 1)


def file_problem(frames: list[Frame], secrets: tuple[str, ...] = ()) -> str:
    """What is wrong with the first faulty file, worded to follow the series' name."""
    for frame in frames:
        is_cut = frame.tags is None or frame.truncated
        if is_cut or not has_geometry(frame):
            name = redact(frame.file.name, secrets + (frame.tags.secrets if frame.tags else ()))
            if is_cut:
                return f"has a truncated or damaged file, {name}. Copy or export it again."
            return (
                f"has no {_lacking(frame)} in {name}, so its geometry is unknown. "
                "Export it again with that tag."
            )
    return ""


def _lacking(frame: Frame) -> str:
    tags = frame.tags
    if tags is None or frame.position is None:
        return "slice position (ImagePositionPatient)"
    if tags.pixel_mm is None or min(tags.pixel_mm) <= 0:
        return "pixel spacing (PixelSpacing)"
    if tags.orientation is None or not any(tags.orientation[:3]) or not any(tags.orientation[3:]):
        return "orientation (ImageOrientationPatient)"
    return "" if all(tags.shape) else "image size (Rows and Columns)"

"""A stack of parallel slices: its grid, what is wrong with it, and its voxels."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from lungfeat.errors import ScanError
from lungfeat.identifiers import short_hash
from lungfeat.io.dicom.frames import Frame, Tags
from lungfeat.io.dicom.pixels import PixelReader
from lungfeat.io.dicom.reconstructions import has_other_units, is_modified
from lungfeat.io.dicom.spacing import (
    MAX_FILLED_GAP_MM,
    SAME_POSITION_MM,
    are_even,
    are_spaced,
    offset_from_axis_mm,
    step_within_groups,
)
from lungfeat.io.grids import MAX_TILT_DEGREES, DicomGrid, Layout
from lungfeat.io.hounsfield import AERATED_HU, PADDING_HU, enclosed_air
from lungfeat.io.names import named, redact
from lungfeat.scan import AIR_HU, Acquisition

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

    @classmethod
    def of(cls, frames: list[Frame]) -> "Stack":
        """The stack of these sorted slices, with the tags of the middle one."""
        tags = frames[len(frames) // 2].tags
        assert tags is not None
        return cls(tags, frames)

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
        return Acquisition(
            manufacturer=tags.manufacturer,
            scanner=tags.scanner,
            kernel=tags.kernel,
            thickness_mm=tags.thickness_mm,
            kvp=tags.kvp,
            contrast=tags.contrast,
            ctdivol_mgy=_mean([frame.ctdivol_mgy for frame in self.frames]),
            exposure_mas=_mean([frame.exposure_mas for frame in self.frames]),
            position=tags.patient_position,
        )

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
        if self.is_even:
            return float(steps.mean())
        return step_within_groups(self.depths_mm) or float(np.sort(steps)[(len(steps) - 1) // 2])

    @cached_property
    def is_even(self) -> bool:
        return are_even(self.depths_mm)

    @cached_property
    def has_gaps(self) -> bool:
        """Whether slices are missing, or the steps are uneven in any other way than spaced HRCT's."""
        return not self.is_even and step_within_groups(self.depths_mm) is None

    @cached_property
    def is_spaced(self) -> bool:
        return are_spaced(self.depths_mm, self.tags.thickness_mm)

    @cached_property
    def layout(self) -> Layout:
        assert self.tags.orientation is not None and self.tags.pixel_mm is not None
        first, span = self.positions[0], self.positions[-1] - self.positions[0]
        steps = round(np.ptp(self.depths_mm) / self.step_mm) if self.has_gaps else len(self.frames) - 1
        affine = np.eye(4)
        affine[:3, 0] = span / steps if self.is_even else span * self.step_mm / np.ptp(self.depths_mm)
        across, down = np.reshape(self.tags.orientation, (2, 3))
        affine[:3, 1] = down / np.linalg.norm(down) * self.tags.pixel_mm[0]
        affine[:3, 2] = across / np.linalg.norm(across) * self.tags.pixel_mm[1]
        affine[:3, 3] = first
        acquired = (self.depths_mm - self.depths_mm[0]) / self.step_mm
        grid = DicomGrid(
            (steps + 1, *self.tags.shape),
            affine,
            self.tags.frame_of_reference,
            self.tags.series,
            acquired,
            self.has_gaps,
        )
        return Layout.of(grid, self.name)

    def problem(self, interpolate_gaps: bool = False) -> str:
        """Why the stack cannot be read, as far as headers show; "" if it can."""
        if has_other_units(self.tags):
            return f"{self.name} is a material map, not in Hounsfield units. Choose the ordinary CT series."
        if problem := self.damage or file_problem(self.frames) or self._spacing_problem(interpolate_gaps):
            return f"{self.name} {problem}"
        try:
            self.layout  # noqa: B018
        except ScanError as error:
            return error.message
        return ""

    def flags(self) -> tuple[str, ...]:
        found = {
            "interpolated_slices": self.has_gaps,
            "spaced_slices": self.is_spaced,
            "modified_hu": is_modified(self.tags),
            "split_series": self.overlaps,
            "lossy_compression": any(frame.tags and frame.tags.lossy for frame in self.frames),
        }
        return tuple(flag for flag, applies in found.items() if applies)

    def read(self) -> NDArray[np.float32]:
        """Hounsfield units on the source grid of `layout`."""
        hu = self.layout.allocate(np.float32)
        with PixelReader() as reader:
            if not self.has_gaps:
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
        air = np.count_nonzero(enclosed_air(sample), axis=(1, 2))
        air[air < 0.1 * np.count_nonzero(sample > AERATED_HU, axis=(1, 2))] = 0  # bowel gas, the trachea
        return float(air.mean() * step**2 * np.prod(self.tags.pixel_mm) * self.coverage_mm / 1000)

    def _interpolate(self, depth: float, reader: PixelReader, out: NDArray[np.float32]) -> None:
        nearest = int(np.abs(self.depths_mm - depth).argmin())
        is_acquired = abs(self.depths_mm[nearest] - depth) <= self.step_mm / 10
        # A blend of slices that lie far apart shows no real tissue, and hides emphysema.
        if is_acquired or self.is_spaced or depth > self.depths_mm[-1]:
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
                "and their phase tags, acquisition numbers and times do not sort them into whole scans. "
                "Export each phase or acquisition as a series of its own."
            )
        if (aside := offset_from_axis_mm(self.positions, self.depths_mm)) > min(self.tags.pixel_mm or ()) / 2:
            return f"has slices up to {aside:.1f} mm beside the others' axis. Export the original series."
        if not self.has_gaps or (interpolate_gaps and steps.max() <= MAX_FILLED_GAP_MM):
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
            name = named(
                "file", redact(frame.file.name, secrets + (frame.tags.secrets if frame.tags else ()))
            )
            if frame.has_wrong_syntax:
                return f"has a {name} whose transfer syntax disagrees with its bytes. Export it again."
            if is_cut:
                return f"has a truncated or damaged {name}. Copy or export it again."
            return (
                f"has a {name} with no valid {_lacking(frame)}, so its geometry is unknown. "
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


def _mean(values: list[float | None]) -> float | None:
    """Of the values that are stated. Scanners write 0 for a dose that they do not know."""
    stated = [value for value in values if value]
    return round(sum(stated) / len(stated), 3) if stated else None

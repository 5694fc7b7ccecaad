"""NIfTI, NRRD and MetaImage files: a header with a grid, then planes of stored values."""

import os
import re
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from io import BufferedIOBase
from pathlib import Path
from typing import NamedTuple

import numpy as np
from isal import igzip, isal_zlib
from numpy.typing import NDArray

from lungfeat.atomic import atomic_file
from lungfeat.errors import LungfeatError, ScanError
from lungfeat.io.grids import check_grid
from lungfeat.io.limits import check_size
from lungfeat.scan import Grid

SUFFIXES = (".nii.gz", ".nii", ".seg.nrrd", ".nrrd", ".nhdr", ".mha", ".mhd")
_RAS_TO_LPS = np.diag([-1.0, -1.0, 1.0, 1.0])
_REVERSED_AXES = [2, 1, 0, 3]  # the files count (i, j, k), NumPy (k, j, i)
_MM_PER_NIFTI_UNIT = {1: 1000.0, 3: 0.001}


class Segment(NamedTuple):
    """A named label of a mask file. Slicer puts overlapping segments on separate layers."""

    value: int
    name: str
    layer: int = 0


class Volume(ABC):
    """A file whose header has been read and checked."""

    path: Path
    grid: Grid
    dtype: np.dtype
    slope, intercept = 1.0, 0.0
    layers = 1
    has_geometry = True

    @abstractmethod
    def planes(self, layer: int = 0) -> Iterator[NDArray]:
        """The stored values, along the first axis of `grid`. Each plane is valid until the next."""

    @abstractmethod
    def segments(self) -> list[Segment]:
        """The labels that the header names."""


def volume_suffix(path: Path | str) -> str:
    """The ending that marks `path` as a volume file, or ""."""
    name = str(path).lower()
    return next(suffix for suffix in SUFFIXES if name.endswith(suffix)) if name.endswith(SUFFIXES) else ""


def open_volume(path: Path) -> Volume:
    with reading(path.name):
        volume = _Nifti(path) if volume_suffix(path).startswith(".nii") else _ItkVolume(path)
    check_grid(volume.grid, path.name)
    return volume


def data_files(path: Path) -> list[Path]:
    """`path`, and the file of voxels that it points to if it is a detached header."""
    if volume_suffix(path) not in (".mhd", ".nhdr"):
        return [path]
    named = re.findall(rb"(?im)^(?:ElementDataFile *=|data ?file *:) *(.+?)\s*$", _text_header(path))
    return [path, *(file for name in named if (file := path.parent / os.fsdecode(name)).is_file())]


@contextmanager
def reading(name: str) -> Iterator[None]:
    """Replace a library's error by ours. Theirs may quote folders or header text, and so patients' names."""
    try:
        yield
    except (LungfeatError, MemoryError):
        raise
    except (FileNotFoundError, PermissionError, IsADirectoryError) as error:
        raise ScanError(
            f"{name} cannot be opened: {error.strerror}. Check its path and permissions."
        ) from None
    except Exception:
        raise ScanError(
            f"{name} is truncated, damaged or not in the format that its name says. Copy or export it again."
        ) from None


def write_volume(path: Path, array: NDArray, grid: Grid, dtype: type, description: str = "") -> None:
    """Write atomically, in the format that the name gives. Equal input gives equal bytes."""
    suffix = volume_suffix(path)
    if suffix not in (".nii.gz", ".nii", ".nrrd", ".mha"):
        raise LungfeatError(f"Cannot write {path.name}: the name must end in .nii.gz, .nii, .nrrd or .mha.")
    with atomic_file(path) as scratch:
        if not suffix.startswith(".nii"):
            _write_itk(scratch, array.astype(dtype, copy=False), grid, description)
            return
        with scratch.open("wb") as file:
            if suffix == ".nii":
                _write_nifti(file, array, grid, dtype, description)
                return
            with igzip.IGzipFile(filename="", mode="wb", fileobj=file, mtime=0) as packed:
                _write_nifti(packed, array, grid, dtype, description)


class _Nifti(Volume):
    def __init__(self, path: Path) -> None:
        import nibabel

        self.path = path
        with self._open() as file:
            is_second_version = nibabel.Nifti2Header.may_contain_header(file.read(540))
            file.seek(0)
            # Unchecked, because nibabel's check would turn a spacing of 0 into 1.
            kind = nibabel.Nifti2Header if is_second_version else nibabel.Nifti1Header
            self.header = header = kind.from_fileobj(file, check=False)
        if header["magic"] not in (b"n+1", b"n+2"):
            raise ValueError("not a single-file NIfTI")
        self.dtype = header.get_data_dtype()
        shape = _three_axes(header.get_data_shape(), self.dtype.kind in "iuf", path.name)
        self.has_geometry = bool(header["sform_code"] > 0 or header["qform_code"] > 0)
        self.grid = Grid(shape, (_RAS_TO_LPS @ self._affine_ras())[:, _REVERSED_AXES])
        slope, intercept = header.get_slope_inter()
        self.slope, self.intercept = float(slope or 1), float(intercept or 0)

    def planes(self, layer: int = 0) -> Iterator[NDArray]:
        plane = np.empty(self.grid.shape[1:], self.dtype)
        with reading(self.path.name), self._open() as file:
            file.seek(max(self.header.get_data_offset(), self.header.single_vox_offset))
            for _ in range(self.grid.shape[0]):
                if file.readinto(plane.view(np.uint8).data.cast("B")) < plane.nbytes:
                    raise EOFError
                yield plane
            file.read(1)  # gzip compares its checksum only on reaching the end

    def segments(self) -> list[Segment]:
        """TotalSegmentator lists its labels in a header extension."""
        text = b"".join(
            extension.get_content() for extension in self.header.extensions if extension.get_code() == 0
        )
        found = re.findall(rb'<Label Key="(\d+)"[^>]*>(?:<!\[CDATA\[)?([^<\]]*)', text)
        return [Segment(int(key), name.decode(errors="replace")) for key, name in found if int(key)]

    def _open(self) -> BufferedIOBase:
        return igzip.open(self.path) if volume_suffix(self.path) == ".nii.gz" else self.path.open("rb")

    def _affine_ras(self) -> NDArray[np.float64]:
        if not self.has_geometry:
            return np.diag([-1.0, -1.0, 1.0, 1.0])
        if self.header["pixdim"][0] == 0:
            self.header["pixdim"][0] = 1  # as the standard says to read it
        affine = np.array(self.header.get_best_affine(), dtype=np.float64)
        # Oblique axes carry rounding noise in their lengths, which pixdim is free of.
        lengths, stated = np.linalg.norm(affine[:3, :3], axis=0), self.header["pixdim"][1:4]
        if lengths.all() and np.allclose(lengths, stated, rtol=1e-5, atol=0):
            affine[:3, :3] *= stated / lengths
        affine[:3] *= _MM_PER_NIFTI_UNIT.get(int(self.header["xyzt_units"]) & 7, 1.0)
        return affine


class _ItkVolume(Volume):
    def __init__(self, path: Path) -> None:
        import SimpleITK

        self.path = path
        self.text = _text_header(path)
        self.reader = reader = SimpleITK.ImageFileReader()
        is_nrrd = volume_suffix(path) not in (".mha", ".mhd")
        reader.SetImageIO("NrrdImageIO" if is_nrrd else "MetaImageIO")
        reader.SetFileName(str(path))
        reader.ReadImageInformation()
        shape = _three_axes(reader.GetSize(), True, path.name)
        self.layers = reader.GetNumberOfComponents()
        check_size((self.layers, *shape) if self.layers > 1 else shape, path.name)
        self.dtype = SimpleITK.GetArrayViewFromImage(SimpleITK.Image([1, 1], reader.GetPixelID())).dtype
        self.has_geometry = not is_nrrd or b"\nspace directions:" in self.text
        affine = np.eye(4)
        directions = np.reshape(reader.GetDirection(), (reader.GetDimension(), -1))
        affine[:3, :3], affine[:3, 3] = directions[:3, :3] * reader.GetSpacing()[:3], reader.GetOrigin()[:3]
        self.grid = Grid(shape, affine[:, _REVERSED_AXES])

    def planes(self, layer: int = 0) -> Iterator[NDArray]:
        import SimpleITK

        with reading(self.path.name):
            if re.search(rb"(?im)^CompressedData *= *[t1]", self.text):
                self._check_compressed()
            image = self.reader.Execute()
            yield from SimpleITK.GetArrayViewFromImage(image).reshape(*self.grid.shape, -1)[..., layer]

    def segments(self) -> list[Segment]:
        """Slicer describes each segment of a .seg.nrrd in numbered keys."""
        keys = {key: self.reader.GetMetaData(key) for key in self.reader.GetMetaDataKeys()}
        numbers = sorted(int(match[1]) for key in keys if (match := re.fullmatch(r"Segment(\d+)_Name", key)))
        return [
            Segment(
                int(keys.get(f"Segment{number}_LabelValue", 1)),
                keys[f"Segment{number}_Name"],
                int(keys.get(f"Segment{number}_Layer", number if self.layers > 1 else 0)),
            )
            for number in numbers
        ]

    def _check_compressed(self) -> None:
        """ITK returns whatever a damaged MetaImage stream inflates to, so its checksum is tested here."""
        source = data_files(self.path)[-1]
        stream = isal_zlib.decompressobj()
        with source.open("rb") as file:
            file.seek(len(self.text) if source == self.path else 0)
            while not stream.eof:
                if not (packed := file.read(2**16)):
                    raise EOFError
                stream.decompress(packed)


def _text_header(path: Path) -> bytes:
    """The header of a NRRD, which ends at an empty line, or of a MetaImage, which ends with its data file."""
    with path.open("rb") as file:
        start = file.read(2**16)
    end = re.search(rb"\n\r?\n" if start.startswith(b"NRRD") else rb"(?m)^ElementDataFile.*\n", start)
    return start[: end.end()] if end else start


def _three_axes(size: tuple[int, ...], is_scalar: bool, name: str) -> tuple[int, ...]:
    if len(size) < 3 or min(size) < 1 or any(length != 1 for length in size[3:]):
        raise ScanError(
            f"{name} has {len(size)} axes ({' x '.join(map(str, size))}), but one 3-D volume is needed. "
            "Save each phase or channel as a volume of its own."
        )
    if not is_scalar:
        raise ScanError(f"{name} holds colours or complex numbers. Export it again with one value per voxel.")
    return tuple(int(length) for length in size[2::-1])


def _write_nifti(file: BufferedIOBase, array: NDArray, grid: Grid, dtype: type, description: str) -> None:
    import nibabel

    header = nibabel.Nifti1Header()
    header.set_data_shape(array.shape[::-1])
    header.set_data_dtype(dtype)
    affine = _RAS_TO_LPS @ grid.affine_lps[:, _REVERSED_AXES]
    header.set_qform(affine, code="scanner")
    header.set_sform(affine, code="scanner")
    header.set_xyzt_units("mm")
    header["descrip"] = description
    header.write_to(file)
    for plane in array:
        file.write(np.ascontiguousarray(plane, dtype).data.cast("B"))


def _write_itk(path: Path, array: NDArray, grid: Grid, description: str) -> None:
    import SimpleITK

    image = SimpleITK.GetImageFromArray(array)
    axes = grid.affine_lps[:3, 2::-1]
    spacing = np.linalg.norm(axes, axis=0)
    image.SetSpacing(spacing.tolist())
    image.SetDirection((axes / spacing).ravel().tolist())
    image.SetOrigin(grid.affine_lps[:3, 3].tolist())
    if description:
        image.SetMetaData("description", description)
    try:
        SimpleITK.WriteImage(image, str(path), useCompression=True, compressionLevel=1)
    except RuntimeError:
        raise OSError(
            f"Could not write the {path.suffix} file. Check the free space and permissions."
        ) from None

"""NIfTI, NRRD and MetaImage files."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from io import BufferedIOBase
from pathlib import Path

import numpy as np
from isal import igzip, isal_zlib
from numpy.typing import NDArray

from lungfeat.atomic import atomic_file
from lungfeat.errors import LungfeatError, ScanError
from lungfeat.io.grids import check_grid
from lungfeat.io.images import (
    Segment,
    StoredImage,
    itk_grid,
    itk_image,
    itk_layers,
    itk_segments,
    nifti_affine,
    nifti_grid,
    nifti_segments,
    split_axes,
)
from lungfeat.io.limits import check_size
from lungfeat.io.names import named
from lungfeat.scan import VoxelGrid

SUFFIXES = (".nii.gz", ".nii", ".seg.nrrd", ".nrrd", ".nhdr", ".mha", ".mhd")


def volume_suffix(path: Path | str) -> str:
    """The ending that marks `path` as a volume file, or ""."""
    name = str(path).lower()
    return next(suffix for suffix in SUFFIXES if name.endswith(suffix)) if name.endswith(SUFFIXES) else ""


def open_volume(path: Path, what: str = "The scan") -> StoredImage:
    name = named(what, path.name)
    with reading(name):
        volume = (_NiftiFile if volume_suffix(path).startswith(".nii") else _ItkFile)(path, name)
    check_grid(volume.grid, name)
    if volume.layers > 1:
        check_size((volume.layers, *volume.grid.shape), name)
    return volume


def data_files(path: Path) -> list[Path]:
    """`path`, and the file of voxels that it points to if it is a detached header."""
    if volume_suffix(path) not in (".mhd", ".nhdr"):
        return [path]
    targets = re.findall(rb"(?im)^(?:ElementDataFile *=|data ?file *:) *(.+?)\s*$", _text_header(path))
    return [path, *(file for name in targets if (file := path.parent / os.fsdecode(name)).is_file())]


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


def write_volume(path: Path, array: NDArray, grid: VoxelGrid, dtype: type, description: str = "") -> None:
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


class _NiftiFile(StoredImage):
    def __init__(self, path: Path, name: str) -> None:
        import nibabel

        self.path, self.name = path, name
        with self._open() as file:
            is_second_version = nibabel.Nifti2Header.may_contain_header(file.read(540))
            file.seek(0)
            # Unchecked, because nibabel's check would turn a spacing of 0 into 1.
            kind = nibabel.Nifti2Header if is_second_version else nibabel.Nifti1Header
            self.header = header = kind.from_fileobj(file, check=False)
        if header["magic"] not in (b"n+1", b"n+2"):
            raise ValueError("not a single-file NIfTI")
        self.dtype = header.get_data_dtype()
        shape, self.layers = split_axes(header.get_data_shape(), self.dtype, name)
        self.has_geometry = bool(header["sform_code"] > 0 or header["qform_code"] > 0)
        if header["pixdim"][0] == 0:
            header["pixdim"][0] = 1  # as the standard says to read it
        self.grid = nifti_grid(shape, header.get_best_affine() if self.has_geometry else None, header)
        slope, intercept = header.get_slope_inter()
        self.slope, self.intercept = float(slope or 1), float(intercept or 0)

    def planes(self, layer: int = 0) -> Iterator[NDArray]:
        plane = np.empty(self.grid.shape[1:], self.dtype)
        with reading(self.name), self._open() as file:
            start = max(self.header.get_data_offset(), self.header.single_vox_offset)
            file.seek(start + layer * self.grid.shape[0] * plane.nbytes)
            for _ in range(self.grid.shape[0]):
                if file.readinto(plane.view(np.uint8).data.cast("B")) < plane.nbytes:
                    raise EOFError
                yield plane
            file.read(1)  # gzip compares its checksum only on reaching the end

    def segments(self) -> list[Segment]:
        return nifti_segments(self.header)

    def _open(self) -> BufferedIOBase:
        return igzip.open(self.path) if volume_suffix(self.path) == ".nii.gz" else self.path.open("rb")


class _ItkFile(StoredImage):
    def __init__(self, path: Path, name: str) -> None:
        import SimpleITK

        self.path, self.name = path, name
        self.text = _text_header(path)
        self.reader = reader = SimpleITK.ImageFileReader()
        is_nrrd = volume_suffix(path) not in (".mha", ".mhd")
        reader.SetImageIO("NrrdImageIO" if is_nrrd else "MetaImageIO")
        reader.SetFileName(str(path))
        reader.ReadImageInformation()
        self.dtype = SimpleITK.GetArrayViewFromImage(SimpleITK.Image([1, 1], reader.GetPixelID())).dtype
        shape, self.layers = split_axes((*reader.GetSize(), reader.GetNumberOfComponents()), self.dtype, name)
        self.has_geometry = not is_nrrd or b"\nspace directions:" in self.text
        self.grid = itk_grid(shape, reader)

    def planes(self, layer: int = 0) -> Iterator[NDArray]:
        with reading(self.name):
            if re.search(rb"(?im)^CompressedData *= *[t1]", self.text):
                self._check_compressed()
            image = self.reader.Execute()
            yield from itk_layers(image, self.grid.shape)[layer]

    def segments(self) -> list[Segment]:
        return itk_segments(self.reader, self.layers)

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


def _write_nifti(
    file: BufferedIOBase, array: NDArray, grid: VoxelGrid, dtype: type, description: str
) -> None:
    import nibabel

    header = nibabel.Nifti1Header()
    header.set_data_shape(array.shape[::-1])
    header.set_data_dtype(dtype)
    affine = nifti_affine(grid)
    header.set_qform(affine, code="scanner")
    header.set_sform(affine, code="scanner")
    header.set_xyzt_units("mm")
    header["descrip"] = description
    header.write_to(file)
    for plane in array:
        file.write(np.ascontiguousarray(plane, dtype).data.cast("B"))


def _write_itk(path: Path, array: NDArray, grid: VoxelGrid, description: str) -> None:
    import SimpleITK

    image = itk_image(array, grid)
    if description:
        image.SetMetaData("description", description)
    try:
        SimpleITK.WriteImage(image, str(path), useCompression=True, compressionLevel=1)
    except RuntimeError:
        raise OSError(
            f"Could not write the {path.suffix} file. Check the free space and permissions."
        ) from None

"""3-D clean-up of a network's labels."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from lungfeat.scan import bounding_box
from lungfeat.segmenter.gas import WALL_ABOVE_HU, foreign_air
from lungfeat.segmenter.pieces import ConnectedPieces

SMALLEST_MERGED_PIECE = 3  # voxels
LARGEST_FLAT_HOLE = 63  # pixels; a single slice has no cavities, so its small holes are filled
MAIN_PIECE_SHARE = 0.1  # a tumour can cut a lung in two, so more than its largest piece is kept
SMALLEST_LUNG_SHARE = 0.005  # of both lungs; less than this is what remains after a pneumonectomy
FARTHEST_PIECE_MM = 30  # above or below the largest piece

Labels = NDArray[np.uint8]
Slices = tuple[slice, ...]


@dataclass
class _Piece:
    number: int
    label: int
    size: int
    box: Slices


def clean_lungs(labels: Labels, hu: NDArray, spacing_mm: NDArray, fill: bool) -> Labels:
    """The lungs alone: without gas and the room's air, pieces far away or small, and with `fill`, cavities."""
    if not labels.any():
        return labels
    box, clean = bounding_box(labels), np.zeros_like(labels)
    lungs = _without_foreign_air(labels[box], hu[box], spacing_mm)
    lungs = _near_the_largest_piece(lungs, spacing_mm[0])
    clean[box] = lungs
    clean = keep_main_pieces(merge_strays(clean), MAIN_PIECE_SHARE, fill)
    total = np.count_nonzero(clean)
    for label in range(1, int(clean.max()) + 1):
        if np.count_nonzero(clean == label) < SMALLEST_LUNG_SHARE * total:
            clean[clean == label] = 0
    return clean


def merge_strays(labels: Labels, spare: int | None = None) -> Labels:
    """Give each piece that is not the largest of its label to the neighbour that it touches most.

    Pieces are visited from small to large. Those labelled `spare` must join a neighbour or go.
    """
    if not labels.any():
        return labels
    box = bounding_box(labels)
    found = ConnectedPieces(labels[box], "corners")
    numbers = found.painted(np.arange(1, found.count + 1, dtype=np.int32))
    pieces = [
        _Piece(i + 1, int(found.values[i]), int(found.sizes[i]), found.box(i)) for i in range(found.count)
    ]
    largest = dict.fromkeys((piece.label for piece in pieces), 0)
    by_size = sorted(pieces, key=lambda piece: piece.size)
    relabelled = np.zeros(len(pieces) + 1, np.uint8)
    for piece in by_size:
        if piece.size > largest[piece.label]:  # as in lungmask, only the first of equal pieces can remain
            largest[piece.label] = piece.size
            relabelled[piece.number] = 0 if piece.label == spare else piece.label
    for piece in by_size:
        stray = piece.size < largest[piece.label] or piece.label == spare
        if stray and piece.size >= SMALLEST_MERGED_PIECE:
            _merge(piece, pieces, numbers, largest, spare)
    merged = np.zeros_like(labels)
    merged[box] = relabelled[numbers]
    return merged


def keep_main_pieces(labels: Labels, share: float = 1.0, fill: bool = True) -> Labels:
    """Keep each label's pieces that reach `share` of its largest, and with `fill`, their cavities."""
    kept = np.zeros_like(labels)
    if not labels.any():
        return kept
    box = bounding_box(labels)
    pieces = ConnectedPieces(labels[box], "corners")
    is_main = pieces.sizes >= share * pieces.largest_of_each_value()
    main = kept[box] = pieces.painted(pieces.values * is_main)
    for label in np.unique(pieces.values) if fill else ():
        kept[box][_filled(main == label, flat=len(labels) == 1)] = label
    return kept


def _without_foreign_air(labels: Labels, hu: NDArray, spacing_mm: NDArray) -> Labels:
    """The wall around such air goes with it, short of the lungs' own air."""
    gas = foreign_air(hu, labels, spacing_mm.prod() / 1000)
    if not gas.any():
        return labels
    lung_air = (labels > 0) & (hu < WALL_ABOVE_HU) & ~gas
    wall = ndimage.maximum_filter(gas, (1, 5, 5)) & ~ndimage.maximum_filter(lung_air, (1, 3, 3))
    return labels * ~(gas | wall)


def _near_the_largest_piece(labels: Labels, step_mm: float) -> Labels:
    pieces = ConnectedPieces(labels, "corners")
    bottoms, tops = (ends[:, 0] for ends in pieces.bounds)
    largest = pieces.sizes.argmax()
    gaps_mm = np.maximum(bottoms - tops[largest], bottoms[largest] - tops) * step_mm
    return pieces.painted(pieces.values * (gaps_mm <= FARTHEST_PIECE_MM))


def _merge(
    piece: _Piece, pieces: list[_Piece], numbers: NDArray, largest: dict[int, int], spare: int | None
) -> None:
    around = numbers[tuple(slice(max(axis.start - 1, 0), axis.stop + 1) for axis in piece.box)]
    inside = around == piece.number
    touched, contacts = np.unique(around[ndimage.binary_dilation(inside) & ~inside], return_counts=True)
    allowed = np.array([number > 0 and pieces[number - 1].label != spare for number in touched], bool)
    if not allowed.any():
        return
    host = pieces[touched[allowed][contacts[allowed].argmax()] - 1]
    around[inside] = host.number
    if host.size == largest[host.label]:
        largest[host.label] += piece.size
    host.size += piece.size
    host.box = tuple(
        slice(min(a.start, b.start), max(a.stop, b.stop)) for a, b in zip(host.box, piece.box, strict=True)
    )


def _filled(inside: NDArray[np.bool_], flat: bool) -> NDArray[np.bool_]:
    gaps = ConnectedPieces(~inside)
    outside = gaps.reach_edge((1, 2)) | (gaps.sizes > LARGEST_FLAT_HOLE) if flat else gaps.reach_edge()
    return ~gaps.painted(outside)

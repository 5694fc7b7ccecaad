"""Shape features, from the marching-cubes mesh of a region and from its voxel centres."""

from functools import cache

import numpy as np
from numpy.typing import NDArray

from lungfeat.features.radiomics.region import FramedRegion, kernel


def shape_features(region: FramedRegion, spacing_zyx_mm: NDArray) -> dict[str, float]:
    area, volume = _area_and_volume(region, spacing_zyx_mm)
    least, minor, major = 4 * np.sqrt(np.maximum(np.linalg.eigvalsh(_covariance(region, spacing_zyx_mm)), 0))
    sphericity = np.cbrt(36 * np.pi * volume**2) / area
    return _diameters(region, spacing_zyx_mm) | {
        "MeshVolume": volume,
        "VoxelVolume": region.size * spacing_zyx_mm.prod(),
        "SurfaceArea": area,
        "SurfaceVolumeRatio": area / volume,
        "Sphericity": sphericity,
        "SphericalDisproportion": 1 / sphericity,
        "Compactness1": volume / np.sqrt(np.pi * area**3),
        "Compactness2": sphericity**3,
        "MajorAxisLength": major,
        "MinorAxisLength": minor,
        "LeastAxisLength": least,
        "Elongation": minor / major,
        "Flatness": least / major,
    }


def _covariance(region: FramedRegion, spacing: NDArray) -> NDArray[np.float64]:
    """Of the voxel centres in mm: that of the stretches' middles, plus the spread within stretches."""
    middles, lengths = region.stretches[:, :3].astype(float), region.stretches[:, 3]
    middles[:, 2] += (lengths - 1) / 2
    covariance = np.cov(middles.T, aweights=lengths, bias=True)
    covariance[2, 2] += np.average((lengths**2 - 1) / 12, weights=lengths)
    return covariance * np.outer(spacing, spacing)


def _area_and_volume(region: FramedRegion, spacing: NDArray) -> tuple[float, float]:
    """The mesh is never built: it is enough to know how often each kind of cube occurs, and at what height.

    By the divergence theorem, volume is the sum over triangles of height times area as seen along z.
    """
    kinds, triangles = _cube_triangles()
    counts, heights = _count_cubes(region.framed.view(np.uint8))
    a, b, c = np.moveaxis(triangles * spacing, 1, 0)
    normals = np.cross(b - a, c - a) / 2
    total_height = heights[kinds] * spacing[0] + counts[kinds] * (a + b + c)[:, 0] / 3
    return counts[kinds] @ np.linalg.norm(normals, axis=1), abs(total_height @ normals[:, 0])


@cache
def _cube_triangles() -> tuple[NDArray[np.int64], NDArray[np.float64]]:
    """Lorensen's triangles (n, 3, 3) in a unit cube, and the kind of cube that each belongs to."""
    from skimage.measure import marching_cubes

    corners = (np.arange(256)[:, None] >> np.arange(8) & 1).reshape(512, 2, 2)
    vertices, faces, _, _ = marching_cubes(corners.astype(np.float32), 0.5, method="lorensen")
    triangles = vertices[faces].astype(float)
    # The kinds are stacked along z, so every other cube of the stack only lies between two of them.
    cube = np.floor(triangles[:, :, 0].mean(axis=1)).astype(int)
    triangles[:, :, 0] -= cube[:, None]
    return cube[cube % 2 == 0] // 2, triangles[cube % 2 == 0]


@kernel
def _count_cubes(framed: NDArray) -> tuple[NDArray, NDArray]:
    counts, heights = np.zeros((2, 256), np.int64)
    kinds = np.empty(framed.shape[2] - 1, np.uint8)
    for z in range(framed.shape[0] - 1):
        for y in range(framed.shape[1] - 1):
            for x in range(len(kinds)):
                kind = 0
                for corner in range(8):
                    kind |= framed[z + (corner >> 2), y + (corner >> 1 & 1), x + (corner & 1)] << corner
                kinds[x] = kind
            for kind in kinds:
                if 0 < kind < 255:
                    counts[kind] += 1
                    heights[kind] += z
    return counts, heights


def _diameters(region: FramedRegion, spacing: NDArray) -> dict[str, float]:
    """The farthest two vertices of the mesh lie on its convex hull, in a plane as in space.

    A corner of the hull in space is a corner of the hull in each of the three planes through it.
    """
    vertices = _vertices(region.framed)
    planes, on_hull = {}, np.ones(len(vertices), bool)
    for axis, name in enumerate(("Slice", "Column", "Row")):
        order = [axis, *(other for other in range(3) if other != axis)]
        corners, diameter = _plane_hulls(
            vertices[:, order], 2 * np.array(region.framed.shape)[order], spacing[order] / 2
        )
        planes[f"Maximum2DDiameter{name}"] = diameter
        on_hull &= corners
    return planes | {"Maximum3DDiameter": _farthest(vertices[on_hull] * spacing / 2)}


def _vertices(framed: NDArray) -> NDArray[np.int32]:
    """Midpoints between a voxel inside and one outside, in half voxels."""
    flat, found = framed.ravel(), []
    for axis, stride in enumerate(framed.strides):
        before = np.unravel_index(np.flatnonzero(flat[stride:] != flat[:-stride]), framed.shape)
        found.append(2 * np.column_stack(before).astype(np.int32) + (np.arange(3) == axis))
    return np.concatenate(found)


@kernel
def _plane_hulls(points: NDArray, extent: NDArray, scale: NDArray) -> tuple[NDArray, float]:
    """Which points are corners of the hull of their plane (the first coordinate), and the widest such hull."""
    ends = np.full((2, extent[0], extent[1]), -1, np.int32)  # the lowest and highest point of each line
    for n in range(len(points)):
        plane, line, height = points[n]
        for side in range(2):
            held = ends[side, plane, line]
            if held < 0 or (height > points[held, 2]) == side:
                ends[side, plane, line] = n
    corners, widest = np.zeros(len(points), np.bool_), 0.0
    hull = np.empty(2 * extent[1], np.int64)
    for plane in range(extent[0]):
        size = _chain(points, ends[0, plane], hull)
        size += _chain(points, ends[1, plane, ::-1].copy(), hull[size:])
        corners[hull[:size]] = True
        widest = max(widest, _farthest(points[hull[:size]] * scale))
    return corners, widest


@kernel
def _chain(points: NDArray, candidates: NDArray, hull: NDArray) -> int:
    """Half of a convex hull, by Andrew's monotone chain."""
    size = 0
    for c in candidates:
        if c < 0:
            continue
        while size >= 2:
            a, b = hull[size - 2], hull[size - 1]
            rise = (points[b, 1] - points[a, 1]) * (points[c, 2] - points[a, 2])
            if rise > (points[b, 2] - points[a, 2]) * (points[c, 1] - points[a, 1]):
                break
            size -= 1
        hull[size] = c
        size += 1
    return size


@kernel
def _farthest(points: NDArray) -> float:
    squared = 0.0
    for i in range(len(points)):
        for j in range(i):
            z, y, x = points[i, 0] - points[j, 0], points[i, 1] - points[j, 1], points[i, 2] - points[j, 2]
            squared = max(squared, z * z + y * y + x * x)
    return np.sqrt(squared)

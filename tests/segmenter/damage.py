"""Masks and scans damaged on purpose. Each function takes and returns Hounsfield units and labels."""

import numpy as np
from scipy import ndimage

from lungfeat.scan import bounding_box


def ball(shape, spacing, middle, radius_mm):
    offsets = (
        np.square((axis - at) * step)
        for axis, at, step in zip(np.indices(shape, sparse=True), middle, spacing, strict=True)
    )
    return sum(offsets) < radius_mm**2


def air_like(where):
    return np.random.default_rng(0).normal(-998, 12, np.count_nonzero(where)).clip(-1024)


def upper_third(labels):
    z = bounding_box(labels)[0]
    return labels[(z.start + 2 * z.stop) // 3 :]


def lose_a_lobe(hu, labels, spacing):
    upper = upper_third(labels)
    upper[upper == 1] = 0
    return hu, labels


def lose_a_lung(hu, labels, spacing):
    return hu, labels * (labels == 1)


def swap_sides(hu, labels, spacing):
    return hu, np.array([0, 2, 1], np.uint8)[labels]


def swap_sides_at_the_top(hu, labels, spacing):
    upper = upper_third(labels)
    upper[:] = np.array([0, 2, 1])[upper]
    return hu, labels


def leak_into_the_liver(hu, labels, spacing):
    below = np.roll(labels == 1, -round(25 / spacing[0]), axis=0)
    labels[below & (labels == 0) & (np.cumsum(labels, axis=0, dtype=np.uint16) == 0)] = 1
    return hu, labels


def leak_into_the_chest_wall(hu, labels, spacing):
    z = bounding_box(labels)[0]
    wall = np.roll(labels == 1, -round(15 / spacing[2]), axis=2) & (labels == 0) & (hu > -200)
    wall[: (z.start + z.stop) // 2] = False
    labels[wall] = 1
    return hu, labels


def leak_out_of_the_body(hu, labels, spacing):
    z, y, x = ((axis.start + axis.stop) // 2 for axis in bounding_box(labels == 1))
    reach_z, reach_x, _ = np.round(20 / spacing).astype(int)
    labels[z - reach_z : z + reach_z, :y, x - reach_x : x + reach_x] = 1
    return hu, labels


def take_in_the_trachea(hu, labels, spacing):
    pieces, _ = ndimage.label((hu < -800) & ~ndimage.maximum_filter(labels > 0, (1, 5, 5)))
    z, y, x = bounding_box(labels)
    middle = (x.start + x.stop) // 2
    between = pieces[z.stop - 6, y.start + (y.stop - y.start) // 3 : y.stop, middle - 15 : middle + 15]
    labels[pieces == np.bincount(between[between > 0]).argmax()] = 1
    return hu, labels


def stomach_gas(hu, labels, spacing):
    """A bubble a few millimetres under the top of the left dome."""
    left = labels == 2
    floor = left.argmax(axis=0) * (left.sum(axis=0) * spacing[0] > 100)
    top = np.argwhere(floor >= np.percentile(floor[floor > 0], 70)).mean(axis=0).astype(int)
    gas = ball(hu.shape, spacing, (floor[tuple(top)] - 25 / spacing[0], *top), 42)
    gas &= ~ndimage.maximum_filter((labels > 0) | (hu < -300), 2 * np.ceil(4 / spacing).astype(int) + 1)
    gas &= ~np.maximum.accumulate(labels > 0, axis=0)
    hu[gas] = air_like(gas)
    return hu, labels


def take_in_stomach_gas(hu, labels, spacing):
    before = hu.copy()
    labels[stomach_gas(hu, labels, spacing)[0] != before] = 2
    return hu, labels


def _pleural_space(labels, spacing):
    right = labels == 1
    x = bounding_box(right)[2]
    inner = np.roll(right, round(20 / spacing[2]), axis=2)
    return right & ~inner & (np.arange(labels.shape[2]) < (x.start + x.stop) // 2)


def pneumothorax_in_the_mask(hu, labels, spacing):
    space = _pleural_space(labels, spacing)
    hu[space] = air_like(space)
    return hu, labels


def pneumothorax_beside_the_mask(hu, labels, spacing):
    return pneumothorax_in_the_mask(hu, labels, spacing)[0], labels * ~_pleural_space(labels, spacing)


def bullae(hu, labels, spacing):
    rng = np.random.default_rng(0)
    pleura = np.argwhere((labels > 0) & (np.roll(labels, 3, axis=2) == 0))
    for middle in rng.choice(pleura, 6):
        bulla = ball(hu.shape, spacing, middle, rng.uniform(20, 45)) & (labels > 0)
        hu[bulla] = air_like(bulla)
    return hu, labels


def _middle_of_the_right_lung(labels):
    z = int(np.count_nonzero(labels == 1, axis=(1, 2)).argmax())
    depth = ndimage.distance_transform_edt(labels[z] == 1)
    return z, *np.unravel_index(depth.argmax(), depth.shape)


def tumour(hu, labels, spacing):
    z, y, x = _middle_of_the_right_lung(labels)
    hu[ball(hu.shape, spacing, (z + 25 / spacing[0], y, x), 32) & (labels > 0)] = 35
    return hu, labels


def metal(hu, labels, spacing):
    z, y, x = _middle_of_the_right_lung(labels)
    hu[z, y : y + 2, x : x + 2] = 3071
    return hu, labels


def _middle(labels):
    return [(axis.start + axis.stop) // 2 for axis in bounding_box(labels)]


def upper_half(hu, labels, spacing):
    z = _middle(labels)[0]
    return hu[z:], labels[z:]


def lower_half_padded(hu, labels, spacing):
    z = _middle(labels)[0]
    hu[z:], labels[z:] = 0, 0
    return hu, labels


def right_half(hu, labels, spacing):
    x = _middle(labels)[2]
    return hu[:, :, :x], labels[:, :, :x] * (labels[:, :, :x] == 1)


def cardiac_field_of_view(hu, labels, spacing):
    _, y, x = _middle(labels)
    reach = round(100 / spacing[1])
    box = np.s_[:, max(y - reach, 0) : y + reach, x - reach : x + reach]
    return hu[box], labels[box]


def small_circle(hu, labels, spacing):
    outside = ~ball(hu.shape[1:], spacing[1:], _middle(labels)[1:], 115)
    hu[:, outside], labels[:, outside] = -1024, 0
    return hu, labels


def small_circle_in_water(hu, labels, spacing):
    outside = ~ball(hu.shape[1:], spacing[1:], _middle(labels)[1:], 115)
    hu[:, outside], labels[:, outside] = 0, 0
    return hu, labels


def tight_field_of_view(hu, labels, spacing):
    box = slice(None), *bounding_box(labels)[1:]
    return hu[box], labels[box]


def head_down(hu, labels, spacing):
    return hu[::-1], labels[::-1]


def resected_lung(hu, labels, spacing):
    hu[labels == 2] = 20
    return hu, labels * (labels == 1)


# The flag that each must raise, alone, and whether the case stays usable. None leaves that to the damage's size.
WRONG_MASKS = {
    lose_a_lobe: ("air_outside_mask", None),
    lose_a_lung: ("air_outside_mask", False),
    swap_sides: ("sides_swapped", True),
    swap_sides_at_the_top: ("stray_pieces", True),
    leak_into_the_liver: ("dense_tissue_in_mask", True),
    leak_into_the_chest_wall: ("dense_tissue_in_mask", True),
    leak_out_of_the_body: ("mask_outside_body", None),
    take_in_the_trachea: ("airway_in_mask", True),
    take_in_stomach_gas: ("gas_in_mask", None),
    pneumothorax_beside_the_mask: ("pneumothorax", True),
}
ODD_SCANS = {
    pneumothorax_in_the_mask: ("pneumothorax", True),
    metal: ("metal", True),
    upper_half: ("cut_base", False),
    lower_half_padded: ("cut_apex", False),
    right_half: ("half_chest", False),
    cardiac_field_of_view: ("cut_by_field_of_view", False),
    small_circle: ("cut_by_field_of_view", False),
    small_circle_in_water: ("cut_by_field_of_view", False),
    head_down: ("upside_down", False),
}

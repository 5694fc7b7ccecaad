"""The flags that a scan and its mask can raise, as plain data."""

import math
from dataclasses import dataclass


@dataclass(frozen=True)
class Check:
    """A value above `limit` or below `floor` raises the flag, and one above `unusable` keeps the case out of models.

    A flag is left out where one of `explained_by` is raised, since that is its cause, unless the case
    would then become usable.
    """

    meaning: str
    message: str
    unit: str
    limit: float
    weight: float = 4
    unusable: float = math.inf
    floor: float = 0
    explained_by: tuple[str, ...] = ()

    @property
    def is_note(self) -> bool:
        """A note describes the scan or the patient, and is no reason to review the case."""
        return self.weight < 1

    def excess(self, value: float) -> float:
        """Above 1 where the flag is raised."""
        return max(value / self.limit, self.floor / max(value, 1e-6))


_CUT = ("cut_apex", "cut_base", "cut_by_field_of_view", "half_chest")
_WRONG_VOLUME = (*_CUT, "air_outside_mask", "mask_outside_body", "pneumothorax")

# Signs of a wrong mask weigh 3 or 4, faults of the scan 1 or 2, and notes less.
CHECKS = {
    "air_outside_mask": Check(
        "Lung is missing from the mask, such as a lobe or a bulla.",
        "{ml:.0f} mL of aerated lung, {value:.0f}% of the lungs, is not in the mask.",
        unit="%",
        limit=4,
        unusable=20,
        explained_by=("half_chest",),
    ),
    "gas_in_mask": Check(
        "The mask holds gas of the stomach or bowel, which raises emphysema scores.",
        "{value:.0f} mL of gas under the diaphragm is in the mask.",
        unit="mL",
        limit=5,
        unusable=40,
    ),
    "mask_outside_body": Check(
        "The mask holds air from around the body, which raises emphysema scores.",
        "{value:.0f} mL of air from around the body is in the mask.",
        unit="mL",
        limit=5,
        unusable=40,
    ),
    "dense_tissue_in_mask": Check(
        "The mask holds solid tissue that has no lung beneath it, or that holds fat or bone: "
        "a leak into the liver, heart or chest wall, or an airless lung base.",
        "{ml:.0f} mL of the mask, {value:.0f}% of it, is solid tissue outside the aerated lung.",
        unit="%",
        limit=2,
        weight=3,
        unusable=25,
    ),
    "airway_in_mask": Check(
        "The trachea seems to be in the mask, which raises emphysema scores.",
        "{value:.0f} mm of the trachea seems to be in the mask.",
        unit="mm",
        limit=30,
        weight=3,
        explained_by=("half_chest",),
    ),
    "stray_pieces": Check(
        "Part of the mask lies apart from its lung, or has the other side's label.",
        "{ml:.0f} mL of the mask, {value:.0f}% of it, lies apart from its own lung.",
        unit="%",
        limit=1,
        explained_by=("half_chest", "upside_down"),
    ),
    "sides_swapped": Check(
        "The right lung lies on the left of the scan's header: swapped labels, or a wrong header.",
        "The right lung lies on the left of the scan's header: the labels are swapped, or the header is wrong.",
        unit="",
        limit=0.5,
        explained_by=("half_chest",),
    ),
    "missing_lobe": Check(
        "A lobe is absent: resected, collapsed or missed.",
        "The mask lacks {value:.0f} of the five lobes.",
        unit="lobes",
        limit=0.5,
        explained_by=("half_chest",),
    ),
    "uncertain": Check(
        "The network was unsure of much of this mask.",
        "The network expects {value:.0f}% of this mask to be wrong, most likely where it follows no visible edge.",
        unit="%",
        limit=6,
        weight=3,
        unusable=25,
        explained_by=("half_chest", "upside_down", "cut_by_field_of_view"),
    ),
    "cut_apex": Check(
        "The lungs reach the top of what was scanned, so part of them is missing.",
        "The scan ends above a slice in which the lungs still have {value:.0f}% of their widest section.",
        unit="%",
        limit=8,
        weight=1,
        unusable=35,
    ),
    "cut_base": Check(
        "The lungs reach the bottom of what was scanned, so part of them is missing.",
        "The scan ends below a slice in which the lungs still have {value:.0f}% of their widest section.",
        unit="%",
        limit=12,
        weight=1,
        unusable=40,
    ),
    "cut_by_field_of_view": Check(
        "The edge of the picture, or its padding, cuts through the lungs.",
        "The edge of the picture or its padding cuts through {value:.0f} cm² of lung.",
        unit="cm²",
        limit=20,
        weight=1,
        unusable=50,
        explained_by=("half_chest",),
    ),
    "half_chest": Check(
        "The scan shows only one side of the chest.",
        "The scan shows one side of the chest only: it is cut through {value:.0f}% of the lungs' depth.",
        unit="%",
        limit=60,
        weight=2,
        unusable=60,
    ),
    "upside_down": Check(
        "The scan is stored with the head at the bottom, against its header.",
        "The lungs are {value:.1f} times as wide at the top as at the bottom, so the scan is stored head down.",
        unit="",
        limit=1.15,
        weight=2,
        unusable=1.15,
        explained_by=("cut_apex",),
    ),
    "metal": Check(
        "Metal lies in or beside the lungs. It and its streaks change density and texture.",
        "{value:.0f} mm³ of metal lies in or beside the lungs.",
        unit="mm³",
        limit=5,
        weight=0.2,
    ),
    "pneumothorax": Check(
        "A sheet of air without vessels lies along the chest wall: likely a pneumothorax, or else wide bullae.",
        "{value:.0f} mL of air without vessels lies along the chest wall, which is likely a pneumothorax.",
        unit="mL",
        limit=40,
        weight=2,
    ),
    "implausible_volume": Check(
        "The lungs hold under 1.5 L or over 9.5 L.",
        "The mask holds {value:.1f} L, where an adult's lungs hold 1.5 to 9.5 L.",
        unit="L",
        floor=1.5,
        limit=9.5,
        weight=1,
        explained_by=_WRONG_VOLUME,
    ),
    "side_ratio": Check(
        "The right lung is under 36% or over 70% of both, as after collapse or surgery.",
        "The right lung is {value:.0f}% of both, as after collapse or surgery.",
        unit="%",
        floor=36,
        limit=70,
        weight=0.2,
        explained_by=_WRONG_VOLUME,
    ),
    "thick_slices": Check(
        "Slices are over 3 mm thick, which changes texture and density.",
        "Each slice stands for {value:g} mm, which changes texture and density.",
        unit="mm",
        limit=3.05,
        weight=0.1,
    ),
}


@dataclass(frozen=True)
class Flag:
    """One finding, with its place in the (z, y, x) array of the `Scan`.

    Attributes
    ----------
    name
        A key of `CHECKS`.
    message
        One sentence with the cause and the measured value.
    value, unit
        What was measured.
    unusable
        Whether it keeps the case out of models.
    slices
        Up to three slices, worst first. A finding about the whole scan has none, and no box or point.
    box
        Start and stop along each axis of the largest marked piece.
    point
        A voxel in that piece.
    """

    name: str
    message: str
    value: float
    unit: str
    unusable: bool = False
    slices: tuple[int, ...] = ()
    box: tuple[tuple[int, int], ...] | None = None
    point: tuple[int, ...] | None = None


@dataclass(frozen=True)
class Quality:
    """What the checks found, worst first. Higher severity is worse, and from 1 a case deserves a look."""

    findings: tuple[Flag, ...]
    severity: float

    @property
    def flags(self) -> tuple[str, ...]:
        return tuple(flag.name for flag in self.findings)

    @property
    def usable(self) -> bool:
        return not any(flag.unusable for flag in self.findings)

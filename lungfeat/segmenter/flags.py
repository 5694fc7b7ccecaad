"""The flags that a scan and its mask can raise, as plain data."""

from dataclasses import dataclass

UNUSABLE_WEIGHT = 2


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

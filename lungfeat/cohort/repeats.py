"""A case's features under perturbation, as its record keeps them."""

import io
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from lungfeat.cohort.record import Record
from lungfeat.errors import MaskError

if TYPE_CHECKING:
    from lungfeat.cohort.measuring import ScanMeasurer, Subject


def add_repeats(record: Record, measurer: "ScanMeasurer", subject: "Subject") -> None:
    """Perturb the scan, and measure the blocks that lack repeats. A region too small for that gets none."""
    from lungfeat.cohort.stages import ScanInFlight
    from lungfeat.features.perturbation import perturbations

    rows: dict[str, list[NDArray]] = {
        b: [] for b in measurer.stages.recipe.blocks if not record.has_repeats(b)
    }
    if not rows:
        return
    arrays = {block: values for block, values in _stored(record).items() if block not in rows}
    masks = [subject.mask, *filter(None, [subject.zones])]
    with suppress(MaskError):
        for scan, (mask, *zones) in perturbations(measurer.flight.scan, masks, int(record.voxels, 16)):
            mask.require_on(scan)
            flight = ScanInFlight(scan, record.case_id)
            moved = replace(subject, mask=mask, zones=zones[0] if zones else None)
            for block, found in rows.items():
                found.append(_in_order(record, block, measurer.features(block, moved, flight)))
        arrays |= {block: np.array(found) for block, found in rows.items()}
    np.savez(buffer := io.BytesIO(), **arrays)  # type: ignore[arg-type]
    record.repeats = buffer.getvalue()
    record.keys |= {f"{block} repeats": record.keys[block] for block in rows}


def read_repeats(record: Record, block: str, names: list[str]) -> NDArray | None:
    """Indexed (perturbation, feature), with NaN for those of `names` that the case lacks."""
    if (values := _stored(record).get(block)) is None or block == "cnn":
        return values
    places = {name: place for place, name in enumerate(getattr(record, block))}
    return np.pad(values, ((0, 0), (0, 1)), constant_values=np.nan)[
        :, [places.get(name, -1) for name in names]
    ]


def _in_order(record: Record, block: str, features: Any) -> NDArray:
    """A perturbed copy's features, in the order of the record's own."""
    return replace(record, **{block: features}).values(
        block, [] if block == "cnn" else list(getattr(record, block))
    )


def _stored(record: Record) -> dict[str, NDArray]:
    return dict(np.load(io.BytesIO(record.repeats))) if record.repeats else {}

"""What is measured of one scan: the scanner's own traits, and each block of features of a mask."""

import math
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any

from lungfeat.cohort.record import Record
from lungfeat.cohort.stages import ScanInFlight, Stages
from lungfeat.features.calibration import Calibration
from lungfeat.features.density import measure_density
from lungfeat.features.density_names import adjusted_to_tlc
from lungfeat.features.kernel import Response, match_kernel, noise_hu
from lungfeat.features.parts import is_measurable, part_masks
from lungfeat.features.survey import Survey
from lungfeat.scan import Mask
from lungfeat.segmenter.flags import Flag

AIR_FLAG = "air_calibration"


@dataclass(frozen=True)
class Subject:
    """A case's mask, with what else its features depend on."""

    mask: Mask
    zones: Mask | None = None  # the user's own
    tlc_l: float | None = None


@dataclass
class ScanMeasurer:
    """It serves all regions of a scan. Masks, flags and pictures are made from the scan as it came."""

    original: ScanInFlight
    stages: Stages

    @cached_property
    def survey(self) -> Survey:
        return Survey(self.original.scan)

    @cached_property
    def calibration(self) -> Calibration:
        return Calibration.measure(self.survey)

    @cached_property
    def flight(self) -> ScanInFlight:
        """The scan that features are taken from."""
        if not self.stages.recipe.match_kernel:
            return self.original
        return ScanInFlight(match_kernel(self.original.scan), self.original.name, self.original.devices)

    @cached_property
    def facts(self) -> dict[str, float | None]:
        response = Response.measure(self.survey)
        found = {
            "sharpness": response.sharpness if response else math.nan,
            "noise_hu": noise_hu(self.survey),
            **asdict(self.calibration),
        }
        return {name: None if math.isnan(value) else round(value, 2) for name, value in found.items()}

    def with_facts(self, record: Record) -> Record:
        """The record with the scan's sharpness, noise and calibration, and the flag for the last."""
        flags = [name for name in record.facts.get("flags", "").split(";") if name not in ("", AIR_FLAG)]
        findings = [finding for finding in record.findings if finding["name"] != AIR_FLAG]
        if fault := self.calibration.fault:
            place, hu = fault
            message = (
                f"Air {place} reads {hu:.0f} HU in place of -1000, so use the corrected density measures."
            )
            flags.append(AIR_FLAG)
            findings.append(asdict(Flag(AIR_FLAG, message, hu, "HU")))
        return replace(
            record, facts=record.facts | self.facts | {"flags": ";".join(flags)}, findings=findings
        )

    def features(self, block: str, subject: Subject, flight: ScanInFlight | None = None) -> Any:
        """One block as a record holds it, of this scan or of a perturbed `flight`."""
        flight = flight or self.flight
        if block == "cnn":
            return self.stages.cnn(flight, subject.mask)
        if block == "radiomics":
            return self._radiomics(flight, subject)
        thresholds = self.stages.recipe.blocks["density"].get("laa", ())
        found = measure_density(flight.scan, subject.mask, self.calibration, thresholds)
        return found | (adjusted_to_tlc(found, subject.tlc_l) if subject.tlc_l else {})

    def _radiomics(self, flight: ScanInFlight, subject: Subject) -> dict[str, float]:
        """The whole mask's features keep their names. A part that the mask lacks has NaN for each."""
        parts = part_masks(subject.mask, self.stages.recipe.regions, subject.zones)
        present = {name: part for name, part in parts.items() if is_measurable(part)}
        found = self.stages.radiomics_by_region(flight, {"": subject.mask, **present})
        absent = dict.fromkeys(found[""], math.nan)
        return found[""] | {
            f"{part}_{name}": value for part in parts for name, value in found.get(part, absent).items()
        }

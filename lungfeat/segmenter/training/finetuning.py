"""Fine-tuning on checked cases, with scores before and after."""

import hashlib
import math
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd
import torch

from lungfeat.device import unshared
from lungfeat.io.sides import by_position
from lungfeat.progress import track
from lungfeat.scan import LEFT, RIGHT, Scan
from lungfeat.segmenter.lungmask import LungmaskUNet
from lungfeat.segmenter.network import SegmentingNetwork
from lungfeat.segmenter.scores import WHOLE, region_scores
from lungfeat.segmenter.training import History, Schedule, train
from lungfeat.segmenter.training.examples import Example
from lungfeat.segmenter.training.judging import AGREEMENT_DICE, held_out_cases
from lungfeat.segmenter.training.labelled import CheckedCase

STEPS_PER_EPOCH = (16, 250)  # a pass over the slices, within these bounds
AUGMENTATION = 0.5  # the user's own scans show what matters, so less is made up
WATCHED_CORRECTIONS = 3  # the worst of those trained on, which help to choose the epoch


@dataclass(frozen=True)
class CaseScores:
    """Dice and HD95 of a network's finished mask, for each part of the user's."""

    parts: dict[str, tuple[float, float]]
    turned_over: bool = False

    @property
    def lowest_dice(self) -> float:
        return min((dice for part, (dice, _) in self.parts.items() if part != WHOLE), default=0.0)


@dataclass(frozen=True)
class FinetuningPlan:
    """The cases, with their patients, their scores before training, and the part that each plays."""

    cases: list[CheckedCase]
    patients: dict[str, str]
    before: dict[str, CaseScores]
    corrections: dict[str, float]  # the lowest Dice before, of each case that the start gets wrong
    held_out: set[str]

    @classmethod
    def make(
        cls,
        cases: list[CheckedCase],
        patients: dict[str, str],
        before: dict[str, CaseScores],
        comparable: bool,
        seed: int,
    ) -> Self:
        corrections = {
            case.case_id: before[case.case_id].lowest_dice
            for case in cases
            if not comparable or (case.source.edited and before[case.case_id].lowest_dice < AGREEMENT_DICE)
        }
        return cls(cases, patients, before, corrections, held_out_cases(patients, corrections, seed))

    def key(self, *settings: object) -> str:
        """Text that names this data under these settings."""
        cases = [
            (
                case.case_id,
                case.scan_hash,
                case.mask_hash,
                case.case_id in self.corrections,
                case.case_id in self.held_out,
            )
            for case in self.cases
        ]
        return hashlib.sha256(repr((cases, settings)).encode()).hexdigest()[:12]

    def table(self, after: dict[str, CaseScores]) -> pd.DataFrame:
        """A row for each case and part."""
        rows = []
        for case_id, scores in after.items():
            roles = case_id, self.patients[case_id], case_id in self.corrections, case_id in self.held_out
            for part, (dice, hd95_mm) in scores.parts.items():
                old_dice, old_hd95_mm = self.before[case_id].parts.get(part, (math.nan, math.nan))
                rows.append((*roles, part, old_dice, dice, old_hd95_mm, hd95_mm))
        columns = ["case_id", "patient", "corrected", "held_out", "part", "dice_before", "dice_after"]
        return pd.DataFrame(rows, columns=[*columns, "hd95_before_mm", "hd95_after_mm"])


def score(
    network: SegmentingNetwork | None, cases: list[CheckedCase], device: torch.device
) -> dict[str, CaseScores]:
    if network is None:
        return {case.case_id: CaseScores({}) for case in cases}
    scores = {}
    for case in track(cases, "Scoring"):
        scan, truth = case.read()
        found = network.segment(scan, unshared(scan.hu, device))
        parts = region_scores(by_position(found.mask), truth, scan.spacing_zyx_mm)
        scores[case.case_id] = CaseScores(parts, found.sides_swapped)
    return scores


def fit(
    network: SegmentingNetwork,
    plan: FinetuningPlan,
    epochs: int,
    seed: int,
    fresh: bool,
    device: torch.device,
    folder: Path,
) -> tuple[SegmentingNetwork, History]:
    """Train in `folder`, which holds the examples and the checkpoint. `fresh` means new layers or all new."""
    examples = {
        case.case_id: _example(case, plan.before[case.case_id].turned_over, network).on_disk(
            folder / str(index)
        )
        for index, case in enumerate(track(plan.cases, "Preparing"))
    }
    held_out = [examples.pop(case_id) for case_id in sorted(plan.held_out)]
    worst_first = sorted(
        plan.corrections.keys() & examples.keys(), key=lambda name: (plan.corrections[name], name)
    )
    corrected = [examples.pop(case_id) for case_id in worst_first]
    # However many accepted masks there are, at least half of the slices are of corrections.
    accepted = [
        replace(example, weight=min(1, len(corrected) / len(examples))) for example in examples.values()
    ]
    schedule = _schedule(
        network, sum(len(each.hu) * each.weight for each in corrected + accepted), epochs, seed, fresh
    )
    watched = held_out + corrected[:WATCHED_CORRECTIONS]
    return train(network, corrected + accepted, watched, schedule, device, folder / "checkpoint.pt")


def _example(case: CheckedCase, turned_over: bool, network: SegmentingNetwork) -> Example:
    """A patient who lies face down against the header is turned face up, where the sides are the network's."""
    scan, mask = case.read()
    labels = mask.labels
    if turned_over and mask.scheme == "sides" and by_position(mask) is mask:
        scan = Scan(np.ascontiguousarray(scan.hu[:, ::-1, ::-1]), scan.affine_lps)
        labels = np.array([0, LEFT, RIGHT], np.uint8)[labels[:, ::-1, ::-1]]
    return Example.from_scan(scan, labels, network)


def _schedule(network: SegmentingNetwork, slices: float, epochs: int, seed: int, fresh: bool) -> Schedule:
    schedule = Schedule(epochs, 1, 3e-3 if fresh else 1e-3, 8, AUGMENTATION, max(5, epochs // 3), seed)
    fewest, most = STEPS_PER_EPOCH
    if isinstance(network, LungmaskUNet):  # twenty times the weights: smaller steps, in less memory
        schedule, fewest = replace(schedule, learning_rate=schedule.learning_rate / 10, batch_size=4), 1
    return replace(schedule, steps_per_epoch=min(max(math.ceil(slices / schedule.batch_size), fewest), most))

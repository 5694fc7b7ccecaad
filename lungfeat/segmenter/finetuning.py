"""Fine-tuning on checked cases, with scores before and after."""

import hashlib
import math
from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd
import torch

from lungfeat.device import unshared
from lungfeat.progress import track
from lungfeat.scan import Mask, Scan
from lungfeat.segmenter.labelled import Labelled, read_pair
from lungfeat.segmenter.lungmask import LungmaskUNet
from lungfeat.segmenter.network import SegmentingNetwork
from lungfeat.segmenter.scores import WHOLE, region_scores
from lungfeat.segmenter.training import History, Schedule, train
from lungfeat.segmenter.training.examples import Example

STEPS_PER_EPOCH = (16, 250)  # a pass over the slices, within these bounds
AUGMENTATION = 0.5  # the user's own scans show what matters, so less is made up


@dataclass(frozen=True)
class Study:
    """The cases, and how they are read and split."""

    cases: list[Labelled]
    held_out: set[str]
    scheme_given: bool

    def read(self, each: Labelled) -> tuple[Scan, Mask]:
        return read_pair(each.case, each.scheme if self.scheme_given or each.scheme == "region" else None)

    def key(self, *settings: object) -> str:
        """Text that names this data under these settings."""
        cases = [
            (e.case.case_id, e.scan_hash, e.mask_hash, e.case.case_id in self.held_out) for e in self.cases
        ]
        return hashlib.sha256(repr((cases, settings)).encode()).hexdigest()[:12]


def fit(
    network: SegmentingNetwork,
    study: Study,
    epochs: int,
    seed: int,
    fresh: bool,
    device: torch.device,
    folder: Path,
) -> tuple[SegmentingNetwork, History]:
    """Train in `folder`, which holds the examples and the checkpoint. `fresh` means new layers or all new."""
    training: list[Example] = []
    held_out: list[Example] = []
    for index, each in enumerate(track(study.cases, "Preparing")):
        scan, mask = study.read(each)
        example = Example.from_scan(scan, mask.labels, network).on_disk(folder / str(index))
        (held_out if each.case.case_id in study.held_out else training).append(example)
    schedule = Schedule(epochs, 1, 3e-3 if fresh else 1e-3, 8, AUGMENTATION, max(5, epochs // 3), seed)
    fewest, most = STEPS_PER_EPOCH
    if isinstance(network, LungmaskUNet):  # twenty times the weights: smaller steps, in less memory
        schedule, fewest = replace(schedule, learning_rate=schedule.learning_rate / 10, batch_size=4), 1
    steps = math.ceil(sum(len(example.hu) for example in training) / schedule.batch_size)
    schedule = replace(schedule, steps_per_epoch=min(max(steps, fewest), most))
    return train(network, training, held_out, schedule, device, folder / "checkpoint.pt")


def compare(
    before: SegmentingNetwork | None, after: SegmentingNetwork, study: Study, device: torch.device
) -> pd.DataFrame:
    """Dice and HD95 of the finished masks, for each case and each of its parts."""
    rows = []
    for each in track(study.cases, "Scoring"):
        scan, truth = study.read(each)
        turn = unshared(scan.hu, device)
        old, new = (
            region_scores(network.segment(scan, turn).mask, truth, scan.spacing_zyx_mm) if network else {}
            for network in (before, after)
        )
        case_id = each.case.case_id
        for part, (dice, hd95_mm) in new.items():
            old_dice, old_hd95_mm = old.get(part, (math.nan, math.nan))
            rows.append((case_id, case_id in study.held_out, part, old_dice, dice, old_hd95_mm, hd95_mm))
    columns = ["case_id", "held_out", "part", "dice_before", "dice_after", "hd95_before_mm", "hd95_after_mm"]
    return pd.DataFrame(rows, columns=columns)


def held_out_dice(scores: pd.DataFrame) -> tuple[float, float]:
    """Mean Dice over the held-out cases' parts, before and after."""
    rows = scores[scores.held_out & (scores.part != WHOLE)]
    return float(rows.dice_before.mean()), float(rows.dice_after.mean())

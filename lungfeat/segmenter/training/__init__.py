"""The training loop, for the shipped weights and for fine-tuning alike."""

import logging
import math
from dataclasses import asdict, dataclass, field
from pathlib import Path

import numpy as np
import torch
from monai.losses import DiceLoss
from torch import Tensor, nn
from torch.nn import functional
from torch.utils.data import DataLoader, Dataset

from lungfeat.atomic import atomic_file
from lungfeat.device import network_dtype
from lungfeat.progress import track
from lungfeat.segmenter.network import SegmentingNetwork, State
from lungfeat.segmenter.training.augment import Augmenter, Sample, plain_sample
from lungfeat.segmenter.training.examples import Example

logger = logging.getLogger(__name__)

WARM_UP_SHARE = 0.04
UPSIDE_DOWN_WEIGHT = 0.05
VALIDATION_SLICES = 32  # for each scan
GPU_LOADERS = 4  # processes that draw slices while the GPU trains

Batch = tuple[Tensor, Tensor, Tensor]


@dataclass(frozen=True)
class Schedule:
    """`patience` is how many epochs may pass without a better validation Dice; None keeps the last epoch."""

    epochs: int
    steps_per_epoch: int
    learning_rate: float
    batch_size: int = 8
    augmentation: float = 1.0
    patience: int | None = None
    seed: int = 0


@dataclass
class History:
    """One entry for each finished epoch."""

    loss: list[float] = field(default_factory=list)
    dice: list[float] = field(default_factory=list)
    kept_epoch: int = 0


def train(
    network: SegmentingNetwork,
    training: list[Example],
    validation: list[Example],
    schedule: Schedule,
    device: torch.device,
    checkpoint: Path,
) -> tuple[SegmentingNetwork, History]:
    """Train a copy of `network`. Every epoch is saved to `checkpoint`, from which a later call goes on.

    A resumed run gives the weights of an unbroken one. The caller names the checkpoint after the data
    and the settings, so that no other run takes it up.
    """
    module = network.trainable().to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    optimiser = torch.optim.AdamW(module.parameters(), weight_decay=0.02, fused=True)
    history, kept = History(), network.state
    if checkpoint.exists():
        history, kept = _resume(checkpoint, module, optimiser)
    batches = _Batches(network, training, schedule)
    for epoch in track(range(len(history.loss), schedule.epochs), "Training"):
        if schedule.patience is not None and epoch - history.kept_epoch >= schedule.patience:
            logger.info("Stopping early: epoch %d has not been beaten.", history.kept_epoch)
            break
        history.loss.append(_train_epoch(module, optimiser, batches, epoch, device))
        history.dice.append(_validate(module, network, validation, device))
        if schedule.patience is None or history.dice[-1] >= max(history.dice):
            history.kept_epoch, kept = epoch + 1, network.with_state(module.state_dict()).state
        logger.info(
            "Epoch %d: loss %.4f, validation Dice %.4f", epoch + 1, history.loss[-1], history.dice[-1]
        )
        saved = {"module": module.state_dict(), "optimiser": optimiser.state_dict(), "kept": kept}
        with atomic_file(checkpoint) as scratch, scratch.open("wb") as file:
            torch.save(saved | {"history": asdict(history)}, file)
    return network.with_state(kept), history


def _resume(checkpoint: Path, module: nn.Module, optimiser: torch.optim.Optimizer) -> tuple[History, State]:
    saved = torch.load(checkpoint, map_location="cpu", weights_only=True)
    module.load_state_dict(saved["module"])
    optimiser.load_state_dict(saved["optimiser"])
    logger.info("Resuming after epoch %d.", len(saved["history"]["loss"]))
    return History(**saved["history"]), saved["kept"]


class _Batches(Dataset):
    """The augmented batch of each step, which depends on the seed and the step's number alone."""

    def __init__(self, network: SegmentingNetwork, examples: list[Example], schedule: Schedule) -> None:
        self.network, self.examples, self.schedule = network, examples, schedule
        self.odds = [example.slice_odds() for example in examples]
        self.weights = np.array([example.weight for example in examples])

    def __getitem__(self, step: int) -> Batch:
        rng = np.random.default_rng([self.schedule.seed, step])
        augment = Augmenter(self.network, rng, self.schedule.augmentation)
        scans = rng.choice(len(self.examples), self.schedule.batch_size, p=self.weights / self.weights.sum())
        return _collate(
            [augment(self.examples[i], rng.choice(len(self.odds[i]), p=self.odds[i])) for i in scans]
        )


def _collate(samples: list[Sample]) -> Batch:
    turned = torch.tensor([float(sample.upside_down) for sample in samples])
    return torch.stack([s.hu for s in samples]), torch.stack([s.target for s in samples]), turned


def _train_epoch(
    module: nn.Module, optimiser: torch.optim.Optimizer, batches: _Batches, epoch: int, device: torch.device
) -> float:
    schedule, total = batches.schedule, torch.zeros((), device=device)
    steps = range(epoch * schedule.steps_per_epoch, (epoch + 1) * schedule.steps_per_epoch)
    loaders = GPU_LOADERS if device.type == "cuda" and _can_fork() else 0
    module.train()
    for step, batch in zip(steps, DataLoader(batches, None, sampler=steps, num_workers=loaders), strict=True):
        hu, target, turned = (tensor.to(device) for tensor in batch)
        optimiser.param_groups[0]["lr"] = _learning_rate(step, schedule)
        loss = _loss(_forward(module, hu), target, turned)
        optimiser.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(module.parameters(), 1.0)
        optimiser.step()
        total += loss.detach()
    return float(total) / len(steps)


def _can_fork() -> bool:
    """Other ways to start a process would copy every example into it."""
    return torch.multiprocessing.get_start_method() == "fork"


def _learning_rate(step: int, schedule: Schedule) -> float:
    """A short ramp, then half a cosine."""
    done = (step + 0.5) / (schedule.epochs * schedule.steps_per_epoch)
    return schedule.learning_rate * min(done / WARM_UP_SHARE, (1 + math.cos(math.pi * done)) / 2)


def _forward(module: nn.Module, hu: Tensor) -> Tensor:
    with torch.autocast(hu.device.type, torch.bfloat16, enabled=network_dtype(hu.device) == torch.bfloat16):
        return module(hu).float().contiguous()


def _loss(logits: Tensor, target: Tensor, upside_down: Tensor) -> Tensor:
    count, known = target.shape[1], target.sum(1, keepdim=True)
    log_odds = logits[:, :count].log_softmax(1)
    loss = -(target * log_odds).sum(1).mean()
    loss = loss + 0.5 * DiceLoss(batch=True, squared_pred=True)(log_odds[:, 1:].exp() * known, target[:, 1:])
    if logits.shape[1] > count:
        truth = upside_down[:, None, None].expand_as(logits[:, -1])
        misses = functional.binary_cross_entropy_with_logits(logits[:, -1], truth, target[:, 1:].sum(1))
        loss = loss + UPSIDE_DOWN_WEIGHT * misses / target[:, 1:].sum(1).mean().clamp(min=0.05)
    return loss


@torch.no_grad()
def _validate(
    module: nn.Module, network: SegmentingNetwork, examples: list[Example], device: torch.device
) -> float:
    """Mean Dice over the scans and their classes, on evenly spaced frames and without clean-up."""
    module.eval()
    scores = []
    for example in examples:
        count = len(network.convention.labels) + 1
        confusion = torch.zeros(count * count, device=device)
        indices = torch.arange(0, len(example.hu), math.ceil(len(example.hu) / VALIDATION_SLICES))
        for part in indices.split(8):
            hu, target, _ = _collate([plain_sample(example, int(index), network) for index in part])
            hu, target = hu.to(device), target.to(device)
            pairs = target.max(1).indices * count + _forward(module, hu)[:, :count].max(1).indices
            confusion += torch.bincount(pairs[target.sum(1) > 0.5], minlength=count * count)
        matrix = confusion.view(count, count)
        scores.append((2 * matrix.diag() / (matrix.sum(0) + matrix.sum(1)))[1:])
    return float(torch.cat(scores).nanmean().nan_to_num())

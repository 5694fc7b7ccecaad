"""Teaching the segmenter from corrected masks."""

import logging
import os
import shutil
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
from filelock import AcquireReturnProxy, FileLock, Timeout

from lungfeat.api.labelled import labelled_scans
from lungfeat.atomic import atomic_file
from lungfeat.cohort.cases import Input
from lungfeat.device import choose_devices
from lungfeat.errors import LungfeatError
from lungfeat.notebook import notebook_html
from lungfeat.options.base import public
from lungfeat.options.finetuning import FinetuneOptions
from lungfeat.options.scans import ReadingOptions
from lungfeat.report.finetune import summary, write_finetune_report
from lungfeat.segmenter.models import Segmenter, load_segmenter, read_network
from lungfeat.segmenter.native import ResUNet
from lungfeat.segmenter.training import History
from lungfeat.segmenter.training.finetuning import FinetuningPlan, fit, score
from lungfeat.segmenter.training.judging import Outcome, judge, same_patients
from lungfeat.segmenter.training.labelled import check_cases, common_convention

logger = logging.getLogger(__name__)

FROM_NOTHING = "none"


@dataclass(frozen=True, eq=False)
class Finetuned:
    """The result of `finetune`.

    Attributes
    ----------
    weights, report
        The files that were written.
    improved
        False if `weights` is a copy of the starting weights. None if there was nothing to beat.
    dice_before, dice_after
        The mean over the held-out corrections, or over those trained on if only one patient was corrected.
    scores
        Dice and HD95 before and after training, for each case and part.
    outcome
        "better" on held-out corrections; "fitted" to the corrections trained on, and no worse on the rest;
        "unchanged", "worse", "forgot" accepted masks, "nothing to learn"; or "new labels".
    """

    weights: Path
    report: Path
    improved: bool | None
    dice_before: float
    dice_after: float
    scores: pd.DataFrame
    outcome: Outcome

    def _repr_html_(self) -> str:
        return notebook_html(self.report)


@public
def finetune(
    source: Input, output: str | os.PathLike[str], *, options: FinetuneOptions, reading: ReadingOptions
) -> Finetuned:
    """Train a segmenter on your masks, and write its weights with a report beside them.

    A fifth of the patients is held out. After a kill, the same call goes on from the last epoch.

    Parameters
    ----------
    source
        A manifest with Image and Mask columns, or a run folder. A run's edited masks are learnt, and those
        accepted in review guard against forgetting.
    output
        A new file for the weights.
    """
    weights, device = Path(output), choose_devices(options.device)[0]
    report = weights.with_name(f"{weights.name}.html")
    start = _starting_point(options.segmenter, weights)
    cases = check_cases(labelled_scans(source, options, reading), options.scheme)
    patients = same_patients({case.case_id: {case.scan_hash, *case.source.patient_marks} for case in cases})
    convention = common_convention(cases)
    network = start.network.adapted(convention) if start else ResUNet.untrained(convention, seed=options.seed)
    comparable = start is not None and start.network.convention.names_the_same(convention)
    before = score(start.network if start else None, cases, device)
    plan = FinetuningPlan.make(cases, patients, before, comparable, options.seed)

    folder = weights.with_name(
        f".{weights.name}.{plan.key(start and start.sha256, options.epochs, options.seed)}"
    )
    with _reserved(folder):
        history, after = History(), before
        if plan.corrections:
            trained, history = fit(
                network, plan, options.epochs, options.seed, not comparable, device, folder
            )
            trained.write(folder / "trained")
            after = score(read_network(folder / "trained"), cases, device)
        scores = plan.table(after)
        verdict = judge(scores, comparable)
        text = summary(verdict, start.name if start else None)
        write_finetune_report(report, weights.name, text, verdict, cases, history, scores)
        with atomic_file(weights) as scratch:
            shutil.copyfile(
                start.files[0] if start and verdict.improved is False else folder / "trained", scratch
            )
    shutil.rmtree(folder, ignore_errors=True)
    logger.log(logging.INFO if verdict.outcome == "better" else logging.WARNING, "%s", text)
    return Finetuned(
        weights, report, verdict.improved, verdict.before, verdict.after, scores, verdict.outcome
    )


def _starting_point(segmenter: str | os.PathLike[str] | None, weights: Path) -> Segmenter | None:
    if weights.exists():
        raise LungfeatError(f"{weights} exists, and is never replaced. Name a new file for the weights.")
    if weights.suffix == ".json":
        raise LungfeatError(f"{weights.name} would be read as JSON. End its name in .safetensors or .pth.")
    if segmenter == FROM_NOTHING:
        return None
    start = load_segmenter(segmenter)
    if start.filler:
        raise LungfeatError(f"{start.name} is two networks. Fine-tune one of them, such as LTRCLobes.")
    if weights.suffix == ".safetensors" and not isinstance(start.network, ResUNet):
        raise LungfeatError(f"The result will be a lungmask checkpoint, so end {weights.name} in .pth.")
    return start


def _reserved(folder: Path) -> AcquireReturnProxy:
    folder.mkdir(parents=True, exist_ok=True)
    try:
        return FileLock(folder / "lock").acquire(timeout=0)
    except Timeout:
        raise LungfeatError(
            "The same fine-tuning is running already. Wait for it, or stop it first."
        ) from None

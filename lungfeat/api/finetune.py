"""Teaching the segmenter from corrected masks."""

import logging
import os
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import get_args

import pandas as pd
from filelock import AcquireReturnProxy, FileLock, Timeout

from lungfeat.atomic import atomic_file
from lungfeat.cohort.cases import Case, find_cases
from lungfeat.cohort.manifests import is_manifest
from lungfeat.cohort.run import Run
from lungfeat.device import choose_devices
from lungfeat.errors import LungfeatError
from lungfeat.identifiers import safe_id
from lungfeat.notebook import notebook_html
from lungfeat.report.finetune import verdict, write_finetune_report
from lungfeat.scan import Scheme
from lungfeat.segmenter.finetuning import Study, compare, fit, held_out_dice
from lungfeat.segmenter.labelled import check_cases, common_convention, held_out_ids
from lungfeat.segmenter.models import Segmenter, load_segmenter, read_network
from lungfeat.segmenter.native import ResUNet
from lungfeat.tables import find_column, optional_column, read_table

logger = logging.getLogger(__name__)

FROM_NOTHING = "none"


@dataclass(frozen=True, eq=False)
class Finetuned:
    """The result of `finetune`.

    `improved` is False if training did not beat the starting weights on the held-out patients; `weights`
    is then a copy of the starting weights. It is None if there was nothing to beat: no starting weights,
    or new labels. `scores` has Dice and HD95 before and after training, for each case and part.
    """

    weights: Path
    report: Path
    improved: bool | None
    dice_before: float
    dice_after: float
    scores: pd.DataFrame

    def _repr_html_(self) -> str:
        return notebook_html(self.report)


def finetune(
    source: str | os.PathLike[str],
    output: str | os.PathLike[str],
    *,
    segmenter: str | os.PathLike[str] | None = None,
    epochs: int = 30,
    scheme: Scheme | None = None,
    group: str | None = None,
    device: str = "auto",
    seed: int = 0,
    interpolate_gaps: bool = False,
) -> Finetuned:
    """Train a segmenter on your masks, and write its weights to `output` and a report beside them.

    A fifth of the patients is held out. After a kill, the same call goes on from the last epoch.

    Parameters
    ----------
    source
        A manifest with Image and Mask columns, or a run folder, whose edited masks are then used.
    segmenter
        The starting weights: "resunet" (the default), a lungmask model, a file, or "none".
    scheme
        "sides", "lobes" or "region" takes the labels as they are. By default they are worked out.
    group
        The manifest's column that names each row's patient. By default `Patient`, if there is one.
    """
    weights, chosen = Path(output), choose_devices(device)[0]
    report = weights.with_name(f"{weights.name}.html")
    _check_request(weights, epochs, scheme, seed)
    start = _starting_point(segmenter, weights)
    cases = _cases(Path(source), interpolate_gaps)
    patients = _patients(Path(source), group)
    checked = check_cases(cases, scheme)
    study = Study(checked, held_out_ids(checked, patients, seed), scheme_given=scheme is not None)
    convention = common_convention(checked)
    network = start.network.adapted(convention) if start else ResUNet.untrained(convention, seed=seed)
    comparable = start is not None and start.network.convention.names_the_same(convention)

    folder = weights.with_name(f".{weights.name}.{study.key(start and start.sha256, epochs, seed)}")
    with _reserved(folder):
        trained, history = fit(network, study, epochs, seed, not comparable, chosen, folder)
        trained.write(folder / "trained")
        scores = compare(start.network if start else None, read_network(folder / "trained"), study, chosen)
        before, after = held_out_dice(scores)
        improved = after > before if comparable else None
        summary = verdict(improved, before, after, start.name if start else None)
        write_finetune_report(report, weights.name, summary, improved, study, history, scores)
        with atomic_file(weights) as scratch:
            shutil.copyfile(start.files[0] if start and improved is False else folder / "trained", scratch)
    shutil.rmtree(folder, ignore_errors=True)
    logger.log(logging.INFO if improved else logging.WARNING, "%s", summary)
    return Finetuned(weights, report, improved, before, after, scores)


def _check_request(weights: Path, epochs: int, scheme: str | None, seed: int) -> None:
    if weights.exists():
        raise LungfeatError(f"{weights} exists, and is never replaced. Name a new file for the weights.")
    if weights.suffix == ".json":
        raise LungfeatError(f"{weights.name} would be read as JSON. End its name in .safetensors or .pth.")
    if epochs < 1 or seed < 0:
        raise LungfeatError(
            f"--epochs must be 1 or more and --seed 0 or more, but they are {epochs} and {seed}."
        )
    if scheme not in (None, *get_args(Scheme)):
        raise LungfeatError(f"--scheme is {scheme!r}, but must be one of: {', '.join(get_args(Scheme))}.")


def _starting_point(segmenter: str | os.PathLike[str] | None, weights: Path) -> Segmenter | None:
    if segmenter == FROM_NOTHING:
        return None
    start = load_segmenter(segmenter)
    if start.filler:
        raise LungfeatError(f"{start.name} is two networks. Fine-tune one of them, such as LTRCLobes.")
    if weights.suffix == ".safetensors" and not isinstance(start.network, ResUNet):
        raise LungfeatError(f"The result will be a lungmask checkpoint, so end {weights.name} in .pth.")
    return start


def _cases(source: Path, interpolate_gaps: bool) -> list[Case]:
    if Run.is_run(source):
        if cases := Run.open(source).edited_cases():
            return cases
        raise LungfeatError(
            f"No mask in {source / 'masks'} has been edited. Correct some, or give a manifest."
        )
    if source.exists() and not is_manifest(source):
        raise LungfeatError(
            f"{source} has no masks. Give a manifest with Image and Mask columns, or a run folder."
        )
    return find_cases(source, interpolate_gaps=interpolate_gaps)


def _patients(source: Path, group: str | None) -> dict[str, str]:
    """The patient of each case ID, as far as a manifest says."""
    if not is_manifest(source):
        if group:
            raise LungfeatError("--group names a column, so it needs a manifest in place of the run folder.")
        return {}
    table = read_table(source)
    column = find_column(table, group) if group else optional_column(table, "Patient")
    if column is None:
        return {}
    rows = table[[find_column(table, "ID"), column]].dropna().to_numpy()
    return {safe_id(str(case_id)): str(patient).strip() for case_id, patient in rows}


def _reserved(folder: Path) -> AcquireReturnProxy:
    folder.mkdir(parents=True, exist_ok=True)
    try:
        return FileLock(folder / "lock").acquire(timeout=0)
    except Timeout:
        raise LungfeatError(
            "The same fine-tuning is running already. Wait for it, or stop it first."
        ) from None

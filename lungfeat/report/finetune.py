"""The report of a fine-tuning."""

from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from lungfeat.report.page import COLOURS, plot_style, write_page
from lungfeat.segmenter.finetuning import Study, held_out_dice
from lungfeat.segmenter.flags import CHECKS
from lungfeat.segmenter.training import History

POOR_DICE = 0.8
HEADINGS = {
    "case_id": "Case",
    "part": "Part",
    "dice_before": "Dice before",
    "dice_after": "Dice after",
    "hd95_before_mm": "HD95 before, mm",
    "hd95_after_mm": "HD95 after, mm",
}


def verdict(improved: bool | None, before: float, after: float, start: str | None) -> str:
    """What came of the training, in a sentence or two."""
    if improved:
        text = f"Dice on the held-out patients rose from {before:.4f} with {start} to {after:.4f}."
    elif improved is None:
        cause = f"{start} has other labels" if start else "training began from nothing"
        text = f"Dice on the held-out patients is {after:.4f}. There is no score to beat, since {cause}."
    else:
        return (
            f"Training did not help: Dice on the held-out patients was {before:.4f} with {start} and "
            f"{after:.4f} afterwards. The output is therefore a copy of {start}. Add more corrected masks, "
            "and check that they follow one convention."
        )
    return text + (" That is poor: add masks or epochs before relying on it." if after < POOR_DICE else "")


def write_finetune_report(
    path: Path,
    name: str,
    summary: str,
    improved: bool | None,
    study: Study,
    history: History,
    scores: pd.DataFrame,
) -> None:
    before, after = held_out_dice(scores)
    shown = scores.rename(columns=HEADINGS).round({"HD95 before, mm": 1, "HD95 after, mm": 1})
    flagged = [(each.case.case_id, flag, CHECKS[flag].meaning) for each in study.cases for flag in each.flags]
    write_page(
        path,
        "finetune.html",
        name=name,
        summary=summary,
        improved=improved,
        good=improved is not False and after >= POOR_DICE,
        before=before,
        after=after,
        study=study,
        history=history,
        curves=_curves(history),
        held_out=shown.loc[scores.held_out, list(HEADINGS.values())],
        trained_on=shown.loc[~scores.held_out, list(HEADINGS.values())],
        flagged=pd.DataFrame(flagged, columns=["Case", "Flag", "Meaning"]),
    )


@plot_style()
def _curves(history: History) -> Figure:
    figure = Figure(figsize=(8, 2.6))
    epochs = range(1, len(history.loss) + 1)
    curves = {"Training loss": history.loss, "Held-out Dice, on slices before clean-up": history.dice}
    for axes, (title, values) in zip(figure.subplots(1, 2), curves.items(), strict=True):
        axes.plot(epochs, values, marker=".")
        axes.axvline(history.kept_epoch, color=COLOURS[-1], linestyle=":")
        axes.set(title=title, xlabel="Epoch")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    return figure

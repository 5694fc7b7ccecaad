"""The report of a fine-tuning."""

from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from lungfeat.identifiers import few
from lungfeat.report.page import COLOURS, plot_style, write_page
from lungfeat.segmenter.training import History
from lungfeat.segmenter.training.judging import AGREEMENT_DICE, Verdict
from lungfeat.segmenter.training.labelled import CheckedCase

POOR_DICE = 0.8
HEADINGS = {
    "case_id": "Case",
    "part": "Part",
    "dice_before": "Dice before",
    "dice_after": "Dice after",
    "hd95_before_mm": "HD95 before, mm",
    "hd95_after_mm": "HD95 after, mm",
}


def summary(verdict: Verdict, start: str | None) -> str:
    """What came of the training, in a few sentences."""
    judged = "the held-out corrections" if verdict.on_held_out else "the corrections trained on"
    change = f"Dice on {judged} went from {verdict.before:.4f} with {start} to {verdict.after:.4f}"
    within_noise = f"{change}, which is no change beyond the noise of {verdict.noise:.3f}."
    untested = f"{change}. Only one patient was corrected, so no other could test the gain."
    cause = f"{start} has other labels" if start else "training began from nothing"
    text = {
        "better": f"{change}.",
        "fitted": f"Training learnt the corrections of {few(verdict.cases)}. "
        f"{within_noise if verdict.on_held_out else untested} Look at this segmenter's masks of other patients.",
        "unchanged": f"Training did not help. {within_noise if verdict.on_held_out else change + '.'}",
        "worse": f"Training did not help. {change}.",
        "forgot": f"Training spoilt the accepted masks of {few(verdict.cases)}. {change}.",
        "nothing to learn": f"Nothing was trained: {start} matches every edited mask to a Dice of {AGREEMENT_DICE}.",
        "new labels": f"Dice on the held-out patients is {verdict.after:.4f}. "
        f"There is no score to beat, since {cause}.",
    }[verdict.outcome]
    if verdict.improved is False:
        advice = "Add more corrected masks, and check that all follow one convention."
        return f"{text} The output is therefore a copy of {start}. {advice}"
    return text + (
        " That is poor: add masks or epochs before relying on it." if verdict.after < POOR_DICE else ""
    )


def write_finetune_report(
    path: Path,
    name: str,
    text: str,
    verdict: Verdict,
    cases: list[CheckedCase],
    history: History,
    scores: pd.DataFrame,
) -> None:
    shown = scores.round({"hd95_before_mm": 1, "hd95_after_mm": 1})
    tables = {
        roles: rows[list(HEADINGS)].rename(columns=HEADINGS)
        for roles, rows in shown.groupby(["corrected", "held_out"])
    }
    flagged = [(case.case_id, flag.name, flag.message) for case in cases for flag in case.flags]
    held_out = scores.case_id[scores.held_out].nunique()
    write_page(
        path,
        "finetune.html",
        name=name,
        summary=text,
        verdict=verdict,
        good=verdict.outcome in ("better", "new labels") and verdict.after >= POOR_DICE,
        counts=(len(cases) - held_out, held_out),
        history=history,
        curves=_curves(history) if history.loss else None,
        tables=tables,
        flagged=pd.DataFrame(flagged, columns=["Case", "Flag", "Finding"]),
    )


@plot_style()
def _curves(history: History) -> Figure:
    figure = Figure(figsize=(8, 2.6))
    epochs = range(1, len(history.loss) + 1)
    curves = {"Training loss": history.loss, "Dice on slices, before clean-up": history.dice}
    for axes, (title, values) in zip(figure.subplots(1, 2), curves.items(), strict=True):
        axes.plot(epochs, values, marker=".")
        axes.axvline(history.kept_epoch, color=COLOURS[-1], linestyle=":")
        axes.set(title=title, xlabel="Epoch")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    return figure

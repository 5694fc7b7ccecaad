"""Which patients judge a fine-tuning, and what their scores show.

A mask that the starting network all but reproduces can show no gain, only forgetting. So corrections and
accepted masks are split and judged apart.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd

from lungfeat.errors import LungfeatError
from lungfeat.segmenter.scores import WHOLE

HELD_OUT_SHARE = 0.2
AGREEMENT_DICE = 0.995  # a mask that the starting network matches so well in every part is no correction
LEAST_CHANGE = 0.003  # of Dice; anything less counts as noise
CLEAR_CHANGE = 0.02  # of Dice, in one case

Outcome = Literal["better", "fitted", "unchanged", "worse", "forgot", "new labels", "nothing to learn"]


@dataclass(frozen=True)
class Verdict:
    """`before` and `after` are the mean Dice of the corrections that were judged.

    Those are the held-out ones if `on_held_out`. Else every corrected patient had to be trained on.
    """

    outcome: Outcome
    before: float
    after: float
    on_held_out: bool
    noise: float = LEAST_CHANGE
    cases: tuple[str, ...] = ()  # those fitted, or those forgotten

    @property
    def improved(self) -> bool | None:
        return None if self.outcome == "new labels" else self.outcome in ("better", "fitted")


def same_patients(marks: Mapping[str, set[str]]) -> dict[str, str]:
    """For each case, the first of the cases that are tied to it by shared marks, such as a patient's ID."""
    groups: list[tuple[set[str], set[str]]] = []
    for case_id in sorted(marks):
        shared, members = set(marks[case_id]), {case_id}
        for group in [group for group in groups if group[0] & shared]:
            groups.remove(group)
            shared, members = shared | group[0], members | group[1]
        groups.append((shared, members))
    if len(groups) < 2:
        raise LungfeatError(
            "Fine-tuning needs at least two patients, one to learn from and one to check on, but the masks given "
            "are of one. Add corrected masks of other patients, or accept some in `lungfeat review`."
        )
    return {case_id: min(members) for _, members in groups for case_id in members}


def held_out_cases(patients: Mapping[str, str], corrections: Mapping[str, float], seed: int) -> set[str]:
    """The cases of a fifth of the corrected patients, and of a fifth of the others.

    `corrections` has the starting network's Dice on each corrected case. The worst has most to teach, and is
    always trained on.
    """
    corrected = {patients[case_id] for case_id in corrections}
    others = set(patients.values()) - corrected
    worst = {patients[min(sorted(corrections), key=corrections.__getitem__)]} if corrections else set()
    rng, held_out = np.random.default_rng(seed), set[str]()
    for group in (corrected, others):
        held_out.update(rng.permutation(sorted(group - worst))[: max(1, round(HELD_OUT_SHARE * len(group)))])
    return {case_id for case_id, patient in patients.items() if patient in held_out}


def judge(scores: pd.DataFrame, comparable: bool) -> Verdict:
    """`scores` has a row for each case and part. Without `comparable`, the start had other labels or none."""
    cases = scores[scores.part != WHOLE].groupby(
        ["case_id", "patient", "corrected", "held_out"], as_index=False
    )
    cases = (
        cases[["dice_before", "dice_after"]]
        .mean()
        .assign(gain=lambda rows: rows.dice_after - rows.dice_before)
    )
    corrections = cases[cases.corrected]
    if corrections.empty:
        return Verdict(
            "nothing to learn", cases.dice_before.mean(), cases.dice_after.mean(), on_held_out=False
        )
    on_held_out = bool(corrections.held_out.any())
    patients = corrections[corrections.held_out == on_held_out].groupby("patient").mean(numeric_only=True)
    standard_error = patients.gain.sem()
    noise = LEAST_CHANGE if math.isnan(standard_error) else max(LEAST_CHANGE, 2 * standard_error)
    facts = float(patients.dice_before.mean()), float(patients.dice_after.mean()), on_held_out, float(noise)
    forgotten = cases.case_id[~cases.corrected & (cases.gain < -CLEAR_CHANGE)]
    fitted = corrections.case_id[~corrections.held_out & (corrections.gain > CLEAR_CHANGE)]
    if not comparable:
        return Verdict("new labels", *facts)
    if patients.gain.mean() < -min(noise, CLEAR_CHANGE):
        return Verdict("worse", *facts)
    if len(forgotten):
        return Verdict("forgot", *facts, tuple(forgotten))
    if on_held_out and patients.gain.mean() > noise:
        return Verdict("better", *facts)
    return Verdict("fitted" if len(fitted) else "unchanged", *facts, tuple(fitted))

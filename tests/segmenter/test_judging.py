import pandas as pd
import pytest

from lungfeat.errors import LungfeatError
from lungfeat.report.finetune import summary
from lungfeat.segmenter.training.judging import held_out_cases, judge, same_patients


@pytest.mark.parametrize("seed", range(8))
def test_a_patient_or_a_copied_scan_is_never_on_both_sides(seed):
    marks = {"a": {"1", "P"}, "b": {"2"}, "c": {"3"}, "d": {"2", "P"}, "e": {"4", "Q"}, "f": {"5", "Q"}}
    held_out = held_out_cases(same_patients(marks), dict.fromkeys(marks, 0.9) | {"c": 0.5}, seed)
    assert held_out in ({"a", "b", "d"}, {"e", "f"})


def test_one_patient_is_too_few():
    with pytest.raises(LungfeatError, match="at least two patients"):
        same_patients({"a": {"1", "P"}, "b": {"2", "P"}})


@pytest.mark.parametrize("seed", range(8))
def test_a_correction_and_an_accepted_mask_are_both_held_out_but_never_the_worst_case(seed):
    held_out = held_out_cases({name: name for name in "abcdefg"}, {"a": 0.7, "b": 0.95}, seed)
    assert "b" in held_out and "a" not in held_out and len(held_out) == 2


CORRECTED_HELD_OUT, CORRECTED, ACCEPTED = (True, True), (True, False), (False, True)


@pytest.mark.parametrize(
    ("outcome", "improved", "cases"),
    [
        ("fitted", True, [(CORRECTED, 0.74, 0.98), (ACCEPTED, 1.0, 0.993)]),
        ("fitted", True, [(CORRECTED, 0.74, 0.98), (CORRECTED_HELD_OUT, 0.985, 0.984)]),
        ("better", True, [(CORRECTED, 0.9, 0.98), (CORRECTED_HELD_OUT, 0.92, 0.97), (ACCEPTED, 1.0, 0.99)]),
        ("unchanged", False, [(CORRECTED, 0.98, 0.985), (CORRECTED_HELD_OUT, 0.98, 0.981)]),
        ("unchanged", False, [(CORRECTED_HELD_OUT, 0.95, after) for after in (0.98, 0.93, 0.96)]),
        ("worse", False, [(CORRECTED, 0.74, 0.98), (CORRECTED_HELD_OUT, 0.95, 0.9)]),
        ("forgot", False, [(CORRECTED_HELD_OUT, 0.9, 0.97), (ACCEPTED, 1.0, 0.93)]),
        ("nothing to learn", False, [(ACCEPTED, 1.0, 1.0)]),
    ],
)
def test_the_verdict(outcome, improved, cases):
    rows = [(f"p{n}", f"p{n}", "left", *roles, *dice) for n, (roles, *dice) in enumerate(cases)]
    columns = ["case_id", "patient", "part", "corrected", "held_out", "dice_before", "dice_after"]
    verdict = judge(pd.DataFrame(rows, columns=columns), comparable=True)
    assert (verdict.outcome, verdict.improved) == (outcome, improved)
    assert ("a copy of resunet" in summary(verdict, "resunet")) is not improved

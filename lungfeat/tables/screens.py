"""Screening the proposed predictors against the outcome. This only ever removes columns, or stops."""

import numpy as np
from numpy.typing import NDArray
from scipy.stats import chi2

from lungfeat.tables import leaks
from lungfeat.tables.followup import Evidence, time_evidence
from lungfeat.tables.headings import says
from lungfeat.tables.leaks import Mask
from lungfeat.tables.numbers import Values
from lungfeat.tables.sheet import Sheet

_SOURCE = "Values that define the label (--keep overrides)"
_FOLLOW_UP = "A time of follow-up, or made from one (--keep overrides; --time models survival)"


def screen(sheet: Sheet, columns: dict[str, Values], y: Values, time: Values | None) -> None:
    """Set aside those of `columns` that are known only together with the outcome, and ask about the doubtful."""
    classes = sheet.columns[sheet.label].levels
    _screen_follow_up(sheet, columns, y == 1 if classes and len(classes) == 2 else None, time)
    if classes is None:
        if says(sheet.label, "follow-up"):
            sheet.remark(
                "Read as a measurement; survival takes it as --time, and the event as --label", sheet.label
            )
        _remove_made_from(sheet, columns, y, None, _SOURCE)
    elif names := _left(sheet, columns):
        _screen_classes(sheet, {name: columns[name] for name in names}, y.astype(np.int64))


def _screen_follow_up(
    sheet: Sheet, columns: dict[str, Values], events: Mask | None, time: Values | None
) -> None:
    numbers = [name for name in columns if sheet.columns[name].type == "number"]
    evidence = {name: time_evidence(name, columns[name], events, sheet.label) for name in numbers}
    times = [] if time is None else [time]
    for name in (name for name in numbers if evidence[name] == Evidence.SURE):
        sheet.set_aside(name, _FOLLOW_UP, "ignore" if times or events is None else "time")
        times.append(columns[name])
    for values in times[:5]:
        if np.mean(values == 0) < 0.1:  # the start of an interval says little
            _remove_made_from(sheet, columns, values, events, _FOLLOW_UP)
    followed = times or says(sheet.label, "follow-up")
    for name in (name for name in _left(sheet, columns) if name not in evidence):
        if says(name, "follow-up") or (followed and says(name, "other event")):
            sheet.set_aside(name, "An outcome of follow-up (--keep overrides)")
    doubtful = [name for name in numbers if evidence[name] == Evidence.DOUBTFUL]
    if not times and len(doubtful) <= 3:  # more are a family of features
        for name in doubtful:
            _ask(sheet, name, "looks like a time of follow-up, which gives the event away")


def _left(sheet: Sheet, columns: dict[str, Values]) -> list[str]:
    return [name for name in columns if sheet.columns[name].role == "predictor"]


def _remove(sheet: Sheet, names: list[str], reason: str) -> None:
    """Without its measurements a formula tells nothing, so age, sex and height may stay."""
    measurements = [name for name in names if not says(name, "demographic")]
    for name in measurements or (names if reason == _SOURCE else []):
        sheet.set_aside(name, reason)


def _remove_made_from(
    sheet: Sheet, columns: dict[str, Values], measure: Values, events: Mask | None, reason: str
) -> None:
    names, rows = _left(sheet, columns), np.flatnonzero(~np.isnan(measure))[:5000]
    if names and len(np.unique(measure[rows])) > 2:
        matrix = np.array([columns[name][rows] for name in names])
        for terms in leaks.measure_sources(matrix, measure[rows], None if events is None else events[rows]):
            _remove(sheet, [names[at] for at in terms], reason)


def _screen_classes(sheet: Sheet, columns: dict[str, Values], y: NDArray[np.int64]) -> None:
    names, matrix = list(columns), np.array(list(columns.values()))
    categorical = np.array([sheet.columns[name].levels is not None for name in names])
    found = list(leaks.class_sources(matrix, categorical, y))
    for terms in (terms for verdict, terms in found if verdict == leaks.DEFINES):
        _remove(sheet, [names[at] for at in terms], _SOURCE)
    for name, gaps in zip(names, np.isnan(matrix), strict=True):
        if gaps.any() and any(leaks.judge(gaps * 1.0, y == code) == leaks.DEFINES for code in np.unique(y)):
            sheet.set_aside(name, "Empty cells that give the label away (--keep overrides)")
        elif gaps.any() and _missing_by_class(gaps, y):
            sheet.remark("Missing far more often in some classes, which may leak the label", name)
    doubts = {names[terms[0]]: verdict for verdict, terms in found if y.max() == 1}
    for name in _left(sheet, columns):
        if doubts.get(name) == leaks.APART:
            _ask(sheet, name, "separates the classes without overlap, so it may be the label's source")
        elif doubts.get(name) == leaks.ALMOST:
            sheet.remark("These alone almost decide the label; --drop any that it was derived from", name)


def _ask(sheet: Sheet, name: str, doubt: str) -> None:
    sheet.set(name, role="")
    sheet.questions[name] = (
        f'{name} {doubt}. If it is known before the outcome, --keep "{name}"; else --drop it.'
    )


def _missing_by_class(gaps: Mask, y: NDArray[np.int64]) -> bool:
    sizes, share = np.bincount(y).clip(1), gaps.mean()
    rates = np.bincount(y, gaps) / sizes
    statistic = (sizes * (rates - share) ** 2).sum() / max(share * (1 - share), 1e-9)
    return bool(np.ptp(rates) > 0.15 and chi2.sf(statistic, len(sizes) - 1) < 1e-5)

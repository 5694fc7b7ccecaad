"""Screening the proposed predictors against the outcome. This only ever removes columns, or stops."""

import numpy as np
from numpy.typing import NDArray
from scipy.stats import chi2, mannwhitneyu

from lungfeat.tables import leaks
from lungfeat.tables.headings import says
from lungfeat.tables.numbers import Values
from lungfeat.tables.sheet import Sheet

_SOURCE = "They define the label (--keep overrides)"
_FOLLOW_UP = "They tell the time of follow-up (--keep overrides; --time models survival)"


def screen(sheet: Sheet, columns: dict[str, Values], y: Values, time: Values | None) -> None:
    """Set aside those of `columns` that are known only together with the outcome, and ask about the doubtful."""
    label = sheet.columns[str(sheet.one("label"))]
    numbers = {name: values for name, values in columns.items() if sheet.columns[name].type == "number"}
    events = y == 1 if len(label.levels or ()) == 2 else None
    times = [] if time is None else [time]
    times += [
        numbers[name] for name in _follow_up_times(sheet, numbers, events, label.name, known=bool(times))
    ]
    for values in (each for each in times[:5] if np.mean(each == 0) < 0.1):  # an interval's start says less
        _remove_made_from(sheet, columns, values, events, _FOLLOW_UP)
    for name in _left(sheet, columns) if times else ():
        if sheet.columns[name].type == "yes/no" and says(name, "other event"):
            sheet.set_aside(name, "They tell the outcome of follow-up (--keep overrides)")
    if label.levels is None:
        _remove_made_from(sheet, columns, y, None, _SOURCE)
    elif names := _left(sheet, columns):
        _screen_classes(sheet, {name: columns[name] for name in names}, y.astype(np.int64))


def _left(sheet: Sheet, columns: dict[str, Values]) -> list[str]:
    return [name for name in columns if sheet.columns[name].role == "predictor"]


def _remove(sheet: Sheet, names: list[str], reason: str) -> None:
    """Without its measurements a formula tells nothing, so age, sex and height may stay."""
    for name in [name for name in names if not says(name, "demographic")] or names:
        sheet.set_aside(name, reason)


def _remove_made_from(
    sheet: Sheet, columns: dict[str, Values], measure: Values, events: NDArray[np.bool_] | None, reason: str
) -> None:
    if names := _left(sheet, columns):
        rows = np.flatnonzero(~np.isnan(measure))[:5000]
        matrix = np.array([columns[name][rows] for name in names])
        for terms in leaks.measure_sources(matrix, measure[rows], None if events is None else events[rows]):
            _remove(sheet, [names[at] for at in terms], reason)


def _screen_classes(sheet: Sheet, columns: dict[str, Values], y: NDArray[np.int64]) -> None:
    names, matrix = list(columns), np.array(list(columns.values()))
    categorical = np.array([sheet.columns[name].levels is not None for name in names])
    found = list(leaks.class_sources(matrix, categorical, y))
    for terms in (terms for verdict, terms in found if verdict == leaks.DEFINES):
        _remove(sheet, [names[at] for at in terms], _SOURCE)
    for at in np.flatnonzero((gaps := np.isnan(matrix)).sum(axis=1) >= 2):
        if any(leaks.judge(gaps[at] * 1.0, y == code) == leaks.DEFINES for code in np.unique(y)):
            sheet.set_aside(
                names[at], "Which of their cells are empty gives the label away (--keep overrides)"
            )
        elif _missing_by_class(gaps[at], y):
            sheet.remark("Missing far more often in some classes, which may leak the label", names[at])
    for verdict, (at, *_) in found if y.max() == 1 else ():
        if sheet.columns[names[at]].role == "predictor" and verdict == leaks.APART:
            _ask(
                sheet, names[at], "separates the classes without overlap, so it may be the label's own source"
            )
        elif sheet.columns[names[at]].role == "predictor" and verdict == leaks.ALMOST:
            sheet.remark(
                "These alone almost decide the label; --drop any that it was derived from", names[at]
            )


def _ask(sheet: Sheet, name: str, doubt: str) -> None:
    sheet.ask(
        name,
        f'{name} {doubt}. Give --keep "{name}" if it is known before the outcome, or else --drop "{name}".',
    )


def _missing_by_class(gaps: NDArray[np.bool_], y: NDArray[np.int64]) -> bool:
    sizes, share = np.bincount(y).clip(1), gaps.mean()
    rates = np.bincount(y, gaps) / sizes
    return bool(
        np.ptp(rates) > 0.15
        and chi2.sf((sizes * (rates - share) ** 2).sum() / (share * (1 - share)), len(sizes) - 1) < 1e-5
    )


def _follow_up_times(
    sheet: Sheet, numbers: dict[str, Values], events: NDArray[np.bool_] | None, label: str, *, known: bool
) -> list[str]:
    """Set aside the times to an event, by their headings and their shape. Ask where only the shape suggests one."""
    times, doubtful, outcome = [], [], bool(says(label, "event"))
    for name, values in numbers.items():
        if (sheet.columns[name].range or (-1,))[0] < 0:
            continue
        shape = (
            0
            if events is None or says(name, "exposure", "demographic")
            else _time_shape(values, events, outcome)
        )
        timed = (
            says(name, "time")
            and len(np.unique(values[~np.isnan(values)])) > leaks.COARSE
            and np.nanmin(values) < np.nanmean(values) / 2
        )
        if (
            says(name, "follow-up")
            or shape == 3
            or (timed and (outcome or shape))
            or (shape and outcome and says(name, "duration"))
        ):
            times.append(name)
            sheet.set_aside(name, _FOLLOW_UP, "ignore" if sheet.one("time") or events is None else "time")
        elif shape == 2 or (shape and says(name, "duration")):
            doubtful.append(name)
    for name in (
        doubtful if not (known or times) and len(doubtful) <= 3 else ()
    ):  # many are a family of features
        _ask(sheet, name, "looks like a time of follow-up, which gives the event away")
    return times


def _time_shape(values: Values, events: NDArray[np.bool_], either_way: bool) -> int:
    """1 if events come sooner, from near 0 on; 2 if they also span the others' follow-up; 3 if that has one end."""
    ended, others = (values[rows & ~np.isnan(values)] for rows in (events, ~events))
    if min(len(ended), len(others)) < 5:
        return 0
    if either_way and np.median(ended) > np.median(others):  # the label may mark the survivors
        ended, others = others, ended
    first, middle, last = np.quantile(ended, [0.1, 0.5, 0.95])
    if len(np.unique(ended)) <= leaks.COARSE or not 0 < first < 0.5 * middle or middle >= np.median(others):
        return 0
    if np.mean(others == others.max()) > 0.7 and np.mean(ended >= others.max()) < 0.2:
        return 3
    test = mannwhitneyu(others, ended)
    strong = (
        test.statistic > 0.7 * len(ended) * len(others)
        and first < 0.35 * middle
        and last > np.quantile(others, 0.3)
    )
    return 0 if test.pvalue > 0.01 else 2 if strong and others.max() < 2.5 * np.median(others) else 1

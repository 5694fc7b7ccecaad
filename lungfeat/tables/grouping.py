"""Rows that must stay in one fold: a patient's visits, and copies of one row."""

from collections.abc import Iterable

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from lungfeat.tables import personal
from lungfeat.tables.joining import id_texts, loose_key

Codes = NDArray[np.int64]  # equal for rows that belong together; -1 for a row on its own


def patient_keys(column: pd.Series) -> NDArray[np.object_]:
    """The column's IDs in the form in which they are compared; None where there is none."""
    codes, texts = pd.factorize(id_texts(column))
    return np.array([loose_key(text) if text else None for text in texts], dtype=object)[codes]


def patient_columns(frame: pd.DataFrame, taken: Iterable[str | None]) -> list[str]:
    """Further columns that tell one patient from another, such as a patient ID beside a scan ID."""
    named = [c for c in frame.columns if c not in set(taken) and personal.names_patient(c)]
    return [
        c for c in named if frame[c].count() and frame[c].value_counts().iloc[0] <= max(5, len(frame) / 10)
    ]


def twin_codes(features: NDArray[np.float64]) -> Codes:
    """Rows with equal values in all `features`, of shape (features, rows), unless chance explains that.

    A few coarse columns, such as sex and smoking, make equal rows of different people.
    """
    rows = np.ascontiguousarray(np.nan_to_num(features.T + 0.0, nan=np.inf))
    codes = pd.factorize(np.array([row.tobytes() for row in rows], dtype=object))[0]
    codes[np.isnan(features).all(axis=0)] = -1
    sizes = np.bincount(codes[codes >= 0])
    if not (pairs := float((sizes * (sizes - 1) / 2).sum())):
        return codes
    by_chance = len(rows) * (len(rows) - 1) / 2
    for column in rows.T[:200]:
        by_chance *= float(((np.unique(column, return_counts=True)[1] / len(rows)) ** 2).sum())
    if by_chance > 0.25 * pairs:
        return np.full(len(rows), -1)
    return np.where(np.append(sizes, 0)[codes] > max(10, len(rows) / 20), -1, codes)


def repeats(codes: Codes) -> int:
    """How many rows repeat an earlier one."""
    return int(pd.Series(codes[codes >= 0]).duplicated().sum())


def connect(count: int, links: Iterable[Codes]) -> Codes:
    """Group numbers under which rows that any of `links` joins are together."""
    starts, ends = [np.arange(count)], [np.arange(count)]
    for codes in links:
        rows = np.flatnonzero(codes >= 0)
        _, first, inverse = np.unique(codes[rows], return_index=True, return_inverse=True)
        starts.append(rows)
        ends.append(rows[first][inverse])
    edges = (np.concatenate(starts), np.concatenate(ends))
    graph = coo_array((np.ones(len(edges[0])), edges), shape=(count, count))
    return connected_components(graph, directed=False)[1].astype(np.int64)

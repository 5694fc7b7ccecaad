"""Rows that must stay in one fold: a patient's visits, and copies of one row."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from lungfeat.identifiers import loose_id
from lungfeat.tables.numbers import MISSING, Values
from lungfeat.tables.sources import cell_text

Codes = NDArray[np.int64]  # equal for rows that belong together; -1 for a row on its own


def loose_key(text: str) -> str:
    """An ID without its letter case, leading zeros and punctuation, except between digits."""
    return re.sub(r"(?<!\d)-|-(?!\d)", "", re.sub(r"[\W_]+", "-", loose_id(text.lstrip("'"))))


def patient_keys(column: pd.Series) -> NDArray[np.object_]:
    """The column's IDs in the form in which they are compared; None where there is none."""
    codes, cells = pd.factorize(column)
    keys = [None if (text := cell_text(cell)).casefold() in MISSING else loose_key(text) for cell in cells]
    return np.array([*keys, None], dtype=object)[codes]


def connect(count: int, links: Sequence[Codes]) -> Codes:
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


def crosses(count: int, links: Sequence[Codes], codes: Codes) -> bool:
    """Whether `codes` would chain the groups of `links` together, as a visit's number does patients."""
    before, own, after = (len(set(connect(count, each))) for each in (links, [codes], [*links, codes]))
    return 2 * after < min(before, own)


def could_be_patients(codes: Codes) -> bool:
    """Whether most rows are in small sets of equal code, and there are many such sets."""
    sizes = np.bincount(codes[codes >= 0])
    sets = sizes[(sizes > 1) & (sizes <= sizes.sum() / 8)]
    return len(sets) >= 8 and 2 * len(sets) ** 2 >= sets.sum() >= 0.4 * sizes.sum()


def repeats_as_patients(codes: Codes, ranks: Sequence[Values], *, numeric: bool) -> bool:
    """Whether rows of equal code stand together, or agree in other columns far better than neighbours do.

    Neighbours are the yardstick because rows of nearly equal age are alike too. A table that is merely
    sorted by a measurement also has equal rows together, but in sets of uneven size.
    """
    rows = np.flatnonzero(codes >= 0)
    steps, sizes = np.sign(np.diff(codes[rows])), np.bincount(codes[rows])
    ordered = numeric and abs(steps.sum()) > np.abs(steps).sum() / 2 and sizes.var() > sizes.mean() / 3
    if (steps == 0).sum() >= 0.9 * (len(rows) - len(sizes)) and not ordered:
        return True
    rows = np.random.default_rng(0).permutation(rows)
    rows = rows[np.argsort(codes[rows], kind="stable")]
    same = np.diff(codes[rows]) == 0
    apart = pd.DataFrame(np.abs(np.diff(np.reshape(ranks, (-1, len(codes)))[:, rows])).T)
    within, between = apart[same].mean(), apart[~same].mean()
    error = apart.std() * np.sqrt(1 / same.sum() + 1 / (~same).sum())
    alike = (within < between / 2) & (between > 0.15) & (between - within > 3.5 * error)
    return bool(alike.sum() >= max(2, len(alike) / 5))


def twin_codes(features: Values, patients: Codes) -> Codes:
    """Rows that are equal in all `features`, of shape (features, rows), far beyond chance.

    Chance is judged from the pairs of rows that are equal in all columns but one, which allows for columns
    that go together. Pairs within one patient do not count.
    """
    features = features[:: len(features) // 300 + 1]
    cells = np.array([pd.factorize(column, use_na_sentinel=False)[0] for column in features], dtype=np.uint64)
    cells *= np.random.default_rng(0).integers(1, 2**63, (len(cells), 1), dtype=np.uint64)
    filled, hashes = np.isnan(features).mean(axis=0) <= 0.5, cells.sum(axis=0)
    counted = filled & ~pd.DataFrame({"patient": patients, "row": hashes}).duplicated().to_numpy()
    if equal := _equal_pairs(hashes[counted]):
        pairs = counted.sum() * (counted.sum() - 1) / 2
        shares = np.array([min(_equal_pairs(column[counted]) / pairs, 0.999) for column in cells])
        by_chance = [pairs * shares.prod()]
        for at in np.argsort(shares)[:3]:
            rest = pd.DataFrame({"patient": patients, "row": hashes - cells[at]})[counted].drop_duplicates()
            by_chance.append((_equal_pairs(rest["row"].to_numpy()) - equal) * shares[at] / (1 - shares[at]))
        if max(by_chance) < 0.1 * equal:
            return np.where(filled, pd.factorize(hashes)[0], -1)
    return np.full(len(patients), -1)


def _equal_pairs(hashes: NDArray[np.uint64]) -> float:
    sizes = np.unique(hashes, return_counts=True)[1]
    return float((sizes * (sizes - 1) / 2).sum())

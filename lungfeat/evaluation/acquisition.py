"""What is known of how each scan was made."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

UNKNOWN = "(not stated)"
MEASURES = ("thickness_mm", "kvp", "pixel_mm", "step_mm")


def scanners(cases: pd.DataFrame) -> NDArray[np.object_]:
    return _joined(cases, "manufacturer", "scanner")


def protocols(cases: pd.DataFrame) -> NDArray[np.object_]:
    """Scanner, kernel and slice thickness as one name. A file without a header gives its slice step."""
    thickness = _numbers(cases, "thickness_mm").fillna(_numbers(cases, "step_mm")).round(1)
    described = cases.assign(slices=thickness.map("{:g} mm".format, na_action="ignore"))
    return _joined(described, "manufacturer", "scanner", "kernel", "slices")


def acquisition_features(cases: pd.DataFrame) -> NDArray[np.float64]:
    categories = [
        indicators(names) for names in (scanners(cases), _joined(cases, "kernel"), protocols(cases))
    ]
    return np.column_stack([*categories, *(_numbers(cases, name).round(3) for name in MEASURES)])


def indicators(names: NDArray) -> NDArray[np.float64]:
    return pd.get_dummies(names).to_numpy(np.float64)


def _numbers(cases: pd.DataFrame, column: str) -> pd.Series:
    return pd.to_numeric(cases.reindex(columns=[column])[column], errors="coerce").astype(np.float64)


def _joined(cases: pd.DataFrame, *columns: str) -> NDArray[np.object_]:
    rows = cases.reindex(columns=list(columns)).itertuples(index=False)
    names = [", ".join(str(cell) for cell in row if pd.notna(cell) and cell != "") for row in rows]
    return np.array([name or UNKNOWN for name in names], dtype=object)

"""Whatever a table holds, it gives a dataset that its own schema reads again, or a message."""

import numpy as np
import pandas as pd
from hypothesis import given, settings
from hypothesis import strategies as st

from lungfeat.errors import TableError
from lungfeat.model.rows import read_rows
from tests.tables.cohort import build

CELLS = [
    None,
    "",
    "NA",
    "-",
    "x",
    "no",
    "Doe, Jane",
    "<5",
    "5+",
    "7%",
    "1,5",
    "2 L",
    "2024-03-31",
    "P1",
    True,
]
CELLS += [0, 1, 2, -9, 999, 0.5, 1950, 45000, 31121950, 1e30, np.inf]
HEADINGS = ["a", "b (L)", "ID", "Patient", "time", "age", "visit date", "region", "death"]
OPTIONS = [
    {},
    {"label_cut": 1},
    {"outcome": "continuous"},
    {"outcome": "ordinal"},
    {"keep": "*"},
    {"time": "time"},
]


@settings(derandomize=True, deadline=None, max_examples=60, database=None)
@given(
    st.dictionaries(
        st.sampled_from(HEADINGS), st.lists(st.sampled_from(CELLS), min_size=1, max_size=5), min_size=1
    ),
    st.sampled_from([4, 40]),
    st.sampled_from(OPTIONS),
)
def test_no_table_ends_in_a_traceback(columns, rows, options):
    rng = np.random.default_rng(0)
    cells = {name: [pool[at] for at in rng.integers(len(pool), size=rows)] for name, pool in columns.items()}
    table = pd.DataFrame(cells).assign(copd=np.arange(rows) % 2, noise=rng.normal(size=rows))
    try:
        dataset = build(table, **options)
    except TableError:
        return
    if len(dataset.y) == rows:
        pd.testing.assert_frame_equal(read_rows(dataset.schema, table).X, dataset.X)

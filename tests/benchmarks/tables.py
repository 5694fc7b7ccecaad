"""From a file to a screened dataset, beside `pandas.read_csv` alone: python -m tests.benchmarks.tables"""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from lungfeat.options.data import DataOptions
from lungfeat.tables import read_table
from lungfeat.tables.dataset import build_dataset
from tests.benchmarks.timing import timed


def main():
    rng = np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as folder:
        pd.DataFrame(rng.normal(size=(20_000, 60)).round(3)).add_prefix("x").to_csv(
            path := Path(folder) / "t.csv", index=False
        )
        ours, peer = (
            min(timed(partial(read, path))[0] for _ in range(5)) for read in (read_table, pd.read_csv)
        )
    print(f"(20000, 60): read_table {ours:.3f} CPU s, {ours / peer:.2f} times pandas.read_csv")
    wide, long = rng.normal(size=(404, 15_151)), rng.integers(0, 9, size=(70_692, 21))
    for values in (wide, long):
        frame = pd.DataFrame(values).add_prefix("x").assign(y=rng.integers(0, 2, len(values)))
        with tempfile.TemporaryDirectory() as folder:
            frame.to_csv(path := Path(folder) / "table.csv", index=False)
            ours, peer = (
                timed(partial(build_dataset, path, DataOptions("y")))[0],
                timed(partial(pd.read_csv, path))[0],
            )
        in_memory = timed(partial(build_dataset, frame, DataOptions("y")))[0]
        print(
            f"{values.shape}: CSV to dataset {ours:.1f} CPU s, {ours / peer:.1f} times pandas.read_csv "
            f"({peer:.2f} s); DataFrame to dataset {in_memory:.1f} s"
        )


if __name__ == "__main__":
    main()

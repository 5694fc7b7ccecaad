"""The section on which model was saved, and words that the studies' sections share."""

import pandas as pd

from lungfeat.report.sections import Caution, Item, Section, Table
from lungfeat.studies.study import StudyResults

ALL_ROWS = "Computed on all rows, to describe them; each fold made its own selection."


def section(results: StudyResults) -> Section:
    chosen, paper_model = results.metrics["chosen"], results.metrics["paper_model"]
    items: list[Item] = [f"The delivered model is {chosen}, as requested."]
    if len(results.choice) > 1:
        items = [
            f"On all rows, the inner choice fell on {chosen}, which is what predict applies. Each split made its "
            f"own choice, and the scores above include that. The paper's model is {paper_model}.",
            Table(
                "choice",
                results.choice,
                "The first stays unless another beats it by a standard error. Quote no inner score.",
            ),
        ]
    items.append(
        "The delivered model's probabilities are recalibrated. The models beside it are scored as they come."
    )
    return Section("The delivered model", [*items, *map(Caution, results.cautions)])


def tables(name: str, frame: pd.DataFrame, caption: str, rows: int = 60) -> list[Item]:
    """The table with yes and no for its truth values, or nothing if it has no rows."""
    words = {column: frame[column].map({True: "yes", False: "no"}) for column in frame.select_dtypes(bool)}
    return [Table(name, frame.assign(**words), caption, rows)] if len(frame) else []

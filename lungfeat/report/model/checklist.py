"""Where a report answers the reporting checklists."""

from collections.abc import Sequence

import pandas as pd

from lungfeat.report.sections import Plot, Section, Table

TRIPOD, CLEAR, METRICS = "TRIPOD+AI", "CLEAR", "METRICS"
ALL, RADIOMICS = (TRIPOD, CLEAR, METRICS), (CLEAR, METRICS)
YOURS, NOT_DONE = "Yours to write", "Not in this report"

# Each topic, the checklists that ask for it, and the tables that answer it. Without any, the author must.
TOPICS = (
    ("Flow of participants and reasons for exclusion", (TRIPOD, CLEAR), ("flow",)),
    ("Participants' characteristics, outcome and missing data", (TRIPOD, CLEAR), ("cohort",)),
    ("Acquisition parameters", RADIOMICS, ("acquisition group_by_outcome",)),
    ("Segmentation, preprocessing and feature extraction", RADIOMICS, ("extraction",)),
    ("Removal of features that are not robust", RADIOMICS, ("stability",)),
    ("Data partitions, and how leakage was avoided", ALL, ("out_of_fold",)),
    ("Handling of predictors, missing values and class imbalance", (TRIPOD, CLEAR), ("methods",)),
    ("Removal of redundant features, and the features selected", ALL, ("selection",)),
    ("Sample size beside the number of predictors", ALL, ("sample_size",)),
    (
        "Confounding, and differences between centres",
        ALL,
        ("site_by_outcome", "acquisition group_by_outcome"),
    ),
    ("Model type, tuning, output and threshold", (TRIPOD, CLEAR), ("methods",)),
    ("Performance and calibration, with uncertainty", ALL, ("metrics", "external_metrics")),
    ("Comparison with simpler and non-radiomic models", RADIOMICS, ("models", "external_models")),
    ("Performance in subgroups", (TRIPOD,), ("subgroups",)),
    ("External testing, and how its cohort differs", ALL, ("external_cohort", "shift")),
    ("The full model, for others to apply", ALL, ("methods",)),
    ("Setting, dates, eligibility and treatments", ALL, ()),
    ("The reference standard, its interval from the scan, and blinding", ALL, ()),
    ("How well the masks agree with a reader's, in this cohort", RADIOMICS, ()),
    ("Intended use, fairness and limitations", (TRIPOD,), ()),
    ("Ethics, funding, registration and patient involvement", (TRIPOD,), ()),
    ("Availability of data and code", ALL, ()),
)
NEED_SCANS = ("Acquisition", "Segmentation", "Removal of features that", "How well the masks")


def checklist(sections: Sequence[Section], *, scans: bool) -> Section:
    """It names only those of `sections` that hold a topic's answer."""
    places = {section.title.lower(): section.title for section in sections if section.items}
    for section in sections:
        places |= {item.name: section.title for item in section.items if isinstance(item, Table | Plot)}
    rows = []
    for topic, lists, answers in TOPICS:
        if scans or not topic.startswith(NEED_SCANS):
            found = "; ".join(dict.fromkeys(places[name] for name in answers if name in places))
            rows.append((topic, ", ".join(lists), found or (NOT_DONE if answers else YOURS)))
    table = pd.DataFrame(rows, columns=["Topic", "Checklist", "Where"])
    caption = f"The topics of {TRIPOD}, {CLEAR} and {METRICS}, and the sections that answer them."
    return Section("Reporting checklists", [Table("checklist", table, caption)])

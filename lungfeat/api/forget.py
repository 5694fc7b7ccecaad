"""`lungfeat forget`."""

import os
from collections.abc import Iterable

from lungfeat.api.extract import write_report
from lungfeat.cohort.forgetting import forget_cases
from lungfeat.cohort.run import Run
from lungfeat.options.base import public


@public
def forget(run: str | os.PathLike[str] | Run, ids: str | Iterable[str]) -> list[str]:
    """Remove cases from a run: from its tables, masks, store, review and report, and from this machine's cache.

    Models and exports that were made from the run are not changed. Take the scans out of the input too, or the
    next `extract` brings them back.

    Parameters
    ----------
    run
        A run folder.
    ids
        IDs of cases, of scans or of patients. A patient's ID also finds a patient who is stored as an opaque
        key. ``case=ID`` and ``patient=ID`` say which is meant. If one is unknown, nothing is removed.

    Returns
    -------
    list of str
        The cases that were removed.
    """
    current = Run.open(Run.open(run).path)  # a Run from before the last `extract` has outdated settings
    return forget_cases(current, [ids] if isinstance(ids, str) else list(map(str, ids)), write_report)

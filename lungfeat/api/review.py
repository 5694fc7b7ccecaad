"""`lungfeat review`."""

from __future__ import annotations

import logging
import os

from lungfeat.cohort.cases import Input
from lungfeat.cohort.run import Run
from lungfeat.identifiers import few
from lungfeat.options.base import public
from lungfeat.options.review import ReviewOptions
from lungfeat.report.viewer.app import Session, make_app
from lungfeat.report.viewer.server import Viewer

logger = logging.getLogger(__name__)


@public
def review(
    run: str | os.PathLike[str] | Run,
    source: Input | None = None,
    *,
    wait: bool = True,
    options: ReviewOptions,
) -> Viewer:
    """Open a run in the browser, to look through its masks and accept or reject each into `review.csv`.

    Parameters
    ----------
    run
        A run folder from `extract`.
    source
        The run's scans or manifest. It is needed only if they or the run were moved.
    wait
        Whether to serve until Ctrl-C. Otherwise this returns at once, as a notebook needs, and the viewer
        runs until it is closed or Python ends.

    Returns
    -------
    Viewer
        With its address as `url`, and a method `close`.
    """
    run = Run.open(run)
    sources = run.sources(source)
    if missing := [case_id for case_id in run.cases.query("status == 'ok'").index if case_id not in sources]:
        logger.warning(
            "The scans of %s were not found, so only their stored pictures can be shown. "
            "Name the scans' folder or manifest after the run.",
            few(missing),
        )
    session = Session(run, sources)
    viewer = Viewer(make_app(session), options.port, session.close)
    print(f"The viewer is at {viewer.url}" + ("\nPress Ctrl-C to stop it." if wait else ""), flush=True)
    if not options.no_browser:
        viewer.open_browser()
    if wait:
        viewer.wait()
    return viewer

"""What the viewer's page can ask of a run. A case is only ever named by an ID from the run's table."""

import logging
import mimetypes
import threading
from collections.abc import Mapping
from concurrent.futures import CancelledError
from dataclasses import asdict
from pathlib import Path
from typing import Any

from flask import Flask, Response, abort, request
from werkzeug.exceptions import HTTPException

from lungfeat.cohort.case import Case
from lungfeat.cohort.preview import MIME
from lungfeat.cohort.run import Run
from lungfeat.errors import LungfeatError
from lungfeat.report.cases import Summary, described_flags, measure_text, summaries
from lungfeat.report.run import write_run_report
from lungfeat.report.viewer.scans import ScanCache

logger = logging.getLogger(__name__)

MOST_REQUEST_BYTES = 2**16
REPORT_PAUSE_S = 3.0  # the report is rewritten once decisions have paused for so long
HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data:; frame-ancestors 'none'; base-uri 'none'",
    "Cache-Control": "no-store",  # no scan stays behind in the browser's cache
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}


class Session:
    """One run under review. The public methods but `close` answer the page's requests."""

    def __init__(self, run: Run, sources: Mapping[str, Case]) -> None:
        self._run, self._scans = run, ScanCache(run, sources)
        self._deciding, self._reporting = threading.Lock(), threading.Lock()
        self._report_timer: threading.Timer | None = None
        if _is_newer(run.path / "review.csv", run.path / "report.html"):  # decisions were typed by hand
            self._schedule_report()
        if listed := self.cases():  # the first scan is read while the browser starts
            self._scans.request(next((case for case in listed if not case["decision"]), listed[0])["id"])

    def cases(self) -> list[dict[str, Any]]:
        """Worst first. Failed cases come last, since they have nothing to judge."""
        self._cases = {case.id: case for case in summaries(self._run)}
        return [
            _listed(case) for case in sorted(self._cases.values(), key=lambda case: case.state == "failed")
        ]

    def case(self) -> dict[str, Any]:
        case = self._asked()
        return {
            "flags": [asdict(flag) for flag in described_flags(self._run, case)],
            "message": case.message,
            "facts": [*_as_pairs(case.headline), *case.facts.items()],
            "measures": _as_pairs(case.measures),
        }

    def volume(self) -> dict[str, Any]:
        return self._scans.request(self._asked().id).result().geometry()

    def prefetch(self) -> dict[str, Any]:
        self._scans.request(self._asked().id)
        return {}

    def slice(self) -> Response:
        opened = self._scans.request(self._asked().id).result()
        axis, index = request.args.get("axis", -1, int), request.args.get("index", -1, int)
        if axis not in range(3) or index not in range(opened.scan.hu.shape[axis]):
            abort(404, "The scan has no such slice.")
        return Response(opened.slice_bytes(axis, index), mimetype="application/octet-stream")

    def picture(self) -> Response:
        return Response(self._run.preview(self._asked().id) or abort(404, "No picture."), mimetype=MIME)

    def decision(self) -> dict[str, Any]:
        """Store a decision, a note or both, and answer with the case as the run then has it."""
        case_id, change = self._asked().id, request.get_json()
        if not isinstance(change, dict) or not all(isinstance(value, str) for value in change.values()):
            abort(400, "A decision and a note must be text.")
        with self._deciding:
            decision = change["decision"] if "decision" in change else self._run.cases.at[case_id, "decision"]
            self._run.decide(case_id, decision, change.get("note"))
            self._schedule_report()
        return _listed(summaries(self._run, only=case_id)[0])

    def close(self) -> None:
        self._scans.close()
        if timer := self._report_timer:
            timer.cancel()
            self._write_report()

    def _asked(self) -> Summary:
        return self._cases.get(request.args.get("id", "")) or abort(404, "The run has no such case.")

    def _schedule_report(self) -> None:
        if self._report_timer:
            self._report_timer.cancel()
        self._report_timer = threading.Timer(REPORT_PAUSE_S, self._write_report)
        self._report_timer.start()

    def _write_report(self) -> None:
        try:
            with self._reporting:
                write_run_report(self._run)
        except (LungfeatError, OSError) as error:
            logger.warning("The decisions are saved, but report.html could not be updated: %s", error)


def make_app(session: Session) -> Flask:
    """The page and its requests. The token is not checked here, but by the server that mounts this."""
    mimetypes.add_type("text/javascript", ".js")  # Windows's registry often calls it plain text
    app = Flask(__name__)
    app.config.update(TRUSTED_HOSTS=["127.0.0.1", "localhost"], MAX_CONTENT_LENGTH=MOST_REQUEST_BYTES)
    app.add_url_rule("/", "page", lambda: app.send_static_file("index.html"))
    for view in (session.cases, session.case, session.volume, session.slice, session.picture):
        app.get(f"/api/{view.__name__}")(view)
    for view in (session.prefetch, session.decision):
        app.post(f"/api/{view.__name__}")(view)
    app.register_error_handler(Exception, _as_text)
    app.after_request(_with_headers)
    return app


def _is_newer(file: Path, other: Path) -> bool:
    return file.exists() and (not other.exists() or file.stat().st_mtime_ns > other.stat().st_mtime_ns)


def _listed(case: Summary) -> dict[str, Any]:
    return {name: getattr(case, name) for name in ("id", "state", "flags", "decision", "note")}


def _as_pairs(measures: dict[str, float]) -> list[tuple[str, str]]:
    return [(title, measure_text(value, title)) for title, value in measures.items()]


def _with_headers(response: Response) -> Response:
    response.headers.update(HEADERS)
    return response


def _as_text(error: Exception) -> Response:
    """An error as a sentence for the page, without any path."""
    status = 409
    if isinstance(error, HTTPException):
        status, text = error.code or 500, error.description or error.name
    elif isinstance(error, LungfeatError):
        logger.warning("%s", error.message)
        text = "The run cannot be read or changed. The terminal says why."
    elif isinstance(error, CancelledError):
        text = "Another case was opened meanwhile. Open this one again."
    elif isinstance(error, OSError) and error.strerror:
        text = (
            f"A file of the run cannot be used: {error.strerror}. Close it in other programs, and try again."
        )
    else:
        logger.error("The viewer failed.", exc_info=error)
        status, text = 500, f"Unexpected {type(error).__name__}. The terminal says more."
    return Response(text, status, mimetype="text/plain")

"""The viewer's server, without a browser."""

import http.client
import json
import re
import shutil
import signal
from pathlib import Path
from urllib.parse import urlencode, urlsplit

import numpy as np
import psutil
import pytest

import lungfeat
from lungfeat.errors import LungfeatError
from lungfeat.report.viewer import scans
from tests.cohort.scans import edit_mask, start, wait_until
from tests.report.review.runs import FOLDER, MARKUP, NOTE, SHAPE, write_cases

REQUESTS = ("cases", "case", "volume", "slice", "picture")


def ask(url, body=None, headers=None, **query):
    """The response, with its bytes as `data`."""
    parts = urlsplit(url)
    connection = http.client.HTTPConnection(parts.netloc)
    method, text = ("GET", None) if body is None else ("POST", json.dumps(body))
    headers = {"Content-Type": "application/json"} | (headers or {})
    connection.request(method, f"{parts.path}?{urlencode(query)}", text, headers)
    response = connection.getresponse()
    response.data = response.read()
    connection.close()
    return response


def labels_of(viewer, case_id, index):
    data = ask(f"{viewer.url}api/slice", id=case_id, axis=0, index=index).data
    assert len(data) == 3 * SHAPE[1] * SHAPE[2]
    return np.frombuffer(data, np.uint8, offset=2 * len(data) // 3)


def test_without_the_token_there_is_no_data_and_no_decision(viewer, run):
    origin = viewer.url.rsplit("/", 2)[0]
    for root in (origin, viewer.url[:-2], f"{viewer.url[:-1]}x"):
        for name in ("", "static/main.js", *(f"api/{name}" for name in REQUESTS)):
            response = ask(f"{root}/{name}", id="torn", axis=0, index=0)
            assert response.status == 403 and b"no valid token" in response.data
        assert ask(f"{root}/api/decision", {"decision": "reject"}, id="p9").status == 403
    assert not (run.path / "review.csv").exists()


def test_it_listens_on_loopback_and_answers_only_to_its_own_names(viewer):
    port = urlsplit(viewer.url).port
    listening = [each.laddr for each in psutil.Process().net_connections() if each.status == "LISTEN"]
    assert [address.ip for address in listening if address.port == port] == ["127.0.0.1"]
    statuses = [
        ask(f"{viewer.url}api/cases", headers={"Host": host}).status
        for host in ("localhost:9000", "other.example", f"localhost.other.example:{port}")
    ]
    assert statuses == [200, 400, 400]


def test_it_serves_nothing_but_the_runs_cases(viewer):
    assert ask(f"{viewer.url}static/../app.py").status == ask(f"{viewer.url}run.json").status == 404
    for name in REQUESTS[1:]:
        assert ask(f"{viewer.url}api/{name}", id="../masks/torn", axis=0, index=0).status == 404
    for axis, index in ((3, 0), (0, SHAPE[0]), (0, -1), ("x", 0)):
        assert ask(f"{viewer.url}api/slice", id="torn", axis=axis, index=index).status == 404


def test_no_answer_holds_a_path_or_stays_in_a_cache(viewer, run):
    for name in REQUESTS:
        for case_id in ("torn", "gone"):
            response = ask(f"{viewer.url}api/{name}", id=case_id, axis=0, index=0)
            assert FOLDER.encode() not in response.data and bytes(run.path.parent) not in response.data
            assert response.headers["Cache-Control"] == "no-store"


@pytest.mark.parametrize("body", [{"decision": "maybe"}, {"note": 3}, ["reject"], {"note": "x" * 10**5}])
def test_a_malformed_decision_changes_nothing(viewer, run, body):
    assert 400 <= ask(f"{viewer.url}api/decision", body, id="p9").status < 500
    assert not (run.path / "review.csv").exists()


def test_the_browser_gets_a_ticket_that_works_once(run, monkeypatch):
    opened = []
    monkeypatch.setattr("webbrowser.open", opened.append)
    with lungfeat.review(run, wait=False) as viewer:
        (address,) = wait_until(lambda: opened)
        assert urlsplit(viewer.url).path.strip("/") not in address
        assert ask(address).headers["Location"] == viewer.url
        assert ask(address).status == 403


def test_a_port_in_use_is_refused(viewer, run):
    with pytest.raises(LungfeatError, match=r"cannot be used.*`port`"):
        lungfeat.review(run, wait=False, no_browser=True, port=urlsplit(viewer.url).port)


def test_slices_agree_with_the_table_of_densities(viewer, run):
    count = SHAPE[1] * SHAPE[2]
    slices = [ask(f"{viewer.url}api/slice", id=MARKUP, axis=0, index=z).data for z in range(SHAPE[0])]
    hu = np.concatenate([np.frombuffer(data, "<i2", count) for data in slices])
    labels = np.concatenate([np.frombuffer(data, np.uint8, offset=2 * count) for data in slices])
    expected = run.block("density").at[MARKUP, "lungs_laa950_pct"]
    assert expected > 1 and 100 * np.mean(hu[labels > 0] < -950) == pytest.approx(expected)


def test_a_moved_run_shows_its_scans_once_it_is_given_their_input(tmp_path, caplog):
    lungfeat.extract(
        write_cases(tmp_path / "old", ["p0"]), tmp_path / "old" / "run", features="density", jobs=1
    )
    moved = (tmp_path / "old").rename(tmp_path / "new")
    with lungfeat.review(moved / "run", wait=False, no_browser=True) as viewer:
        assert b"lungfeat review RUN INPUT" in ask(f"{viewer.url}api/volume", id="p0").data
        assert ask(f"{viewer.url}api/picture", id="p0").data[8:12] == b"WEBP"
        assert "were not found" in caplog.text
    with lungfeat.review(moved / "run", moved / "manifest.csv", wait=False, no_browser=True) as viewer:
        assert labels_of(viewer, "p0", 10).any()
        edit_mask(moved / "run" / "masks" / "p0.nii.gz")
        assert not labels_of(viewer, "p0", 10).any()


def test_a_run_of_format_1_takes_decisions(tmp_path):
    shutil.unpack_archive(Path(__file__).parents[2] / "formats" / "run-1.zip", tmp_path)
    with lungfeat.review(tmp_path, wait=False, no_browser=True) as viewer:
        assert ["Volume, mL", "4,839"] in json.loads(ask(f"{viewer.url}api/case", id="p0").data)["facts"]
        assert ask(f"{viewer.url}api/decision", {"decision": "reject"}, id="p0").status == 200
    assert not lungfeat.Run.open(tmp_path).cases.at["p0", "usable"]
    assert 'class="tag reject"' in (tmp_path / "report.html").read_text()


def test_only_the_last_scans_stay_in_memory(run, monkeypatch):
    monkeypatch.setattr(scans, "KEPT_BYTES", 0)
    cache = scans.ScanCache(run, run.sources())
    first, second, _ = (cache.request(case_id).result() for case_id in ("p9", "p10", "torn"))
    assert cache.request("p10").result() is second
    assert cache.request("p9").result() is not first
    cache.close()


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_a_decision_survives_the_commands_end(run, stop):
    with start("review", run.path, "--no-browser") as command:
        try:
            url = next(found[0] for line in command.stdout if (found := re.search(r"http://\S+", line)))
            assert ask(f"{url}api/decision", {"decision": "reject", "note": NOTE}, id="p9").status == 200
        finally:
            command.send_signal(stop)
        assert command.wait() == (0 if stop == signal.SIGINT else -stop)
    assert run.decisions().loc["p9"].tolist() == ["reject", NOTE] and not run.cases.at["p9", "usable"]

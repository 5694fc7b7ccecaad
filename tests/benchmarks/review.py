"""The viewer and the report on a run of 1,000 cases, whose scans have 600 slices. Needs Chromium.

python -m tests.benchmarks.review

Times are by the clock, from the key to the drawn picture, with the browser and the server on one machine.
"""

import os
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from playwright.sync_api import sync_playwright

import lungfeat
from lungfeat.cohort.folder import RunFolder
from lungfeat.report.run import write_run_report
from tests.benchmarks.timing import timed
from tests.realdata import ct_folder

CASES, SLICES, OPENED = 1000, 600, 5
# Milliseconds from a key until the page's attribute or text has changed and the next frame is drawn.
AFTER_KEY = """([key, selector]) => new Promise(resolve => {
    const target = document.querySelector(selector), start = performance.now();
    const observer = new MutationObserver(() => {
        if (document.getElementById("panes").ariaBusy == "true") return;
        observer.disconnect();
        requestAnimationFrame(() => setTimeout(() => resolve(performance.now() - start)));
    });
    observer.observe(target, { attributes: true, childList: true });
    document.body.dispatchEvent(new KeyboardEvent("keydown", { key, bubbles: true }));
})"""


def write_run(scratch):
    """The benchmark scan with its slices repeated, as .nii.gz. A few cases are extracted and the rest copied."""
    scan = lungfeat.read_scan(ct_folder("lidc-0002") / "dicom")
    mask = lungfeat.read_mask(ct_folder("lidc-0002") / "threshold_mask.nii.gz", scan)
    picked = np.arange(SLICES) * len(scan.hu) // SLICES
    long = lungfeat.Scan.from_array(scan.hu[picked], scan.spacing_zyx_mm * (len(scan.hu) / SLICES, 1, 1))
    lungfeat.write_scan(scratch / "ct.nii.gz", long)
    lungfeat.write_mask(scratch / "mask.nii.gz", lungfeat.Mask(mask.labels[picked], "sides"), long)
    ids = [f"case-{number:04}" for number in range(CASES)]
    manifest = pd.DataFrame({"ID": ids[:OPENED], "Image": "ct.nii.gz", "Mask": "mask.nii.gz"})
    manifest.to_csv(scratch / "manifest.csv", index=False)
    run = lungfeat.extract(scratch / "manifest.csv", scratch / "run", features="density", jobs=1)
    folder = RunFolder(run.path)
    record = folder.record(ids[0])
    for case_id in ids[OPENED:]:
        replace(record, case_id=case_id).write(folder.record_file(case_id))
    return lungfeat.extract(scratch / "manifest.csv", run.path, features="density", jobs=1)


def show(name, times_ms):
    print(f"{name:<42} median {statistics.median(times_ms):6.0f} ms   worst {max(times_ms):6.0f} ms")


def until(action):
    start = time.perf_counter()
    action()
    return 1000 * (time.perf_counter() - start)


def viewer(page, url):
    def after(key, selector, pause_ms):
        page.wait_for_timeout(pause_ms)
        return page.evaluate(AFTER_KEY, [key, selector])

    show(
        "The page, with its first case",
        [until(lambda: page.goto(url) and page.wait_for_selector("[aria-busy=false]"))],
    )
    for _ in range(3):
        plane = page.get_attribute(".large", "id")
        show(f"Next {plane} slice", [after("ArrowUp", ".large output", 30) for _ in range(30)])
        show(f"A jump of ten {plane} slices", [after("PageDown", ".large output", 60) for _ in range(12)])
        page.keyboard.press("v")
    show("The next case, read ahead", [after("ArrowRight", "#panes", 4000) for _ in range(OPENED - 1)])
    unread = []
    for number in (0, 3, 0):  # cases that have left the server's memory
        page.wait_for_timeout(4000)
        page.fill("#filter", f"case-{number:04}")
        unread.append(
            until(lambda: page.press("#filter", "Enter") or page.wait_for_selector("[aria-busy=false]"))
        )
    show("A case that was not read ahead", unread)
    show("Saving a decision", [after("u", "#saved", 100) for _ in range(5)])


def report(page, run):
    seconds, _ = timed(lambda: write_run_report(run))
    file = run.path / "report.html"
    print(f"report.html: {file.stat().st_size / 1e6:.1f} MB, written in {seconds:.1f} CPU s")
    show("Opening the report", [until(lambda: page.goto(file.as_uri()))])
    show("Sorting it", [until(lambda: page.click("th:first-child button")) for _ in range(3)])
    show("Filtering it", [until(lambda words=words: page.fill("#words", words)) for words in ("09", "", "1")])


def main():
    with tempfile.TemporaryDirectory() as scratch, sync_playwright() as playwright:
        os.environ["LUNGFEAT_CACHE"] = f"{scratch}/cache"
        run = write_run(Path(scratch))
        print(f"{len(run.cases):,} cases of {SLICES} slices")
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1600, "height": 900})
        command = [sys.executable, "-m", "lungfeat", "review", run.path, "--no-browser"]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
            try:
                viewer(page, re.search(r"http://\S+", server.stdout.readline())[0])
            finally:
                server.terminate()
        report(page, run)


if __name__ == "__main__":
    main()

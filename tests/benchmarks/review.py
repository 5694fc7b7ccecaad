"""The viewer and the report on a run of 1,000 cases, whose scans have 600 slices. Needs Chromium.

python -m tests.benchmarks.review

Times are by the clock, from the key to the drawn picture. CPU time is the server's and the browser's together.
"""

import os
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
from playwright.sync_api import sync_playwright

import lungfeat
from lungfeat.cohort.folder import RunFolder
from lungfeat.cohort.register import read_register, write_register
from lungfeat.report.run import write_run_report
from tests.benchmarks.timing import timed
from tests.realdata import ct_folder

CASES, SLICES, OPENED = 1000, 600, 5
READING_S = 8  # a quick look at a case, during which the next is read
# Milliseconds from a key, or without one from a jump of the slider, until an element has changed and
# the next frame is drawn.
AFTER_KEY = """([key, selector]) => new Promise(resolve => {
    const target = document.querySelector(selector), start = performance.now();
    const observer = new MutationObserver(() => {
        if (document.getElementById("panes").ariaBusy == "true") return;
        observer.disconnect();
        requestAnimationFrame(() => setTimeout(() => resolve(performance.now() - start)));
    });
    observer.observe(target, { attributes: true, childList: true });
    if (key) return document.activeElement.dispatchEvent(new KeyboardEvent("keydown", { key, bubbles: true }));
    const slider = document.querySelector(".large input");
    slider.value = 120 + (slider.valueAsNumber + 37) % 270;
    slider.dispatchEvent(new Event("input"));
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
    record, register = folder.record(ids[0]), read_register(folder)
    for case_id in ids[OPENED:]:
        replace(record, case_id=case_id).write(folder.record_file(case_id))
        register[case_id] = replace(register[ids[0]], scan_id=case_id)
    write_register(folder, register)
    return lungfeat.extract(scratch / "manifest.csv", run.path, features="density", jobs=1)


def cpu_s():
    """Of the server and the browser. Playwright's own process is left out."""
    seconds = 0
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            seconds += sum(process.cpu_times()[:4]) if "run-driver" not in process.cmdline() else 0
    return seconds


def measure(name, action, count=1, pause_s=0.0):
    """An action may time itself, and then returns its milliseconds."""
    clock_ms, used_s = [], 0
    for _ in range(count):
        time.sleep(pause_s)
        before, start = cpu_s(), time.perf_counter()
        own = action()
        clock_ms.append(own if isinstance(own, int | float) else 1000 * (time.perf_counter() - start))
        used_s += cpu_s() - before
    median, cpu = statistics.median(clock_ms), 1000 * used_s / count
    print(
        f"{name:<32} median {median:5.0f} ms   worst {max(clock_ms):5.0f} ms   mean CPU {cpu:5.0f} ms",
        flush=True,
    )


def viewer(page, url):
    def key(name, selector):
        return lambda: page.evaluate(AFTER_KEY, [name, selector])

    def open_page():
        page.goto(url)
        page.wait_for_selector("[aria-busy=false]")

    def open_unread():
        page.fill("#filter", f"case-{unread.pop():04}")  # it has left the server's memory
        return page.evaluate(AFTER_KEY, ["Enter", "#panes"])

    unread = [4, 2, 0]
    measure("The page, with its first case", open_page, pause_s=READING_S)
    time.sleep(READING_S)
    for _ in range(3):
        plane = page.get_attribute(".large", "id")
        measure(f"The next {plane} slice", key("ArrowUp", ".large output"), 30)
        measure(f"A far {plane} slice", key(None, ".large output"), 12)
        page.keyboard.press("v")
    measure("The next case, read ahead", key("ArrowRight", "#panes"), OPENED - 1, READING_S)
    measure("A case that was not read ahead", open_unread, 3, pause_s=1)
    measure("Saving a decision", key("u", "#saved"), 5)


def report(page, run):
    seconds, _ = timed(lambda: write_run_report(run))
    file = run.path / "report.html"
    print(f"report.html: {file.stat().st_size / 1e6:.1f} MB, written in {seconds:.1f} CPU s")
    measure("Opening the report", lambda: page.goto(file.as_uri()))
    measure("Sorting it", lambda: page.click("th:first-child button"), 3)
    measure("Filtering it", lambda: page.fill("#words", "" if page.input_value("#words") else "09"), 4)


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

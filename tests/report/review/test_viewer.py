"""The viewer in Chromium."""

from dataclasses import asdict

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from playwright.sync_api import expect

import lungfeat
from lungfeat.segmenter.flags import Flag
from tests.cohort.scans import wait_until
from tests.report.review.runs import MARKUP, NOTE, write_cases


def opened(page, case_id):
    expect(page.locator("#case-id")).to_have_text(case_id)
    page.wait_for_selector("#panes[aria-busy=false]")


def visit(page, viewer, case_id):
    page.goto(viewer.url)
    page.get_by_title(case_id, exact=True).click()
    opened(page, case_id)


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)


def saved_picture(page):
    with page.expect_download() as download:
        press(page, "s")
    return np.asarray(Image.open(download.value.path()).convert("RGB"), int)


def test_the_worst_case_opens_first_and_the_next_is_read_ahead(page, viewer):
    asked = []
    page.on("request", lambda request: asked.append(request.url))
    with page.expect_request("**/api/prefetch?*") as prefetch:
        page.goto(viewer.url)
    opened(page, "torn")
    listed = page.locator("#cases b").all_text_contents()
    assert listed[0] == "torn" and listed[-1] == "gone"
    assert "air_outside_mask" in page.inner_text("#flags")
    with page.expect_request("**/api/volume?*") as following:
        press(page, "ArrowRight")
    assert prefetch.value.url.split("?")[1] == following.value.url.split("?")[1]
    assert all(url.startswith(viewer.url) for url in asked)


def test_each_plane_has_its_radiological_orientation_and_true_proportions(page, tmp_path):
    scan, mask = lungfeat.chest_phantom((24, 64, 80))
    scan.hu[scan.hu > 100] = 100
    radius_mm, middle = 25, (np.array(scan.hu.shape) * (0.7, 0.35, 0.7)).astype(int)  # high, in front, left
    offsets_mm = (np.moveaxis(np.indices(scan.hu.shape), 0, -1) - middle) * scan.spacing_zyx_mm
    ball = np.linalg.norm(offsets_mm, axis=-1) < radius_mm
    scan.hu[ball], mask.labels[:] = 2000, ball
    lungfeat.write_scan(tmp_path / "ct.nii", scan)
    lungfeat.write_mask(tmp_path / "ball.nii", mask, scan)
    (tmp_path / "m.csv").write_text("ID,Image,Mask\nball,ct.nii,ball.nii\n")
    run = lungfeat.extract(tmp_path / "m.csv", tmp_path / "run", features="density", roi=1, jobs=1)
    size_mm = scan.hu.shape * scan.spacing_zyx_mm
    z, y, x = (middle + 0.5) / scan.hu.shape
    with lungfeat.review(run, wait=False, no_browser=True) as viewer:
        visit(page, viewer, "ball")
        for place, axes in (((y, x), [1, 2]), ((1 - z, x), [0, 2]), ((1 - z, y), [0, 1])):
            press(page, *"-" * 8)
            picture = saved_picture(page)
            height, width = picture.shape[:2]
            assert max(height, width) == 2400
            assert height / width == pytest.approx(np.divide(*size_mm[axes]), rel=0.005)
            outline = np.argwhere(picture[..., 0] - picture[..., 2] > 150)
            centre = (outline.min(axis=0) + outline.max(axis=0)) // 2
            assert centre / (height, width) == pytest.approx(place, abs=0.003)
            assert picture[tuple(centre)].tolist() == [255] * 3
            press(page, "v")


def test_windows_and_overlays_change_the_picture(page, viewer):
    def shares():
        red, green, blue = np.moveaxis(saved_picture(page)[::4, ::4], -1, 0)
        return (blue - red > 150).mean(), (red - green > 150).mean(), (green == 0).mean()

    visit(page, viewer, MARKUP)
    outline, emphysema, black = shares()
    assert outline > 0 and emphysema == 0
    press(page, "o", "e", "3")
    changed = shares()
    assert changed[0] == 0 and changed[1] > 0.005 and changed[2] > black + 0.1
    assert page.inner_text("#window") == "W 400 L 40"


def test_keys_and_the_wheel_scroll_and_a_flag_leads_to_its_region(page, run, monkeypatch):
    flags = [
        Flag(name, "", 1, "mL", slices=(z,), box=((z, z + 1), (8, 12), (40, 44)), point=(z, 9, 41))
        for name, z in (("metal", 20), ("air_outside_mask", 3))
    ]
    monkeypatch.setattr(lungfeat.Run, "findings", lambda *_: [asdict(flag) for flag in flags])
    with lungfeat.review(run, wait=False, no_browser=True) as viewer:
        visit(page, viewer, "torn")
        captions = page.locator("#panes output")
        expect(captions).to_have_text(["Axial 21 / 24", "Coronal 10 / 64", "Sagittal 42 / 64"])
        press(page, "PageUp", "ArrowDown", "v", "ArrowUp")
        page.hover("#sagittal canvas")
        page.mouse.wheel(0, 100)
        expect(captions).to_have_text(["Axial 23 / 24", "Coronal 11 / 64", "Sagittal 41 / 64"])
        press(page, "f")
        expect(captions).to_have_text(["Axial 4 / 24", "Coronal 10 / 64", "Sagittal 42 / 64"])
        expect(page.locator(".box:visible")).to_have_count(3)
        box = page.locator("#axial .box").bounding_box()
        page.mouse.click(box["x"] + 0.9 * box["width"], box["y"] + 0.1 * box["height"])
        expect(captions).to_have_text(["Axial 4 / 24", "Coronal 9 / 64", "Sagittal 44 / 64"])


def test_a_rejection_keeps_the_case_out_of_train(page, tmp_path):
    ids = [f"p{number}" for number in range(24)]
    run = lungfeat.extract(write_cases(tmp_path, ids), tmp_path / "run", features="density", jobs=1)
    with lungfeat.review(run, wait=False, no_browser=True) as viewer:
        visit(page, viewer, "p7")
        press(page, "r")
        expect(page.locator("#saved")).to_contain_text("p7, rejected")
        table = pd.DataFrame({"id": ids, "copd": np.arange(24) >= 12})
        model = lungfeat.train(run.path, table=table, label="copd", output=tmp_path / "model", cv=2, jobs=1)
    assert set(pd.read_csv(model.path / "tables" / "out_of_fold.csv")["id"]) == set(ids) - {"p7"}


def test_ids_and_notes_stay_text_and_reach_the_report(page, viewer, run):
    visit(page, viewer, MARKUP)
    press(page, "Shift+R")
    page.keyboard.type(NOTE)  # its letters are not taken for keys
    press(page, "Enter")
    expect(page.locator("#case-id")).not_to_have_text(MARKUP)
    assert run.decisions().loc[MARKUP].tolist() == ["reject", NOTE]
    assert (run.cases["decision"] != "").sum() == 1
    press(page, "ArrowLeft")
    page.reload()
    opened(page, MARKUP)
    assert page.input_value("#note") == NOTE and page.title() == "lungfeat review"
    wait_until(lambda: 'class="tag reject"' in (run.path / "report.html").read_text())
    press(page, "u")
    expect(page.locator("#saved")).to_contain_text("undecided")
    assert run.cases.at[MARKUP, "usable"]


def test_a_held_key_decides_one_case_and_a_note_survives_leaving_the_page(page, viewer, run):
    visit(page, viewer, "torn")
    page.keyboard.down("a")
    expect(page.locator("#case-id")).not_to_have_text("torn")
    page.keyboard.down("a")
    page.keyboard.up("a")
    second = page.inner_text("#case-id")
    press(page, "n", "x")
    page.goto("about:blank")
    wait_until(lambda: run.decisions().at[second, "note"] == "x", seconds=20)
    assert run.cases["decision"].value_counts().to_dict() == {"": 4, "accept": 1}


def test_a_decision_that_was_not_saved_says_so_and_stays_on_its_case(page, viewer):
    visit(page, viewer, "torn")
    viewer.close()
    press(page, "r")
    expect(page.get_by_role("alert")).to_contain_text("Not saved (torn)")
    assert page.inner_text("#case-id") == "torn" and "rejected" not in page.inner_text("#tags")


def test_the_filter_finds_a_failed_case_which_gives_its_cause(page, viewer):
    visit(page, viewer, "torn")
    press(page, "/")
    page.keyboard.type("failed")
    press(page, "Enter")
    opened(page, "gone")
    assert "cannot be opened" in page.inner_text("#flags") and page.is_visible("#cover")
    page.fill("#filter", "no such case")
    assert page.is_visible("#nothing")

import re
import shutil
from pathlib import Path

import lungfeat
from lungfeat.report import run as report
from tests.browser import PHONE, cut_off
from tests.report.review.runs import FOLDER, MARKUP, NOTE


def show(page, run):
    report.write_run_report(run)
    page.goto((run.path / "report.html").as_uri())


def listed(page):
    return page.locator("#table tbody tr:visible td:first-child").all_text_contents()


def pictured(page):
    return page.locator(".case:visible > b").all_text_contents()


def test_failures_and_the_worst_mask_come_first_and_the_page_stands_alone(run):
    page = (run.path / "report.html").read_text()
    assert re.findall(r'<tr class="(\w+)', page)[1:] == [
        "review" if run.cases.at["torn", "usable"] else "unusable",
        *["ok"] * 3,
    ]
    assert re.findall(r'alt="The mask of ([^"]*)"', page)[0] == "torn"
    assert "air_outside_mask" in page and "cannot be opened" in page
    assert not re.search(r'(src|href)="(?!data:|#)', page)
    assert str(run.path.parent) not in page and FOLDER not in page


def test_a_run_in_which_every_case_failed_has_a_report(tmp_path, page):
    (tmp_path / "bad.nii.gz").write_bytes(b"cut short")
    show(page, lungfeat.extract(tmp_path / "bad.nii.gz", tmp_path / "run", features="density", jobs=1))
    page.get_by_role("button", name="Case").click()
    assert listed(page) == ["bad"] and not pictured(page)


def test_a_run_of_format_1_has_a_report(tmp_path, page):
    shutil.unpack_archive(Path(__file__).parents[2] / "formats" / "run-1.zip", tmp_path)
    show(page, lungfeat.Run.open(tmp_path))
    assert pictured(page) == ["p0"] and "4,839" in page.inner_text("#table")


def test_headings_sort_numbers_by_value_and_the_pictures_follow(run, page):
    show(page, run)
    by_density = run.block("density")["lungs_mean_hu"].sort_values().index.tolist()
    page.get_by_role("button", name="Mean, HU").click()
    assert listed(page) == [*by_density, "gone"] and pictured(page) == by_density
    page.get_by_role("button", name="Mean, HU").click()
    assert listed(page) == [*by_density[::-1], "gone"]
    page.get_by_role("button", name="Case").click()
    assert listed(page) == [MARKUP, "gone", "p9", "p10", "torn"]


def test_the_filter_finds_failures_says_when_nothing_matches_and_survives_back(run, page):
    show(page, run)
    page.fill("#words", "GONE")
    assert listed(page) == ["gone"] and not page.is_visible("#nothing")
    page.fill("#words", "no such case")
    assert page.is_visible("#nothing") and not listed(page) and not pictured(page)
    page.fill("#words", "air_outside")
    page.select_option("#subset", label="Still to review")
    page.click("#table a:visible")
    page.goto("about:blank")
    for _ in range(2):
        page.go_back()
        assert page.input_value("#words") == "air_outside"
        assert listed(page) == pictured(page) == ["torn"]


def test_decisions_show_as_text_on_every_size_of_page(run, page):
    run.decide(MARKUP, "reject", NOTE)
    show(page, run)
    page.select_option("#subset", label="Rejected")
    assert listed(page) == [MARKUP] and NOTE in page.inner_text("#table")
    assert page.title() == "Quality report"
    page.select_option("#subset", label="All cases")
    assert cut_off(page) == {}


def test_a_phone_shows_a_flagged_slice_at_its_own_size(run, page):
    page.set_viewport_size(PHONE)
    show(page, run)
    page.click("#table a:text('torn')")
    box = page.locator(".case .pieces img").first.bounding_box()
    assert box["width"] == box["height"] == 344


def test_the_soundest_cases_lose_their_pictures_before_the_page_grows_heavy(run, page, monkeypatch):
    monkeypatch.setattr(report, "MOST_PICTURE_BYTES", len(run.preview("torn")) + 10)
    show(page, run)
    assert pictured(page) == ["torn"] and len(listed(page)) == 5
    assert "worst 1 of 4 cases" in page.inner_text("#pictures")

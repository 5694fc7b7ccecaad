"""Pages in Chromium. conftest.py offers these fixtures to every test, which skips where there is no browser."""

import shutil

import pytest

DESKTOP, PHONE = {"width": 1280, "height": 900}, {"width": 390, "height": 844}
A4 = {"width": 703, "height": 1032}  # in CSS pixels, inside the margins of base.html

# Whatever is wider than the window, or than a box that would have to scroll sideways to show it.
_CUT_OFF = """() => [...document.querySelectorAll("html, body *")]
    .filter(each => each.clientWidth > 1 && each.scrollWidth > each.clientWidth + 1)
    .filter(each => each.tagName == "HTML" || getComputedStyle(each).overflowX != "visible")
    .map(each => `${each.tagName} ${each.innerText?.slice(0, 60)}`)"""


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    chromium = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if chromium is None:
        pytest.skip("Chromium is not installed")
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=chromium) as launched:
        yield launched


@pytest.fixture
def page(browser):
    """A tab of desktop size. An error in one of its scripts fails the test."""
    errors = []
    with browser.new_context(viewport=DESKTOP) as context:
        tab = context.new_page()
        tab.on("pageerror", lambda error: errors.append(error))
        yield tab
    assert not errors


def cut_off(page):
    """What cannot be seen whole on a desktop, on a phone or in print. It is empty for a sound page."""
    found = {}
    for name, size, media in (
        ("print", A4, "print"),
        ("phone", PHONE, "screen"),
        ("desktop", DESKTOP, "screen"),
    ):
        page.set_viewport_size(size)
        page.emulate_media(media=media)
        if elements := page.evaluate(_CUT_OFF):
            found[name] = elements
    return found

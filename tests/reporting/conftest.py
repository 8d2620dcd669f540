import os
import shutil

import pytest

import flowshap as fs

QUIET = [
    *("--disable-gpu", "--disable-quic", "--no-first-run"),
    *("--disable-background-networking", "--disable-component-update", "--disable-sync"),
]


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    chromium = os.environ.get("FLOWSHAP_CHROMIUM") or shutil.which("chromium")
    if chromium is None:
        give_up = pytest.fail if os.environ.get("CI") else pytest.skip
        give_up("no chromium on PATH; install it, or set FLOWSHAP_CHROMIUM to its program")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=QUIET)


@pytest.fixture
def opened(browser, tmp_path):
    """Writes a result's report and opens it. The page must raise nothing and fetch nothing."""
    page = browser.new_page(offline=True)
    faults = []
    page.on("pageerror", faults.append)
    page.on("console", lambda message: faults.append(message.text))
    page.on("request", lambda request: request.is_navigation_request() or faults.append(request))

    def open_report(result, **settings):
        page.goto(fs.report(result, tmp_path / "report.html", **settings).as_uri())
        return page

    yield open_report
    page.close()
    assert faults == []

import os

import pytest

import flowshap as fs
from tests.reporting.chromium import find_chromium, launched


@pytest.fixture(scope="module")
def browser():
    chromium = find_chromium()
    if chromium is None:
        give_up = pytest.fail if os.environ.get("CI") else pytest.skip
        give_up("no chromium on PATH; install it, or set FLOWSHAP_CHROMIUM to its program")
    with launched(chromium) as browser:
        yield browser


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

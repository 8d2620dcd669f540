import shutil

import pytest

import flowshap as fs
from tests.reporting.chromium import find_chromium, launched
from tests.reporting.firefox import find_firefox, firefox_page


def required(program, way_out):
    if program is None:
        pytest.skip(way_out)
    return program


@pytest.fixture(scope="module")
def browser():
    way_out = "no chromium on PATH; install it, or set FLOWSHAP_CHROMIUM to its program"
    with launched(required(find_chromium(), way_out)) as browser:
        yield browser


@pytest.fixture(scope="module")
def firefox(tmp_path_factory):
    way_out = "no firefox on PATH; install it, or set FLOWSHAP_FIREFOX to its program"
    with firefox_page(
        required(find_firefox(), way_out), tmp_path_factory.mktemp("profile")
    ) as page:
        yield page


@pytest.fixture
def pdftotext():
    required(shutil.which("pdftotext"), "no pdftotext on PATH; install poppler-utils")


def opener(page, folder):
    def open_report(result, **settings):
        path = folder / f"report{len(list(folder.iterdir()))}.html"
        page.goto(fs.report(result, path, **settings).as_uri())
        return page

    return open_report


@pytest.fixture
def opened(browser, tmp_path):
    """Writes a result's report and opens it. The page must raise nothing and fetch nothing."""
    page = browser.new_page(offline=True)
    faults = []
    page.on("pageerror", faults.append)
    page.on("console", lambda message: faults.append(message.text))
    page.on("request", lambda request: request.is_navigation_request() or faults.append(request))
    yield opener(page, tmp_path)
    page.close()
    assert faults == []


@pytest.fixture(params=["chromium", "firefox"])
def opened_in_each(request, tmp_path):
    if request.param == "chromium":
        return request.getfixturevalue("opened")
    return opener(request.getfixturevalue("firefox"), tmp_path)

"""Finding and starting Chromium, for the tests and the benchmark."""

import os
import shutil
from contextlib import contextmanager

QUIET = [
    *("--disable-gpu", "--disable-quic", "--no-first-run"),
    *("--disable-background-networking", "--disable-component-update", "--disable-sync"),
]


def find_chromium():
    return os.environ.get("FLOWSHAP_CHROMIUM") or shutil.which("chromium")


@contextmanager
def launched(chromium):
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=QUIET)

"""Reading a report in either browser."""

import re
import subprocess
import unicodedata
from urllib.parse import urlencode

import pytest

from tests.plots.reading import as_float

_TEXTS = "selector => [...document.querySelectorAll(selector)].map(item => item.textContent)"


def texts(page, selector):
    return [" ".join(text.split()) for text in page.evaluate(_TEXTS, selector)]


def text(page, selector):
    return " ".join(texts(page, selector))


def value(page, selector):
    return page.evaluate("selector => document.querySelector(selector).value", selector)


def visit(page, /, **state):
    page.goto(f"{page.url.partition('#')[0]}#{urlencode(state)}")


def column(page, heading, table="#credit"):
    return texts(page, f"{table} td:nth-child({texts(page, f'{table} th').index(heading) + 1})")


def numbers(page, heading="Credit", table="#credit", part=0):
    """By name, without the lines that close the table. Part 1 is what follows the ±."""
    names = texts(page, f"{table} td:first-child > span > :first-child")
    n_lines = len(texts(page, f"{table} tbody tr:not(.rest, .total)"))
    amounts = [as_float(cell.split(" ± ")[part]) for cell in column(page, heading, table)[:n_lines]]
    return dict(zip(names[:n_lines], amounts, strict=True))


def about(names, values, digits=3, within=1e-12):
    expected = dict(zip(map(str, names), values, strict=True))
    return pytest.approx(expected, rel=5.1 * 10.0**-digits, abs=within)


def printed(page):
    """The text of each A4 page."""
    command = ["pdftotext", "-layout", "-", "-"]
    done = subprocess.run(command, input=page.pdf(format="A4"), capture_output=True, check=True)
    sheets = unicodedata.normalize("NFKC", done.stdout.decode()).split("\f")[:-1]
    return [re.sub(r"[^\S\n]+", " ", sheet) for sheet in sheets]

"""State, search, selection and paper, in Chromium and in Firefox."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import flowshap as fs
from flowshap.plots import words
from tests.plots.results import features
from tests.reporting.reading import about, column, numbers, printed, text, texts, value, visit

CLASSES = ("low", "mid & 50%", "high")


@pytest.fixture(scope="module")
def people():
    ids = np.array(["Ann", "Anna #2", "17", "170", "twin", "twin", "Ünal"])
    return replace(features(7, classes=CLASSES), index=ids)


@pytest.fixture(scope="module")
def flow():
    a, *noise = np.random.default_rng(0).normal(size=(3, 200))
    data = pd.DataFrame({"a": a, "b": a + noise[0], "c": 0.1 * a + 3 * noise[1]})
    mechanisms = {"b": lambda x: x["a"], "c": lambda x: 0.1 * x["a"]}
    graph = fs.CausalGraph({"b": ["a"], "c": ["a"]}, mechanisms=mechanisms).fit(data)
    return fs.explain_flow(lambda x: x.a * x.b + 2 * x.c, data[1:4], data[:1], graph)


def assert_shows(page, result, row, label):
    assert text(page, "#title") == f"Row {result.index[row]}"
    assert value(page, "#output") == label
    assert f"probability of class {label} is" in text(page, "#headline")
    assert numbers(page) == about(result.feature_names, result.for_class(label).values[row])


def test_reload_back_forward_and_links_keep_controls_and_numbers_together(opened_in_each, people):
    page = opened_in_each(people)
    visit(page, row="Ann", output="low")
    page.click("[data-key=next]")
    page.select_option("#output", index=1)
    link = page.url
    assert_shows(page, people, 1, CLASSES[1])
    page.reload()
    assert_shows(page, people, 1, CLASSES[1])
    for step, row, label in [
        (page.go_back, 1, "low"),
        (page.go_back, 0, "low"),
        (page.go_forward, 1, "low"),
        (page.go_forward, 1, CLASSES[1]),
    ]:
        step()
        assert_shows(page, people, row, label)
    page.goto("about:blank")
    page.go_back()
    assert_shows(page, people, 1, CLASSES[1])
    page.goto("about:blank")
    page.goto(link)
    assert_shows(page, people, 1, CLASSES[1])


def test_only_an_exact_id_opens_a_row(opened_in_each, people):
    page = opened_in_each(people)
    for typed, found in [
        ("An", ["Ann", "Anna #2"]),
        ("171", []),
        ("twin", ["twin (1 of 2)", "twin (2 of 2)"]),
    ]:
        visit(page, row="170")
        page.type("#search", typed)
        page.press("#search", "Enter")
        assert texts(page, "#rows td:first-child") == found
        assert f"No row on this page has the id “{typed}”" in text(page, "#headline")
        assert not texts(page, "#credit")
    visit(page, row="171")
    assert text(page, "#title") == "No such row" and not texts(page, "#credit")
    visit(page, output="high")
    page.type("#search", " 17")
    page.press("#search", "Enter")
    assert_shows(page, people, 2, "high")
    page.go_back()
    assert (value(page, "#search"), column(page, "Row", "#rows")) == (" 17", ["17", "170"])


def test_a_selection_shows_its_own_credit_and_outlasts_all_else(opened_in_each, flow):
    page, routes = opened_in_each(flow), ["Directly", "via b", "via c"]
    visit(page, row=1)
    page.press(".card[aria-label=a]", "Space")
    for row, step in [
        (0, lambda: None),
        (0, lambda: page.click("[data-key='kind sources']")),
        (0, lambda: [page.click(f"#tabs a:nth-child({tab})") for tab in (4, 2)]),
        (1, lambda: page.click("[data-key=next]")),
        (1, lambda: page.click("[aria-label='Fewer edges']")),
        (1, lambda: page.click("[aria-label='Zoom in']")),
        (1, page.reload),
    ]:
        step()
        assert len(texts(page, ".card.chosen[aria-label=a]")) == 1
        through = flow[row].through("a")
        assert numbers(page, table="#routes") == about(routes, through.values[:3])
        edges = numbers(page, table="#edges")
        assert edges["c → model"] == pytest.approx(through["via c"].values, rel=5.1e-3)
    assert text(page, "#kinds [aria-pressed=true]") == "Source"
    assert "Zoom 100%" not in text(page, "#picture")


@pytest.mark.usefixtures("pdftotext")
def test_paper_has_every_line_number_and_heading(opened_in_each):
    names = [f"f{i:02}_" + "a_long_name_without_any_space_" * (5 * (i == 3)) for i in range(60)]
    result = features(2, names, error=0.001)
    page = opened_in_each(result)
    sheets = printed(page)
    sizes, halves = np.abs(result.values).mean(axis=0), result.half_width[0, :, 0]
    paper = "\n".join(sheets)
    assert all(name[:4] in paper for name in names)
    for size, half, spread in zip(sizes, halves, result.values.std(axis=0), strict=True):
        assert words.amount(size, half, signed=False) in paper
        assert re.search(rf" {words.number(spread)}\n", paper)
    listing = [sheet for sheet in sheets if len(re.findall(r"f\d\d_", sheet)) > 10]
    assert len(listing) > 1 and all("Mean size" in sheet for sheet in listing)
    assert all(heading in paper for heading in texts(page, "h1, h2, #above h3, #trust h3"))
    assert "12 of 60 lines" in text(page, "#above") and "12 of 60" not in paper

"""Clicking through the report in Chromium."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import flowshap as fs
from flowshap.plots import words
from flowshap.plots.rows import bars_of
from tests.files.results import refitted
from tests.plots.reading import as_float
from tests.plots.results import AWKWARD, LEARNT, awkward_flow, features, random_flow

pytestmark = pytest.mark.filterwarnings("ignore:Glyph .* missing")


def column(page, heading, table="#table"):
    place = page.locator(f"{table} th").all_text_contents().index(heading)
    return page.locator(f"{table} td:nth-child({place + 1})").all_text_contents()


def numbers_by_name(page, noun, heading):
    return dict(zip(column(page, noun), map(as_float, column(page, heading)), strict=True))


def labels(page, selector):
    script = "all => all.map(element => element.getAttribute('aria-label'))"
    return page.locator(selector).evaluate_all(script)


def texts_by_label(page, selector):
    script = "all => all.map(g => [...g.querySelectorAll('text')].map(text => text.textContent))"
    return dict(
        zip(labels(page, selector), page.locator(selector).evaluate_all(script), strict=True)
    )


def to_three_digits(names, values):
    return pytest.approx(dict(zip(names, values, strict=True)), rel=5.1e-3)


def test_the_views_hold_the_results_own_credit(opened):
    result = random_flow(6, n_rows=3)
    page = opened(result)
    page.click("#next")
    page.click("#next")
    for tab, noun, view in [
        ("Direct", "Feature", result.direct()),
        ("Total", "Node", result.total()),
        ("Source", "Source", result.sources()),
    ]:
        page.locator("#views").get_by_text(tab).click()
        expected = to_three_digits(view.feature_names, view.values[1])
        assert numbers_by_name(page, noun, "Credit") == expected
        assert page.locator(".bars .bar").count() == len(view.feature_names)


def test_the_table_sorts_and_gives_values_and_intervals(opened):
    result = refitted(features(1, error=0.05))
    page = opened(result)
    page.locator("#table").get_by_text("Feature").click()
    assert column(page, "Feature") == ["age", "debt", "job", "pay"]
    assert column(page, "Value")[2:] == ["nurse", "missing"]
    for direction in (-1, 1):
        page.locator("#table").get_by_text("Credit").click()
        credit = np.sort(result.values[0])[::direction]
        assert list(map(as_float, column(page, "Credit"))) == pytest.approx(credit, rel=5.1e-3)
    ends = [list(map(as_float, text.split(" to "))) for text in column(page, "95% interval")]
    expected = np.transpose(result[0].interval())[np.argsort(result.values[0])]
    assert ends == pytest.approx(expected, rel=5.1e-3)


def test_bars_have_intervals_as_in_the_pictures(opened):
    result = refitted(random_flow(12, n_rows=3), 0.05)
    page = opened(result)
    for tab, view in [("Direct", result.direct()), ("Total", result.total())]:
        page.locator("#views").get_by_text(tab).click()
        page.fill("#count", "2")
        for row, shown in [(-1, view), (1, view[1])]:
            page.select_option("#row", str(row))
            expected = [words.amount(b.credit, b.half_width, row >= 0) for b in bars_of(shown, 3)]
            assert page.locator(".bars .amount").all_text_contents() == expected
            assert page.locator(".bars .interval").count() == 3


def test_only_a_result_with_no_error_of_any_kind_is_called_exact(opened):
    exact = replace(random_flow(3), method="exact")
    assert set(column(opened(exact), "95% interval")) == {"exact"}
    assert set(column(opened(replace(exact, info=LEARNT)), "95% interval")) == {"not measured"}
    one_error = np.eye(len(exact.edges))[:1, :, None]
    page = opened(replace(exact, info=LEARNT, fit_error=one_error))
    assert all(" to " in text for text in column(page, "95% interval"))
    assert "from fitting the mechanisms" in page.inner_text("#interval-note")


@pytest.mark.parametrize("max_rows", [0, 3])
def test_the_summary_covers_rows_that_are_not_embedded(opened, max_rows):
    result = features(500)
    page = opened(result, max_rows=max_rows)
    page.select_option("#row", label="All rows")
    expected = to_three_digits(result.feature_names, np.abs(result.values).mean(axis=0))
    assert numbers_by_name(page, "Feature", "Mean absolute credit") == expected
    spread = to_three_digits(result.feature_names, result.values.std(axis=0))
    assert numbers_by_name(page, "Feature", "Standard deviation") == spread
    assert page.locator("#row option").count() == 1 + max_rows
    assert ("first 3 rows of 500" if max_rows else "no single rows") in page.inner_text("#embedded")


def test_classes_can_be_chosen(opened):
    result = features(1, classes=("low", "mid", "high"))
    page = opened(result)
    for label in result.classes:
        page.select_option("#output", label=label)
        expected = to_three_digits(result.feature_names, result.for_class(label).values[0])
        assert numbers_by_name(page, "Feature", "Credit") == expected
        assert f"probability of class {label}" in page.inner_text("#headline")


def test_markup_in_names_and_values_stays_text(opened):
    result = replace(awkward_flow(n_rows=2), index=np.array(["</script>", "<b>"]), method="<b>")
    page = opened(result, title="</title><b>")
    page.select_option("#row", label="</script>")
    assert set(AWKWARD) <= set(labels(page, ".card"))
    assert "<i>b</i>" in page.text_content("#picture")
    page.locator("#views").get_by_text("Direct").click()
    assert sorted(column(page, "Feature")) == sorted(AWKWARD)
    assert page.title() == "</title><b>"
    assert page.locator("b, i").count() == 0


def test_numbers_are_written_as_in_the_pictures(opened):
    rng = np.random.default_rng(0)
    values = rng.normal(size=300) * 10.0 ** rng.integers(-20, 20, 300)
    errors = np.abs(values) * 10 ** rng.uniform(-5, 2, 300) * rng.integers(0, 2, 300)
    pairs = np.c_[values, errors].tolist()
    script = (
        "pairs => pairs.map(([v, e]) => [amount(v, e), number(v, 5, true), ...levels(v, v + e)])"
    )
    assert opened(features(1)).evaluate(script, pairs) == [
        [words.amount(v, e), words.number(v, 5, trim=True), *words.levels(v, v + e)]
        for v, e in pairs
    ]


def test_a_real_flow_with_its_paths_group_baseline_and_check(opened):
    a, *noise = np.random.default_rng(0).normal(size=(4, 400))
    data = pd.DataFrame({"a": a, "b": a + noise[0], "c": a + noise[1], "d": a + noise[2]})
    graph = fs.CausalGraph({"b": ["a"], "c": ["a"]}, {"bc": ["b", "c"]}, "linear", nodes=["d"])
    graph = graph.fit(data)
    result = fs.explain_flow(lambda x: x.b * x.c + x.a + x.d, data[1:4], data[:1], graph)
    result = refitted(result)
    page = opened(result, check=graph.check(data))
    page.select_option("#row", label="2")

    paths = result[1].paths()
    names = [path.replace("->", words.ARROW) for path in paths["path"]]
    credit = map(as_float, column(page, "Credit", "#paths-table"))
    shown = dict(zip(column(page, "Path", "#paths-table"), credit, strict=True))
    assert shown == to_three_digits(names, paths["credit"])
    lows = [as_float(text.split()[0]) for text in column(page, "95% interval", "#paths-table")]
    assert dict(zip(shown, lows, strict=True)) == to_three_digits(names, paths["low"])
    page.click(".card.group")
    marked = page.locator("#paths-table .lit td:first-child").all_text_contents()
    assert sorted(marked) == sorted(name for name in names if "bc" in name)

    before, after = texts_by_label(page, ".card")["a"][1].split(f" {words.ARROW} ")
    assert [as_float(before), as_float(after)] == pytest.approx(a[[0, 2]], rel=1e-4)
    pairs = zip(*(column(page, end, "#missing-edges") for end in ("cause", "effect")), strict=True)
    assert {"a", "d"} in map(set, pairs)
    assert column(page, "node", "#mechanisms") == ["b", "c"]


def test_each_row_shows_its_own_base(opened):
    rows = pd.DataFrame({"a": [0.0, 2.0]})
    page = opened(fs.explain(lambda r: r["a"], rows, rows, y=[3, 6], loss="squared"))
    for row, text in (("0", "loss is 9.00, against a base of 4.00"), ("1", "base of 25.00")):
        page.select_option("#row", row)
        assert text in page.inner_text("#headline")
    page.select_option("#row", label="All rows")
    assert "mean base of 14.5" in page.inner_text("#headline")

"""What each view shows, in Chromium."""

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
from tests.reporting.reading import about, column, numbers, text, texts, visit

VIEWS = ("overview", "rows", "row", "feature", "trust")


@pytest.fixture(scope="module")
def data():
    a, *noise = np.random.default_rng(0).normal(size=(4, 400))
    return pd.DataFrame({"a": a, "b": a + noise[0], "c": a + noise[1], "d": a + noise[2]})


def model(rows):
    return rows.b * rows.c + rows.a + rows.d


def test_each_kind_of_credit_is_the_results_own(opened):
    result = random_flow(6, n_rows=3)
    page = opened(result)
    visit(page, row=1)
    for kind in ("direct", "total", "sources"):
        page.press(f"[data-key='kind {kind}']", "Space")
        view = getattr(result, kind)()
        assert numbers(page) == about(view.feature_names, view.values[1])
        assert len(texts(page, "#credit .total")) == (kind != "total")
        assert page.evaluate("document.activeElement.dataset.key") == f"kind {kind}"


def test_a_rows_table_sorts_by_keyboard_and_gives_values(opened):
    result = features(1)
    page = opened(result)
    page.press("[data-key='credit Feature']", "Enter")
    assert column(page, "Feature")[2:4] == ["job = nurse", "pay = missing"]
    for direction in (-1, 1):
        page.press("[data-key='credit Credit']", "Space")
        page.reload()
        expected = np.sort(result.values[0])[::direction]
        assert list(numbers(page).values()) == pytest.approx(expected, rel=5.1e-3)


def test_intervals_are_those_of_the_pictures_and_only_credit_that_adds_up_is_summed(opened):
    result = refitted(random_flow(16, n_rows=3), 0.05)
    page = opened(result)
    bars = bars_of(result.direct()[1], 13)
    visit(page, row=1)
    assert column(page, "Credit")[:-1] == [words.amount(b.credit, b.half_width) for b in bars]
    assert page.locator("#credit .whisker").count() == 13
    for state in ({"row": 1, "credit": "total"}, {}):
        visit(page, **state)
        assert not texts(page, "#credit .rest") and "12 of 16 lines" in text(page, "#above")
    page.click("[data-key='all credit']")
    assert len(numbers(page, "Mean size")) == 16


def test_only_a_result_with_no_error_of_any_kind_is_called_exact(opened):
    exact = replace(random_flow(3), method="exact")
    one_error = np.eye(len(exact.edges))[:1, :, None]
    for result, expected in [
        (exact, "exact"),
        (replace(exact, info=LEARNT), "not measured"),
        (replace(exact, info=LEARNT, fit_error=one_error), "from fitting the mechanisms"),
    ]:
        note = text(opened(result), "#interval-note")
        assert expected in note and ("exact" in note) == (result is exact)


@pytest.mark.parametrize("max_rows", [0, 3])
def test_the_summary_covers_rows_that_are_not_embedded(opened, max_rows):
    result = features(500)
    page, names = opened(result, max_rows=max_rows), result.feature_names
    assert numbers(page, "Mean size") == about(names, np.abs(result.values).mean(axis=0))
    assert numbers(page, "Standard deviation") == about(names, result.values.std(axis=0))
    for view in VIEWS:
        visit(page, view=view, row=3)
    visit(page, row=3)
    assert text(page, "#title") == "No such row"
    assert ("first 3 rows of 500" if max_rows else "no single rows") in text(page, "#embedded")


def test_the_list_sorts_pages_and_leads_through_the_rows_in_its_order(opened):
    result = features(40, classes=("yes",), size=0.1, base=0.5)
    result.row_converged[[7, 33]] = False
    page, order = opened(result), np.argsort(-result.predictions)
    page.click("#tabs a:nth-child(2)")
    page.click("[data-key='rows Prediction']")
    page.click("[data-key='page Next']")
    assert column(page, "Row", "#rows") == list(map(str, order[25:]))
    expected = ["yes" if p > 0.5 else "not yes" for p in result.predictions[order[25:]]]
    assert column(page, "Predicted class", "#rows") == expected
    page.click("#rows a")
    page.click("[data-key=previous]")
    assert text(page, "#title") == f"Row {order[24]}"
    page.click("#tabs a")
    page.click("#cautions a")
    page.get_by_text("List them.").click()
    assert column(page, "Row", "#rows")[:2] == ["7", "33"]
    assert column(page, "Converged", "#rows")[:3] == ["no", "no", "yes"]
    page.click("#rows a")
    assert "This row did not converge" in text(page, "#above")
    visit(page, row=8)
    assert "converge" not in page.inner_text("main")


def test_a_feature_shows_its_credit_by_value_and_a_dot_opens_its_row(opened):
    result = features(50)
    page = opened(result)
    visit(page, view="feature", feature="job")
    means = pd.Series(result[:, "job"].values).groupby(result.data[:, 1]).mean()
    shown = map(as_float, column(page, "Mean credit", "#values"))
    assert dict(zip(column(page, "Value", "#values"), shown, strict=True)) == about(
        means.index, means
    )
    page.select_option("#feature", "pay")
    assert column(page, "Value", "#values")[-1] == "missing"
    assert column(page, "Rows", "#values") == ["10", "10", "10", "10", "9", "1"]
    pay, credit = result.cells.codes[:, 2], result.values[:, 2]
    row, box = np.nanargmax(pay), page.locator("#scatter .dots").first.bounding_box()
    down = 0.03 if credit[row] > 0 else 0.97
    page.mouse.click(box["x"] + 0.97 * box["width"], box["y"] + down * box["height"])
    assert text(page, "#title") == f"Row {row}"


def test_markup_in_names_values_and_the_address_stays_text(opened):
    result = replace(awkward_flow(n_rows=2), index=np.array(["</script>", "<b>"]), method="<b>")
    result = result.rename({AWKWARD[4]: "constructor", AWKWARD[6]: "__proto__"})
    page = opened(result, title="</title><b>", output_names=["<i>"])
    assert page.title() == "</title><b>"
    for name in result.diagram.features:
        visit(page, view="feature", feature=name)
        assert text(page, "#title") == f"How {name} acts"
    for view in VIEWS:
        visit(page, view=view, row="<b>", feature="<i>", output="<b>", q="<b>", page="x")
        assert page.locator("b, i").count() == 0 and len(texts(page, "#unknown p")) == 2
    visit(page, row="</script>")
    assert set(numbers(page)) == set(result.diagram.features)
    assert "<i>b</i>" in text(page, "#credit")


def test_numbers_are_written_as_in_the_pictures(opened):
    rng = np.random.default_rng(0)
    values = rng.normal(size=300) * 10.0 ** rng.integers(-20, 20, 300)
    errors = np.abs(values) * 10 ** rng.uniform(-5, 2, 300) * rng.integers(0, 2, 300)
    pairs = np.c_[values, errors].tolist()
    script = "pairs => pairs.map(([v, e]) => [amount(v, e), datum(v), ...levels(v, v + e)])"
    assert opened(features(1)).evaluate(script, pairs) == [
        [words.amount(v, e), words.datum(v), *words.levels(v, v + e)] for v, e in pairs
    ]


def test_no_number_is_rounded_into_another(opened):
    result = features(2, ["pay", "postcode"], classes=("yes",), base=0.3)
    result.cells.codes[0], result.output[0] = [99_999.95, 90210], 0.99986
    page = opened(replace(result, index=np.array([2**60 + 1, 2**60 + 2])))
    visit(page, view="rows")
    assert column(page, "Prediction", "#rows")[0] == "0.9999"
    page.click("#rows a")
    assert text(page, "#title") == f"Row {2**60 + 1}" and "is 0.9999," in text(page, "#headline")
    assert {"pay = 99,999.95", "postcode = 90210"} <= set(column(page, "Feature"))

    result = features(1, size=0.0, base=0.8443211)
    page = opened(replace(result, output=result.output + 6e-8))
    assert "is 0.844, which is the base" in text(page, "#headline")
    assert column(page, "Credit")[-1] == "0"


def test_rounding_does_not_pass_for_credit(opened, data):
    rows = data[:10] + 150.1
    result = fs.explain(lambda x: x.a + x.b * x.c, rows, rows, approach="marginal")
    page = opened(replace(result, credit=result.credit + np.c_[[0, 0, 0, 4e-17]]))
    assert [column(page, heading)[-1] for heading in ("Mean size", "Mean credit")] == ["0", "0"]
    assert texts(page, ".figures dd")[1:3] == [f"{result.base[0]:,.0f}"] * 2


def test_a_slice_says_what_it_leaves_out(opened):
    result = features(3)
    page = opened(result[:, :2])
    visit(page, row=1)
    assert "do not add up" in text(page, "#cautions")
    assert column(page, "Credit")[2] == words.amount(result.values[1, 2:].sum())
    assert not texts(opened(result), "#cautions")


def test_targets_are_not_called_classes(opened):
    result = replace(features(1, classes=(0, 1)), classes=None, scale="prediction")
    assert texts(opened(result), "#output option") == ["output 0", "output 1"]
    page = opened(result, output_names=["rent", "price"])
    page.select_option("#output", "price")
    assert "prediction for price" in text(page, "#headline")
    assert "class" not in page.inner_text("body").lower()


def test_a_real_flow_with_its_paths_group_routes_and_check(opened, data):
    graph = fs.CausalGraph({"b": ["a"], "c": ["a"]}, {"bc": ["b", "c"]}, "linear", nodes=["d"])
    graph = graph.fit(data)
    result = refitted(fs.explain_flow(model, data[1:4], data[:1], graph), 0.001)
    page = opened(result, check=graph.check(data))
    visit(page, row=2, feature="bc")
    paths = result[1].paths()
    names = [path.replace("->", words.ARROW) for path in paths["path"]]
    shown = zip(column(page, "Path", "#paths"), column(page, "Credit", "#paths"), strict=True)
    amounts = map(words.amount, paths["credit"], paths["high"] - paths["credit"])
    assert dict(shown) == dict(zip(names, amounts, strict=True))
    marked = texts(page, "#paths .lit td:first-child")
    assert sorted(marked) == sorted(name for name in names if "bc" in name)

    page.click("#tabs a:nth-child(3)")
    assert texts(page, "#members li") == [f"{m} = {words.datum(data[m][2])}" for m in "bc"]
    page.select_option("#feature", "a")
    through, routes = result.through("a"), ["Directly", "via b", "via c"]
    sizes = np.abs(through.values).mean(axis=0)
    assert numbers(page, "Mean size", "#routes-all") == about(routes, sizes[:3], 2)
    assert numbers(page, table="#routes-row") == about(routes, through.values[1, :3], 3, 5e-5)
    assert "between it and d" in text(page, "#above .alert")


def test_values_with_a_group_interactions_and_reasons(opened, data):
    settings = {"approach": "marginal", "groups": {"ad": ["a", "d"]}}
    result = fs.explain(model, data[:6], data[:20], interactions=True, **settings)
    table = result.reasons(2, adverse="higher", labels={"b": "Too much b"})
    page = opened(result.rename({"ad": "both"}), reasons=table)
    row = table.row[table.feature == "b"].iloc[0]
    visit(page, row=row, credit="pairs")
    own = table[table.row == row]
    assert [line[3:] for line in column(page, "Reason", "#reasons")] == own.reason.tolist()
    assert column(page, "Points", "#reasons") == list(map(words.number, own.points))
    assert "group: a, d" in text(page, "#credit")
    visit(page, view="feature", feature="b", row=row)
    line = result.interactions[row, 1] * [2, 1, 2]
    assert numbers(page, table="#pairs-row") == about(["with both", "By itself", "with c"], line)


def test_an_open_graph_shows_its_ranges_and_choices(opened, data):
    graph = fs.CausalGraph([("a", "b")], undirected=[("c", "d")], mechanisms="linear").fit(data)
    result = fs.explain_flow(model, data[1:3], data[:1], graph)
    page = opened(result)
    visit(page, row=2, credit="sources")
    view = result[1].sources()
    low, high = (words.amount(end[view.feature_names.index("d")]) for end in view.graph_range())
    assert f"{low} to {high}" in column(page, "Across the graphs")
    assert "Across the graphs" in text(page, "#edges")
    assert "c → d (50%); d → c (50%)" in text(page, "#choices")


def test_a_gap_names_its_groups_and_has_an_interval_for_the_whole(opened, data):
    gap = fs.explain_gap(model, data[:60] + 1, data[60:120], names=("new", "old"))
    page = opened(gap)
    assert "for new, against" in text(page, "#headline")
    assert column(page, "Credit")[-1] == words.gap(gap)
    assert not page.is_visible("#search")
    visit(page, view="feature")
    assert "row" not in page.inner_text("main")


def test_each_row_shows_its_own_base(opened):
    rows = pd.DataFrame({"a": [0.0, 2.0]})
    page = opened(fs.explain(lambda r: r["a"], rows, rows, y=[3, 6], loss="squared"))
    assert "Mean base14.5" in text(page, ".figures")
    for row, expected in ((0, "loss is 9.00, against a base of 4.00"), (1, "base of 25.00")):
        visit(page, row=row)
        assert expected in text(page, "#headline")


def test_a_phone_shows_every_view_whole_and_in_readable_type(opened):
    page = opened(refitted(awkward_flow(n_rows=12, error=0.01)), title=AWKWARD[0])
    page.set_viewport_size({"width": 390, "height": 700})
    measure = """all => all.filter(item => item.checkVisibility() && item.textContent).map(
      item => [parseFloat(getComputedStyle(item).fontSize),
               item.getBoundingClientRect().right])"""
    for view in VIEWS:
        visit(page, view=view, row=0, feature=AWKWARD[0])
        sizes, rights = np.transpose(page.locator("body :not(#picture *)").evaluate_all(measure))
        assert sizes.min() >= 13 and rights.max() <= 390

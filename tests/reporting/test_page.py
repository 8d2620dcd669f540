"""What the file says, and its size."""

import base64
import html
import json
import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import flowshap as fs
from flowshap.graph.check import GraphCheck
from flowshap.reporting.statement import interval_note
from tests.files.results import refitted
from tests.plots.results import LEARNT, features, random_flow


@pytest.fixture
def text_of(tmp_path):
    def write_and_read(result, **settings):
        page = fs.report(result, tmp_path / "a.html", **settings).read_text(encoding="utf-8")
        prose = re.sub(r"<(script|style).*?</\1>|<[^>]*>", " ", page, flags=re.DOTALL)
        return " ".join(html.unescape(prose).split())

    return write_and_read


def test_the_statement_follows_the_result(text_of):
    info = {
        "approach": "gaussian",
        "order": "asymmetric",
        "approach_scores": {"gaussian": 0.25, "ctree": 0.5},
        "background_rows": 1234,
        "seed": 7,
        "versions": {"flowshap": "9.9"},
    }
    result = features(3, error=0.1, classes=("yes",))
    text = text_of(replace(result, info=info, row_converged=np.array([True, False, True])))
    for expected in [
        *("bell curve", "Causes become known before", "ctree 0.500", "1,234 background rows: 2.0"),
        *("probability of class yes", "95% intervals", "1 of 3 rows", "seed 7", "flowshap 9.9"),
        "that the model ignores can get credit",
    ]:
        assert expected in text


def test_the_interval_of_a_mean_is_said_to_be_about_these_rows(text_of):
    said = "no interval covers how other rows would differ"
    result = features(3, error=0.1)
    assert said in text_of(result) and said in interval_note(result)
    assert said not in text_of(result[0])


def test_the_raw_scale_is_explained_for_a_survival_model_too(text_of):
    assert "the log of the hazard ratio" in text_of(replace(features(3), scale="raw"))


def test_only_the_strongest_open_choices_are_listed(text_of):
    data = pd.DataFrame(np.random.default_rng(0).normal(size=(50, 6)), columns=[*"abcdef"])
    graph = fs.CausalGraph(tiers=[list(data)], mechanisms="linear").fit(data, graphs=4, refits=0)
    flow = fs.explain_flow(lambda rows: rows.sum(axis=1), data[:1], data[1:2], graph)
    text = text_of(flow)
    assert "12 of 15 links are listed" in text and text.count("(50%);") == 12


def test_exact_marginal_values_claim_no_more_than_is_so(text_of):
    text = text_of(replace(features(1), info={"approach": "marginal", "background_rows": 1}))
    assert "no sampling error" in text
    assert "a single background row" in text
    assert "ignores dependence" in text
    assert "that the model ignores" not in text


def test_a_flow_and_its_views_state_the_graph_and_mechanisms(text_of):
    scores = [{"node": "x2", "kind": "trees", "score": 0.75, "metric": "R2"}]
    result = replace(random_flow(4), info={"mechanisms": scores})
    text = text_of(result.total())
    assert "The graph is taken as given" in text
    assert "do not add up" in text
    assert "x2 75% not tested trees" in text


def test_the_statement_says_whether_the_intervals_cover_the_fit(text_of):
    exact = replace(random_flow(3), method="exact (linear)", info=LEARNT)
    fitted = refitted(exact)
    text = text_of(fitted)
    assert "exact (linear), given the fitted mechanisms" in text
    assert "The 95% intervals cover that error" in text
    direct = fitted.direct()
    strongest = np.abs(direct.values[0]).argmax()
    assert f"give or take {1.96 * direct.fit_std[0, strongest]:.2g}" in text
    text = text_of(replace(random_flow(3, error=0.1), info=LEARNT))
    assert "That error was not measured" in text
    assert "The 95% intervals cover the sampling error" in text


def test_a_thousand_rows_of_an_ordinary_flow_all_fit(tmp_path, text_of):
    assert "holds the data of 1,000 rows" in text_of(random_flow(40, 4, n_rows=1000, error=0.01))
    assert (tmp_path / "a.html").stat().st_size < 10e6


def test_a_huge_flow_embeds_fewer_rows(tmp_path, text_of):
    text = text_of(refitted(random_flow(200, 3, n_rows=1000)))
    assert 100 < int(re.search(r"holds the data of (\d+) rows", text)[1]) < 1000
    assert (tmp_path / "a.html").stat().st_size < 10e6


def test_long_ids_after_the_first_rows_do_not_swell_the_file(tmp_path):
    ids = np.array([f"{row}{'<' * 4000 * (row > 200)}" for row in range(1000)])
    page = fs.report(replace(features(1000), index=ids), tmp_path / "a.html")
    assert 5e6 < page.stat().st_size < 10e6


def test_rows_that_are_left_out_leave_no_labels_or_reasons_behind(tmp_path):
    result = replace(features(8), index=np.array(["Ada", "Bea", *"CDEFGH"]))
    result = replace(result, info={"approach": "marginal"})
    page = fs.report(result, tmp_path / "a.html", max_rows=1).read_text(encoding="utf-8")
    assert [word for word in ("Ada", "nurse", "Bea", "welder") if word in page] == ["Ada", "nurse"]
    (_, data), _ = contents(result, tmp_path / "a.html", max_rows=1, reasons="higher")
    assert list(data["reasons"]["rows"]) == ["0"]


def contents(result, path, **settings):
    """The page and its data, and the numbers of its summary apart."""
    page = fs.report(result, path, **settings).read_text(encoding="utf-8")
    data = json.loads(re.search(r'id="data">(.*?)</script>', page)[1])
    numbers = [output.pop("meanPrediction") for output in data["outputs"]]
    for view in data["views"].values():
        for output in view["outputs"]:
            numbers += np.frombuffer(base64.b64decode(output.pop("summary")), "<f4").tolist()
    return (re.sub(r'id="data">.*', "", page), data), numbers


@pytest.mark.parametrize("max_rows", [0, 5])
def test_other_rows_with_the_same_means_and_deviations_give_the_same_page(tmp_path, max_rows):
    ours, shape = np.array([0.5, 2.5, 6.0]), np.array([-1.0, -0.6, 1.6])
    tails = [ours, ours.mean() + ours.std() * shape / shape.std()]
    pages = []
    for number, tail in enumerate(np.tile(tails, 2)):
        result = features(11, error=0.1)
        result.credit[5:] = result.output[5:, None] = tail[:, None, None]
        result.error[5:] = tail[:, None, None]
        result.cells.codes[5:, 0] = 100 * tail
        result.index[5:] += 100 * number
        pages.append(contents(result, tmp_path / "a.html", max_rows=max_rows))
    (one, ours), (other, theirs) = pages
    assert one == other
    np.testing.assert_allclose(ours, theirs, rtol=1e-6)


def test_a_few_rows_left_out_cannot_be_had_by_subtraction(tmp_path, text_of):
    result = features(7)
    assert "leaves out the last 2 rows" in text_of(result, max_rows=5)
    (_, data), numbers = contents(result, tmp_path / "a.html", max_rows=5)
    (_, alone), their_numbers = contents(result[:5], tmp_path / "a.html")
    assert (data, numbers) == (alone, their_numbers)


@pytest.mark.parametrize(
    ("result", "name", "settings", "message"),
    [
        (features(), "a.csv", {}, r"in \.html"),
        (features(), "a.html", {"check": "yes"}, r"graph\.check"),
        (features(), "a.html", {"max_rows": -1}, "max_rows"),
        (features(1), "a.html", {"max_rows": 0}, "the summary of one row is that row"),
        (features(2), "a.html", {"max_rows": 0}, "at least 5 rows"),
        (features()[:0], "a.html", {}, "empty"),
        (features(), "a.html", {"output_names": ["a", "b"]}, "1 output, and"),
        (features(), "a.html", {"reasons": "higher"}, "need marginal values"),
        (features(), "a.html", {"reasons": True}, "the whole table"),
        (features(), "a.html", {"reasons": "higher", "max_rows": 0}, "single rows"),
        (random_flow(3), "a.html", {"reasons": "lower"}, "Pass the table"),
        ([1, 2], "a.html", {}, "got a list"),
    ],
)
def test_bad_input_is_refused_and_harms_nothing(tmp_path, result, name, settings, message):
    (tmp_path / name).write_text("kept")
    with pytest.raises(fs.FlowshapError, match=message):
        fs.report(result, tmp_path / name, **settings)
    assert (tmp_path / name).read_text() == "kept"


def test_the_path_that_is_returned_can_be_opened(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    assert fs.report(features(3), "~/a.html").samefile(tmp_path / "a.html")


def test_the_check_gives_a_verdict_an_order_and_no_direction_that_it_lacks(text_of):
    links = pd.DataFrame(
        [
            ("x0", "x1", 0.45, 5e-133, True, "value"),
            ("x1", "x3", 0.05, 0.02, False, "being missing"),
        ],
        columns=["cause", "effect", "strength", "p_value", "reversible", "acts_on"],
    )
    scores = pd.DataFrame(
        [("x2", 0.4, True), ("x3", 0.2, False), ("x4", 1.0, False)],
        columns=["node", "score", "calibrated"],
    ).assign(kind="smooth", metric="held-out R²")
    check = GraphCheck(scores, links, 0.05, 9, (("x0", "x4"), ("x1", "x4")))
    text = text_of(random_flow(5), check=check)
    for expected in [
        *("The data contradict the graph", "2 of the 9 pairs", "x4 with x0, x1"),
        "1. x0 and x1 strong, 0.45 unknown",
        "2. x1 and whether x3 is missing weak, 0.05 the graph allows only x1 → x3",
        *("under 1 in a million", "1 in 50 ", "fits poorly for x3.", "x3 20% fits poorly"),
    ]:
        assert expected in text
    assert not re.search("R²|e.133|p value", text)
    clean = replace(check, missing_edges=links[:0])
    assert "do not contradict" in text_of(random_flow(5), check=clean)
    assert "cannot test" in text_of(random_flow(5), check=replace(clean, n_tested=0))
    assert "was not checked" in text_of(random_flow(5))


def test_reasons_of_other_people_are_refused(tmp_path):
    result = replace(features(6), info={"approach": "marginal"})
    table = result.reasons(adverse="higher")
    for shown, message in [
        (replace(result[::-1], index=result.index), "not the same rows"),
        (replace(result, index=result.index + 100), "None of the rows"),
        (fs.concat([result, result]), "ids repeat"),
    ]:
        with pytest.raises(fs.FlowshapError, match=message):
            fs.report(shown, tmp_path / "a.html", reasons=table)


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("output", ["probability", "raw", "prediction"])
def test_the_predicted_class_is_the_models_own(tmp_path, n_classes, output):
    from sklearn.linear_model import LogisticRegression

    rows = np.random.default_rng(0).normal(size=(40, 3))
    model = LogisticRegression().fit(rows, np.array([*"abc"])[rows[:, :n_classes].argmax(axis=1)])
    result = fs.explain(model, rows, rows[:3], approach="marginal", output=output)
    (_, data), _ = contents(result, tmp_path / "a.html")
    names, chosen = data["predicted"]["names"], data["predicted"]["rows"]
    assert [names[place] for place in chosen] == model.predict(rows).tolist()
    if n_classes == 3:
        for some in (result[..., :2], result.for_class("c")):
            assert contents(some, tmp_path / "a.html")[0][1]["predicted"] is None

"""What the file says, and its size."""

import base64
import html
import json
import re
from dataclasses import replace

import numpy as np
import pytest

import flowshap as fs
from tests.files.results import refitted
from tests.plots.results import JOBS, LEARNT, features, random_flow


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
        *("jointly normal", "Causes enter before", "ctree 0.500", "all 1,234 background rows: 2."),
        *("probability of class yes", "95% intervals", "1 of 3 rows", "seed 7", "flowshap 9.9"),
        "that the model ignores can get credit",
    ]:
        assert expected in text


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
    assert "x2 trees 0.750 R2" in text


def test_the_statement_says_whether_the_intervals_cover_the_fit(text_of):
    exact = replace(random_flow(3), method="exact (linear)", info=LEARNT)
    fitted = refitted(exact)
    text = text_of(fitted)
    assert "exact (linear), given the fitted mechanisms" in text
    assert "The 95% intervals cover that error" in text
    assert f"±{1.96 * fitted.fit_error.mean():.2g}" in text
    text = text_of(replace(random_flow(3, error=0.1), info=LEARNT))
    assert "That error was not measured" in text
    assert "The 95% intervals cover the sampling error" in text


def test_a_thousand_rows_of_an_ordinary_flow_all_fit(tmp_path, text_of):
    assert "Only the first" not in text_of(random_flow(40, 4, n_rows=1000, error=0.01))
    assert (tmp_path / "a.html").stat().st_size < 10e6


def test_a_huge_flow_embeds_fewer_rows_and_says_so(tmp_path, text_of):
    assert "Only the first" in text_of(refitted(random_flow(200, 3, n_rows=1000)))
    assert (tmp_path / "a.html").stat().st_size < 10e6


def test_rows_that_are_left_out_leave_no_labels_behind(tmp_path):
    result = replace(features(3), index=np.array(["Ada", "Bea", "Cyd"]))
    page = fs.report(result, tmp_path / "a.html", max_rows=1).read_text(encoding="utf-8")
    found = [word for word in ("Ada", "nurse", "Bea", "welder") if f'"{word}"' in page]
    assert found == ["Ada", "nurse"]
    (_, _, pictures), _ = contents(features(20), tmp_path / "a.html", max_rows=2)
    assert [job for job in JOBS if job in pictures[1]] == ["nurse", "welder"]


def contents(result, path, **settings):
    """The page with its pictures spelt out, and the numbers of its summary apart."""
    page = fs.report(result, path, **settings).read_text(encoding="utf-8")
    data = json.loads(re.search(r'id="data">(.*?)</script>', page)[1])
    numbers = []
    for output in data["outputs"]:
        numbers.append(output.pop("meanPrediction"))
        for view in output["views"].values():
            numbers += np.frombuffer(base64.b64decode(view.pop("summary")), "<f4").tolist()
    pictures = [base64.b64decode(text).decode() for text in re.findall(r'base64,(.*?)"', page)]
    return (re.sub(r'base64,.*?"|id="data">.*', "", page), data, pictures), numbers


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
    assert len(one[2]) == 1 + bool(max_rows)
    np.testing.assert_allclose(ours, theirs, rtol=1e-6)


def test_a_few_rows_left_out_cannot_be_had_by_subtraction(tmp_path, text_of):
    result = features(7)
    assert "leaves out the last 2 rows" in text_of(result, max_rows=5)
    (_, data, _), numbers = contents(result, tmp_path / "a.html", max_rows=5)
    (_, alone, _), their_numbers = contents(result[:5], tmp_path / "a.html")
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

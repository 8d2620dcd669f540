"""`compare` and approach="auto"."""

import json

import numpy as np
import pandas as pd
import pytest

import flowshap as fs
from tests.values.twins import bumpy, correlated, exactly_correlated


def curved(n_rows, seed=0):
    rng = np.random.default_rng(seed)
    a = rng.normal(size=n_rows)
    return np.c_[a, a**2 + 0.2 * rng.normal(size=n_rows), rng.normal(size=n_rows)]


def test_msev_and_its_paired_error_match_their_closed_forms():
    data = exactly_correlated([[1, 0.9], [0.9, 1]])
    rows = exactly_correlated([[1, 0.9], [0.9, 1]], 50, seed=1)
    table = fs.compare(lambda r: r[:, 0], rows, data, ["marginal", "gaussian"])
    gaussian, marginal = (rows[:, 0] - 0.9 * rows[:, 1]) ** 2 / 2, rows[:, 0] ** 2 / 2
    by_row = pd.DataFrame({"gaussian": gaussian, "marginal": marginal})
    assert list(table.approach) == list(by_row)
    np.testing.assert_allclose(table.msev, by_row.mean(), atol=1e-3)
    np.testing.assert_allclose(table.error_std, by_row.sem(), atol=1e-3)
    behind = by_row.marginal - by_row.gaussian
    np.testing.assert_allclose(table.difference, [0, behind.mean()], atol=1e-3)
    np.testing.assert_allclose(table.difference_std, [0, behind.sem()], atol=1e-3)
    assert (table.seconds > 0).all()


def test_few_draws_do_not_count_against_an_approach():
    data = correlated(300, 6)

    def msev(budget, seed):
        table = fs.compare(bumpy, data[:30], data, ["gaussian"], budget=budget, seed=seed)
        return table.msev[0]

    rough = np.mean([msev(124, seed) for seed in range(20)])
    assert rough == pytest.approx(msev(20_000, 0), rel=0.1)  # 50% higher without the correction


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"approaches": "gaussian"}, "is a list"),
        ({"approaches": ["gausian"]}, "Did you mean 'gaussian'"),
        ({"approaches": ["copula", "copula"]}, "Duplicate"),
        ({"tol": 0.1}, "does not apply"),
        ({"budget": 3}, "too small"),
    ],
)
def test_compare_refusals(arguments, message):
    with pytest.raises(fs.FlowshapError, match=message):
        fs.compare(bumpy, curved(5), curved(50), **arguments)


@pytest.mark.parametrize(("data", "single"), [(curved(1000), False), (correlated(1000, 6), True)])
def test_auto_suits_the_data_and_records_its_scores(data, single):
    result = fs.explain(lambda rows: rows.sum(axis=1), data[:2], data)
    info = json.loads(json.dumps(result.info))
    scores = info["approach_scores"]
    assert info["approach"] == min(scores, key=scores.get) == "mixture"
    assert (info["components"] == 1) == single
    named = fs.explain(lambda rows: rows.sum(axis=1), data[:2], data, approach="mixture")
    np.testing.assert_array_equal(result.values, named.values)


def test_auto_gives_marginal_values_only_where_it_finds_no_dependence():
    def chosen(correlation, seed):
        data = np.random.default_rng(seed).normal(size=(1000, 3))
        data[:, 1] += correlation * data[:, 0]
        return fs.Explainer(bumpy, data).approach.name

    assert [chosen(0, seed) for seed in range(5)].count("marginal") >= 4
    assert {chosen(0.2, seed) for seed in range(5)} == {"mixture"}


@pytest.mark.parametrize("n_rows", [500, 5000])
@pytest.mark.parametrize("seed", range(4))
def test_auto_learns_every_pattern_of_recurring_rows(n_rows, seed):
    rng = np.random.default_rng(seed)
    a, b = rng.integers(2, size=(2, n_rows))
    data = np.c_[a, b, a ^ b]  # any two decide the third, and no pair shows it
    job = (lambda rows: rows[:, 2] * 1.0), np.array([[1, 0, 1]]), data
    counted = fs.explain(*job, approach="categorical").values  # near 1/12, 1/12 and 1/3
    np.testing.assert_allclose(fs.explain(*job).values, counted, atol=0.01)


@pytest.mark.parametrize("n_rows", [1, 10, 13, 60])
def test_auto_takes_any_frame(n_rows):
    a = correlated(60, 1)[:, 0]
    frame = pd.DataFrame(
        {"a": a, "copy": a, "id": [f"n{i}" for i in range(60)], "same": "x", "empty": np.nan}
    )
    result = fs.explain(lambda f: f.a * 2, frame[-2:], frame[:n_rows], tol=0.05)
    assert np.isfinite(result.values).all()
    np.testing.assert_allclose(result[:, ["same", "empty"]].values, 0, atol=1e-15)


def test_auto_calls_the_model_only_with_values_that_occur():
    codes = np.round(correlated(300, 3)) ** 3

    def strict(rows):
        assert np.isin(rows, codes).all()
        return rows.sum(axis=1)

    assert fs.explain(strict, codes[:3], codes).info["approach"] == "mixture"


def test_auto_reports_a_model_that_rejects_every_mix_of_rows():
    data = correlated(50, 3)

    def picky(rows):
        return np.where(np.isin(rows.sum(axis=1), data.sum(axis=1)), 1, np.nan)

    with pytest.raises(fs.FlowshapError, match="returned NaN"):
        fs.explain(picky, data[:1], data)


def test_compare_takes_the_quick_approaches_that_suit_the_columns():
    frame = pd.DataFrame({"a": correlated(90, 1)[:, 0], "town": np.resize(["x", "y", "z"], 90)})
    table = fs.compare(lambda rows: rows.a, frame[:5], frame[5:], budget=100)
    assert set(table.approach) == {"marginal", "mixture", "empirical", "ctree"}


def test_compare_labels_an_approach_by_the_settings_that_were_changed():
    listed = [fs.Gaussian(), fs.Empirical(sigma=0.2), ["ctree", "copula"], "auto"]
    table = fs.compare(bumpy, curved(5), curved(50), listed, budget=100)
    assert set(table.approach) == {"gaussian", "empirical (sigma=0.2)", "[ctree, copula]", "auto"}

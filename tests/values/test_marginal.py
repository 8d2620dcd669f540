from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.ensemble import GradientBoostingRegressor
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import flowshap as fs
from flowshap.values.balanced import balanced_places
from tests.values.twins import (
    assert_close,
    bumpy,
    correlated,
    keeps_together,
    marginal_game,
    mixed_frame,
    over_orderings,
    respects,
)


def explain(*arguments, **settings):
    return fs.explain(*arguments, approach="marginal", **settings)


@pytest.mark.parametrize("method", ["exact", "sampled"])
@pytest.mark.parametrize(
    ("order", "allowed"),
    [
        (None, respects([])),
        (fs.Owen({"g": [0, 2, 5]}), keeps_together([0, 2, 5])),
        (fs.Asymmetric([[3], [0, 1]]), respects([(3, 0), (3, 1)])),
    ],
)
def test_a_four_way_product_equals_enumeration(method, order, allowed):
    def model(rows):
        return rows[:, :4].prod(axis=1) + rows[:, 4] * rows[:, 5]

    background, row = correlated(30, 6), np.array([1.5, -2, 1, 2, 0.5, 1])
    truth = over_orderings(marginal_game(model, row, background), range(6), allowed)
    result = explain(model, row, background, method=method, order=order)
    assert result.method.startswith(method)
    assert_close(result, truth)


@pytest.mark.parametrize("as_function", [False, True])
def test_eighteen_linear_weights_match_the_closed_form(as_function):
    data, weights = correlated(60, 18), np.linspace(1, 3, 18)
    model = LinearRegression().fit(data, data @ weights)
    result = explain(model.predict if as_function else model, data[:3], data)
    assert (result.method == "exact (linear model)") != as_function
    assert_close(result, (data[:3] - data.mean(axis=0)) * weights)


def test_groups_are_players_and_owen_values_split_them():
    def model(frame):
        return 6 * frame.b * frame.c * frame.d

    row, zeros = (pd.DataFrame([dict.fromkeys("dabc", cell)]) for cell in (1.0, 0.0))
    grouped = explain(model, row, zeros, groups={"abc": ["a", "b", "c"]})
    assert grouped.feature_names == ["d", "abc"]
    np.testing.assert_allclose(grouped.values, [[3, 3]])
    owen = explain(model, row, zeros, order=fs.Owen({"abc": ["a", "b", "c"]}))
    assert owen.feature_names == list("dabc")
    np.testing.assert_allclose(owen.values, [[3, 0, 1.5, 1.5]], atol=1e-12)


@pytest.mark.parametrize(
    "groups",
    [
        {"abc": ["a", "bc"], "bc": ["b", "c"]},
        {"abc": ["a", {"bc": ["b", "c"]}]},
        {"bc": ["b", "c"], "abc": ["bc", "a"]},
    ],
)
def test_the_outermost_of_nested_groups_is_the_player(groups):
    row, zeros = (pd.DataFrame([dict.fromkeys("dabc", cell)]) for cell in (1.0, 0.0))
    result = explain(lambda frame: 6 * frame.b * frame.c * frame.d, row, zeros, groups=groups)
    assert result.feature_names == ["d", "abc"]
    np.testing.assert_allclose(result.values, [[3, 3]])


@pytest.mark.parametrize("estimator", [Ridge(), GradientBoostingRegressor(n_estimators=10)])
def test_fast_paths_equal_the_general_path_with_groups(estimator):
    data, groups = correlated(50, 5), {"ends": [0, 4]}
    model = estimator.fit(data, bumpy(data))
    fast = explain(model, data[:4], data, groups=groups)
    general = explain(model.predict, data[:4], data, groups=groups)
    assert not fast.model_rows.any()
    np.testing.assert_allclose(fast.values, general.values, atol=1e-9)


def test_the_base_is_the_mean_over_the_whole_background():
    result = explain(lambda rows: rows[:, 0], [[70.0]], np.arange(101.0)[:, None])
    assert (result.base_values[0], result.values[0, 0]) == pytest.approx((50, 20))


def test_a_pipeline_gets_one_value_per_raw_column_and_none_for_a_dropped_one():
    frame = mixed_frame()
    steps = make_column_transformer((OneHotEncoder(), ["job"]), (SimpleImputer(), ["age"]))
    model = make_pipeline(steps, Ridge()).fit(frame, frame.age.fillna(0) + (frame.job == "vet"))
    result = explain(model, frame[:3], frame, method="sampled")
    assert result.feature_names == list(frame)
    assert result.values[:, :2].all()
    assert not result.values[:, 2:].any()


def test_steps_that_change_no_cell_cost_no_model_rows():
    counted, background = [], (correlated(40, 12) > 0).astype(float)
    explainer = fs.Explainer(
        lambda rows: counted.append(len(rows)) or bumpy(rows),
        background,
        approach="marginal",
        tol=0,
        budget=10_000,
    )
    counted.clear()
    spent = explainer(background[:1]).model_rows[0]
    assert spent < 6000
    assert sum(counted) - spent == 2  # the row itself, for the result and for the solver


def test_balanced_orderings_put_each_of_three_in_the_middle_more_evenly_than_chance():
    places = balanced_places(12, 6)
    assert (np.sort(places) == np.arange(12)).all()
    middles = np.argsort(places[:, list(combinations(range(12), 3))])[..., 1]
    shares = (middles[..., None] == np.arange(3)).mean(axis=0)
    assert np.mean((shares - 1 / 3) ** 2) < 0.65 * (2 / 9) / 6


def test_balanced_orderings_are_unbiased():
    data = correlated(40, 7)
    truth = explain(bumpy, data[:3], data, method="exact").values
    result = explain(bumpy, data[:3], data, method="sampled", tol=0, budget=400_000)
    assert result.error_std.max() < 0.001
    assert_close(result, truth)

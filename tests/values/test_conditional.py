import warnings

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression

import flowshap as fs
from flowshap.games import conditional as conditional_game
from flowshap.graph import CausalGraph
from tests.values.twins import (
    assert_adds_up,
    assert_close,
    bumpy,
    correlated,
    exactly_correlated,
    gaussian_quadratic_game,
    keeps_together,
    over_orderings,
    quadratic_model,
    respects,
)

PAIR = exactly_correlated([[1, 0.9], [0.9, 1]], 2000)
EDGES = [(0, 2), (1, 2), (1, 3)]


def quadratic_case(n_columns):
    rng, data = np.random.default_rng(1), correlated(300, n_columns)
    terms = rng.normal(size=n_columns), rng.normal(size=(n_columns, n_columns)) / n_columns
    return quadratic_model(*terms), gaussian_quadratic_game(*terms, data[0], data), data


@pytest.mark.parametrize("scale", [1, 1e-9, 1e9])
@pytest.mark.parametrize(
    ("approach", "truth", "within"),
    [
        ("gaussian", [0.55, 0.45], 0.002),
        ("copula", [0.55, 0.45], 0.02),
        ("auto", [0.55, 0.45], 0.05),
        ("marginal", [1, 0], 1e-9),
    ],
)
def test_a_correlated_feature_shares_the_credit_in_any_units(approach, truth, within, scale):
    units = np.array([scale, 1])
    result = fs.explain(lambda rows: rows[:, 0] / scale, units, PAIR * units, approach=approach)
    np.testing.assert_allclose(result.values[0], truth, atol=within)


@pytest.mark.parametrize(
    ("order", "allowed"),
    [
        (None, respects([])),
        (fs.Owen({"g": [0, 2, 4]}), keeps_together([0, 2, 4])),
        (fs.Asymmetric(CausalGraph(EDGES)), respects(EDGES)),
    ],
)
def test_gaussian_values_of_a_quadratic_match_the_closed_form(order, allowed):
    model, game, data = quadratic_case(5)
    result = fs.explain(model, data[0], data, approach="gaussian", order=order)
    assert_close(result, over_orderings(game, range(5), allowed))


@pytest.mark.parametrize("order", [None, fs.Asymmetric([[0], [1]]), fs.Owen({"g": range(11)})])
def test_sampled_coalitions_match_all_of_them(order):
    model, game, data = quadratic_case(12)
    truth = list(fs.shapley(game, range(12), order=order).values())
    result = fs.explain(model, data[0], data, approach="gaussian", order=order, tol=0.04)
    assert "sampled coalitions" in result.method
    assert_close(result, truth)


def test_a_linear_model_needs_no_draws_even_with_a_two_valued_column():
    data = correlated(300, 4)
    data[:, 1] = data[:, 1] > 0.8
    model = LinearRegression().fit(data, data @ [1, 4, -2, 0.5])
    fast = fs.explain(model, data[:3], data, approach="gaussian")
    assert fast.method.startswith("exact")
    assert not fast.error_std.any()
    drawn = fs.explain(model.predict, data[:3], data, approach="gaussian", tol=0, budget=50_000)
    assert_close(drawn, fast.values)


def test_a_wide_linear_model_samples_only_coalitions():
    blocks = np.kron(np.eye(20), [[1, 0.9], [0.9, 1]])
    data = exactly_correlated(blocks)
    model = LinearRegression().fit(data, data[:, ::2].sum(axis=1))
    result = fs.explain(model, np.ones(40), data, approach="gaussian")
    np.testing.assert_allclose(result.values[0], [0.55, 0.45] * 20, atol=1e-6)


@pytest.mark.parametrize("approach", ["gaussian", "copula"])
def test_a_derived_column_gives_finite_values(approach):
    data = correlated(200, 3)
    data[:, 2] = data[:, 0] - data[:, 1]
    rows = np.vstack([data[:2], [5, 5, 5]])  # the last breaks the identity
    result = fs.explain(bumpy, rows, data, approach=approach)
    assert np.abs(result.values).max() < 20
    assert_adds_up(result, bumpy(rows))


@pytest.mark.parametrize("approach", ["gaussian", "copula", "auto"])
def test_too_few_rows_give_a_warning_with_the_rank(approach):
    data = correlated(8, 10)
    with pytest.warns(fs.FlowshapWarning, match="rank 7"):
        result = fs.explain(bumpy, data[:1], data, approach=approach, tol=0.1)
    assert np.isfinite(result.values).all()


def test_the_copula_draws_inside_the_range_and_a_far_row_adds_up():
    data, seen = np.exp(correlated(200, 3)), []
    far = np.array([[1e6, -1e6, 1.0]])
    result = fs.explain(lambda r: seen.append(r) or r.sum(axis=1), far, data, approach="copula")
    assert_adds_up(result, [1.0])
    drawn = np.vstack(seen)[:, 2]
    assert data[:, 2].min() <= drawn.min() <= drawn.max() <= data[:, 2].max()


@pytest.mark.parametrize("approach", ["gaussian", "copula"])
def test_a_missing_cell_reaches_the_model_and_informs_nothing(approach):
    def model(rows):
        return rows[:, 1] + 10 * np.isnan(rows[:, 0])

    result = fs.explain(model, [[np.nan, 1.0]], PAIR, approach=approach)
    np.testing.assert_allclose(result.values[0], [10, 1], atol=0.01)


def test_incomplete_rows_still_teach_the_covariance():
    gappy = PAIR.copy()
    gappy[::3, 1] = np.nan
    result = fs.explain(lambda rows: rows[:, 0], [[1.0, 1.0]], gappy, approach="gaussian")
    np.testing.assert_allclose(result.values[0], [0.55, 0.45], atol=0.02)


def test_a_rare_level_is_drawn_as_often_as_it_occurs():
    frame = pd.DataFrame({"rare": np.arange(400) < 20, "other": np.tile([1.0, -1, 2, -2], 100)})
    result = fs.explain(lambda f: f.rare * 1.0, frame[:1], frame, approach="gaussian", tol=1e-3)
    np.testing.assert_allclose(result.values[0], [0.95, 0], atol=0.003)


def test_each_size_of_coalition_takes_its_own_approach():
    data = exactly_correlated(0.5 + 0.5 * np.eye(3))
    conditional = gaussian_quadratic_game(np.eye(3)[0], np.zeros((3, 3)), np.ones(3), data)

    def game(known):
        return float(0 in known) if len(known) == 1 else conditional(known)

    result = fs.explain(lambda r: r[:, 0], np.ones(3), data, approach=["marginal", "gaussian"])
    assert_close(result, over_orderings(game, range(3)))
    with pytest.raises(fs.FlowshapError, match="only 2 sizes"):
        fs.explain(bumpy, data[:1], data, approach=["gaussian"] * 3)


def test_order_passes_through_a_node_that_the_model_does_not_read():
    frame = pd.DataFrame(np.c_[PAIR, PAIR.sum(axis=1)], columns=["a", "b", "between"])
    row = pd.DataFrame({"a": [1.0], "b": [1.0]})

    def explain(middle):
        order = fs.Asymmetric(CausalGraph([("a", middle), (middle, "b")]))
        return fs.explain(lambda f: f.b, row, frame, approach="gaussian", order=order)

    assert_close(explain("between"), [0.9, 0.1])
    with pytest.raises(fs.FlowshapError, match="Did you mean 'between'"):
        explain("betwen")


def test_a_constant_column_leaves_an_asymmetric_order_intact():
    data = np.c_[PAIR[:, 0], np.full(len(PAIR), 3.0), PAIR[:, 1]]
    rows, order = [[1, 3, 1], [1, 4, 1]], fs.Asymmetric([0, 1, 2])
    result = fs.explain(lambda r: r[:, 1] + r[:, 2], rows, data, approach="gaussian", order=order)
    assert_close(result, np.array([[0.9, 0, 0.1], [0.9, 1, 0.1]]))
    assert result.values[0, 1] == 0


class OneByOne(fs.Approach):
    """Another approach, as if it had only `given`."""

    name = "one by one"

    def __init__(self, approach):
        self.approach = approach

    def fit(self, training):
        return Singly(self.approach.fit(training))


class Singly(fs.Dependence):
    def __init__(self, batch):
        self.batch = batch

    def informative(self, rows):
        return self.batch.informative(rows)

    def given(self, known):
        return self.batch.given(known)


@pytest.mark.parametrize("approach", [fs.Empirical(), fs.CTree(), fs.Categorical()], ids=repr)
def test_blocks_of_coalitions_and_any_pieces_give_what_single_ones_do(approach, monkeypatch):
    rng = np.random.default_rng(0)
    rows = (rng.normal(size=(500, 7)) + rng.normal(size=(500, 1))).round().clip(-1, 2)
    rows[rng.random(rows.shape) < 0.03] = np.nan
    rows[0, 0], rows[1, 2:4], rows[:, 6] = 9, np.nan, rows[:, 6] > 0

    def explain(how):
        def model(x):
            return np.nan_to_num(x[:, :3] * x[:, 3:6] + x[:, 6:], nan=0.5)[:, :2]

        labels = range(7) if approach.name == "categorical" else [0]
        options = {"categorical": labels, "budget": 6000, "tol": 0, "method": "sampled"}
        with warnings.catch_warnings(action="ignore"):
            return fs.explain(model, rows[:5], rows[5:], approach=how, **options)

    together = explain(approach)
    monkeypatch.setattr(conditional_game, "_PIECE_CELLS", 1 << 10)
    monkeypatch.setattr(conditional_game, "_DONOR_BYTES", 0)
    singly = explain(OneByOne(approach))
    assert together.error_std.any()
    np.testing.assert_allclose(together.values, singly.values, atol=1e-12)
    np.testing.assert_array_equal(together.model_rows, singly.model_rows)

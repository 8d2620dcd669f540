from collections import Counter
from itertools import permutations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import chisquare

import flowshap as fs
from flowshap.graph import CausalGraph
from flowshap.values.orders import orderings_of
from tests.values.twins import keeps_together, over_orderings, respects


def random_game(n_players, seed):
    worths = np.random.default_rng(seed).normal(size=2**n_players)
    return lambda coalition: worths[sum(1 << player for player in coalition)]


def dividend_game(n_players, seed=0):
    """A sum of unanimity games, whose Shapley values are known: each dividend is split evenly."""
    rng = np.random.default_rng(seed)
    sizes = rng.choice([1, 1, 2, 3, 4], 3 * n_players)
    teams = [frozenset(rng.choice(n_players, size, replace=False).tolist()) for size in sizes]
    dividends = dict(zip(teams, rng.normal(size=len(teams)), strict=True))
    truth = [sum(d / len(t) for t, d in dividends.items() if p in t) for p in range(n_players)]
    return lambda known: sum(d for team, d in dividends.items() if team <= known), np.array(truth)


def as_arrays(shares):
    return np.array(list(shares.values())), np.array(list(shares.error_std.values()))


def test_a_shared_taxi():
    fares = {"far": 200, "middle": 130, "near": 90}
    shares = fs.shapley(lambda riders: max((fares[r] for r in riders), default=0), fares)
    assert shares == pytest.approx({"far": 120, "middle": 50, "near": 30})
    assert set(shares.error_std.values()) == {0}
    assert shares.interval() == (shares, shares)


def test_sampled_shares_have_an_interval():
    shares = fs.shapley(random_game(8, 0), range(8), method="sampled", tol=0, budget=100)
    values, errors = as_arrays(shares)
    assert errors.all()
    for end, sign in zip(shares.interval(), (-1, 1), strict=True):
        assert [end[player] for player in shares] - values == pytest.approx(
            sign * 1.96 * errors, rel=1e-4
        )


@given(st.integers(1, 6), st.integers(0, 99))
def test_exact_values_equal_the_mean_over_orderings(n_players, seed):
    game, players = random_game(n_players, seed), range(n_players)
    values, _ = as_arrays(fs.shapley(game, players))
    np.testing.assert_allclose(values, over_orderings(game, players), atol=1e-12)


def test_nested_owen_values_equal_the_mean_over_their_orderings():
    game, players = random_game(7, 0), range(7)
    order = fs.Owen({"outer": [5, {"inner": [0, 3]}, 1], "other": [6, 2]})
    truth = over_orderings(game, players, keeps_together([5, 0, 3, 1], [0, 3], [6, 2]))
    np.testing.assert_allclose(as_arrays(fs.shapley(game, players, order=order))[0], truth)


@given(st.permutations(range(6)), st.sets(st.tuples(st.integers(0, 5), st.integers(0, 5))))
def test_asymmetric_values_on_a_dag_equal_the_mean_over_its_orderings(names, pairs):
    edges = [(names[a], names[b]) for a, b in sorted(pairs) if a < b]
    game, order = random_game(6, 1), fs.Asymmetric(CausalGraph(edges))
    values, _ = as_arrays(fs.shapley(game, range(6), order=order))
    np.testing.assert_allclose(values, over_orderings(game, range(6), respects(edges)), atol=1e-12)


@pytest.mark.parametrize(
    ("order", "allowed"),
    [
        (fs.Owen({"g": [0, {"h": [2, 4]}]}), keeps_together([0, 2, 4], [2, 4])),
        (fs.Asymmetric([[3, 1], [0], [2]]), respects([(3, 0), (1, 0), (0, 2)])),
        (
            fs.Asymmetric(CausalGraph([(0, 2), (1, 2), (1, 3)])),
            respects([(0, 2), (1, 2), (1, 3)]),
        ),
    ],
)
def test_drawn_orderings_are_uniform_over_the_allowed_ones(order, allowed):
    names = list(range(5))
    orderings = orderings_of(order, names, dict(enumerate(names)), names)
    uniforms = np.random.default_rng(0).random((2000, orderings.n_uniforms))
    counts = Counter(map(tuple, np.argsort(orderings.places(uniforms)).tolist()))
    assert set(counts) == set(filter(allowed, permutations(names)))
    assert chisquare(list(counts.values())).pvalue > 0.001


def test_sampled_intervals_hold_the_truth():
    game, truth = dividend_game(20)
    held = []
    for seed in range(30):
        values, error = as_arrays(fs.shapley(game, range(20), tol=0, budget=700, seed=seed))
        held.append(np.abs(values - truth) <= 1.96 * error)
        assert values.sum() == pytest.approx(truth.sum())
    assert 0.92 <= np.mean(held) <= 0.98


@pytest.mark.parametrize(
    "order",
    [fs.Owen({"a": range(9), "b": [9, 10]}), fs.Asymmetric(CausalGraph([(0, 2), (1, 2), (1, 3)]))],
)
def test_sampled_orders_agree_with_their_exact_values(order):
    game, _ = dividend_game(12)
    truth, _ = as_arrays(fs.shapley(game, range(12), order=order))
    values, error = as_arrays(fs.shapley(game, range(12), order=order, tol=0, budget=500))
    assert 0 < error.max() < 0.2 * np.abs(truth).max()
    assert (np.abs(values - truth) <= 4 * error + 1e-9).all()


def test_the_budget_bounds_the_calls_and_running_out_is_reported():
    game, calls = dividend_game(30)[0], []
    with pytest.warns(fs.FlowshapWarning, match="before reaching"):
        fs.shapley(lambda s: calls.append(s) or game(s), range(30), tol=1e-6, budget=1000)
    assert 900 <= len(calls) <= 1002
    assert len(set(calls)) == len(calls)


@pytest.mark.parametrize(
    ("players", "settings", "message"),
    [
        ("aab", {}, "Duplicate"),
        (range(30), {"method": "exact"}, "out of reach"),
        (range(30), {"budget": 20}, "too small"),
        ("ab", {"method": "exact", "tol": 0.1}, "does not apply"),
        ("ab", {"order": "owen"}, "must be Owen"),
        (["wind", "temp"], {"order": fs.Owen({"g": ["wnd"]})}, "Did you mean 'wind'"),
        ("ab", {"order": fs.Owen({"g": ["a", "h"], "h": ["b", "g"]})}, "hold themselves"),
    ],
)
def test_refusals(players, settings, message):
    with pytest.raises(fs.FlowshapError, match=message):
        fs.shapley(len, players, **settings)


def test_a_worth_that_is_no_number_shows_its_coalition():
    with pytest.raises(fs.FlowshapError, match=r"nan for the coalition \{'b'\}"):
        fs.shapley(lambda s: np.nan if s == {"b"} else 1.0, "ab")


@pytest.mark.parametrize(
    ("groups", "message"), [({"g": ["a"], "h": ["a"]}, "Duplicate"), ({"g": []}, "empty")]
)
def test_bad_groups_are_refused_at_once(groups, message):
    with pytest.raises(fs.FlowshapError, match=message):
        fs.Owen(groups)

"""Whole and partial orderings, sampled backgrounds, budgets and error bars."""

import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import flowshap as fs
from tests.flow.worlds import (
    assert_conserved,
    assert_within_error,
    linear_complete_world,
    random_world,
    world_on,
)


@pytest.fixture(params=["orderings", "partial orderings"])
def sampler(request, monkeypatch):
    monkeypatch.setattr("flowshap.flow.choice._can_walk", lambda _: request.param == "orderings")
    return request.param


@settings(max_examples=8)
@given(seed=st.integers(0, 10_000), n_background=st.sampled_from([1, 3, 40]), grouped=st.booleans())
def test_sampling_agrees_with_exact(sampler, seed, n_background, grouped):
    world = random_world(seed, 5, density=0.7)
    shared = {"background": slice(3, 3 + n_background)}
    shared["groups"] = {"G": list(world.parents)[1:3]} if grouped else None
    sampled = world.flow(method="sampled", tol=0, budget=60_000, **shared)
    assert f"({sampler};" in sampled.method
    assert_conserved(sampled)
    assert_within_error(sampled, world.flow(method="exact", **shared))


def test_a_background_gives_the_mean_of_its_rows_results():
    world = random_world(1, 4, n_rows=103)
    singles = [world.flow(background=slice(row, row + 1)).values for row in range(3, 103)]
    whole = world.flow(background=slice(3, 103), method="exact")
    np.testing.assert_allclose(whole.values, np.mean(singles, axis=0), atol=1e-10)


@pytest.mark.parametrize("method", ["auto", "sampled"])
def test_a_large_weighted_background_is_sampled_and_still_adds_up(method):
    world = random_world(2, 4, n_rows=6_003)
    shared = {"background": slice(3, None), "weights": np.random.default_rng(0).random(6_000)}
    sampled = world.flow(method=method, tol=0.03, **shared)
    exact = world.flow(method="exact", **shared)
    assert_conserved(sampled)
    assert_within_error(sampled, exact)
    assert sampled.error_std.any() and sampled.model_rows.max() < exact.model_rows.min() / 2


def test_a_sample_that_misses_the_one_row_that_matters_still_adds_up():
    world = random_world(2, 3, n_rows=20_003, hidden=0)
    name = world.features[0]
    cutoff = world.data[name][3:].nlargest(2).mean()
    flow = world.flow(
        model=lambda X: 1.0 * (X[name] > cutoff),
        background=slice(3, None),
        method="sampled",
        tol=0,
        budget=2_000,
    )
    assert_conserved(flow, atol=1e-12)


@pytest.mark.parametrize("n_background", [1, 2_000])
@pytest.mark.parametrize("stopping", [{"tol": 0, "budget": 12_000}, {"tol": 0.04}])
def test_intervals_hold_the_truth_about_95_times_in_100(sampler, n_background, stopping):
    world = random_world(5, 4, density=0.8, n_rows=2_003, hidden=0)
    background = slice(3, 3 + n_background)
    exact = world.flow(background=background, method="exact")
    runs = [
        world.flow(background=background, method="sampled", seed=s, **stopping) for s in range(25)
    ]
    errors = np.array([run.error_std for run in runs])
    misses = np.abs([run.values - exact.values for run in runs])
    assert 0.91 <= (misses <= 1.96 * errors).mean() <= 0.985


@pytest.mark.parametrize("n_features", [1, 2, 13, 32, 70])
def test_the_budget_holds_and_convergence_is_reported(n_features, repeated_rows):
    parents = {f"x{i}": [f"x{i - 1}"] if i % 3 else [] for i in range(n_features)}
    world, seen = world_on(parents, np.random.default_rng(0)), []

    def counted(X):
        seen.append(len(X))
        return world.model(X)

    graph = world.graph()
    explainer = fs.FlowExplainer(counted, world.data[:1], graph, budget=3_000, tol=1e-6)
    seen.clear()
    if n_features <= 2:
        flow = explainer(world.data[1:2])
    else:
        with pytest.warns(fs.FlowshapWarning, match="budget=3,000"):
            flow = explainer(world.data[1:2])
    assert sum(seen) - 1 == flow.model_rows[0] <= 3_000
    assert flow.converged[0] == (n_features <= 2)


def test_a_complete_graph_of_26_nodes_is_within_reach():
    world, truth = linear_complete_world(26, seed=0)
    flow = world.flow(model=truth.model)
    assert "partial orderings" in flow.method and flow.model_rows.max() <= 2_000_000
    assert_conserved(flow, atol=1e-7)
    exact = np.array([[truth.credit(edge, row) for edge in flow.edges] for row in (1, 2)])
    assert (np.abs(flow.values - exact).max(axis=1) < 0.05 * np.abs(exact).max(axis=1)).all()
    with pytest.raises(fs.FlowshapError, match="too many"):
        flow.paths()


def test_a_dense_graph_keeps_to_a_small_budget():
    world, _ = linear_complete_world(20, seed=1)
    with pytest.warns(fs.FlowshapWarning):
        flow = world.flow(budget=20_000, tol=1e-4)
    assert (flow.model_rows > 10_000).all() and (flow.model_rows <= 20_000).all()
    assert not flow.converged.any()


def test_a_sparse_graph_of_200_nodes_runs():
    world = random_world(0, 200, density=0.015, hidden=0)
    flow = world.flow(rows=slice(1, 2), tol=0, budget=50_000)
    assert_conserved(flow, atol=1e-7)


def test_memory_follows_the_result_and_not_the_background():
    world, sizes = random_world(0, 40, density=0.03, n_rows=20_003, hidden=0), []

    def counted(X):
        sizes.append(X.size)
        return world.model(X)

    tracemalloc.start()
    world.flow(model=counted, background=slice(3, None), tol=0, budget=200_000)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert max(sizes) <= 1 << 21 and peak < 250e6

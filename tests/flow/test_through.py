"""A node's shares of edges, against the sums over its paths."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import GradientBoostingRegressor
from sklearn.linear_model import LinearRegression

import flowshap as fs
from tests.files.results import assert_same
from tests.files.test_saved import VERSION_1
from tests.flow.worlds import random_world, world_on

PARENTS = {"a": [], "b": ["a"], "c": ["a", "b"], "d": ["b", "c"], "e": ["a", "b"], "f": ["c", "e"]}
GROUPS = [None, {"g": ["c", "e"]}]


def all_shares(flow):
    views = [flow.through(node, by="edge") for node in flow.diagram.nodes[:-1]]
    return [np.hstack([getattr(v, name) for v in views]) for name in ("values", "error_std")]


@pytest.mark.parametrize("seed", range(6))
def test_shares_equal_the_naive_walks_paths(seed):
    world = random_world(seed, n_nodes=4, density=0.7)
    flow, (_, by_path) = world.flow(slice(1, 2))[0], world.naive()
    for node in flow.diagram.nodes[:-1]:
        paths = {path[path.index(node) :] for path in by_path if node in path}
        credit = {p: sum(c for q, c in by_path.items() if q[-len(p) :] == p) for p in paths}
        exits = dict.fromkeys(flow.through(node).feature_names, 0) | {"total": sum(credit.values())}
        edges = dict.fromkeys(flow.through(node, "edge").feature_names, 0)
        for path, amount in credit.items():
            exits["direct" if len(path) == 2 else f"via {path[-2]}"] += amount
            for cause, effect in pairwise(path):
                edges[f"{cause} -> {effect}"] += amount
        np.testing.assert_allclose(flow.through(node).values, [*exits.values()], atol=1e-10)
        np.testing.assert_allclose(flow.through(node, "edge").values, [*edges.values()], atol=1e-10)


@pytest.mark.parametrize("groups", GROUPS)
@pytest.mark.parametrize("whole", [True, False])
def test_sampled_shares_add_up_and_hold_the_exact_ones(monkeypatch, whole, groups):
    world = world_on(PARENTS, np.random.default_rng(1))
    exact = world.flow(groups=groups, method="exact")
    monkeypatch.setattr("flowshap.flow.choice._can_walk", lambda _: whole)
    flow = world.flow(groups=groups, method="sampled", tol=0, budget=40_000)
    assert ("partial" in flow.method) != whole
    values, error = all_shares(flow)
    assert (np.abs(values - all_shares(exact)[0]) <= 5 * error + 1e-9).all()
    assert 0 < error.max() < 0.1 * np.abs(values).max()
    for node in flow.diagram.nodes[:-1]:
        parts = flow.through(node).values
        np.testing.assert_allclose(parts[:, :-1].sum(axis=1), parts[:, -1], atol=1e-10)


@pytest.mark.parametrize("groups", GROUPS)
def test_the_closed_forms_and_trees_equal_enumeration(monkeypatch, groups):
    data = world_on(PARENTS, np.random.default_rng(2)).data
    graph = fs.CausalGraph(PARENTS, groups, "linear").fit(data, refits=4)
    target = data.sum(axis=1) + data.c * data.f

    def flows(model, **options):
        return [
            fs.explain_flow(form, data[1:3], data[:1], graph, method="exact", **options)
            for form in (model, lambda rows: model.predict(rows))
        ]

    line = LinearRegression().fit(data, target)
    pairs = [flows(line), flows(GradientBoostingRegressor(n_estimators=3).fit(data, target))]
    monkeypatch.setattr("flowshap.flow.linear.MOST_PATHS", 0)
    pairs.append([fs.explain_flow(line, data[1:3], data[:1], graph), pairs[0][1]])
    for fast, slow in pairs:
        assert "enumeration" in slow.method and "enumeration" not in fast.method
        np.testing.assert_allclose(fast.share_credit, slow.share_credit, atol=1e-9)
        np.testing.assert_allclose(fast.share_fit_error, slow.share_fit_error, atol=1e-9)
        assert fast.through("a").fit_std[:, 1:].any()


def test_shares_survive_slicing_joining_and_saving(tmp_path):
    world = world_on(PARENTS, np.random.default_rng(1))
    flow = world.flow(model=lambda x: np.c_[x.a * x.f, x.d**2], method="sampled", tol=0.5)
    flow.save(tmp_path / "flow")
    assert_same(fs.load(tmp_path / "flow").through("b"), flow.through("b"))
    assert_same(fs.concat(flow).through("b"), flow.through("b"))
    np.testing.assert_array_equal(
        flow[1, :, 1].through("b").values, flow.through("b").values[1, :, 1]
    )
    assert flow.through("b")[0, "via d"].data == world.data.d[1]


def test_a_large_flow_keeps_fewer_shares_and_the_same_credit(monkeypatch):
    world = world_on(PARENTS, np.random.default_rng(1))
    whole = world.flow(method="sampled", tol=0.5)
    monkeypatch.setattr("flowshap.results.shares._MOST_CELLS", 2 * whole.share_credit.shape[1] - 1)
    large = world.flow(method="sampled", tol=0.5)
    joined = fs.concat([whole, large])
    assert joined.share_credit.shape[1] < whole.share_credit.shape[1]
    np.testing.assert_allclose(
        joined.through("a").values, np.tile(whole.through("a").values, (2, 1))
    )
    with pytest.raises(fs.FlowshapError, match="too large to keep"):
        joined.through("a", by="edge")
    with pytest.raises(fs.FlowshapError, match="fewer rows at a time"):
        whole.keeping_shares(replace(whole.diagram, shares=())).through("a")


def test_bad_calls_and_old_files_get_a_way_out():
    old = fs.load(VERSION_1 / "flow.flowshap")
    with pytest.raises(fs.FlowshapError, match="explain the rows again"):
        old.through("a")
    with pytest.raises(fs.FlowshapError, match="not a node of this flow"):
        old.through("model")


def test_the_total_is_drawn_first_and_never_summed_with_the_rest(tmp_path):
    data = pd.DataFrame({"a": [0.0, 1], "b": [0.0, 1], "c": [0.0, 1]})
    graph = fs.CausalGraph(
        {"b": ["a"], "c": ["a"]}, mechanisms=dict.fromkeys("bc", lambda p: p["a"])
    )
    view = fs.explain_flow(
        lambda x: 9 * x.a - 5 * x.b - 3 * x.c, data[1:], data[:1], graph
    ).through("a")
    ax = fs.plots.bar(view, tmp_path / "a.svg", max_display=3)
    assert [bar.get_width() for bar in ax.patches] == pytest.approx([1, 9, -8])
    assert "Credit through a" in ax.get_xlabel()

"""One-hot blocks act as one label, and other groups keep to combinations that occur."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.ensemble import ExtraTreesRegressor

import flowshap as fs
from tests.flow.worlds import assert_conserved, assert_within_error

N = 1_200
WORTH = {"p": 0.0, "q": 3.0, "r": -1.0, "s": 1.0}
BLOCK = [f"k_{level}" for level in WORTH]


@pytest.fixture(scope="module")
def labelled():
    a, noise, other = np.random.default_rng(0).standard_normal((3, N))
    level = np.array(list(WORTH))[np.digitize(a + noise, [-1, 0, 1])]
    return pd.DataFrame({"a": a, "k": level, "y": other + (level == "q")})


def by_label(rows):
    return np.tanh(rows.a) * rows.k.map(WORTH) + rows.y


def by_block(rows):
    members = [name for name in BLOCK if name in rows]
    assert rows[members].sum(axis=1).between(len(members) == len(BLOCK), 1).all()
    return np.tanh(rows.a) * sum(WORTH[name[-1]] * rows[name] for name in members) + rows.y


@pytest.mark.parametrize("how", ["exact", "orderings", "partial orderings"])
@pytest.mark.parametrize("form", [{"dtype": bool}, {"dtype": "uint8", "drop_first": True}])
def test_a_block_gets_the_credit_of_its_label(labelled, how, form, monkeypatch):
    monkeypatch.setattr("flowshap.flow.choice._can_walk", lambda _: how == "orderings")
    data = pd.get_dummies(labelled, **form)
    causes = {"k": ["a"], "y": ["k"]}
    block = fs.CausalGraph(causes, {"k": [name for name in BLOCK if name in data]}, "linear")
    settings = {"method": "exact" if how == "exact" else "sampled", "tol": 0.03}
    flow = fs.explain_flow(by_block, data[:3], data[3:8], block.fit(data, refits=0), **settings)
    label = fs.CausalGraph(causes, mechanisms="linear").fit(labelled, refits=0)
    expected = fs.explain_flow(
        by_label, labelled[:3], labelled[3:8], label, method="exact", tol=0.005
    )
    assert_conserved(flow)
    assert set(flow.edges) == set(expected.edges)
    for edge, error in zip(flow.edges, flow.error_std.T, strict=True):
        assert (np.abs(flow.edge(*edge) - expected.edge(*edge)) <= 5 * error + 0.02).all()
    assert flow.direct()[0, "k"].data == (
        f"k_{labelled.k[0]}" if len(data.columns) == 6 else "(none)"
    )


def test_trees_are_exact_for_a_block_that_is_a_source(labelled, monkeypatch):
    data = pd.get_dummies(labelled)
    model = ExtraTreesRegressor(3, max_depth=6, random_state=0).fit(data, by_label(labelled))
    arguments = (
        data[:4],
        data[4:7],
        fs.CausalGraph({"y": ["k", "a"]}, {"k": BLOCK}).fit(data, refits=0),
    )
    expected = fs.explain_flow(lambda rows: model.predict(rows), *arguments, method="exact")
    monkeypatch.setattr("flowshap.flow.choice.count_events", lambda _: 10**9)
    flow = fs.explain_flow(model, *arguments, method="exact")
    assert flow.method == "exact (trees)" and ("k", "model") in flow.edges
    assert_within_error(flow, expected)


def test_a_row_that_is_not_one_hot_keeps_its_own_cells(labelled):
    data = pd.get_dummies(labelled)
    graph = fs.CausalGraph([("a", "k")], {"k": BLOCK}).fit(data, refits=0)
    row = data[:1].assign(**dict.fromkeys(BLOCK, True))
    flow = fs.explain_flow(lambda r: r[BLOCK].sum(axis=1), row, data[1:4], graph, tol=0.1)
    assert (flow.edge("k noise", "k"), flow.edge("a", "k")) == pytest.approx((3, 0))


def test_rare_flags_that_never_met_are_no_block(labelled):
    data = labelled[["a"]].assign(u=labelled.index < 8, v=labelled.index >= N - 8)
    graph = fs.CausalGraph([("a", "g")], {"g": ["u", "v"]}).fit(data, refits=0)
    assert ("g", "u") in fs.explain_flow(
        lambda r: r.a + r.u, data[:1], data[9:11], graph, tol=0.5
    ).edges


def bound_together(kind):
    random = np.random.default_rng(0)
    a, one, other = random.standard_normal((3, N))
    if kind == "an order":
        low = np.exp(a / 2 + one)
        return {"a": a, "u": low, "v": low + np.exp(other - a)}, lambda r: r.u > r.v
    if kind == "an amount of a flag":
        flag = random.random(N) < expit(a)
        return {"a": a, "u": flag * np.exp(a + other), "v": flag}, lambda r: (r.u > 0) != r.v
    if kind == "nested labels":
        town = np.digitize(a + one, [-1, 0, 1])
        columns = {
            "a": a,
            "u": np.array(list("wxyz"))[town],
            "v": np.where(town % 2, "odd", "even"),
        }
        return columns, lambda r: r.u.isin(["x", "z"]) != (r.v == "odd")
    parts = random.gamma(np.exp(np.outer([1, -1, 0.5, 0], a) / 2))
    shares = dict(zip("uvwx", parts / parts.sum(axis=0), strict=True))
    return {
        "a": a,
        **shares,
    }, lambda r: ((r[[*"uvwx"]].sum(axis=1) - 1).abs() > 1e-9) | (r.x < -1e-9)


@pytest.mark.parametrize("kind", ["an order", "an amount of a flag", "nested labels", "shares"])
def test_a_groups_members_move_only_to_combinations_that_occur(kind):
    columns, is_impossible = bound_together(kind)
    data = pd.DataFrame(columns)
    graph = fs.CausalGraph([("a", "g")], {"g": list(data)[1:]}).fit(data, refits=0)
    seen = []

    def model(rows):
        seen.append(rows)
        return rows.a

    fs.FlowExplainer(model, data[:30], graph, tol=0.5).what_if(data[30:90], [("a", "g")])
    seen = pd.concat(seen)
    moved = seen[
        ~seen.a.astype(str).add(seen.u.astype(str)).isin(data.a.astype(str) + data.u.astype(str))
    ]
    assert len(moved) > 300 and not is_impossible(seen).any()

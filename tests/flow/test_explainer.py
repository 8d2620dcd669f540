"""The public interface of the flow: inputs, errors and the result's views."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression

import flowshap as fs
from tests.flow.worlds import assert_conserved, random_world, world_on


@pytest.fixture
def chain():
    parents = {"Systolic BP": [], "hours-per-week": ["Systolic BP"], "model": ["hours-per-week"]}
    return world_on(parents, np.random.default_rng(0))


@pytest.mark.parametrize("method", ["exact", "sampled"])
def test_an_explainer_remembers_nothing_of_earlier_calls(method):
    world = random_world(0, hidden=0)
    used, fresh = (
        fs.FlowExplainer(world.model, world.data[:4], world.graph(), method=method, budget=10**7)
        for _ in "ab"
    )
    used(world.data[10:15])
    np.testing.assert_array_equal(used(world.data[20:23]).values, fresh(world.data[20:23]).values)


def test_any_name_works_even_the_sinks(chain):
    flow = chain.flow()
    assert flow.diagram.sink == "(model)"
    assert flow.direct().feature_names == ["Systolic BP", "hours-per-week", "model"]
    np.testing.assert_array_equal(flow.edge("model"), flow.direct().values[:, 2])
    assert_conserved(flow)


def test_arrays_take_positions_or_features_as_names():
    data = np.random.default_rng(0).normal(size=(50, 3))

    def model(X):
        assert isinstance(X, np.ndarray)
        return X[:, 0] * X[:, 2]

    by_position = fs.explain_flow(model, data[0], data, [(0, 2)], method="exact")
    by_name = fs.explain_flow(
        model, data[0], data, [("a", "c")], features=list("abc"), method="exact"
    )
    assert by_position.edge(0, 2) == by_name.edge("a", "c") != 0


def test_a_typo_suggests_the_nearest_column(chain):
    with pytest.raises(fs.FlowshapError, match="Did you mean 'Systolic BP'"):
        fs.explain_flow(chain.model, chain.data, chain.data, [("systolic bp", "model")])
    graph = fs.CausalGraph({"modle": ["Systolic BP"]}, mechanisms="linear")
    with pytest.raises(fs.FlowshapError, match="Did you mean 'model'"):
        graph.fit(chain.data)


def test_a_missing_column_is_named(chain):
    explainer = fs.FlowExplainer(chain.model, chain.data[:1], chain.graph())
    with pytest.raises(fs.FlowshapError, match="'model' is not a column of X"):
        explainer(chain.data.drop(columns="model"))


def test_too_few_rows_to_fit_name_the_way_out(chain):
    with pytest.raises(fs.FlowshapError, match=r"\.fit\(data\)"):
        fs.explain_flow(chain.model, chain.data, chain.data[:1], chain.parents)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "exact", "tol": 0.1}, "`tol` does not apply"),
        ({"method": "fast"}, "not a method"),
        ({"tolerance": 0.1}, "not an option"),
        ({"tol": -1}, "`tol`"),
        ({"budget": 0}, "`budget`"),
        ({"method": "sampled", "budget": 5}, "too small"),
        ({"output": "probability"}, "does not apply"),
        ({"weights": [1, 2]}, "one number for each"),
    ],
)
def test_bad_options_are_refused(chain, options, message):
    with pytest.raises(fs.FlowshapError, match=message):
        chain.flow(**options)


def test_a_mechanism_that_gives_nan_is_named():
    graph = fs.CausalGraph(
        [("a", "b")], mechanisms={"b": lambda p: np.where(p["a"] > 0, np.nan, 1)}
    )
    with pytest.raises(fs.FlowshapError, match=r"mechanism of 'b' returned nan for a=1\.0"):
        fs.explain_flow(lambda X: X.b, {"a": 1, "b": 1}, {"a": 0, "b": 0}, graph)


def test_classes_are_chosen_by_label_and_their_credits_cancel():
    world = random_world(0, 3, hidden=0, n_rows=3_000)
    labels = np.array(["low", "mid", "high"])[np.digitize(world.model(world.data), [-0.5, 0.5])]
    model = LogisticRegression().fit(world.data, labels)
    flow = world.flow(model=model, background=slice(3, None), method="sampled", tol=0.05)
    assert flow.values.shape == (2, len(flow.edges), 3) and flow.scale == "probability"
    np.testing.assert_allclose(flow.values.sum(axis=2), 0, atol=1e-9)
    np.testing.assert_array_equal(flow[..., "mid"].values, flow.values[..., 2])
    assert_conserved(flow.for_class("low"))
    assert list(flow.to_frame()) == [
        *("row", "cause", "effect", "class", "credit"),
        *("error_std", "fit_std", "low", "high"),
    ]
    assert len(flow.paths(2)) == 2 * 2 * 3


def test_what_if_holds_broken_edges_at_the_background():
    graph = fs.CausalGraph(
        {"b": ["a"], "c": ["b"]}, mechanisms={"b": lambda p: 2 * p["a"], "c": lambda p: p["b"] ** 2}
    )
    background = pd.DataFrame({"a": [0.0, 1.0], "b": [0.0, 2.0], "c": [0.0, 4.0]})
    explainer = fs.FlowExplainer(lambda X: X.a + X.c, background, graph)
    row = {"a": 3.0, "b": 7.0, "c": 50.0}
    table = explainer.what_if(row, [("a", "b")])
    # b keeps its own noise of 1, and c its own of 1.
    assert table.loc[0, ["prediction", "what_if", "error_std"]].tolist() == [
        53,
        3 + (2 + 10) / 2,
        0,
    ]
    assert explainer.what_if(row, [("c", "model"), ("a", "model")])["what_if"].item() == 2.5
    with pytest.raises(fs.FlowshapError, match="no edge from 'a' to 'c'"):
        explainer.what_if(row, [("a", "c")])


def test_the_repr_shows_the_strongest_edges(chain):
    flow = chain.flow()
    cause, effect = flow.edges[np.abs(flow.values[0]).argmax()]
    assert f"{cause} -> {effect}" in repr(flow[0]).splitlines()[4]


def test_what_if_refuses_a_bare_pair_rather_than_break_two_other_edges():
    data = pd.DataFrame(np.random.default_rng(0).normal(size=(20, 2)), columns=["a", "b"])
    explainer = fs.FlowExplainer(lambda rows: rows.a + rows.b, data, [("a", "b")])
    with pytest.raises(fs.FlowshapError, match=r"list of \(cause, effect\) pairs"):
        explainer.what_if(data[:1], ("a", "b"))

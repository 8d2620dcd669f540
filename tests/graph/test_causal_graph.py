import tracemalloc

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.linear_model import LinearRegression
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import flowshap as fs


@pytest.fixture(scope="module")
def data():
    rng, n = np.random.default_rng(0), 1_500
    a, town = rng.normal(size=n), rng.choice(list("pqr"), n)
    return pd.DataFrame(
        {
            "a": a,
            "town": town,
            "line": 2 * a + 3 * (town == "q") + 0.1 * rng.normal(size=n),
            "curve": a**2 + 0.1 * rng.normal(size=n),
            "kind": np.where(np.abs(a + 0.1 * rng.normal(size=n)) > 1, "far", "near"),
        }
    )


def credit(graph, data, node):
    model = lambda X: 1.0 * (X[node] == "far") if node == "kind" else X[node]  # noqa: E731
    return fs.explain_flow(model, data[:5], data[5:6], graph).edge("a", node)


def test_every_way_to_give_edges_makes_the_same_graph():
    pairs = [("b", "c"), ("a", "b"), ("a", "c"), ("a", "b")]
    for edges in (pairs, {"c": ["b", "a"], "b": "a"}, nx.DiGraph(pairs), np.array(pairs)):
        graph = fs.CausalGraph(edges)
        assert (graph.nodes, graph.edges) == (list("abc"), [("a", "b"), ("a", "c"), ("b", "c")])


def test_an_edge_to_a_group_reaches_each_member():
    assert fs.CausalGraph([("a", "G")], {"G": ["b", "c"]}).edges == [("a", "b"), ("a", "c")]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([("a", "b"), ("b", "c"), ("c", "a")],), "cycle: a -> b -> c -> a"),
        (([("a", "a")],), "cycle: a -> a"),
        (([("a", "b"), ("b", "c")], {"G": ["a", "c"]}), "groups close a cycle: G -> a -> b -> G"),
        (([], {"G": ["a"], "H": ["a"]}), "Duplicate names in the groups: 'a'"),
        (([], {"G": ["G"]}), "holds itself"),
        (([], {"G": []}), "empty"),
        ((nx.Graph([("a", "b")]),), "no direction"),
        ((["ab"],), "not an edge"),
        (("a -> b",), "read_graph"),
        (([("a", "b")], None, "lineal"), "Did you mean 'linear'"),
        (([("a", "b")], None, {"a": "linear"}), "'a' is not a node with causes"),
        (([(i, i + 1) for i in range(2_000)],), "limit is 2,000"),
    ],
)
def test_bad_graphs_are_refused(arguments, message):
    with pytest.raises(fs.FlowshapError, match=message):
        fs.CausalGraph(*arguments)


def test_auto_takes_a_line_only_where_it_fits_as_well(data):
    unfitted = fs.CausalGraph({"line": ["a", "q"], "curve": ["a"], "kind": ["a"]})
    scores = unfitted.fit(data.assign(q=data.town == "q")).scores.set_index("node")
    assert scores["kind"].to_dict() == {"line": "linear", "curve": "smooth", "kind": "smooth"}
    assert (scores["score"] > 0.7).all() and not unfitted.fitted
    poor = fs.CausalGraph({"curve": ["a"]}, mechanisms="linear").fit(data)
    assert poor.scores["score"].item() < 0.1


def test_trees_take_a_seed_of_any_size(data):
    fitted = fs.CausalGraph({"curve": ["a"]}, mechanisms="trees").fit(data, seed=2**40)
    assert fitted.scores["score"].item() > 0.7


def test_a_fit_depends_on_neither_row_order_nor_units_nor_the_scale_of_weights(data):
    graph = fs.CausalGraph({"curve": ["a", "town"]})
    weights = np.r_[np.full(100, 2), np.ones(1_400)]
    expected = credit(graph.fit(data, weights=64 * weights), data, "curve")
    shuffled = data.sample(frac=1, random_state=0)
    weighted = graph.fit(shuffled, weights=weights[shuffled.index])
    np.testing.assert_array_equal(credit(weighted, data, "curve"), expected)
    scaled = data.assign(a=data.a * 2.0**-30, curve=data.curve * 2.0**30)
    rescaled = credit(graph.fit(scaled, weights=weights), scaled, "curve") / 2.0**30
    np.testing.assert_allclose(rescaled, expected, rtol=1e-9)


def test_a_linear_fit_counts_a_weight_of_two_as_a_repeated_row(data):
    graph = fs.CausalGraph({"curve": ["a", "town"]}, mechanisms="linear")
    weighted = graph.fit(data, weights=1 + (data.a > 0))
    repeated = graph.fit(pd.concat([data, data[data.a > 0]]))
    np.testing.assert_allclose(credit(weighted, data, "curve"), credit(repeated, data, "curve"))


def test_whole_weights_do_not_make_noise_look_explained():
    rng = np.random.default_rng(0)
    noise = pd.DataFrame(rng.normal(size=(300, 3)), columns=list("abc"))
    graph = fs.CausalGraph({"c": ["a", "b"]}).fit(noise, weights=rng.integers(50, 200, 300))
    assert graph.scores.score[0] < 0.1


def test_estimators_are_fitted_as_copies_or_used_as_they_are(data):
    encode = make_column_transformer((OneHotEncoder(), ["town"]), remainder="passthrough")
    pipeline, bare = make_pipeline(encode, LinearRegression()), LinearRegression()
    change = (data.a[:5] - data.a[5]).to_numpy()
    for mechanism in (bare, pipeline):
        graph = fs.CausalGraph({"line": ["a", "town"]}, mechanisms={"line": mechanism}).fit(data)
        np.testing.assert_allclose(credit(graph, data, "line"), 2 * change, rtol=0.01)
    assert not hasattr(bare, "coef_")
    pipeline.fit(data[["town", "a"]], 7 * data.a)
    graph = fs.CausalGraph({"line": ["a", "town"]}, mechanisms={"line": pipeline})
    np.testing.assert_allclose(credit(graph, data, "line"), 7 * change)


@pytest.mark.parametrize("fitted", [False, True])
def test_a_classifier_gives_a_nodes_levels(data, fitted):
    forest = RandomForestClassifier(10, min_samples_leaf=20, random_state=0)
    mechanism = forest.fit(data[["a"]], data.kind) if fitted else forest
    graph = fs.CausalGraph({"kind": ["a"]}, mechanisms={"kind": mechanism}).fit(data)
    rows = pd.DataFrame({"a": [2.5, 0, 0, 0, 0, 0], "kind": ["far", *["near"] * 5]})
    assert credit(graph, rows, "kind") == pytest.approx([1, 0, 0, 0, 0], abs=0.02)


def test_an_estimator_on_other_columns_is_refused(data):
    mechanism = LinearRegression().fit(data[["curve"]], data.line)
    graph = fs.CausalGraph({"line": ["a"]}, mechanisms={"line": mechanism})
    with pytest.raises(fs.FlowshapError, match="fitted on 'curve', but the node's parents are 'a'"):
        credit(graph, data, "line")


@pytest.mark.parametrize("kind", ["linear", "trees"])
def test_mechanisms_take_missing_parents_and_constant_nodes(data, kind):
    holes = data.assign(
        a=data.a.where(data.index % 4 > 0), town=data.town.where(data.index % 3 > 0), one=1.0
    )
    graph = fs.CausalGraph({"line": ["a", "town"], "one": ["a"]}, mechanisms=kind).fit(holes)
    assert np.abs(credit(graph, holes, "line")).min() > 0
    assert not credit(graph, holes, "one").any()


def test_a_node_that_cannot_be_fitted_is_named_with_the_reason(data):
    odd = data[:50].assign(empty=np.nan, day=pd.date_range("2020", periods=50).astype(str))
    with pytest.raises(fs.FlowshapError, match=r"\(0\) have a value of 'empty'"):
        fs.CausalGraph([("a", "empty")]).fit(odd)
    with pytest.raises(fs.FlowshapError, match="'day' has another label in every row"):
        fs.CausalGraph([("a", "day")]).fit(odd)


def test_a_level_that_the_background_lacks_points_to_a_way_out_that_works(data):
    forest = RandomForestClassifier(3, random_state=0).fit(data[["a"]], data.town)
    graph = fs.CausalGraph([("a", "town")], mechanisms={"town": forest})

    def explain(graph):
        return fs.explain_flow(lambda r: r.town == "q", data[:1], data[1:2], graph, tol=0.2)

    with pytest.raises(fs.FlowshapError, match=r"graph\.fit\(data\)"):
        explain(graph)
    assert explain(graph.fit(data)).predictions[0] == (data.town[0] == "q")


@pytest.mark.parametrize(
    ("rule", "levels"),
    [
        (lambda p: p["a"] > 0, {0, 1}),
        (lambda p: np.where(p["a"] > 0, 1, 0), {0, 1}),
        (lambda p: np.sign(p["a"].round()), {-1, 0, 1}),
    ],
)
def test_rows_that_break_a_rule_for_codes_give_the_model_only_real_ones(data, rule, levels):
    coded = data[["a"]].assign(code=rule({"a": data.a + data.curve - 1}).astype(int))
    categorical = ["code"] if len(levels) > 2 else []
    graph = fs.CausalGraph([("a", "code")], mechanisms={"code": rule})
    seen = set()

    def model(rows):
        seen.update(rows.code)
        return rows.code

    fs.explain_flow(model, coded[:30], coded[:30], graph.fit(coded, categorical=categorical))
    assert seen == levels


@pytest.mark.parametrize("piped", [False, True])
def test_an_estimator_gets_the_seed_and_need_not_take_weights(data, piped):
    def credits(estimator, **settings):
        mechanisms = {"curve": make_pipeline(estimator) if piped else estimator}
        graph = fs.CausalGraph({"curve": ["a"]}, mechanisms=mechanisms)
        return credit(graph.fit(data, **settings), data, "curve").tolist()

    forest = RandomForestRegressor(2)
    assert credits(forest) == credits(forest) != credits(forest, seed=1)
    nearest = credits(KNeighborsRegressor(), weights=1 + data.a.abs())
    np.testing.assert_allclose(nearest, data.a[:5] ** 2 - data.a[5] ** 2, atol=0.2)


@pytest.mark.parametrize("kind", ["linear", "trees"])
def test_memory_does_not_go_with_rows_times_levels(kind):
    rng, n = np.random.default_rng(0), 20_000
    codes, a = rng.integers(900, size=n), rng.normal(size=n)
    wide = pd.DataFrame({"a": a, "zip": codes.astype(str), "y": 3 * a + codes % 2})
    graph = fs.CausalGraph({"y": ["a", "zip"]}, mechanisms=kind)
    graph.fit(wide[:100])  # loads the libraries
    tracemalloc.start()
    fitted = graph.fit(wide)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * n * 900 / 3
    assert fitted.scores.score[0] > (0.9999 if kind == "linear" else 0.95)


def test_refits_are_checked_before_the_fit(data):
    graph = fs.CausalGraph([("a", "line")], mechanisms="linear")
    assert graph.fit(data, refits=0.0).model.n_refits == 0
    with pytest.raises(fs.FlowshapError, match="`refits` must be a whole number"):
        graph.fit(data, refits=None)

"""The closed form and the exact method for trees, against enumeration."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from lightgbm import LGBMRegressor
from sklearn.compose import make_column_transformer
from sklearn.ensemble import (
    ExtraTreesRegressor,
    GradientBoostingRegressor,
    HistGradientBoostingClassifier,
    HistGradientBoostingRegressor,
    RandomForestClassifier,
)
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from xgboost import XGBRegressor

import flowshap as fs
from tests.flow.worlds import (
    assert_conserved,
    assert_within_error,
    linear_complete_world,
    random_world,
    world_on,
)
from tests.models.trees.models import (
    beside_thresholds,
    catboost,
    encoded,
    fitted,
    problem_of,
    scales,
)

ENSEMBLES = {
    "xgboost": lambda: XGBRegressor(n_estimators=8, max_depth=6, n_jobs=1),
    "lightgbm": lambda: LGBMRegressor(n_estimators=8, min_child_samples=3, verbose=-1, n_jobs=1),
    "catboost": catboost,
    "histogram": lambda: HistGradientBoostingRegressor(max_iter=8, min_samples_leaf=3),
    "boosting": lambda: GradientBoostingRegressor(n_estimators=8, random_state=0),
    "deep forest": lambda: ExtraTreesRegressor(3, random_state=0),
}


@pytest.fixture(params=["one plan", "a plan per set of features"])
def by_trees(request, monkeypatch):
    """Explains with the tree method, even where enumeration would be cheaper."""

    def explain(run):
        with monkeypatch.context() as patch:
            patch.setattr("flowshap.flow.choice.count_events", lambda _: 10**9)
            if request.param != "one plan":
                patch.setattr("flowshap.flow.trees.work._SMALL_PLAN", 0)
                patch.setattr("flowshap.flow.trees.work._PER_PLAN", -1e9)
            flow = run()
        assert flow.method.endswith("trees)") and not flow.model_rows.any()
        return flow

    return explain


def assert_same(flow, expected, rounding=1e-9):
    assert flow.edges == expected.edges
    size = np.abs(expected.values).max()
    np.testing.assert_allclose(flow.values, expected.values, rtol=0, atol=rounding * size)


@pytest.mark.parametrize("library", ENSEMBLES)
@settings(max_examples=4)
@given(seed=st.integers(0, 10_000), density=st.sampled_from([0.2, 0.5]), grouped=st.booleans())
def test_trees_equal_enumeration(by_trees, library, seed, density, grouped):
    world = random_world(seed, 6, density, n_rows=300)
    model = ENSEMBLES[library]().fit(world.data[world.features], world.model(world.data))
    shared = {"background": slice(3, 5), "method": "exact"}
    shared["groups"] = {"G": list(world.parents)[2:4]} if grouped else None
    flow = by_trees(lambda: world.flow(model=model, **shared))
    expected = world.flow(model=lambda X: model.predict(X), **shared)
    assert_same(flow, expected, 1e-5 if library == "xgboost" else 1e-9)  # it sums in float32


@pytest.mark.parametrize(
    "name",
    [
        *("xgboost", "xgboost rare", "xgboost dart", "xgboost forest", "xgboost stopped"),
        *("lightgbm", "lightgbm forest", "lightgbm missing 0", "lightgbm stopped"),
        *("catboost", "histogram", "boosting", "forest"),
    ],
)
def test_trees_equal_enumeration_on_and_beside_thresholds(by_trees, name):
    (model, frame), output = fitted(name), scales(name)[-1]
    problem = problem_of(model, frame, output=output)
    moved = beside_thresholds(problem, encoded(problem, frame))[len(frame) :: 9]
    rows = problem.model.frame(moved)
    graph = fs.CausalGraph({"zeros": ["z"]}, mechanisms="linear").fit(frame)
    shared = {"X": rows, "background": rows[:1], "graph": graph, "method": "exact"}
    flow = by_trees(lambda: fs.explain_flow(model, output=output, **shared))
    expected = fs.explain_flow(problem.model.output.call, **shared)
    rounding = (1e-6 if "xgboost" in name else 1e-12) * np.abs(flow.predictions).max()
    np.testing.assert_allclose(flow.values, expected.values, rtol=0, atol=rounding)


def test_hubs_with_a_deep_model_equal_enumeration():
    parents = {"a": [], "s": [], "p": ["a", "s"]} | {f"x{i}": ["a", "s", "p"] for i in range(3)}
    world = world_on(parents | {"d": ["x0", "x1"]}, np.random.default_rng(0), n_rows=2_000)
    model = ExtraTreesRegressor(2, random_state=0).fit(world.data, world.model(world.data))
    flow = world.flow(model=model, rows=slice(1, 2), method="exact")
    assert flow.method == "exact (trees)"
    expected = world.flow(model=lambda X: model.predict(X), rows=slice(1, 2), method="exact")
    assert_same(flow, expected)
    pd.testing.assert_series_equal(flow.paths(5)["credit"], expected.paths(5)["credit"])


def mixed_frame(n=400):
    rng = np.random.default_rng(0)
    data = pd.DataFrame(
        {"town": pd.Categorical(rng.choice(list("pqrst"), n)), "a": rng.normal(size=n)}
    )
    data["b"] = data.a + data.town.cat.codes + rng.normal(size=n)
    data["kind"] = pd.Categorical(
        np.array(list("xyz"))[np.digitize(data.a + rng.normal(size=n), [-1, 1])]
    )
    target = np.digitize(data.b * data.town.isin(["q", "t"]) + data.a * (data.kind == "y"), [0, 2])
    data.loc[::7, "b"], data.loc[1::9, "a"], data.loc[2::11, "town"] = np.nan, np.nan, None
    return data, target


@pytest.mark.parametrize("kind", ["categorical splits", "pipeline", "forest"])
def test_labels_missing_values_and_classes_equal_enumeration(by_trees, kind):
    data, target = mixed_frame()
    one_hot = make_column_transformer(
        (OneHotEncoder(sparse_output=False), ["town", "kind"]), remainder="passthrough"
    )
    trees = HistGradientBoostingClassifier(max_iter=5, min_samples_leaf=3)
    if kind == "forest":
        model = make_pipeline(one_hot, RandomForestClassifier(3, random_state=0)).fit(data, target)
        output, black_box = "probability", model.predict_proba
    else:
        model = (trees if kind != "pipeline" else make_pipeline(one_hot, trees)).fit(data, target)
        output, black_box = "raw", model.decision_function
    graph = fs.CausalGraph({"b": ["a", "town"]}).fit(data)
    flow = by_trees(
        lambda: fs.explain_flow(model, data[:12], data[12:16], graph, method="exact", output=output)
    )
    assert_same(flow, fs.explain_flow(black_box, data[:12], data[12:16], graph, method="exact"))


def test_only_the_noise_is_sampled_where_it_is_drawn(by_trees):
    data, target = mixed_frame()
    model = HistGradientBoostingRegressor(max_iter=5).fit(data, target)
    graph = fs.CausalGraph({"kind": ["a"], "b": ["a", "town", "kind"]}).fit(data)

    def explain(model, **options):
        return fs.explain_flow(
            model, data[3:6], data[12:14], graph, method="exact", tol=0, **options
        )

    expected = explain(lambda X: model.predict(X), budget=500_000)
    flow = by_trees(lambda: explain(model, budget=500))
    assert "sampled noise" in flow.method and flow.error_std.any()
    assert_within_error(flow, expected, slack=5 * expected.error_std + 1e-9)


def test_exact_past_reach_is_refused_with_the_estimate():
    world, _ = linear_complete_world(14, seed=0)
    with pytest.raises(fs.FlowshapError, match=r"out of reach.*10\^\d+ model rows"):
        world.flow(method="exact")
    with pytest.raises(fs.FlowshapError, match="over budget=10"):
        random_world(0).flow(method="exact", budget=10)


@given(seed=st.integers(0, 10_000), grouped=st.booleans(), by_path=st.booleans())
def test_the_closed_form_equals_enumeration(seed, grouped, by_path):
    world = random_world(seed, 5)
    inputs = world.data[world.features]
    model = make_pipeline(StandardScaler(), LinearRegression()).fit(inputs, world.model(world.data))
    groups = {"G": list(world.parents)[1:3]} if grouped else None
    graph = fs.CausalGraph(world.parents, groups, "linear").fit(world.data)
    rows = (world.data[:3], world.data[3:9], graph)
    with pytest.MonkeyPatch.context() as patch:
        if not by_path:
            patch.setattr("flowshap.flow.linear.MOST_PATHS", 0)
        flow = fs.explain_flow(model, *rows)
    assert "closed form" in flow.method
    expected = fs.explain_flow(
        lambda X: model.predict(X), *rows, features=world.features, method="exact"
    )
    assert_same(flow, expected)
    if by_path:
        np.testing.assert_allclose(flow.paths(3)["credit"], expected.paths(3)["credit"], atol=1e-9)


def test_the_closed_form_serves_a_complete_graph_and_a_margin():
    world, _ = linear_complete_world(30, seed=0)
    model = LogisticRegression().fit(world.data, world.data.x29 > 0)
    graph = fs.CausalGraph(world.parents, mechanisms="linear")
    flow = fs.explain_flow(model, world.data[:5], world.data, graph, output="raw")
    assert "closed form" in flow.method
    assert_conserved(flow)
    expected = model.coef_ * (world.data[:5] - world.data.mean()).to_numpy()
    np.testing.assert_allclose(flow.direct().values, expected, atol=1e-9)


def test_a_row_that_rules_out_the_closed_form_takes_another_method():
    world = world_on({"a": [], "h": ["a"], "b": ["h"]}, np.random.default_rng(0))
    model = LinearRegression().fit(world.data[["a", "b"]], world.model(world.data))
    graph = fs.CausalGraph(world.parents, mechanisms="linear").fit(world.data)
    rows = world.data[:2].assign(h=[np.nan, 1.0])
    flow = fs.explain_flow(model, rows, world.data[5:8], graph)
    assert "closed form" in flow.method and "sampled" in flow.method
    black_box = lambda X: model.predict(X[["a", "b"]])  # noqa: E731
    expected = fs.explain_flow(black_box, rows, world.data[5:8], graph, features=["a", "b"])
    assert_same(flow, expected)

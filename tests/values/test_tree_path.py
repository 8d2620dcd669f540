"""Path-dependent values and interactions, against their definition and the libraries' own."""

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.tree import DecisionTreeRegressor

import flowshap as fs
from flowshap.errors import FlowshapWarning
from flowshap.values.tree_path import TreePath
from tests.models.trees.models import CASES, catboost, columns, data, fitted, xgboost
from tests.values.twins import interaction_matrix


def paths(model, rows, **options):
    return fs.explain(model, rows, approach="tree_path", interactions=True, **options)


def cases(library, *left_out):
    return [name for name in CASES if name.startswith(library) and name not in left_out]


def assert_close(found, expected, tolerance):
    np.testing.assert_allclose(found, expected, 0, tolerance * max(1, np.abs(expected).max()))


def outputs_last(array, n_axes):
    return np.moveaxis(array, 1, -1) if array.ndim > n_axes else array


@pytest.mark.parametrize("case", cases("xgboost"))
def test_equal_to_xgboost(case):
    library, (model, rows) = pytest.importorskip("xgboost"), fitted(case)
    found, booster = paths(model, rows[:20]), getattr(model, "get_booster", lambda: model)()
    missing = getattr(model, "missing", np.nan)
    matrix = library.DMatrix(rows[:20], enable_categorical=True, missing=missing)
    rounds = {"iteration_range": (0, int(booster.attr("best_iteration") or -1) + 1)}
    values = outputs_last(booster.predict(matrix, pred_contribs=True, **rounds), 2)
    pairs = outputs_last(booster.predict(matrix, pred_interactions=True, **rounds), 3)
    assert_close(found.values, values[:, :-1], 1e-5)
    assert_close(found.base_values, values[:, -1], 1e-5)
    assert_close(found.interactions, pairs[:, :-1, :-1], 1e-5)


@pytest.mark.parametrize("case", cases("lightgbm", "lightgbm forest"))
def test_equal_to_lightgbm(case):
    model, rows = fitted(case)
    found = fs.explain(model, rows[:20], approach="tree_path")
    own = model.predict(rows[:20], pred_contrib=True).reshape(20, len(found.base), -1)
    assert_close(found.credit, own.swapaxes(1, 2)[:, :-1], 1e-12)
    assert_close(found.base, own[0, :, -1], 1e-12)


# For these depthwise trees, CatBoost's own values do not add up to its predictions.
@pytest.mark.parametrize("case", cases("catboost", "catboost depthwise"))
def test_equal_to_catboost(case):
    library, (model, rows) = pytest.importorskip("catboost"), fitted(case)
    found, pool = paths(model, rows[:5]), library.Pool(rows[:5])
    values = outputs_last(model.get_feature_importance(pool, type="ShapValues"), 2)
    assert_close(found.values, values[:, :-1], 1e-9)
    assert_close(found.base_values, values[:, -1], 1e-9)


@pytest.mark.parametrize("case", ["boosting", "forest three", "histogram float32", "extra"])
def test_equal_to_shap(case):
    shap, (model, rows) = pytest.importorskip("shap"), fitted(case)
    rows = rows.dropna()[:3]
    found, peer = paths(model, rows), shap.TreeExplainer(model)
    assert_close(found.values, peer.shap_values(rows), 1e-9)
    assert_close(found.interactions, peer.shap_interaction_values(rows), 1e-9)
    assert_close(found.base, peer.expected_value, 1e-9)


def expected_output(tree, inputs, known, node=0):
    left, right = tree.children_left[node], tree.children_right[node]
    if left < 0:
        return tree.value[node, 0, 0]
    if tree.feature[node] in known:
        goes_left = np.float32(inputs[tree.feature[node]]) <= tree.threshold[node]
        return expected_output(tree, inputs, known, left if goes_left else right)
    sides = [expected_output(tree, inputs, known, side) for side in (left, right)]
    return np.average(sides, weights=tree.weighted_n_node_samples[[left, right]])


@pytest.fixture(scope="module")
def pipeline():
    rows = columns("complete").assign(town=np.random.default_rng(0).choice([*"abc"], 600))
    steps = make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore"), ["town"]), remainder=StandardScaler()
    )
    target = data()[1]["number"] + (rows["town"] == "b") * rows["z"] * 3
    model = make_pipeline(steps, DecisionTreeRegressor(min_samples_leaf=2, random_state=0))
    return model.fit(rows, target, decisiontreeregressor__sample_weight=1 + rows["count"]), rows


def test_a_deep_weighted_tree_in_a_pipeline_with_groups_meets_the_definition(pipeline):
    model, rows = pipeline
    found = paths(model, rows[:1], groups={"two": ["z", "count"]})
    inputs, reads = (
        model[0].transform(rows[:1])[0],
        {"two": [3, 5], "zeros": [4], "town": [0, 1, 2]},
    )

    def worth(players):
        known = {index for player in players for index in reads[found.feature_names[player]]}
        return expected_output(model[-1].tree_, inputs, known)

    assert model[-1].get_depth() > 12
    assert_close(found.interactions[0], interaction_matrix(worth, 3), 1e-12)
    assert_close(found.base, worth(()), 1e-12)


def test_rows_get_the_same_values_one_by_one_with_one_reading(pipeline, monkeypatch):
    model, rows = pipeline
    together, readings, prepare = paths(model, rows[:50]), [], TreePath._prepare
    monkeypatch.setattr(TreePath, "_prepare", lambda *a: readings.append(1) or prepare(*a))
    explainer = fs.Explainer(model, approach="tree_path", interactions=True)
    apart = fs.concat(explainer(rows[row : row + 1]) for row in range(8))
    np.testing.assert_array_equal(apart.interactions, together.interactions[:8])
    assert len(readings) == 1 < rows["town"][:8].nunique()
    with pytest.warns(FlowshapWarning, match="'B', which the model was not fitted on"):
        explainer(rows[:1].assign(town="B"))


def test_a_lone_row_takes_the_dtypes_of_the_last_frame():
    rows = pd.DataFrame({"job": ["vet", "cook", np.nan] * 4, "age": np.arange(12.0)})
    encoder = make_column_transformer((OneHotEncoder(), ["job"]), remainder="passthrough")
    model = make_pipeline(encoder, DecisionTreeRegressor()).fit(rows, rows.age * rows.job.isna())
    explainer, lone = fs.Explainer(model, approach="tree_path"), {"age": 2.0, "job": np.nan}
    with pytest.raises(fs.FlowshapError, match="Pass a frame"):
        explainer(lone)
    explainer(rows[:1])
    np.testing.assert_array_equal(explainer(lone).values, paths(model, rows).values[2:3])


@pytest.mark.parametrize(
    ("case", "scale"),
    [
        ("xgboost rare", "raw"),
        ("lightgbm tweedie", "raw"),
        ("histogram", "prediction"),
        ("tree", "probability"),
    ],
)
def test_the_scale_is_that_of_the_sum(case, scale):
    model, rows = fitted(case)
    assert fs.explain(model, rows[:1], approach="tree_path").scale == scale


def test_one_row_whose_margin_is_close_to_zero_passes_the_checks():
    rows, target = columns("array"), data()[1]["number"]
    model = xgboost(n_estimators=40).fit(rows, target)
    model.set_params(base_score=float(model.intercept_[0] - model.predict(rows[:1])[0]))
    found = paths(model, rows[:1])
    assert abs(found.predictions[0]) < 1e-5 and found.method == "exact (tree paths)"


def test_an_offset_goes_to_its_column_whole():
    model, rows = fitted("lightgbm tweedie")
    rows = rows[:4].assign(years=[0.5, 1, 2, 3])
    found = paths(model, rows, exposure="years")
    np.testing.assert_allclose(found[:, "years"].values, np.log(rows["years"]))


def test_refusals(tmp_path):
    model, rows = fitted("xgboost rare")
    numbers = pd.DataFrame(columns("complete"))
    mixing = make_pipeline(PCA(), DecisionTreeRegressor(max_depth=2)).fit(numbers, numbers["z"])
    for call, message in (
        (lambda: paths(model, rows, output="probability"), "margin and not the probability"),
        (lambda: paths(model, rows, background=rows), "takes no `background`"),
        (lambda: paths(model, rows, weights=np.ones(600)), "no background to weigh"),
        (lambda: paths(model, rows, method="sampled"), "samples nothing"),
        (lambda: paths(model, rows, y=data()[1]["rare"], loss="log"), "takes no `loss`"),
        (lambda: paths(model, rows[:0]), "no rows in X"),
        (lambda: paths(lambda frame: frame["z"], rows), "needs a tree model"),
        (lambda: paths(mixing, numbers), "through its Pipeline"),
        (lambda: fs.explain(model, rows), "no background"),
        (lambda: fs.explain(model, rows, approach="treepath"), "tree_path"),
        (lambda: fs.Explainer(model, approach="tree_path").save(tmp_path / "a"), "nothing to save"),
    ):
        with pytest.raises(fs.FlowshapError, match=message):
            call()


@pytest.mark.parametrize("complexity", [1, 3])
def test_equal_to_catboost_on_categories(complexity):
    rows = columns("mixed")[["z", "count", "city"]].assign(level=data()[0]["count"].astype(str))
    model = catboost(cat_features=["city", "level"], max_ctr_complexity=complexity)
    model.fit(rows, data()[1]["number"])
    pool = pytest.importorskip("catboost").Pool(rows[:9], cat_features=["city", "level"])
    found, own = paths(model, rows[:9]), model.get_feature_importance(pool, type="ShapValues")
    assert_close(found.values, own[:, :-1], 1e-9)
    assert_close(found.base_values, own[:, -1], 1e-9)
    own = model.get_feature_importance(pool, type="ShapInteractionValues")
    assert_close(found.interactions, own[:, :-1, :-1], 1e-9)


def test_a_lightgbm_forest_is_explained_on_its_mean():
    model, rows = fitted("lightgbm forest")
    summed = model.predict(rows[:5], pred_contrib=True)[:, :-1]
    assert_close(paths(model, rows[:5]).values, summed / model.n_estimators, 1e-12)

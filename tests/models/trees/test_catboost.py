"""CatBoost with categorical features, against its own output and against brute force."""

import pickle
from functools import cache, partial

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline

import flowshap as fs
from flowshap.models.libraries import catboost_hashes
from flowshap.models.trees import lookups
from flowshap.values import lookup_marginal
from tests.models.brute_force import assert_explains, marginal
from tests.models.trees.models import problem_of

catboost = pytest.importorskip("catboost")

pytestmark = pytest.mark.filterwarnings("ignore:Column .* which the background does not")

CATEGORIES = ["town", "job", "code", "sex"]
QUIET = {"verbose": False, "allow_writing_files": False, "thread_count": 1}
COMBINING = {"iterations": 12, "depth": 5, "max_ctr_complexity": 4, "model_size_reg": 0, **QUIET}


@cache
def data():
    """The target depends on pairs of columns, so that combinations are worth learning."""
    random, n = np.random.default_rng(0), 600
    town, job, code, sex = (random.integers(levels, size=n) for levels in (7, 4, 5, 2))
    age = random.normal(size=n)
    frame = pd.DataFrame(
        {
            "town": np.array(["Åre", "b c", "", "D", "d", '"e"', "f" * 70])[town],
            "age": np.where(random.random(n) < 0.1, np.nan, age),
            "job": pd.Categorical.from_codes(job, list("zyxw")),
            "code": np.array([-3, 0, 7, 90210, 2**40])[code],
            "sex": sex == 1,
            "owner": random.random(n) < 0.5,
        }
    )
    effects = random.normal(size=(4, 7, 5))
    y = effects[0, town, job] + effects[1, job, code] + effects[2, town, 0] * (age > 0)
    return frame, y + effects[3, code, sex] + 2 * frame["owner"].to_numpy() * (job % 2 - 0.3)


CASES = {
    "regression": {},
    "missing high": {"nan_mode": "Max", "one_hot_max_size": 4},
    "two classes": {"loss_function": "Logloss"},
    "three classes": {"loss_function": "MultiClass"},
    "other statistics": {
        "simple_ctr": ["BinarizedTargetMeanValue:TargetBorderCount=3", "Counter"],
        "combinations_ctr": ["Borders:TargetBorderCount=3:Prior=-1", "Buckets"],
    },
    "deep": {"depth": 9, "iterations": 3},
    "no combinations": {"max_ctr_complexity": 1},
    "one-hot": {"one_hot_max_size": 10},
    "depthwise": {"grow_policy": "Depthwise"},
    "lossguide": {"grow_policy": "Lossguide", "loss_function": "MultiClass"},
}
PLAIN = ("no combinations", "one-hot", "depthwise", "lossguide")


@cache
def fitted(name):
    (frame, y), loss = data(), CASES[name].get("loss_function")
    kind = catboost.CatBoostClassifier if loss else catboost.CatBoostRegressor
    target = np.digitize(y, [0] if loss == "Logloss" else [-1, 1]) if loss else y
    return kind(cat_features=CATEGORIES, **COMBINING | CASES[name]).fit(frame, target)


def margin_of(model):
    return partial(model.predict, prediction_type="RawFormulaVal")


def shuffled(frame):
    """Mixes of cells, many of which no training row has."""
    random = np.random.default_rng(1)
    columns = {name: frame[name].sample(2500, replace=True, random_state=random) for name in frame}
    return pd.DataFrame({name: cells.reset_index(drop=True) for name, cells in columns.items()})


def assert_compiled(model, frame, **options):
    problem = problem_of(model, frame, **options)
    assert problem.predictor.compiled, problem.predictor.obstacle
    rows = problem.background.rows
    np.testing.assert_allclose(problem.predictions, problem.model.predict(rows), atol=1e-12)
    return problem.predictor


@pytest.mark.parametrize("name", CASES)
def test_predictions_and_exact_values(name):
    model, frame = fitted(name), data()[0]
    predictor = assert_compiled(model, shuffled(frame))
    assert (predictor.trees.evaluator.lookups is None) == (name in PLAIN)
    for start in (0, 7):
        result = marginal(model, frame[start:], output="raw")
        assert result.method == "exact (trees)"
        assert_explains(result, margin_of(model), frame[start:], 1e-12)


@pytest.mark.parametrize("most_tabulated", [0, lookups.MOST_TABULATED])
def test_many_weighted_rows_and_groups_equal_an_enumeration(most_tabulated, monkeypatch):
    monkeypatch.setattr(lookups, "MOST_TABULATED", most_tabulated)
    model, frame = fitted("three classes"), data()[0]
    assert_compiled(model, shuffled(frame))
    groups = {"who": ["age", "job"], "where": ["town", "owner"]}
    options = {"approach": "marginal", "weights": np.arange(80) % 4, "groups": groups}
    ours = fs.explain(model, frame[100:130], frame[:80], output="raw", **options)
    slow = fs.explain(margin_of(model), frame[100:130], frame[:80], method="exact", **options)
    assert ours.method == "exact (trees)"
    np.testing.assert_allclose(ours.values, slow.values, atol=1e-12)
    alone = fs.explain(model, frame[117:118], frame[:80], output="raw", **options)
    np.testing.assert_array_equal(alone.values[0], ours.values[17])


@pytest.mark.filterwarnings("ignore:Column .* holds (5|'nowhere'), which the model was not")
@pytest.mark.parametrize("name", ["regression", "depthwise"])
@pytest.mark.parametrize("new", [{"code": 90210}, {"code": 5}, {"town": "D"}, {"town": "nowhere"}])
def test_labels_that_the_background_lacks_whether_or_not_the_model_knows_them(name, new):
    model, frame = fitted(name), data()[0]
    frame = frame[(frame["code"] != 90210) & (frame["town"] != "D")]
    frame = pd.concat([frame[:1].assign(**new), frame[1:]])
    result = marginal(model, frame)
    assert result.method == "exact (trees)"
    assert_explains(result, model.predict, frame, 1e-12)


def test_a_code_that_only_a_mechanism_makes_goes_to_the_model():
    model, frame = fitted("no combinations"), data()[0]
    frame = frame[frame["code"] < 7]
    graph = fs.CausalGraph({"code": ["sex"]}, mechanisms={"code": lambda p: 7 + 90203 * p["sex"]})
    ours, slow = (
        fs.explain_flow(one, frame[:2], frame[2:8], graph) for one in (model, model.predict)
    )
    np.testing.assert_allclose(ours.values, slow.values, atol=1e-12)


def test_a_missing_label_meets_the_models_own_refusal():
    frame = data()[0]
    with pytest.raises(catboost.CatBoostError, match="NaN"):
        problem_of(fitted("regression"), frame.assign(town=frame["town"].mask(frame.index == 5)))


def test_hundreds_of_levels_are_not_tabulated():
    random = np.random.default_rng(0)
    pairs = random.integers(400, size=(500, 2))[random.integers(500, size=4000)]
    frame = pd.DataFrame({"a": pairs[:, 0].astype(str), "b": pairs[:, 1]})
    y = random.normal(size=(400, 400))[tuple(pairs.T)]
    model = catboost.CatBoostRegressor(cat_features=["a", "b"], **COMBINING).fit(frame, y)
    tables = assert_compiled(
        model, pd.concat([frame, shuffled(frame)])
    ).trees.evaluator.lookups.tables
    assert (tables.tables["directory"] >= 0).any()
    assert len(tables.bins) < 10_000
    assert_explains(marginal(model, frame), model.predict, frame, 1e-12)


def test_past_the_limit_values_are_sampled_with_the_compiled_trees(monkeypatch):
    monkeypatch.setattr(lookup_marginal, "MOST_PATTERNS", 500)
    frame = data()[0]
    result = fs.explain(fitted("regression"), frame[:1], frame, approach="marginal")
    assert result.method.startswith("sampled")
    assert "compiled trees" in result.method


def test_a_feature_that_never_varies_gets_exactly_nothing():
    frame = data()[0].assign(town="D")
    result = fs.explain(fitted("regression"), frame[:20], frame, approach="marginal")
    assert result.values.any(axis=0).tolist() == [name != "town" for name in result.feature_names]


@pytest.mark.parametrize("name", ["no combinations", "one-hot"])
def test_tree_path_equals_its_own_values(name):
    model, frame = fitted(name), data()[0][:50]
    pool = catboost.Pool(frame, cat_features=CATEGORIES)
    own = model.get_feature_importance(pool, type="ShapValues")[:, :-1]
    ours = fs.explain(model, frame, approach="tree_path")
    np.testing.assert_allclose(ours.values, own, atol=1e-12)


def test_a_wrong_key_is_caught_by_the_check(monkeypatch):
    monkeypatch.setattr(catboost_hashes, "_M", catboost_hashes._M + 2)
    assert "differ" in problem_of(fitted("regression"), data()[0]).predictor.description


def test_other_frames_sums_of_models_and_an_imputer():
    (frame, y), model = data(), fitted("regression")
    assert_compiled(catboost.sum_models([model, fitted("deep")]), frame)
    assert_compiled(model, pl.from_pandas(frame.astype({"job": str})))
    gaps = frame.assign(town=frame["town"].astype(object).where(frame["code"] != 7))
    fill = SimpleImputer(strategy="constant", fill_value="none")
    steps = make_column_transformer((fill, ["town"]), remainder="passthrough")
    final = catboost.CatBoostRegressor(cat_features=[0, 2, 3, 4], **COMBINING)
    assert_compiled(make_pipeline(steps, final).fit(gaps, y), gaps)


def test_an_offset_pickling_and_threads():
    model, frame = fitted("regression"), data()[0].assign(added=np.arange(600) / 100)
    result = marginal(model, frame, offset="added")
    assert result.method == "exact (trees)"
    assert_explains(result, lambda x: model.predict(x.iloc[:, :-1]) + x["added"], frame, 1e-12)
    explainer = fs.Explainer(model, frame, approach="marginal", n_jobs=2)
    rows = shuffled(frame)
    np.testing.assert_array_equal(
        pickle.loads(pickle.dumps(explainer))(rows[-5:]).values, explainer(rows).values[-5:]
    )

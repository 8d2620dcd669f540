import pickle
import warnings
from dataclasses import replace

import cloudpickle
import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import GridSearchCV

import flowshap as fs
from flowshap.models.libraries.xgboost import trained_categories
from flowshap.models.trees import readers
from flowshap.models.trees.feeds import Feed
from flowshap.models.trees.readers import lightgbm as lightgbm_reader
from tests.models.trees import models, naive
from tests.models.trees.models import (
    CASES,
    beside_thresholds,
    columns,
    data,
    encoded,
    fitted,
    problem_of,
    scales,
)


def assert_compiled_equals_own(problem, rows, single_precision=False):
    assert problem.predictor.trees, problem.predictor.obstacle
    expected = problem.model.predict(rows)
    tolerance = (1e-6 if single_precision else 1e-12) * np.abs(expected).max()
    np.testing.assert_allclose(problem.predictor.predict(rows), expected, rtol=0, atol=tolerance)


@pytest.mark.parametrize("name", CASES)
def test_compiled_trees_equal_the_model_on_and_beside_thresholds(name):
    model, frame = fitted(name)
    for output in scales(name):
        problem = problem_of(model, frame, output=output)
        assert problem.predictor.compiled, problem.predictor.obstacle
        rows = beside_thresholds(problem, encoded(problem, frame))
        assert_compiled_equals_own(problem, rows, name.startswith("xgboost"))
    summed = problem.predictor.ensemble
    np.testing.assert_allclose(
        naive.predict(summed, rows[::40]), problem.predictor.predict(rows[::40])
    )


@pytest.mark.parametrize("name", ["xgboost", "lightgbm", "histogram", "catboost", "forest"])
def test_one_background_row_is_enough_and_missing_cells_are_routed(name):
    model, frame = fitted(name)
    problem = problem_of(model, frame[:1])
    assert problem.predictor.ensemble is not None
    rows, schema = problem.schema.encode(models.Table(frame, "X"))
    problem = problem.widened(schema)
    numbers = [column.labels is None for column in schema.columns]
    rows[(np.random.default_rng(0).random(rows.shape) < 0.3) & numbers] = np.nan
    assert_compiled_equals_own(problem, rows, name == "xgboost")


@pytest.mark.parametrize("name", ["xgboost", "lightgbm", "histogram"])
def test_categories_in_another_order_than_in_training(name):
    model, frame = fitted(name)
    frame = frame.assign(city=frame["city"].cat.set_categories(sorted(frame["city"].unique())))
    problem = problem_of(model, frame)
    assert_compiled_equals_own(problem, encoded(problem, frame), name == "xgboost")


@pytest.mark.parametrize("name", ["lightgbm", "histogram"])
def test_a_category_unseen_in_training(name):
    model, frame = fitted(name)
    frame = frame.assign(city=frame["city"].cat.rename_categories({"city 3": "new"}))
    problem = problem_of(model, frame)
    assert_compiled_equals_own(problem, encoded(problem, frame))


@pytest.mark.parametrize("library", ["polars", "pyarrow"])
@pytest.mark.parametrize("make", [models.xgboost, models.lightgbm, models.histogram])
def test_other_frames(make, library):
    module, frame = pytest.importorskip(library), columns("numeric")
    frame = module.from_pandas(frame) if library == "polars" else module.table(frame)
    problem = problem_of(make().fit(frame, data()[1]["number"]), frame)
    rows = beside_thresholds(problem, encoded(problem, frame))
    assert_compiled_equals_own(problem, rows, make is models.xgboost)


@pytest.mark.parametrize(
    ("name", "output", "is_sum"),
    [
        ("xgboost rare", "raw", True),
        ("xgboost rare", None, False),
        ("lightgbm tweedie", None, False),
        ("forest three", None, True),
        ("tree", "probability", True),
    ],
)
def test_the_ensemble_is_offered_only_where_the_output_is_its_sum(name, output, is_sum):
    problem = problem_of(*fitted(name), output=output)
    assert (problem.predictor.ensemble is not None) == is_sum


def test_probabilities_keep_their_bits_in_any_batch_and_after_pickling():
    frame = columns("numeric")
    problem = problem_of(models.histogram("Classifier").fit(frame, frame["count"]), frame)
    rows, trees = encoded(problem, frame), problem.predictor.trees
    alone = np.concatenate([trees.predict(row[None]) for row in rows[:50]])
    assert np.array_equal(alone, pickle.loads(cloudpickle.dumps(trees)).predict(rows)[:50])


def test_a_search_object_is_read_and_other_models_are_not():
    frame, y = columns("complete"), data()[1]["number"]
    search = GridSearchCV(models.histogram(), {"max_depth": [2, 3]}, cv=2).fit(frame, y)
    assert problem_of(search, frame).predictor.ensemble is not None
    assert problem_of(search.predict, frame).predictor.description == "black box"
    assert problem_of(LinearRegression().fit(frame, y), frame).predictor.trees is None


class Capped(RandomForestRegressor):
    def predict(self, rows):
        """Differs only far from any threshold, where no probe goes."""
        return np.where(rows["z"] > 1e6, 0, super().predict(rows))


class Described(RandomForestRegressor):
    def describe(self):
        return "a forest"


def test_a_predict_of_ones_own_is_called_as_it_is():
    frame, y = columns("complete"), data()[1]["number"]
    assert "own predict" in problem_of(Capped(2).fit(frame, y), frame).predictor.description
    patched = Described(2).fit(frame, y)
    assert problem_of(patched, frame).predictor.compiled
    patched.predict = lambda rows: RandomForestRegressor.predict(patched, rows)
    assert "own predict" in problem_of(patched, frame).predictor.description


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (lambda: models.xgboost(booster="gblinear", enable_categorical=False), "linear booster"),
        (lambda: models.xgboost(multi_strategy="multi_output_tree"), "vectors"),
        (lambda: models.lightgbm(linear_tree=True), "linear leaves"),
        (lambda: models.scikit("GradientBoostingRegressor", init=LinearRegression()), "init"),
    ],
)
def test_unsupported_kinds_are_black_boxes_with_a_reason(make, reason):
    frame, y = columns("complete"), data()[1]["pair" if reason == "vectors" else "number"]
    predictor = problem_of(make().fit(frame, y), frame).predictor
    assert predictor.trees is None
    assert reason in predictor.description


def test_lightgbm_on_integers_that_it_rounds():
    ids = 2**25 + np.arange(400)[:, None]
    model = models.lightgbm().fit(ids.astype(float), np.arange(400) % 7)
    assert "differ" in problem_of(model, ids).predictor.description


MISREADINGS = {
    "strict comparison": lambda t: {"threshold": np.nextafter(t.threshold, -np.inf)},
    "float32 thresholds": lambda t: {"threshold": t.threshold.astype(np.float32).astype(float)},
    "missing the other way": lambda t: {"missing_left": ~t.missing_left},
    "values a little off": lambda t: {"value": t.value * (1 + 1e-6)},
    "last tree left out": lambda t: {"roots": t.roots[:-1]},
}


@pytest.mark.parametrize("mistake", MISREADINGS)
def test_the_check_catches_a_misreading_from_one_complete_row(mistake, monkeypatch):
    def misread(*arguments):
        reading = lightgbm_reader.read(*arguments)
        trees = replace(reading.trees, **MISREADINGS[mistake](reading.trees))
        return replace(reading, trees=trees)

    model, frame = fitted("lightgbm")
    monkeypatch.setitem(readers._READERS, ("lightgbm", "LGBMModel"), misread)
    assert "differ" in problem_of(model, frame.dropna()[:1]).predictor.description


def test_the_check_catches_a_missing_cast_and_wrong_category_codes(monkeypatch):
    model, frame = fitted("xgboost")
    with monkeypatch.context() as patch:
        patch.setattr(Feed, "in_float32", lambda feed: feed)
        assert "differ" in problem_of(model, frame[:1]).predictor.description
    wrong = [own and sorted(own) for own in trained_categories(model.get_booster())]
    monkeypatch.setattr(readers.xgboost, "trained_categories", lambda _: wrong)
    assert "differ" in problem_of(model, frame[:1]).predictor.description


def test_a_changed_private_attribute_means_a_black_box(monkeypatch):
    model, frame = fitted("lightgbm")
    changed = model.booster_.model_to_string().replace("\nnum_leaves=", "\nnum_leaves=many")
    monkeypatch.setattr(type(model.booster_), "model_to_string", lambda *_, **__: changed)
    assert "cannot be read" in problem_of(model, frame).predictor.description


@pytest.mark.parametrize("library", ["pandas", "polars"])
@pytest.mark.parametrize(
    "towns",
    [["Nord", "Süd", "West"], ["Zürich", "東京", "Århus", "Oslo"], [*"абвгдежзиклмнопрстуфхц"]],
)
def test_category_names_beyond_ascii_are_read_as_xgboost_reads_them(towns, library):
    frame = pd.DataFrame({"town": pd.Categorical(towns * 20, towns)})
    if library == "polars":
        frame = pl.DataFrame({"town": towns * 20}, {"town": pl.Enum(towns)})
    model = models.xgboost().fit(frame, np.tile(np.arange(len(towns)), 20))
    problem = problem_of(model, frame)
    assert_compiled_equals_own(problem, encoded(problem, frame), single_precision=True)


def test_a_label_beyond_the_background_s_categories_keeps_xgboost_s_trees():
    frame = pd.DataFrame({"town": pd.Categorical(["Nord", "Süd", "West"] * 20)})
    model = models.xgboost().fit(frame, np.tile([1, 5, 2], 20))
    background = pd.DataFrame({"town": pd.Categorical(["Nord", "Süd"])})
    with warnings.catch_warnings(action="ignore"):  # that the model may not know it
        result = fs.explain(model, frame[2:3], background, approach="marginal")
    assert result.method == "exact (trees)"
    np.testing.assert_allclose(result.predictions, model.predict(frame[2:3]), rtol=1e-6)

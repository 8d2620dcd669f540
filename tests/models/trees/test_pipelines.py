import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import preprocessing as pre
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.feature_selection import SelectKBest, f_regression
from sklearn.impute import SimpleImputer
from sklearn.pipeline import Pipeline, make_pipeline

import flowshap as fs
from flowshap.models.trees.feeds import Feed
from tests.models.trees import models
from tests.models.trees.models import columns, data, encoded, problem_of
from tests.models.trees.test_readers import assert_compiled_equals_own, beside_thresholds

NUMBERS = ["z", "gappy", "zeros"]
ESTIMATORS = {
    "xgboost": models.xgboost,
    "lightgbm": models.lightgbm,
    "forest": lambda: models.scikit("RandomForestRegressor", max_depth=7),
}


def raw_frame():
    frame = columns("mixed")
    job = frame["size"].map({10: "clerk", 20: "nurse", 30: "pilot"})
    return frame.assign(
        city=frame["city"].astype("str"), job=job.astype(object), tall=frame["z"] > 0.5
    )


def by_column(*parts, **settings):
    return make_column_transformer(*parts, **{"sparse_threshold": 0, **settings})


def one_hot(**settings):
    return pre.OneHotEncoder(**{"handle_unknown": "ignore", **settings})


FOLDED = {
    "usual": lambda: by_column(
        (make_pipeline(SimpleImputer(strategy="median"), pre.StandardScaler()), NUMBERS),
        (make_pipeline(SimpleImputer(strategy="most_frequent"), one_hot()), ["city", "job"]),
    ),
    "sparse": lambda: by_column(
        (SimpleImputer(), NUMBERS), (one_hot(), ["city", "job", "tall"]), sparse_threshold=1
    ),
    "indicator": lambda: by_column((SimpleImputer(add_indicator=True), NUMBERS)),
    "marker": lambda: by_column((SimpleImputer(missing_values=0, add_indicator=True), ["zeros"])),
    "scalers": lambda: by_column(
        (pre.MinMaxScaler(), ["z"]),
        (pre.RobustScaler(), ["gappy", "z"]),
        (pre.MaxAbsScaler(), ["zeros"]),
        (pre.StandardScaler(with_mean=False), ["count", "tall"]),
    ),
    "infrequent": lambda: by_column(
        (one_hot(min_frequency=9, handle_unknown="infrequent_if_exist"), ["city", "size"]),
        (one_hot(drop="first", handle_unknown="error"), ["job", "tall"]),
    ),
    "numbers as categories": lambda: by_column((one_hot(), ["count"]), ("passthrough", ["count"])),
    "ordinal": lambda: by_column(
        (pre.OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1), ["city", "job"]),
        remainder="passthrough",
    ),
    "target": lambda: by_column((pre.TargetEncoder(), ["city", "job", "count"])),
    "selected": lambda: make_pipeline(
        by_column((SimpleImputer(), NUMBERS), (one_hot(), ["job"])),
        pre.StandardScaler(),
        SelectKBest(f_regression, k=4),
    ),
}


@pytest.mark.parametrize("estimator", ESTIMATORS)
@pytest.mark.parametrize("steps", FOLDED)
def test_column_wise_steps_are_folded_into_the_splits(steps, estimator):
    frame = raw_frame()
    pipeline = make_pipeline(FOLDED[steps](), ESTIMATORS[estimator]())
    problem = problem_of(pipeline.fit(frame[:200], data()[1]["number"][:200]), frame)
    assert problem.predictor.ensemble is not None
    rows = beside_thresholds(problem, encoded(problem, frame))
    assert_compiled_equals_own(problem, rows, estimator == "xgboost")


@pytest.mark.parametrize("scaler", [pre.StandardScaler, pre.MinMaxScaler, pre.RobustScaler])
def test_scalers_on_float32(scaler):
    frame = columns("float32")
    pipeline = make_pipeline(SimpleImputer(), scaler(), models.histogram())
    problem = problem_of(pipeline.fit(frame, data()[1]["number"]), frame)
    assert problem.predictor.ensemble is not None
    assert_compiled_equals_own(problem, beside_thresholds(problem, encoded(problem, frame)))


@pytest.mark.parametrize("make", [models.xgboost, models.lightgbm, models.histogram])
def test_category_dtypes_that_pass_through(make):
    frame = columns("mixed")
    steps = by_column((pre.StandardScaler(), NUMBERS), remainder="passthrough")
    pipeline = make_pipeline(steps.set_output(transform="pandas"), make())
    problem = problem_of(pipeline.fit(frame, data()[1]["number"]), frame)
    assert problem.predictor.ensemble is not None
    assert_compiled_equals_own(problem, encoded(problem, frame), make is models.xgboost)


def test_a_strict_encoder_of_numbers_is_exact_on_real_cells_and_refuses_others():
    frame = columns("complete").astype({"count": float})  # draws of integers would be whole
    steps = by_column((pre.OneHotEncoder(), ["count"]), remainder="passthrough")
    pipeline = make_pipeline(steps, models.histogram()).fit(frame, data()[1]["number"])
    fast = fs.explain(pipeline, frame[:5], frame[5:25], approach="marginal")
    general = fs.explain(pipeline.predict, frame[:5], frame[5:25], approach="marginal")
    assert fast.method == "exact (trees)"
    np.testing.assert_allclose(fast.values, general.values, atol=1e-12)
    as_a_number = fs.CausalGraph([("z", "count")], mechanisms="linear").fit(frame)
    with pytest.raises(ValueError, match="unknown categories"):
        fs.explain_flow(pipeline, frame[:1], frame[:9], as_a_number)


def test_a_pipeline_with_its_own_predict_is_called_as_it_is():
    class Doubled(Pipeline):
        def predict(self, rows):
            return 2 * super().predict(rows)

    frame = columns("complete")
    pipeline = Doubled([("scale", pre.StandardScaler()), ("trees", models.histogram())])
    problem = problem_of(pipeline.fit(frame, data()[1]["number"]), frame)
    found = problem.predictor.predict(encoded(problem, frame))
    np.testing.assert_allclose(found[:, 0], pipeline.predict(frame))


class Squared(pre.StandardScaler):
    def transform(self, rows):
        return super().transform(rows) ** 2


UNFOLDED = {
    "rotation": lambda: by_column((make_pipeline(SimpleImputer(), PCA(2)), NUMBERS)),
    "subclass": lambda: by_column((Squared(), NUMBERS)),
    "sparse": lambda: by_column(
        (pre.FunctionTransformer(np.abs), ["zeros"]), (one_hot(), ["city"]), sparse_threshold=1
    ),
}


@pytest.mark.parametrize("estimator", ESTIMATORS)
@pytest.mark.parametrize("steps", UNFOLDED)
def test_other_steps_run_before_compiled_trees(steps, estimator):
    frame = raw_frame()
    pipeline = make_pipeline(UNFOLDED[steps](), ESTIMATORS[estimator]())
    problem = problem_of(pipeline.fit(frame, data()[1]["number"]), frame[:1])
    assert not problem.predictor.compiled
    assert problem.predictor.ensemble is None
    rows, schema = problem.schema.encode(models.Table(frame, "X"))
    assert_compiled_equals_own(problem.widened(schema), rows, estimator == "xgboost")


@given(st.floats(-1e9, 1e9), st.floats(1e-9, 1e9), st.lists(st.floats(-1e6, 1e6), min_size=1))
def test_a_threshold_is_traced_back_to_the_last_cell_that_meets_it(mean, scale, thresholds):
    feed, top = Feed(0).through(lambda x: (x - mean) / scale).in_float32(), np.array(thresholds)
    with np.errstate(all="ignore"):
        last = feed.last_cell(top)
    assert (feed.values(last) <= top).all()
    assert (feed.values(np.nextafter(last, np.inf)) > top).all()


@pytest.mark.parametrize("n_background", [3, 100])
@pytest.mark.parametrize("small", ["int8", "uint16", "bool"])
def test_small_dtypes_make_a_scaler_compute_in_float32(small, n_background):
    frame = columns("complete")[["z", "count"]].round(1).astype({"z": "float32", "count": small})
    pipeline = make_pipeline(pre.StandardScaler(), models.xgboost()).fit(frame, data()[1]["number"])
    problem = problem_of(pipeline, frame[:n_background])
    assert_compiled_equals_own(problem, encoded(problem, frame), single_precision=True)

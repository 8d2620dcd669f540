import pickle

import cloudpickle
import numpy as np
import pytest
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression, Ridge, RidgeClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import flowshap as fs
from tests.models.brute_force import assert_explains, marginal, table

onnxruntime = pytest.importorskip("onnxruntime")
to_onnx = pytest.importorskip("skl2onnx", exc_type=ImportError).to_onnx

X = table()
ROWS = X.to_numpy(np.float32)
GRADES = np.array(["low", "middle", "high"])[np.digitize(X.a + X.b, [2.5, 3.5])]


def session(model, example=ROWS[:1], batch=None, **options):
    graph = to_onnx(model, example, options=options or None, target_opset=17)
    if batch:
        graph.graph.input[0].type.tensor_type.shape.dim[0].dim_value = batch
    return onnxruntime.InferenceSession(graph.SerializeToString())


@pytest.mark.parametrize("batch", [None, 1])
def test_a_regressor(batch):
    model = Ridge().fit(ROWS, X.a * X.b)
    result = marginal(session(model, batch=batch), X)
    assert_explains(result, lambda rows: model.predict(rows.to_numpy()), X)
    with pytest.raises(fs.FlowshapError, match="takes 3 columns"):
        marginal(session(model), X.assign(d=1))


@pytest.mark.parametrize("zipmap", [True, False])
@pytest.mark.parametrize("y", [GRADES, 1 * (GRADES == "low")])
def test_a_classifier(zipmap, y):
    model = LogisticRegression().fit(ROWS, y)
    result, kept = marginal(session(model, zipmap=zipmap), X), int(len(model.classes_) == 2)
    assert result.scale == "probability"
    assert result.classes == (tuple(model.classes_[kept:]) if zipmap else None)
    assert_explains(result, lambda rows: model.predict_proba(rows.to_numpy())[:, kept:], X)


def test_scores_that_the_converter_calls_probabilities():
    model = RidgeClassifier().fit(ROWS, GRADES)
    result = marginal(session(model), X)
    assert result.scale == "raw"
    assert_explains(result, lambda rows: model.decision_function(rows.to_numpy()), X)


def test_a_session_can_be_sent_to_another_process():
    explainer = fs.Explainer(session(Ridge().fit(ROWS, X.a)), X, approach="marginal")
    sent = pickle.loads(cloudpickle.dumps(explainer))
    np.testing.assert_array_equal(sent(X[:2]).values, explainer(X[:2]).values)


def test_an_input_for_each_column():
    data = X[["a"]].astype(np.float32).assign(**{"age band": GRADES.astype(object)})
    columns = make_column_transformer((OneHotEncoder(), ["age band"]), remainder="passthrough")
    model = make_pipeline(columns, Ridge()).fit(data, X.b)
    result = marginal(session(model, data[:1]), data.assign(other=1)[["other", "age band", "a"]])
    assert_explains(result, model.predict, data)

"""Which of a model's outputs are explained."""

from itertools import cycle
from types import SimpleNamespace

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xgboost
from sklearn.ensemble import (
    BaggingClassifier,
    BaggingRegressor,
    RandomForestClassifier,
    VotingClassifier,
    VotingRegressor,
)
from sklearn.feature_extraction import DictVectorizer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression, PoissonRegressor
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC

import flowshap as fs
from tests.models.brute_force import assert_explains, marginal, table
from tests.models.trees import models

X = table()


@pytest.mark.parametrize("native", [False, True])
@pytest.mark.parametrize("output", ["probability", "raw"])
def test_two_labels_are_not_taken_for_two_classes(native, output):
    rows = np.random.default_rng(0).normal(size=(100, 2))
    model = xgboost.XGBClassifier(n_estimators=3, max_depth=1).fit(rows, rows > 0)
    given = model.get_booster() if native else model
    result = fs.explain(given, rows[:4], rows, approach="marginal", output=output)
    own = model.predict(rows, output_margin=True) if output == "raw" else model.predict_proba(rows)
    # Each label reads one column.
    expected = (own[:4] - own.mean(axis=0))[:, None] * np.eye(2)
    np.testing.assert_allclose(result.values, expected, atol=1e-5)


def codes(data):
    return np.digitize(data.a + data.b, [2.5, 3.5]) * 10


def indicators(model, classes):
    return lambda rows: model.predict(rows)[:, None] == np.array(classes)


def test_a_classifiers_own_predict_gives_an_output_for_each_class():
    model = LogisticRegression().fit(X, codes(X))
    result = marginal(model.predict, X)
    assert (result.scale, result.classes) == ("prediction", (0, 10, 20))
    assert_explains(result, indicators(model, [0, 10, 20]), X)
    vote = VotingClassifier([("only", model)]).fit(X, np.where(X.a > 1, "yes", "no"))
    result = marginal(vote, X)
    assert result.classes == ("yes",)
    assert_explains(result, indicators(vote, ["yes"]), X)


def test_bound_methods_keep_their_scale_their_classes_and_the_models_columns():
    model = LogisticRegression().fit(X[["b", "a"]], np.where(X.a > 1, "yes", "no"))
    chances, margin = marginal(model.predict_proba, X), marginal(model.decision_function, X)
    assert (chances.scale, chances.classes) == ("probability", ("no", "yes"))
    assert (margin.scale, margin.classes) == ("raw", ("yes",))
    assert_explains(chances, model.predict_proba, X)
    assert_explains(margin, model.decision_function, X)


@pytest.mark.parametrize(
    "make",
    [
        lambda: PoissonRegressor().fit(X, X.a).predict,
        lambda: BaggingRegressor(PoissonRegressor(), 2).fit(X, X.a),
        lambda: VotingRegressor([("one", xgboost.XGBRegressor(n_estimators=1))]).fit(X, X.a),
        lambda: SimpleNamespace(predict=lambda rows: np.exp(rows.a)),
    ],
)
def test_what_may_be_a_mean_is_not_called_raw(make):
    with pytest.raises(fs.FlowshapError, match="choices are 'prediction'"):
        marginal(make(), X, output="raw")


def test_scores_are_not_called_probabilities():
    squared = xgboost.XGBClassifier(n_estimators=2, objective="reg:squarederror").fit(X, X.a > 1)
    assert marginal(squared, X).scale == "raw"
    with pytest.raises(fs.FlowshapError, match="gives no probabilities"):
        marginal(squared.predict_proba, X)
    impostor = SimpleNamespace(predict=None, predict_proba=lambda rows: rows.a)
    with pytest.raises(fs.FlowshapError, match="as a probability"):
        marginal(impostor, X)


@pytest.mark.parametrize("wrap", [lambda svm: svm, lambda svm: BaggingClassifier(svm, 2)])
def test_one_against_one_scores_are_named_as_pairs(wrap):
    model = wrap(SVC(decision_function_shape="ovo")).fit(X, codes(X))
    result = marginal(model, X, output="raw")
    assert result.classes == ("0 vs 10", "0 vs 20", "10 vs 20")
    assert_explains(result, model.decision_function, X)


def test_labels_with_one_two_and_three_classes_in_one_forest():
    y = np.c_[np.zeros(len(X), int), X.a > 1, codes(X)]
    model = RandomForestClassifier(3, random_state=0).fit(X, y)
    result = marginal(model, X)
    assert result.classes == ("0: 1", "1: 1", "2: 0", "2: 10", "2: 20")
    assert result.method == "exact (trees)"

    def chances(rows):
        never, binary, three = model.predict_proba(rows)
        return np.c_[1 - never, binary[:, 1], three]

    assert_explains(result, chances, X)


@pytest.mark.parametrize("pack", [pd.DataFrame, pl.DataFrame, dict])
def test_outputs_keep_their_names_in_whatever_order_they_come(pack):
    turns = cycle([1, -1])

    def model(rows):
        return pack(
            dict([("cost", rows.a.to_numpy()), ("risk", rows.b.to_numpy())][:: next(turns)])
        )

    result = marginal(model, X)
    assert result.classes == ("cost", "risk")
    assert_explains(result.for_class("risk"), lambda rows: rows.b, X)


@pytest.mark.parametrize("dtype", [str, "category", "datetime64[s]"])
def test_labels_that_look_like_numbers_are_refused(dtype):
    with pytest.raises(fs.FlowshapError, match="must return numbers"):
        marginal(lambda rows: rows.a.astype(int).astype(dtype), X)


@pytest.mark.parametrize("level", [0, 1e4, 1e9])
def test_a_random_model_is_refused_at_any_level_and_beside_a_larger_output(level):
    rng = np.random.default_rng(0)
    with pytest.raises(fs.FlowshapError, match="deterministic"):
        marginal(lambda r: np.c_[1e9 * r.b, level + r.a + rng.normal(0, 0.5, len(r))], X)


def test_a_model_of_the_whole_batch_is_refused_but_rounding_is_not():
    with pytest.raises(fs.FlowshapError, match="independently"):
        marginal(lambda rows: 2e4 + rows.a - rows.a.mean(), X)
    rng = np.random.default_rng(0)
    marginal(lambda rows: (1e6 + rows.a) * (1 + 1e-14 * rng.normal(size=len(rows))), X)


def test_an_empty_subclass_of_a_booster_keeps_its_fast_path():
    class Ours(xgboost.XGBRegressor):
        pass

    assert marginal(Ours(n_estimators=2).fit(X, X.a), X).method == "exact (trees)"


def test_an_error_lists_every_choice():
    result = marginal(lambda rows: pd.DataFrame({f"k{i}": rows.a for i in range(12)}), X)
    with pytest.raises(fs.FlowshapError, match=r"Did you mean 'k1'.*'k0'.*'k11'\.$"):
        result.for_class("K1 ")


NOTES = ["chest pain", "no pain", "mild cough", "chest cough", "well", "pain at rest"] * 2


@pytest.mark.parametrize(
    "hold", [list, np.array, pd.Series, pl.Series, lambda n: pd.DataFrame({"note": n})]
)
@pytest.mark.parametrize("last", [LogisticRegression(), RandomForestClassifier(3)])
def test_a_pipeline_on_raw_text(hold, last):
    model = make_pipeline(TfidfVectorizer(), last).fit(NOTES, ["pain" in note for note in NOTES])
    new, chances = ["chest pain again", "cough"], lambda notes: model.predict_proba(notes)[:, 1]
    for result in (
        fs.explain(model, hold(new), hold(NOTES)),
        fs.Explainer(model, hold(NOTES), approach="marginal")(hold(new)),
    ):
        np.testing.assert_allclose(result.values[:, 0], chances(new) - chances(NOTES).mean())


def test_a_pipeline_on_text_asks_which_column_holds_it():
    model = make_pipeline(TfidfVectorizer(), LogisticRegression()).fit(NOTES, [0, 1] * 6)
    data = X[:12].assign(note=NOTES)
    with pytest.raises(fs.FlowshapError, match="one column of text"):
        marginal(model, data)
    result = marginal(model, data, features=["note"])
    assert_explains(result, lambda rows: model.predict_proba(rows.note)[:, 1], data)
    for row in (data.iloc[0], NOTES[0]):
        same = fs.explain(model, row, data[1:7], features=["note"])
        np.testing.assert_allclose(same.values, result.values)


def test_a_pipeline_on_records():
    data = X.assign(c=np.where(X.c > 1, "high", "low"))
    model = make_pipeline(DictVectorizer(), PoissonRegressor()).fit(data.to_dict("records"), X.c)
    assert_explains(marginal(model, data), lambda r: model.predict(r.to_dict("records")), data)


@pytest.mark.parametrize("hold", [list, np.array])
def test_an_embedding_is_one_feature_and_reaches_catboost_whole(hold, tmp_path):
    data = X[["a"]].assign(vector=[hold(pair) for pair in X[["b", "c"]].to_numpy().tolist()])
    model = models.catboost("CatBoostClassifier", embedding_features=["vector"])
    model.fit(data, X.a + X.b > 3)
    result = fs.explain(model, data[:1], data[1:], approach="marginal")
    row, background = data.iloc[[0] * 59].reset_index(drop=True), data[1:].reset_index(drop=True)
    none, vector, a, both = (
        model.predict_proba(background.assign(**row[known]))[:, 1].mean()
        for known in ([], ["vector"], ["a"], ["a", "vector"])
    )
    truth = [a - none + both - vector, vector - none + both - a]
    assert min(np.abs(truth)) > 1e-3
    np.testing.assert_allclose(2 * result.values[0], truth)
    result.save(tmp_path / "result")
    assert fs.load(tmp_path / "result").data[0, 1] == str(X.loc[0, ["b", "c"]].tolist())
    assert fs.explain(model, data[:1], data[1:], tol=0.5).converged.all()

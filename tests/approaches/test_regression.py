import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures

import flowshap as fs
from tests.approaches.fitting import Fitted
from tests.values.twins import over_orderings

A, B, C = np.random.default_rng(0).normal(size=(3, 3000))
FRAME = pd.DataFrame({"a": A, "b": A + B, "c": np.array(list("xyz"))[np.digitize(A + C, [-1, 1])]})


def model(frame):
    return frame.a * frame.b + 2 * (frame.c == "y")


@pytest.mark.parametrize("regressor", [LinearRegression(), make_pipeline(LinearRegression())])
def test_separate_linear_fits_equal_weighted_least_squares(regressor):
    frame, counts = FRAME[:200], 1 + np.arange(200) % 3
    result = fs.explain(model, frame[:1], frame, approach=fs.Regression(regressor), weights=counts)
    target, root = model(frame).to_numpy(), np.sqrt(counts)

    def game(known):
        if len(known) == 3:
            return target[0]
        terms = pd.get_dummies(frame[sorted(known)].assign(one=1)).to_numpy(float)
        return terms[0] @ np.linalg.lstsq(terms * root[:, None], target * root)[0]

    np.testing.assert_allclose(result.values[0], over_orderings(game, list(frame)), atol=1e-4)
    assert result.method.startswith("exact")


def test_a_surrogate_learns_each_coalitions_own_slope():
    quadratic = make_pipeline(PolynomialFeatures(), LinearRegression())
    approach = fs.Regression(quadratic, "surrogate")
    result = fs.explain(
        lambda x: x.b, FRAME[:5], FRAME[["a", "b"]], approach=approach, features=["a", "b"]
    )
    np.testing.assert_allclose(result.values[:, 0], A[:5] / 2, atol=0.05)


@pytest.mark.parametrize("kind", ["separate", "surrogate"])
def test_the_default_learns_an_interaction_and_a_gap(kind):
    frame = pd.DataFrame({"a": A, "b": np.where(np.abs(C) > 1.5, np.nan, B), "c": C})

    def product(rows):
        return np.sign(rows.a) * rows.b.fillna(0).clip(-1, 1) + 2 * (rows.c.abs() > 1.5)

    fitted = Fitted(fs.Regression(kind=kind), frame, product)
    expected = fitted.given(["a", "b"]).expect(fitted.encode(frame))[:, 0]
    interaction = product(frame.assign(c=0.0))
    assert np.std(expected - product(frame)) < np.std(interaction) / 3


def test_the_credits_of_class_probabilities_cancel():
    data = np.c_[A, A + B, C][:400]
    classifier = LogisticRegression().fit(data, FRAME.c[:400])
    result = fs.explain(classifier, data[:3], data, approach="regression")
    np.testing.assert_allclose(result.values.sum(axis=2), 0, atol=1e-9)


def test_a_random_regressor_is_seeded_and_left_unfitted():
    forest = RandomForestRegressor(3)
    first, second = (
        fs.explain(model, FRAME[:2], FRAME[:100], approach=fs.Regression(forest)).values
        for _ in range(2)
    )
    np.testing.assert_array_equal(first, second)
    assert not hasattr(forest, "estimators_")


def test_weights_count_for_a_regressor_that_takes_none():
    weights = np.exp(B)  # they move the mean of b, given a, up by 1
    approach = fs.Regression(KNeighborsRegressor(400), "separate")
    fitted = Fitted(approach, FRAME[["a", "b"]], lambda rows: rows.b, weights=weights)
    assert fitted.given(["a"]).expect(np.zeros((1, 2)))[0, 0] == pytest.approx(1, abs=0.3)


def test_too_few_rows_are_refused():
    with pytest.raises(fs.FlowshapError, match="at least 10 background rows"):
        fs.Explainer(model, FRAME[:5], approach="regression")


def test_many_players_get_a_surrogate_and_are_refused_separate_fits():
    data = np.random.default_rng(0).normal(size=(1000, 16))

    def magnitudes(rows):
        return np.abs(rows).sum(axis=1)

    result = fs.explain(magnitudes, data[:2], data, approach="regression", tol=0.05)
    np.testing.assert_allclose(
        result.values, np.abs(data[:2]) - np.abs(data).mean(axis=0), atol=0.3
    )
    with pytest.raises(fs.FlowshapError, match=r"16 players.*surrogate"):
        fs.Explainer(magnitudes, data, approach=fs.Regression(kind="separate"))

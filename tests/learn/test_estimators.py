import numpy as np
import pytest
from sklearn.compose import TransformedTargetRegressor
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.random_projection import GaussianRandomProjection

from flowshap.learn.estimators import fit_estimator

X = np.random.default_rng(0).normal(size=(200, 2))
Y, WEIGHTS = X[:, 0] ** 2, np.exp(X[:, 0]) / np.exp(X[:, 0]).mean()


def test_the_seed_reaches_every_step_but_one_that_has_its_own():
    def predictions(own, seed):
        steps = GaussianRandomProjection(2, random_state=own), RandomForestRegressor(2)
        pipeline = make_pipeline(steps[0], make_pipeline(steps[1].set_params(random_state=own)))
        return fit_estimator(pipeline, X, Y, np.ones(200), seed).predict(X).tolist()

    assert predictions(None, 2**40) == predictions(None, 2**40) != predictions(None, 1)
    assert predictions(5, 0) == predictions(5, 1)


@pytest.mark.parametrize(
    "estimator",
    [
        make_pipeline(make_pipeline(LinearRegression())),
        GridSearchCV(LinearRegression(), {"fit_intercept": [True]}, cv=2),
        TransformedTargetRegressor(LinearRegression()),
    ],
)
def test_weights_reach_an_estimator_inside_another(estimator):
    expected = LinearRegression().fit(X, Y, WEIGHTS).predict(X)
    np.testing.assert_allclose(fit_estimator(estimator, X, Y, WEIGHTS, 0).predict(X), expected)


def test_an_estimator_that_takes_no_weights_gets_rows_in_proportion():
    mean = fit_estimator(KNeighborsRegressor(200), X, X[:, 0], WEIGHTS, 0).predict(X[:1])
    assert mean[0] == pytest.approx(np.average(X[:, 0], weights=WEIGHTS), abs=0.1)
    classes = 1 * (WEIGHTS.min() == WEIGHTS)
    assert len(fit_estimator(KNeighborsClassifier(), X, classes, WEIGHTS, 0).classes_) == 2

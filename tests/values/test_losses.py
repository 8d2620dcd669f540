from functools import partial

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

import flowshap as fs
from tests.values.twins import correlated, marginal_game, over_orderings


def rate(rows):
    return np.exp(0.4 * rows[:, 0] - 0.3 * rows[:, 1] * rows[:, 2])


def pinball(y, prediction):
    return np.maximum(0.9 * (y - prediction), 0.1 * (prediction - y))


METRICS = {
    "squared": metrics.mean_squared_error,
    "absolute": metrics.mean_absolute_error,
    "poisson": metrics.mean_poisson_deviance,
    "gamma": metrics.mean_gamma_deviance,
    "tweedie:1.5": partial(metrics.mean_tweedie_deviance, power=1.5),
    "tweedie:3": partial(metrics.mean_tweedie_deviance, power=3),
    pinball: partial(metrics.mean_pinball_loss, alpha=0.9),
}


@pytest.mark.parametrize("loss", METRICS)
def test_weighted_importance_equals_enumeration_with_scikit_learns_metric(loss):
    rng, background, rows = np.random.default_rng(0), correlated(12, 3), correlated(10, 3, seed=1)
    y = rng.poisson(rate(rows)) + 0.5 * (loss in ("gamma", "tweedie:3"))
    weights = rng.integers(0, 4, len(rows))
    games = [marginal_game(rate, row, background) for row in rows]
    truth = over_orderings(
        lambda s: -METRICS[loss](y, [g(s) for g in games], sample_weight=weights), range(3)
    )
    table = fs.sage(
        rate, rows, y, background, approach="marginal", loss=loss, sample_weight=weights
    )
    np.testing.assert_allclose(table.sort_values("feature").importance, truth)


def test_sample_weights_match_by_index_and_have_no_unit():
    rows = pd.DataFrame(correlated(12, 3))
    weights, y = pd.Series(np.arange(12.0)), rate(rows.to_numpy()) + 1
    sage = partial(fs.sage, lambda r: rate(r.to_numpy()), rows, y, rows, approach="marginal")
    pd.testing.assert_frame_equal(
        sage(sample_weight=weights.to_numpy()), sage(sample_weight=1000 * weights[::-1])
    )


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"loss": "poison"}, "Did you mean 'poisson'"),
        ({"loss": "tweedie"}, "needs its power"),
        ({"loss": "tweedie:0.5"}, "needs its power"),
        ({"loss": "gamma"}, "labels above 0, unlike `y` in row 0"),
        ({"loss": "poisson"}, "not finite for a prediction of -"),
        ({"loss": metrics.mean_squared_error}, "each row's own loss"),
        ({"sample_weight": -np.ones(20)}, "`sample_weight` must be finite"),
    ],
)
def test_refusals(settings, message):
    data = correlated(20, 2)
    with pytest.raises(fs.FlowshapError, match=message):
        fs.sage(lambda r: r[:, 0], data, np.arange(20), data, approach="marginal", **settings)

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

import flowshap as fs
from tests.values.twins import bumpy, correlated, exactly_correlated, marginal_game, over_orderings


def chance(rows):
    return expit(bumpy(rows))


def test_marginal_values_equal_enumeration_and_their_mean_is_what_sage_saves():
    background, rows, y = correlated(15, 3), correlated(6, 3, seed=1), np.arange(6) % 2
    result = fs.explain(chance, rows, background, y=y, loss="log", approach="marginal")
    for row, label, found in zip(rows, y, result, strict=True):
        game = marginal_game(chance, row, background)
        truth = over_orderings(lambda s, g=game, y=label: -np.log(abs(1 - y - g(s))), range(3))
        np.testing.assert_allclose(found.values, truth)
    np.testing.assert_allclose(result.base_values, -np.log(abs(1 - y - chance(background).mean())))
    np.testing.assert_allclose(result.predictions, -np.log(abs(1 - y - chance(rows))))
    table = fs.sage(chance, rows, y, background, approach="marginal").sort_values("feature")
    np.testing.assert_allclose(-result.values.mean(axis=0), table.importance)
    assert "scale   log loss" in repr(result) and result.coverage.exact


def test_sampled_values_hold_the_gaussian_closed_form():
    background = exactly_correlated(np.array([[1, 0.6], [0.6, 1]]))
    rows, y = correlated(30, 2), np.linspace(-2, 2, 30)
    result = fs.explain(
        lambda r: r[:, 0], rows, background, y=y, loss="squared", approach="gaussian"
    )
    none, first, second = y**2, (y - rows[:, 0]) ** 2, (y - 0.6 * rows[:, 1]) ** 2
    truth = np.c_[2 * first - none - second, second - none] / 2
    low, high = result.interval()
    assert np.mean((low <= truth) & (truth <= high)) > 0.85
    np.testing.assert_allclose(result.values, truth, atol=0.02)


@pytest.mark.parametrize("approach", ["auto", "copula", "ctree", "empirical", "regression"])
def test_several_classes_add_up_to_one_loss_in_any_batch(approach):
    data = pd.DataFrame(correlated(120, 3), columns=[*"abc"])
    y = pd.qcut(data.a + data.b, 3, [*"xyz"]).astype(str)
    model = LogisticRegression().fit(data, y)
    explainer = fs.Explainer(model, data, approach=approach, loss="log")
    result = explainer(data[:3], y[:3][::-1])
    truth = -np.log(model.predict_proba(data[:3])[range(3), y[:3].map("xyz".index)])
    np.testing.assert_allclose(result.base_values + result.values.sum(axis=1), truth)
    np.testing.assert_allclose(explainer(data.iloc[1], y[1]).values, result[1:2].values)


@pytest.mark.parametrize(
    ("settings", "message"), [({"y": [0, 1]}, "name one"), ({"loss": "log"}, "Pass them as `y`")]
)
def test_labels_and_a_loss_go_together(settings, message):
    with pytest.raises(fs.FlowshapError, match=message):
        fs.explain(chance, correlated(2, 3), correlated(20, 3), **settings)

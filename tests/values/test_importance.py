import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression, PoissonRegressor
from sklearn.metrics import log_loss, mean_squared_error
from sklearn.multiclass import OneVsRestClassifier
from sklearn.neighbors import KNeighborsClassifier

import flowshap as fs
from tests.values.twins import (
    bumpy,
    correlated,
    exactly_correlated,
    marginal_game,
    over_orderings,
)


def by_feature(table):
    return table.sort_values("feature")


def test_marginal_importance_equals_enumeration_of_the_loss_game():
    background, rows = correlated(20, 3), correlated(40, 3, seed=1)
    labels = bumpy(rows) + rows[:, 1] / 3
    games = [marginal_game(bumpy, row, background) for row in rows]
    truth = over_orderings(lambda s: -np.mean((labels - [g(s) for g in games]) ** 2), range(3))
    table = fs.sage(bumpy, rows, labels, background, approach="marginal")
    np.testing.assert_allclose(by_feature(table).importance, truth)
    assert table.importance.is_monotonic_decreasing


def test_intervals_hold_the_population_value_however_few_the_draws():
    correlation = np.array([[1, 0.6], [0.6, 1]])
    background, rng, held = exactly_correlated(correlation), np.random.default_rng(0), []
    for seed in range(40):
        rows = rng.multivariate_normal([0, 0], correlation, 200)
        table = by_feature(
            fs.sage(
                lambda r: r[:, 0],
                rows,
                rows[:, 0],
                background,
                approach="gaussian",
                budget=8,
                seed=seed,
            )
        )
        held.append((table.low < [0.82, 0.18]) & (table.high > [0.82, 0.18]))
        np.testing.assert_allclose(table.high - table.low, 2 * 1.96 * table.error_std, rtol=1e-4)
    assert 0.88 <= np.mean(held) < 1


def test_intervals_hold_for_skewed_amounts():
    # Against a background of zeros, a row's credit is y² - (y - x)², and its mean is that of x².
    rng, held = np.random.default_rng(0), []
    for _ in range(250):
        rows = rng.lognormal(0, 1, (300, 1))
        y = rows[:, 0] * rng.lognormal(-0.5, 1, 300)
        table = fs.sage(lambda r: r[:, 0], rows, y, np.zeros((2, 1)), approach="marginal")
        held.append(table.low[0] < np.exp(2) < table.high[0])
    assert np.mean(held) >= 0.9


@pytest.mark.parametrize("names", [["no", "yes"], ["bad", "fair", "good"]])
def test_a_classifiers_importances_sum_to_the_log_loss_it_saves(names):
    data = correlated(150, 3)
    labels = np.array(names)[np.digitize(data[:, 0] + data[:, 1], [0, 1][: len(names) - 1])]
    model = LogisticRegression().fit(data, labels)
    table = fs.sage(model, data, labels, data, approach="gaussian", budget=200)
    chances = model.predict_proba(data)
    saved = log_loss(labels, np.tile(chances.mean(axis=0), (150, 1))) - log_loss(labels, chances)
    assert table.importance.sum() == pytest.approx(saved)
    assert table.feature.iloc[-1] == 2


@pytest.mark.parametrize(
    ("labels", "settings", "message"),
    [
        (np.zeros(3), {}, "each of the 20 rows"),
        (np.full(20, np.nan), {}, "missing in row 0"),
        (["a"] * 20, {}, "finite numbers"),
        (np.arange(20), {"loss": "log"}, "needs probabilities"),
        (np.zeros(20), {"tol": 0.1}, "does not apply"),
    ],
)
def test_refusals(labels, settings, message):
    data = correlated(20, 2)
    with pytest.raises(fs.FlowshapError, match=message):
        fs.sage(bumpy, data, labels, data, approach="marginal", **settings)


@pytest.mark.parametrize("approach", ["marginal", "gaussian", "ctree"])
def test_a_constant_column_gets_exactly_nothing(approach):
    data = np.c_[correlated(200, 3), np.full(200, 7.0)]
    table = by_feature(fs.sage(bumpy, data[:30], data[:30, 0], data, approach=approach, budget=200))
    assert table.importance.iloc[3] == table.error_std.iloc[3] == 0
    assert table.importance[:3].all() and table.error_std[:3].all()


def saved(loss, labels, chances):
    return loss(labels, np.tile(chances.mean(axis=0), (len(labels), 1))) - loss(labels, chances)


@pytest.mark.parametrize("n_labels", [2, 3])
def test_each_of_several_labels_has_a_log_loss_of_its_own(n_labels):
    data = correlated(60, 3)
    labels = 1 * (data[:, :n_labels] > 0.3)
    model = OneVsRestClassifier(LogisticRegression()).fit(data, labels)
    chances = model.predict_proba(data)
    truth = sum(saved(log_loss, y, p[:, None]) for y, p in zip(labels.T, chances.T, strict=True))
    for given in (model, lambda rows: model.predict_proba(rows)):
        table = fs.sage(given, data, labels, data, approach="marginal")
        assert table.importance.sum() == pytest.approx(truth)


def test_a_model_that_rules_out_a_true_label_gets_the_brier_score():
    data = correlated(160, 2)
    labels = data[:, 0] + np.random.default_rng(0).normal(0, 0.3, 160) > 0
    model = KNeighborsClassifier(2).fit(data[:80], labels[:80])
    arguments = (model, data[80:], labels[80:], data[80:])
    table = fs.sage(*arguments, approach="marginal")
    truth = saved(mean_squared_error, 1.0 * labels[80:], model.predict_proba(data[80:])[:, 1:])
    assert table.attrs["loss"] == "squared"
    assert table.importance.sum() == pytest.approx(truth) and truth > 0
    with pytest.raises(fs.FlowshapError, match="infinite"):
        fs.sage(*arguments, approach="marginal", loss="log")


def test_a_margin_is_not_compared_with_counts():
    data, counts = correlated(20, 2), np.arange(20)
    with pytest.raises(fs.FlowshapError, match="margin"):
        fs.sage(PoissonRegressor().fit(data, counts), data, counts, data, output="raw")


def test_the_background_is_predicted_once():
    background, rows, sizes = correlated(1_234, 3), correlated(30, 3, seed=1), []

    def model(batch):
        sizes.append(len(batch))
        return bumpy(batch)

    fs.sage(model, rows, bumpy(rows), background, approach="marginal")
    assert sizes.count(len(background)) == 1

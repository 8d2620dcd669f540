"""The mixture's kernel against its formulas, and its fit against known distributions."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from scipy.stats import multivariate_normal, qmc
from sklearn.ensemble import HistGradientBoostingRegressor

import flowshap as fs
from benchmarks.calibration_values import FittedOnce
from benchmarks.rule_worlds import RULE_WORLDS
from benchmarks.worlds import WIDE_WORLDS, WORLDS
from tests.approaches.fitting import Fitted
from tests.values.twins import correlated


def untidy(n_rows=1500, seed=0):
    """A curve, a label, a point mass, whole counts and gaps, which all follow `age`."""
    rng = np.random.default_rng(seed)
    age, *noise = rng.normal(size=(6, n_rows))
    return pd.DataFrame(
        {
            "age": age,
            "curve": age**2 + 0.3 * noise[0],
            "gain": np.where(age + 0.3 * noise[1] > 0.5, np.exp(age + noise[2]), 0),
            "pulse": np.where(
                age + 0.3 * noise[3] < -0.8, np.nan, np.round(70 + 5 * age + noise[2] / 2)
            ),
            "town": np.array(["old", "mid", "new"])[np.digitize(age + 0.4 * noise[4], [-0.5, 0.5])],
        }
    )


def model(rows):
    return np.tanh(rows.age) + (rows.gain > 1) + rows.pulse.fillna(60) / 10 + (rows.town == "new")


@cache
def fitted():
    return Fitted(fs.Mixture(), untidy(), model)


def batch(dependence, known, rows, n_draws=1 << 13):
    uniforms = qmc.Sobol(dependence.n_uniforms, seed=0).random(n_draws)
    return dependence.draw_batch(known[None], np.array([n_draws]), rows, uniforms[None], True)


def by_formula(mixture, row, known):
    """Each component's weight, and its mean and variance for every score, given some cells."""
    (scores,), (states,) = mixture.coding.encode(row[None])
    parts = mixture.components
    given = known[mixture.coding.scored] & ~np.isnan(scores)
    weights = parts.shares * parts.chances[states[known & (states >= 0)]].prod(axis=0)
    means, variances = [], []
    for c, (mean, covariance) in enumerate(zip(parts.means.T, parts.covariances.T, strict=True)):
        inner = covariance[given][:, given]
        if given.any():
            weights[c] *= multivariate_normal(mean[given], inner).pdf(scores[given])
        gain = covariance[:, given] @ np.linalg.inv(inner)
        means.append(mean + gain @ (scores - mean)[given])
        variances.append(np.diag(covariance - gain @ covariance[given]))
    totals = np.bincount(parts.member, weights)
    return weights / totals[parts.member] / len(totals), np.array(means), np.array(variances)


@pytest.mark.parametrize("names", [[], ["curve"], ["gain", "pulse"], ["town", "curve", "pulse"]])
def test_the_kernel_draws_from_the_conditional_and_centres_its_control(names):
    mixture, frame = fitted().conditionals.batch_sampler, untidy(200, seed=1)
    rows = fitted().encode(pd.concat([frame[frame.pulse.isna()][:1], frame[frame.gain > 0][:1]]))
    known = np.isin(fitted().schema.names, names)
    cells, controls, ratios = batch(mixture, known, rows)
    first = mixture.coding.columns.first_state
    for row, drawn, control, ratio in zip(
        rows, cells.transpose(1, 2, 0), controls, ratios, strict=True
    ):
        np.testing.assert_array_equal(drawn[:, known], np.tile(row[known], (len(drawn), 1)))
        weights, means, variances = by_formula(mixture, row, known)
        scores, states = mixture.coding.encode(drawn)
        assert np.mean(ratio * scores[:, 0]) == pytest.approx(weights @ means[:, 0], abs=0.01)
        squares = weights @ (means**2 + variances)[:, 0]
        assert np.mean(ratio * scores[:, 0] ** 2) == pytest.approx(squares, abs=0.03)
        for column in set(mixture.coding.states) - set(np.flatnonzero(known)):
            own = slice(first[column], first[column + 1])
            shares = np.bincount(states[:, column], ratio, minlength=first[-1])[own] / len(drawn)
            np.testing.assert_allclose(shares, mixture.components.chances[own] @ weights, atol=0.01)
        assert abs(np.mean(ratio * control)) < 0.02 * control.std()


@pytest.mark.parametrize("approach", [fs.Mixture(components=3), fs.Copula()])
def test_a_batch_draws_what_each_coalition_and_row_would_alone(approach):
    own = Fitted(approach, untidy(300).drop(columns="town"))
    dependence, rng = own.conditionals.batch_sampler, np.random.default_rng(0)
    rows, known = own.training.background.rows[::25], rng.random((9, 4)) < 0.5
    known[known.all(axis=1), 0] = False
    stops = np.cumsum(rng.integers(1, 20, len(known)))
    uniforms = rng.random((len(rows), stops[-1], dependence.n_uniforms))
    cells = dependence.draw_batch(known, stops, rows, uniforms, False).cells
    for mask, start, stop in zip(known, np.r_[0, stops], stops, strict=False):
        for i in range(len(rows)):
            alone = own.conditionals.given(mask).draw(rows[[i]], uniforms[[i], start:stop])
            np.testing.assert_allclose(alone[0].T, cells[~mask, i, start:stop], 1e-5, 1e-5)


@pytest.mark.parametrize("components", [1, 3])
def test_more_scores_than_a_vector_holds_get_their_conditional_means_and_spreads(components):
    own = Fitted(
        fs.Mixture(components, 11), pd.DataFrame(correlated(1500, 70)), lambda x: x.sum(axis=1)
    )
    mixture, rows = own.conditionals.batch_sampler, own.training.background.rows[700:701]
    known = np.arange(70) % 2 == 0
    cells, controls, ratios = batch(mixture, known, rows, 1 << 12)
    weights, means, variances = by_formula(mixture, rows[0], known)
    scores = mixture.coding.encode(cells[:, 0].T)[0][:, ~known]
    for power, moments in ((1, means), (2, means**2 + variances)):
        drawn = np.average(scores**power, 0, ratios[0])
        np.testing.assert_allclose(drawn, (weights @ moments)[~known], 0.02, 0.03)
    assert abs(np.mean(ratios * controls)) < 0.03 * controls.std()


def test_labels_point_masses_gaps_and_curves_follow_what_is_known():
    rows = untidy(2).assign(age=[-1.5, 1.5])
    drawn = fitted().draws(["age"], rows)
    for name, cells in drawn.items():
        assert np.isin(np.nan_to_num(cells), np.nan_to_num(fitted().column(name))).all()
    np.testing.assert_allclose(drawn["curve"].mean(axis=1), 2.25, atol=0.25)
    np.testing.assert_allclose((drawn["gain"] == 0).mean(axis=1), [1, 0], atol=0.05)
    np.testing.assert_allclose(np.isnan(drawn["pulse"]).mean(axis=1), [1, 0], atol=0.05)
    np.testing.assert_allclose((drawn["town"] == 1).mean(axis=1), [0, 1], atol=0.05)
    # Being missing says something too.
    unmeasured = fitted().draws(["pulse"], rows.assign(pulse=np.nan))["age"]
    truth = untidy(20_000).query("pulse != pulse").age.mean()
    assert unmeasured.mean() == pytest.approx(truth, abs=0.1)


def test_gaps_and_coarse_values_do_not_weaken_a_correlation():
    rng = np.random.default_rng(0)
    a, b = rng.multivariate_normal([0, 0], [[1, 0.9], [0.9, 1]], 3000).T
    frame = pd.DataFrame({"a": np.where(rng.random(3000) < 0.4, np.nan, a), "b": np.round(b)})
    covariance = Fitted(fs.Mixture(1), frame).conditionals.batch_sampler.components.covariances
    np.testing.assert_allclose(covariance[..., 0], [[1, 0.9], [0.9, 1]], atol=0.05)


@pytest.mark.parametrize(
    ("world", "most"),
    [(WORLDS["curved"], 0.1), (WORLDS["mixed"], 0.07), (WIDE_WORLDS["untidy, 12"], 0.04)],
)
def test_the_default_is_near_the_true_values(world, most):
    """Marginal values miss these by 0.58, 0.39 and 0.2."""
    background, rows = world.sample(2000, seed=10), world.sample(4, seed=11)
    result = fs.explain(world.model, rows, background)
    truth = world.true_values(rows, result.base_values[0])
    assert np.sqrt(np.mean((result.values - truth) ** 2)) < most


@pytest.mark.parametrize("seed", range(4))
def test_a_small_background_links_a_label_to_many_numbers(seed):
    """The covariances of more components cost more likelihood than the label gains by them."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.normal(size=(300, 12))).add_prefix("x")
    frame["smoker"] = np.where(frame.x0 + 0.5 * rng.normal(size=300) > 0, "yes", "no")
    rows = frame[:2].assign(x0=[-1.5, 1.5])
    low, high = Fitted(fs.Mixture(), frame).draws(["x0"], rows, 512)["smoker"].mean(axis=1)
    assert abs(high - low) > 0.5


def test_bands_of_normal_numbers_ask_for_no_more_components():
    world = RULE_WORLDS["bands"]
    for seed in range(3):
        background = world.sample(2000, seed)
        assert fs.explain(world.model, background[:1], background).info["components"] == 1


def test_the_control_takes_out_the_noise_of_an_additive_model():
    data = correlated(2000, 6)

    def error(approach):
        options = {"approach": approach, "tol": 0, "budget": 1000}
        result = fs.explain(lambda rows: np.sin(2 * rows).sum(axis=1), data[:10], data, **options)
        return result.error_std.mean()

    uncontrolled = fs.Causal([[*range(6)]], approach="copula")  # the same conditionals
    assert error("copula") < error(uncontrolled) / 4


def test_the_control_follows_an_effect_that_differs_between_clusters():
    rng = np.random.default_rng(0)
    side = rng.choice([-1.0, 1.0], 3000)
    b, c, d = rng.normal(size=(3, 3000))
    data = pd.DataFrame({"a": side, "b": side + 0.7 * b > 0, "c": c, "d": side + 0.7 * d > 0})

    def crossed(rows):
        return rows.c * (2 + rows.a)

    own = Fitted(fs.Mixture(2), data, crossed)
    known, rows = np.zeros(4, dtype=bool), own.encode(data[:1])
    cells, controls, _ = batch(own.conditionals.batch_sampler, known, rows)
    predictions = own.training.predict(cells[:, 0].T)[:, 0]
    assert np.var(predictions - controls[0]) < 0.1  # any one additive fit leaves 1


def test_a_row_gets_the_same_values_alone_and_in_threads_as_in_a_batch():
    data = (
        pd.DataFrame(correlated(600, 12))
        .assign(curve=lambda rows: rows[0] ** 2)
        .rename(columns=str)
    )
    trees = HistGradientBoostingRegressor(max_iter=10).fit(data, np.tanh(data).sum(axis=1))
    approach, options = FittedOnce(fs.Mixture(4)), {"budget": 3000, "tol": 0}
    explainer = fs.Explainer(trees, data, approach=approach, n_jobs=2, **options)
    assert explainer._solver.compiled
    explainer._solver.chunk_rows = 20
    batch = fs.explain(trees, data[:40], data, approach=approach, n_jobs=1, **options).values
    np.testing.assert_allclose(explainer(data[:40]).values, batch, atol=1e-12)
    np.testing.assert_allclose(explainer(data[7:8]).values, batch[7:8], atol=1e-12)


def test_a_wide_table_gets_one_component_that_links_two_valued_columns():
    data = correlated(400, 140)
    data[:, 0] = data[:, 1] > 0
    own = Fitted(fs.Mixture(), pd.DataFrame(data))
    assert own.conditionals.info["components"] == 1
    rows = pd.DataFrame(data[[data[:, 1].argmin(), data[:, 1].argmax()]])
    low, high = own.draws([1], rows, 300)[0].mean(axis=1)
    assert low < 0.2 and high > 0.8


@pytest.mark.parametrize("settings", [{"components": 0}, {"members": 1.5}, {"components": "8"}])
def test_bad_settings_are_refused(settings):
    with pytest.raises(fs.FlowshapError, match="whole number"):
        fs.Mixture(**settings)


@pytest.mark.parametrize("drop_first", [False, True])
def test_one_hot_columns_stay_one_hot_and_give_what_their_label_would(drop_first):
    frame = untidy()[["age", "town"]].assign(shift=np.resize([*"aabcd"], 1500))
    dummies = pd.get_dummies(frame, drop_first=drop_first)
    groups = {name: [c for c in dummies if c.startswith(name)] for name in ("town", "shift")}

    def strict(rows):
        for names in groups.values():
            assert rows[names].sum(axis=1).between(not drop_first, 1).all()
        return rows.age * rows.town_new + rows.shift_c

    def of_labels(rows):
        return rows.age * (rows.town == "new") + (rows["shift"] == "c")

    assert fs.explain(strict, dummies[:4], dummies).converged.all()
    grouped = fs.explain(strict, dummies[:4], dummies, groups=groups, tol=0.01)
    plain = fs.explain(of_labels, frame[:4], frame, tol=0.01)
    np.testing.assert_allclose(grouped.values, plain.values, atol=0.04)


def test_a_block_alone_gets_the_values_of_its_table():
    dummies = pd.get_dummies(pd.Series(np.resize([*"aaabbcd"], 700)))

    def explain(**options):
        return fs.explain(lambda rows: 3.0 * rows.b + rows.d, dummies[2:7], dummies, **options)

    np.testing.assert_allclose(explain().values, explain(approach="categorical").values, atol=0.01)


@pytest.mark.parametrize("one_hot", [False, True])
@pytest.mark.parametrize("components", [1, 8])
def test_intervals_hold_a_rare_label_that_matters_only_beside_the_rows_own(components, one_hot):
    data = pd.DataFrame(correlated(4000, 2), columns=["age", "pulse"])
    data["blood"] = np.where(data.index < 4, "rare", np.resize([*"abc"], 4000))
    data["drug"] = np.where(data.index % 100 == 50, "new", np.resize([*"xy"], 4000))
    data = pd.get_dummies(data, columns=["blood"]) if one_hot else data
    groups = {"blood": list(data.filter(like="blood"))}

    def risk(rows):
        rare = rows.blood_rare if one_hot else rows.blood == "rare"
        return rows.age + rows.pulse + 300 * (rare & (rows.drug == "new"))

    approach = FittedOnce(fs.Mixture(components))

    def explain(**options):
        return fs.explain(risk, data[50:51], data, approach=approach, groups=groups, **options)

    truth = explain(tol=0, budget=200_000)[:, "drug"].values
    ends = np.array([explain(seed=seed)[:, "drug"].interval() for seed in range(1, 11)])
    assert np.mean((ends[:, 0] <= truth) & (truth <= ends[:, 1])) >= 0.8


@pytest.mark.parametrize("drop_first", [False, True])
def test_a_block_whose_label_has_gaps_stays_whole(drop_first):
    labels = pd.Series(np.resize([*"aaabbcd", None], 800))
    dummies = pd.get_dummies(labels, drop_first=drop_first, dtype=float).mask(labels.isna())

    def strict(rows):
        assert (rows.isna().all(axis=1) == rows.isna().any(axis=1)).all()
        assert (rows.sum(axis=1) <= 1).all()
        return (3 * rows.b + rows.d).fillna(-2)

    mixture = fs.explain(strict, dummies[2:8], dummies, tol=0.01)
    table = fs.explain(strict, dummies[2:8], dummies, approach="categorical")
    np.testing.assert_allclose(mixture.values, table.values, atol=0.03)

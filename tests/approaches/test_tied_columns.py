"""The mixture on tables in which some columns follow from others."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm, qmc

import flowshap as fs
from benchmarks.rule_worlds import RULE_WORLDS
from benchmarks.worlds import WIDE_WORLDS
from tests.approaches.fitting import Fitted
from tests.approaches.test_mixture import batch, by_formula

CUTS = [30, 45, 60]


def loans(n_rows=1200, seed=0):
    rng = np.random.default_rng(seed)
    factor, *noise = rng.normal(size=(8, n_rows))
    age = np.round(45 + 8 * factor + 8 * noise[0]).astype(int)
    kind = np.digitize(factor + noise[1], [-0.7, 0.8])
    cards = np.round(np.exp(5 + noise[2] / 2)).astype(int)
    debt = np.round(np.exp(6 + factor / 3 + noise[3] / 2)).astype(int)
    income = np.exp(7 + factor / 3 + noise[4] / 3)
    return pd.DataFrame(
        {
            "age": age,
            "band": np.take([*"dbca"], np.digitize(age, CUTS)),
            "kind": np.take(["car", "none", "home"], kind),
            "rate": np.take([9, np.nan, 3], kind) + noise[5] / 3,
            "fee": (kind == 2) * np.exp(noise[6]),
            "cards": cards,
            "debt": debt,
            "owed": cards + debt,
            "income": income,
            "burden": (cards + debt) / income,
        }
    )


def strict(rows):
    """Refuses any row that breaks a rule."""
    assert (rows.band == np.take([*"dbca"], np.digitize(rows.age, CUTS))).all()
    assert (rows.rate.isna() == (rows.kind == "none")).all()
    assert ((rows.rate > 6) == (rows.kind == "car")).all()
    assert ((rows.fee > 0) == (rows.kind == "home")).all()
    assert rows.owed.dtype == int and (rows[["cards", "debt"]] >= 0).all(axis=None)
    assert np.mean(rows.cards + rows.debt == rows.owed) > 0.99
    return rows.age / 10 + rows.rate.fillna(0) + rows.burden * (rows.band == "b") + rows.fee


def tied(frame, **options):
    """The names in each block, and in each identity."""
    own = Fitted(fs.Mixture(2), frame, **options)
    coding, names = own.conditionals.batch_sampler.coding, own.schema.names
    blocks = {frozenset(names[m.column] for m in block.members) for block in coding.blocks}
    members = coding.identities.members if coding.identities else []
    return blocks, {frozenset(names[i] for i in own[own >= 0]) for own in members}


def sets(*texts):
    return {frozenset(text.split()) for text in texts}


def test_a_label_that_cuts_a_number_shares_its_credit_equally():
    rng = np.random.default_rng(0)
    job = np.resize([0, 1, 2], 600)
    pay = np.take([1, 2, 6], job) + rng.normal(0, 0.1, 600)
    data = pd.DataFrame({"job": np.take(["clerk", "cook", "nurse"], job), "pay": pay})
    row = pd.DataFrame({"job": ["nurse"], "pay": [6.0]})
    np.testing.assert_allclose(fs.explain(lambda x: x.pay, row, data).values, 1.5, atol=0.015)


@pytest.mark.parametrize("components", [1, 4])
def test_the_model_meets_no_row_that_breaks_a_rule(components):
    result = fs.explain(strict, loans(4, 1), loans(), approach=fs.Mixture(components), tol=0.1)
    assert result.converged.all()


def test_rules_are_found_in_spite_of_exceptions_gaps_and_weights():
    frame, rng = loans(), np.random.default_rng(1)
    expected = sets("age band", "kind rate fee"), sets("cards debt owed", "owed income burden")
    assert tied(frame) == expected
    frame.loc[rng.choice(1200, 10), "band"] = "a"
    frame.loc[rng.choice(1200, 10), "owed"] += 300
    frame = frame.assign(burden=frame.burden.round(3))
    for name in ("band", "age", "income"):
        frame[name] = frame[name].mask(rng.random(1200) < 0.1)
    assert tied(frame, weights=rng.exponential(size=1200)) == expected


@pytest.mark.parametrize("n_rows", [40, 2000])
def test_mere_dependence_is_no_rule(n_rows):
    assert tied(WIDE_WORLDS["untidy, 30"].sample(n_rows, seed=0)) == (set(), set())


def test_one_hot_bands_and_a_coarser_label_join_their_source():
    frame = loans()[["age", "band", "income"]].assign(working=lambda x: x.band.isin([*"bc"]))
    blocks, _ = tied(pd.get_dummies(frame))
    assert blocks == sets("age working band_a band_b band_c band_d")


def test_a_row_that_breaks_the_rules_is_explained_as_it_is_alone_and_in_a_batch():
    def model(rows):
        return rows.age.fillna(0) / 10 + (rows.band == "a") + rows.owed / 500 + rows.fee

    frame = loans().astype({"age": float})
    rows = frame.iloc[[0] * 5].reset_index(drop=True)
    rows.loc[1, "age"], rows.loc[2, "age"], rows.loc[3, "owed"] = 99, np.nan, 1
    explainer = fs.Explainer(model, frame, approach=fs.Mixture(4), tol=0, budget=3000)
    together = explainer(rows).values
    np.testing.assert_allclose(together.sum(axis=1), model(rows) - model(frame).mean())
    for i, own in enumerate(together):
        np.testing.assert_allclose(explainer(rows[i : i + 1]).values[0], own, atol=1e-10)


@cache
def banded(components):
    frame = loans()[["age", "band", "income", "debt"]]
    return Fitted(fs.Mixture(components, 1), frame, lambda x: x.age / 9 + (x.band == "b")), frame


@pytest.mark.parametrize("components", [1, 3])
@pytest.mark.parametrize("names", [["income"], ["band"], ["band", "income"]])
def test_a_lead_is_drawn_from_its_normal_rescaled_in_each_range(components, names):
    own, frame = banded(components)
    mixture, row = own.conditionals.batch_sampler, own.encode(frame[frame.band == "c"][:1])
    coding, parts, known = mixture.coding, mixture.components, np.isin(own.schema.names, names)
    weights, means, variances = by_formula(mixture, row[0], np.append(known, False))
    grid = np.linspace(-5, 5, 4001)
    ages = coding.cells(grid[None], np.array([0]))[0]
    states = np.digitize(ages, CUTS)
    spreads = np.sqrt(parts.covariances[0, 0])
    usual = norm.pdf(grid[:, None], parts.means[0], spreads) * (grid[1] - grid[0])
    masses = np.array([usual[states == state].sum(axis=0) for state in range(4)])
    density = norm.pdf(grid[:, None], means[:, 0], variances[:, 0] ** 0.5) * weights
    density = (density * (parts.chances / masses)[states]).sum(axis=1)
    density *= (states == 2) | ("band" not in names)

    cells, controls, ratios = batch(mixture, known, row)
    for power in (1, 2):
        drawn = np.mean(ratios * cells[0] ** power)
        assert drawn == pytest.approx(np.average(ages**power, weights=density), rel=0.004)
    assert abs(np.mean(ratios * controls)) <= 0.02 * controls.std() + 1e-6


@pytest.mark.parametrize("components", [1, 4])
def test_the_control_has_a_mean_of_zero_in_every_coalition(components):
    own = Fitted(fs.Mixture(components), loans(), strict)
    mixture, rows = own.conditionals.batch_sampler, own.encode(loans(3, 2))
    known, n = np.random.default_rng(0).random((12, 10)) < 0.3, 1 << 12
    uniforms = np.tile(qmc.Sobol(mixture.n_uniforms, seed=0).random(n), (1, 12, 1))
    _, controls, ratios = mixture.draw_batch(known, n * np.arange(1, 13), rows, uniforms, True)
    weighted = (controls * ratios).reshape(3, 12, n)
    assert (abs(weighted.mean(axis=2)) <= 3 * weighted.std(axis=2) / n**0.5 + 1e-5).all()


@pytest.mark.parametrize(("name", "most"), [("bands", 0.04), ("products", 0.06), ("ratio", 0.03)])
def test_the_default_is_near_the_true_values(name, most):
    """ctree misses these by 0.08, 0.055 and 0.12."""
    world = RULE_WORLDS[name]
    background, rows = world.sample(2000, seed=10), world.sample(4, seed=11)
    result = fs.explain(world.model, rows, background)
    truth = world.true_values(rows, result.base_values[0])
    assert np.sqrt(np.mean((result.values - truth) ** 2)) < most


def stays(n_rows=1500):
    rng = np.random.default_rng(0)
    admitted, days = rng.integers(4000, size=n_rows), rng.poisson(6, n_rows)
    return pd.DataFrame(
        {"admitted": admitted, "left": admitted + days, "dose": rng.normal(size=n_rows)}
    )


def test_two_dates_that_nearly_agree_keep_the_days_between_them():
    def long(rows):
        return 1.0 * (rows.left - rows.admitted > 7)

    frame = stays()
    rows, usual = frame[:20], long(frame).mean()
    result = fs.explain(lambda x: long(x) * x.dose, rows, frame)
    # One date alone says nothing of the stay, so the dose meets the row's own in a third of orders.
    dose = rows.dose * (2 * usual + long(rows)) / 3
    dates = (long(rows) * rows.dose - dose) / 2
    assert np.abs(result.values - np.c_[dates, dates, dose]).mean() < 0.02


def test_draws_of_a_date_have_each_row_s_own_residuals():
    frame = stays()
    days = Fitted(fs.Mixture(2), frame).draws(["admitted"], frame[:2])["left"]
    days = days - frame.admitted.to_numpy()[:2, None]
    np.testing.assert_allclose([days.mean(axis=1), days.var(axis=1)], 6, rtol=0.15)
    assert abs(np.corrcoef(days)[0, 1]) < 0.1


def test_a_small_part_that_comes_after_its_total_is_still_a_part():
    frame = stays().assign(days=lambda x: x.left - x.admitted)
    assert tied(frame) == (set(), sets("admitted left days"))

"""The control variate of a precise flow against one row."""

import numpy as np
import pandas as pd
import pytest

import flowshap as fs
from flowshap.flow.stand_in import StandIn
from tests.flow.worlds import assert_conserved, assert_within_error, world_on

EFFECTS = ["pressure", "weight", "sugar", "iron"]
PARENTS = {"age": [], "sex": [], "income": ["age", "sex"]}
PARENTS |= {effect: ["age", "sex", "income"] for effect in EFFECTS}
PRECISE = {"method": "sampled", "tol": 0, "budget": 12_000}


@pytest.fixture
def world():
    return world_on(PARENTS, np.random.default_rng(0))


@pytest.fixture
def fits(monkeypatch):
    """The rows that stand-ins were fitted for."""
    calls, fit = [], StandIn.fit
    monkeypatch.setattr(StandIn, "fit", lambda self, rows: calls.append(rows) or fit(self, rows))
    return calls


def by_age(X):
    """Each effect changes with age, and with nothing else."""
    return sum(np.sin(2 * X[effect] + X["age"]) for effect in EFFECTS) + X["sex"] * X["age"]


def rmse(flow, exact):
    return np.sqrt(np.mean((flow.values - exact.values) ** 2))


def test_effects_that_change_with_a_source_take_far_fewer_model_rows(world, monkeypatch):
    shared = {"rows": slice(1, 21), "model": by_age}
    exact, helped = world.flow(method="exact", **shared), world.flow(**PRECISE, **shared)
    monkeypatch.setattr("flowshap.flow.stand_in._MOST_EVENTS", 0)
    alone = world.flow(**PRECISE, **shared)
    assert_conserved(helped)
    assert_within_error(helped, exact)
    assert rmse(helped, exact) < rmse(alone, exact) / 100
    assert helped.model_rows.max() <= PRECISE["budget"]


@pytest.mark.parametrize("captured", [0, 1])
def test_it_adds_no_bias_and_the_intervals_hold(world, fits, captured):
    shared = {"rows": slice(1, 5), "model": lambda X: world.model(X) + captured * by_age(X)}
    exact = world.flow(method="exact", **shared).values
    flows = [world.flow(**PRECISE | {"budget": 4_000}, seed=seed, **shared) for seed in range(40)]
    assert fits
    misses = np.array([flow.values - exact for flow in flows])
    errors = np.array([flow.error_std for flow in flows])
    assert (np.abs(misses.mean(axis=0)) <= 4.5 * misses.std(axis=0) / np.sqrt(40) + 1e-9).all()
    assert 0.93 < np.mean((np.abs(misses) <= 1.96 * errors)[:, misses.std(axis=0) > 1e-9]) < 0.98


def test_a_row_is_the_same_alone_and_an_unread_feature_gets_nothing(world):
    shared = {"model": by_age, "method": "sampled", "tol": 0.002}
    together, alone = (world.flow(rows=slice(start, 9), **shared) for start in (1, 8))
    np.testing.assert_allclose(alone.values[0], together.values[-1], atol=1e-12)
    assert alone.model_rows[0] == together.model_rows[-1]
    assert not together.values[:, together.edges.index(("income", "model"))].any()


def test_the_default_tol_and_a_larger_background_do_without_it(world, fits):
    world.flow(method="sampled")
    world.flow(background=slice(3, 5), **PRECISE)
    assert not fits
    world.flow(**PRECISE)
    assert fits


def test_labels_gaps_groups_and_classes(fits):
    rng = np.random.default_rng(1)
    age, job = rng.normal(size=400), rng.integers(3, size=400)
    data = pd.DataFrame({"age": age, "pay": age + rng.normal(size=400)})
    data["debt"] = (data["pay"] + rng.normal(size=400)).mask(rng.random(400) < 0.3)
    data["home"] = np.where(age + rng.normal(size=400) > 0, "own", "rent")
    data[["clerk", "nurse", "driver"]] = np.eye(3)[job]
    jobs = ["clerk", "nurse", "driver"]
    causes = {"pay": ["age", *jobs], "debt": ["pay"], "home": ["age"]}
    graph = fs.CausalGraph(causes, {"job": jobs}).fit(data, refits=0)

    def model(X):
        assert (X[jobs].sum(axis=1) == 1).all()
        score = X["age"] * X["pay"] + X["debt"].fillna(-1) * (X["home"] == "own") + X["nurse"]
        odds = np.exp(np.c_[score, -score, X["pay"]])
        return odds / odds.sum(axis=1, keepdims=True)

    shared = model, data[1:9], data[:1], graph
    flow = fs.explain_flow(*shared, **PRECISE)
    exact = fs.explain_flow(*shared, method="exact", tol=0, budget=400_000)
    assert fits and flow.model_rows.max() <= PRECISE["budget"]
    np.testing.assert_allclose(flow.values.sum(axis=-1), 0, atol=1e-9)
    spread = np.hypot(flow.error_std, exact.error_std)
    assert (np.abs(flow.values - exact.values) <= 5 * spread + 1e-9).all()

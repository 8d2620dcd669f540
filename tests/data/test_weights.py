"""Weights are shares, and a Series belongs to the rows that its index names."""

import numpy as np
import pandas as pd
import pytest

import flowshap as fs

RNG = np.random.default_rng(0)
DATA = pd.DataFrame(RNG.normal(size=(90, 2)), columns=["a", "b"], index=np.arange(90) * 2)
DATA["b"] += DATA.a**2
DATA["c"] = np.digitize(DATA.a + RNG.normal(size=90), [-1, 0, 1])
WEIGHTS = pd.Series(RNG.integers(1, 4, 90), DATA.index)


def model(rows):
    return rows.a * rows.b + rows.c


def features(approach, data=DATA):
    return lambda w: fs.explain(model, data[:2], data, approach=approach, weights=w, tol=0.1).values


def fitted_flow(weights):
    graph = fs.CausalGraph([("a", "b")]).fit(DATA, weights=weights)
    return fs.explain_flow(model, DATA[:2], DATA[5:6], graph).values


USES = {
    **{name: features(name) for name in ("auto", "marginal", "copula", "empirical", "ctree")},
    "table": features("categorical", DATA > 0.5),
    "flow": lambda w: fs.explain_flow(model, DATA[:2], DATA, [("a", "b")], weights=w).values,
    "fit": fitted_flow,
}


@pytest.mark.parametrize("use", USES)
def test_neither_the_unit_of_weights_nor_the_order_of_their_index_matters(use):
    expected = USES[use](WEIGHTS.to_numpy())
    for factor in (1 / WEIGHTS.sum(), 1e307):
        shuffled = WEIGHTS.sample(frac=1, random_state=0)
        np.testing.assert_allclose(USES[use](shuffled * factor), expected, rtol=1e-6, atol=1e-9)


def test_labels_are_matched_by_index():
    def importance(y):
        return fs.sage(model, DATA, y, DATA[:5], approach="marginal")

    pd.testing.assert_frame_equal(importance(model(DATA)[::-1]), importance(model(DATA).to_numpy()))
    with pytest.raises(fs.FlowshapError, match="`y` is matched with X by index"):
        importance(model(DATA).reset_index(drop=True))


@pytest.mark.parametrize("use", ["marginal", "fit"])
@pytest.mark.parametrize(
    ("weights", "fault"),
    [
        (WEIGHTS.reset_index(drop=True), "`weights` lacks 90, 92, 94"),
        (pd.concat([WEIGHTS, pd.Series([1], [7])]), "lacks 7"),
        (WEIGHTS.set_axis(DATA.index // 4), "labels repeat"),
    ],
)
def test_an_index_that_differs_is_refused(use, weights, fault):
    with pytest.raises(fs.FlowshapError, match=f"{fault}.*to_numpy"):
        USES[use](weights)


@pytest.mark.parametrize("background", [DATA.to_numpy(), DATA.set_axis([0] * 90)])
def test_weights_go_by_position_with_no_index_or_an_equal_one(background):
    weights = WEIGHTS.set_axis([0] * 90)
    result = fs.explain(model, DATA[:1], background, approach="marginal", weights=weights)
    np.testing.assert_allclose(result.base, np.average(model(DATA), weights=WEIGHTS))

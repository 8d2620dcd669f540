import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression

import flowshap as fs
from tests.values.twins import assert_close, exactly_correlated, over_orderings

PAIR = exactly_correlated([[1, 0.8], [0.8, 1]], 3000)
ROW = np.array([1.0, 2.0])


def second(rows):
    return rows[:, 1]


@pytest.mark.parametrize(
    ("components", "confounding", "order", "first_share"),
    [
        ([[0], [1]], False, None, 0.4),  # a chain: half of the indirect effect
        ([[0], [1]], False, fs.Asymmetric([[0], [1]]), 0.8),
        ([[1], [0]], False, None, 0),  # a fork: the first is only a side effect
        ([[0, 1]], True, None, 0),
        ([[0, 1]], False, None, 0.4),
    ],
)
def test_closed_forms_for_a_pair(components, confounding, order, first_share):
    truth = np.array([first_share, 2 - first_share])
    gaussian = fs.Causal(components, confounding, "gaussian")
    assert_close(fs.explain(second, ROW, PAIR, approach=gaussian, order=order), truth)
    linear = LinearRegression().fit(PAIR, PAIR[:, 1])
    assert_close(fs.explain(linear, ROW, PAIR, approach=gaussian, order=order), truth)
    for inner in ("mixture", "copula", "empirical", "ctree"):
        approach = fs.Causal(components, confounding, inner)
        result = fs.explain(second, ROW, PAIR, approach=approach, order=order)
        np.testing.assert_allclose(result.values[0], truth, atol=0.12)


def test_an_intervention_runs_down_a_chain_of_three():
    data = exactly_correlated([[1, 0.8, 0.4], [0.8, 1, 0.5], [0.4, 0.5, 1]])
    row = np.array([1.0, -1.0, 2.0])

    def game(known):
        a = row[0] if 0 in known else 0
        b = row[1] if 1 in known else 0.8 * a
        return a + b + (row[2] if 2 in known else 0.5 * b)

    result = fs.explain(
        lambda r: r.sum(axis=1), row, data, approach=fs.Causal([0, 1, 2], approach="gaussian")
    )
    assert_close(result, over_orderings(game, range(3)))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([[0]],), "leave out 1"),
        (([[0], [1, 7]],), "7 is not a feature"),
        (([[0], [0, 1]],), "Duplicate"),
        (([[0], [1]], [True]), "each of the 2 components"),
        (([[0], [1]], False, "regression"), "draws features"),
        (("ab",), "as a list"),
    ],
)
def test_refusals(arguments, message):
    with pytest.raises(fs.FlowshapError, match=message):
        fs.explain(second, ROW, PAIR, approach=fs.Causal(*arguments))


def test_the_default_takes_labels_and_passes_a_cause_on():
    """With a model that reads only the effect, setting its cause is the same as observing it."""
    job = np.tile(["baker", "clerk", "nurse"], 200)
    data = pd.DataFrame({"job": job, "pay": np.tile([1.0, 2.0, 6.0], 200)})
    data["pay"] += np.random.default_rng(0).normal(0, 0.1, len(data))
    row = pd.DataFrame({"job": ["nurse"], "pay": [6.0]})
    result = fs.explain(lambda rows: rows["pay"], row, data, approach=fs.Causal(["job", "pay"]))
    observed = fs.explain(lambda rows: rows["pay"], row, data, approach="mixture")
    error = np.hypot(result.error_std, observed.error_std)
    assert (np.abs(result.values - observed.values) <= 4 * error).all() and error.max() < 0.05

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import flowshap as fs
from tests.values.twins import over_orderings


def model(frame):
    return (frame.a == "x") * (1 + 2.0 * frame.b.isna()) + frame.c * (frame.b == "y")


@given(seed=st.integers(0, 1000), epsilon=st.sampled_from([0.001, 2.0]))
def test_values_equal_those_from_the_table_of_counts(seed, epsilon):
    random = np.random.default_rng(seed)
    labels = np.array(["x", "y", "z", None], dtype=object)
    frame = pd.DataFrame({"a": labels[np.arange(34) % 3], "c": np.arange(34) % 2 == 0})
    frame["b"] = np.r_[labels[random.integers(4, size=30)], labels]
    rows, table, counts = frame[:3], frame[10:], random.integers(1, 4, size=24)
    approach = fs.Categorical(epsilon)
    result = fs.explain(model, rows, table, approach=approach, weights=counts)

    for number in range(len(rows)):
        cells = pd.concat([table, rows[number:][:1]])
        same = cells.fillna("-") == cells.fillna("-").iloc[-1]
        joins = not same[:-1].all(axis=1).any()
        weights = np.r_[counts, joins * epsilon * counts.mean()]

        def game(known, same=same, cells=cells, weights=weights):
            chosen = weights * same[list(known)].all(axis=1) if known else np.r_[counts, 0]
            return np.average(model(cells), weights=chosen)

        expected = over_orderings(game, list(rows))
        np.testing.assert_allclose(result.values[number], expected, atol=1e-12)


def test_codes_must_be_declared():
    frame = pd.DataFrame({"a": [1, 2, 3, 1], "b": [0, 1, 1, 0]})
    with pytest.raises(fs.FlowshapError, match=r"'a'.*`categorical`.*'mixture'"):
        fs.Explainer(lambda rows: rows.a, frame, approach="categorical")
    result = fs.explain(lambda r: r.a, frame[:1], frame, approach="categorical", categorical=["a"])
    np.testing.assert_allclose(result.values, [[-0.375, -0.375]])

"""A small frame, and marginal Shapley values worked out from their definition."""

from itertools import permutations, product

import numpy as np
import pandas as pd

import flowshap as fs


def table(n_rows=60, names="abc"):
    """Positive numbers, which every estimator takes."""
    cells = np.random.default_rng(0).uniform(0.1, 3, size=(n_rows, len(names)))
    return pd.DataFrame(cells, columns=list(names))


def marginal(model, data, **options):
    """The first row of `data`, against the next six."""
    return fs.explain(model, data[:1], data[1:7], approach="marginal", **options)


def assert_explains(result, function, data, tolerance=1e-5):
    """`result` is `marginal` of `function`, which takes a frame of the result's features."""
    names, background = list(result.feature_names), data[1:7]
    masks = list(product([False, True], repeat=len(names)))
    mixes = pd.concat([background[names]] * len(masks), ignore_index=True)
    for name, known in zip(names, np.repeat(masks, len(background), axis=0).T, strict=True):
        mixes.loc[known, name] = data[name].iloc[0]
    outputs = np.asarray(function(mixes), dtype=float).reshape(len(masks), len(background), -1)
    worth = dict(zip(masks, outputs.mean(axis=1), strict=True))
    orders = list(permutations(range(len(names))))
    values = np.zeros((len(names), outputs.shape[2]))
    for order in orders:
        known = [False] * len(names)
        for feature in order:
            before = worth[tuple(known)]
            known[feature] = True
            values[feature] += (worth[tuple(known)] - before) / len(orders)
    close = {"rtol": 0, "atol": tolerance * np.abs(outputs).max(), "strict": True}
    np.testing.assert_allclose(result.credit[0], values, **close)
    np.testing.assert_allclose(result.output[0], worth[masks[-1]], **close)
    if result.scale == "probability":
        assert -1e-6 <= outputs.min() <= outputs.max() <= 1 + 1e-6

"""Sparse matrices stay sparse, and keep what a left-out cell means."""

from itertools import permutations

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMRegressor
from scipy import sparse
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.tree import DecisionTreeRegressor
from xgboost import XGBRegressor

import flowshap as fs
from tests.naive import mean_over_orderings

RNG = np.random.default_rng(0)
STORED = RNG.random((200, 3)) < 0.6
DENSE = RNG.integers(-1, 3, (200, 3)) * STORED
TARGET = DENSE @ [1.0, 2, 3] + 5 * STORED[:, 0] * STORED[:, 1]


def matrix(cells, stored, dtype=np.float32):
    """With a stored 0 wherever `stored` says so."""
    return sparse.csr_matrix((cells[stored].astype(dtype), np.nonzero(stored)), cells.shape)


@pytest.mark.parametrize(
    ("model", "method"),
    [
        (XGBRegressor(n_estimators=8, max_depth=3), "trees"),
        (LGBMRegressor(n_estimators=8, verbose=-1), "trees"),
        (DecisionTreeRegressor(max_depth=5), "trees"),
        (Ridge(), "linear"),
    ],
)
def test_values_equal_brute_force_with_stored_zeros_and_left_out_cells(model, method):
    data = matrix(DENSE, STORED, np.float64 if method == "linear" else np.float32)
    model.fit(data, TARGET)
    fast = fs.explain(model, data[:6], data[6:30], approach="marginal")
    slow = fs.explain(lambda rows: model.predict(rows), data[:6], data[6:30], approach="marginal")
    assert method in fast.method and "black box" not in fast.method
    for row in range(6):

        def game(known, row=row):
            mask = np.isin(range(3), list(known))
            mixed = (np.where(mask, part[row], part[6:30]) for part in (DENSE, STORED))
            return model.predict(matrix(*mixed)).mean()

        truth = mean_over_orderings(game, permutations(range(3)))
        for result in (fast, slow):
            np.testing.assert_allclose(result.values[row], [truth[i] for i in range(3)], atol=1e-5)
    np.testing.assert_array_equal(fast.data, DENSE[:6])


@pytest.mark.parametrize("container", [sparse.csr_array, sparse.csc_matrix, sparse.coo_matrix])
@pytest.mark.parametrize("dtype", [np.int8, bool, np.float32])
def test_the_model_gets_the_callers_class_and_dtype_by_default(container, dtype):
    cells = DENSE.astype(dtype)

    def model(rows):
        assert type(rows) is container and rows.dtype == dtype
        return rows @ np.array([1.0, 2, 3])

    result = fs.explain(model, container(cells[:2]), container(cells[:40]), tol=0.2)
    np.testing.assert_allclose(result.predictions, cells[:2] @ [1.0, 2, 3])


def test_a_dense_background_row_becomes_sparse_like_the_rows():
    data = matrix(DENSE, STORED)
    model = XGBRegressor(n_estimators=8, max_depth=3).fit(data, TARGET)
    result = fs.explain(model, data[:6], np.zeros(3), approach="marginal")
    np.testing.assert_allclose(result.predictions, model.predict(data[:6]))
    np.testing.assert_allclose(result.base, model.predict(sparse.csr_matrix((1, 3))), atol=1e-5)
    with pytest.raises(fs.FlowshapError, match="X is sparse, but the background is not"):
        fs.Explainer(model, DENSE, approach="marginal")(data)


def test_sparse_dummies_in_pandas_give_the_values_of_dense_ones():
    dummies = pd.get_dummies(pd.Series(DENSE[:, 0]), prefix="k", sparse=True, dtype=int)
    model = LogisticRegression().fit(dummies, TARGET > 3)
    found, expected = (
        fs.explain(model, data[:3], data, approach="marginal").values
        for data in (dummies, dummies.sparse.to_dense())
    )
    np.testing.assert_allclose(found, expected)


def test_a_matrix_too_large_to_be_dense_is_refused():
    with pytest.raises(fs.FlowshapError, match="limit is 200,000,000"):
        fs.Explainer(np.sum, sparse.coo_matrix((10**6, 1_000)))

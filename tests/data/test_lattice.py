"""Counts stay counts when they are drawn."""

from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from scipy.stats import norm
from sklearn.linear_model import LinearRegression

import flowshap as fs
from flowshap.data.lattice import Lattice

RNG = np.random.default_rng(0)
DATA = pd.DataFrame({"a": RNG.normal(size=300)})
DATA["visits"] = RNG.poisson(np.exp(DATA.a)).astype("uint8")
DATA["spent"] = pd.array((100 * DATA.a + RNG.normal(0, 50, 300)).round(), "Int32")


@pytest.mark.parametrize("spread", [0, 0.3, 5, 11.9, 12.1, 40, 1e4])
def test_the_mean_of_rounded_normal_draws_is_their_sum_over_the_lattice(spread):
    values, means = np.arange(-30.0, 271, 3), np.array([-500, -31, -29, 0.4, 100, 268, 300, 900])
    edges = np.r_[-np.inf, values[:-1] + 1.5, np.inf]
    truth = np.diff(norm.cdf(edges, means[:, None], spread or 1e-9)) @ values
    np.testing.assert_allclose(Lattice(3, -30, 270).mean_of_normal(means, spread), truth, atol=1e-4)


@pytest.mark.parametrize("approach", ["auto", "gaussian", "copula"])
def test_draws_keep_each_columns_dtype_resolution_and_range(approach):
    cents = [Decimal(int(amount)).scaleb(-2) for amount in DATA.spent]
    data = DATA.assign(price=pd.array(cents, pd.ArrowDtype(pa.decimal128(5, 2))))
    faults = []

    def model(rows):
        faults.append(not rows.dtypes.equals(data.dtypes) or rows.visits.max() > data.visits.max())
        return np.log1p(rows.visits.astype(float)) + rows.a

    fs.explain(model, data[:2], data, approach=approach, tol=0.05)
    assert not any(faults)


def test_a_linear_model_gets_the_values_that_rounded_draws_give():
    model = LinearRegression().fit(DATA, DATA.a + DATA.visits + DATA.spent / 100)
    exact = fs.explain(model, DATA[:4], DATA, approach="gaussian")
    drawn = fs.explain(lambda r: model.predict(r), DATA[:4], DATA, approach="gaussian", tol=0.002)
    unrounded = fs.explain(model, DATA[:4], DATA.astype(float), approach="gaussian")
    assert exact.method.startswith("exact")
    assert (np.abs(exact.values - drawn.values) < 4 * drawn.error_std + 1e-6).all()
    assert np.abs(unrounded.values - drawn.values).max() > 10 * drawn.error_std.max()

"""The shared rules, over random frames, graphs and models."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import flowshap as fs
from tests.flow.worlds import assert_conserved

KINDS = {
    "float": lambda z: z,
    "with gaps": lambda z: np.where(np.abs(z) < 0.2, np.nan, z),
    "constant": lambda z: np.full(len(z), 3.0),
    "bool": lambda z: z > 0,
    "two numbers": lambda z: np.where(z > 0.3, 7, 2),
    "strings": lambda z: np.array(["low", None, "mid", "high"])[np.digitize(z, [-0.7, -0.5, 0.5])],
    "ordered": lambda z: pd.cut(z, [-np.inf, -0.5, 0.5, 99, 100], labels=list("zyxw")),
}
CATEGORICAL = {"bool", "two numbers", "strings", "ordered"}


@st.composite
def studies(draw):
    kinds = draw(st.lists(st.sampled_from(list(KINDS)), min_size=2, max_size=5))
    rng = np.random.default_rng(draw(st.integers(0, 10_000)))
    latent = rng.normal(size=(80, len(kinds))).cumsum(axis=1) / 1.5
    data = pd.DataFrame({f"c{i}": KINDS[kind](latent[:, i]) for i, kind in enumerate(kinds)})
    causes = {
        f"c{i}": [f"c{j}" for j in range(i) if draw(st.booleans())] for i in range(len(kinds))
    }
    levels = {
        f"c{i}": data[f"c{i}"].dropna().unique() for i, k in enumerate(kinds) if k in CATEGORICAL
    }
    weights = rng.normal(size=len(kinds))

    def model(X):
        total = 0
        for name, weight in zip(data, weights, strict=True):
            cells = X[name]
            if name in levels:
                assert cells.dtype == data[name].dtype and cells.dropna().isin(levels[name]).all()
                cells = cells.isin(levels[name][:1])
            total = total + weight * np.nan_to_num(cells.to_numpy(float), nan=0.5)
        return np.sin(total) + total

    return data, causes, model, [name for name in data if name not in levels]


@pytest.mark.parametrize("method", ["exact", "sampled"])
@settings(max_examples=12)
@given(study=studies())
def test_flow_adds_up_whatever_the_batch_the_row_order_or_the_units(method, study):
    data, causes, model, numeric = study
    stopping = {"tol": 0, "budget": 3_000} if method == "sampled" else {"budget": 10**7}

    def explain(model, data, rows, order=slice(None)):
        graph = fs.CausalGraph(causes, mechanisms="linear").fit(data[order])
        return fs.explain_flow(model, data[rows], data[:4][order], graph, method=method, **stopping)

    flow = explain(model, data, slice(10, 13))
    assert_conserved(flow)
    np.testing.assert_allclose(flow.predictions, model(data[10:13]))
    np.testing.assert_allclose(flow.base_values, model(data[:4]).mean())

    units = dict.fromkeys(numeric, 2.0**20)

    def in_units(frame, power):
        return frame.assign(**{name: frame[name] * unit**power for name, unit in units.items()})

    twin = explain(
        lambda X: model(in_units(X, -1)), in_units(data, 1), slice(11, 12), slice(None, None, -1)
    )
    np.testing.assert_allclose(twin.values[0], flow.values[1], atol=1e-9)

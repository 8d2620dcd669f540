"""What the approaches that assume no shape have in common."""

import sys
from functools import cache

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression

import flowshap as fs
from benchmarks.harness import rmse
from benchmarks.worlds import WORLDS

CURVED = WORLDS["curved"]
BACKGROUND, ROWS = CURVED.sample(2000, seed=1), CURVED.sample(20, seed=2)
DRAWING = ["empirical", "ctree", "categorical", "vine", "vaeac"]


@cache
def truth():
    return CURVED.true_values(ROWS, CURVED.model(BACKGROUND).mean())


def error_of(approach):
    return rmse(fs.explain(CURVED.model, ROWS, BACKGROUND, approach=approach).values, truth())


@pytest.mark.parametrize("approach", ["vine", "vaeac", "regression", "auto"])
def test_on_curved_data_the_error_is_under_a_third_of_the_gaussians(approach):
    assert error_of(approach) < error_of("gaussian") / 3


def test_the_true_values_are_what_the_gaussian_gives_on_much_normal_data():
    world = WORLDS["Gaussian"]
    rows, background = world.sample(3, seed=1), world.sample(100_000, seed=2)
    result = fs.explain(world.model, rows, background, approach="gaussian", tol=0.002)
    np.testing.assert_allclose(result.values, world.true_values(rows, result.base[0]), atol=0.015)


@pytest.mark.parametrize("name", DRAWING)
def test_one_background_row_gives_the_differences_from_it(name):
    background = pd.DataFrame({"a": [1.0], "b": [2.0]})
    result = fs.explain(lambda x: x.a + x.b, background.add([1, 3]), background, approach=name)
    np.testing.assert_allclose(result.values, [[1, 3]])


@pytest.mark.parametrize("name", ["empirical", "ctree", "vine", "regression"])
@pytest.mark.parametrize("unit", [1e-200, 1e200])
def test_units_do_not_matter(name, unit):
    def values(scale):
        rows, background = (frame.assign(a=frame.a * scale) for frame in (ROWS, BACKGROUND[:400]))
        return fs.explain(
            lambda x: x.a / scale + x.b, rows[["a", "b"]], background, approach=name
        ).values

    np.testing.assert_allclose(values(unit), values(1), atol=1e-6)


@pytest.mark.parametrize(("extra", "module"), [("vine", "pyvinecopulib"), ("vaeac", "jax")])
def test_a_missing_extra_gives_the_install_command(monkeypatch, extra, module):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(fs.FlowshapError, match=rf'{module}.*pip install "\.\[{extra}\]"'):
        fs.Explainer(CURVED.model, BACKGROUND, approach=extra)


@pytest.mark.parametrize(
    ("approach", "setting", "value"),
    [
        (fs.Empirical, "sigma", 0),
        (fs.Empirical, "sigma", "aicc"),
        (fs.Empirical, "eta", 1.5),
        (fs.Empirical, "max_neighbours", 0),
        (fs.CTree, "min_criterion", float("nan")),
        (fs.CTree, "min_bucket", 0.5),
        (fs.Categorical, "epsilon", -1),
        (fs.Vine, "depth", 0),
        (fs.VAEAC, "width", "wide"),
        (fs.VAEAC, "validation_share", 1),
        (fs.Regression, "kind", "seperate"),
        (fs.Regression, "regressor", LogisticRegression()),
    ],
)
def test_a_bad_setting_is_named(approach, setting, value):
    with pytest.raises(fs.FlowshapError, match=setting):
        approach(**{setting: value})

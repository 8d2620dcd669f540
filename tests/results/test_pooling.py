"""Results from the folds of a cross-validation, each with a model and a base of its own."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression, LogisticRegression

import flowshap as fs
from flowshap.plots.amounts import adds_up
from tests.files.results import assert_same

RNG = np.random.default_rng(0)
DATA = pd.DataFrame(RNG.normal(size=(90, 2)) @ [[1, 0.8], [0, 0.6]], columns=["a", "b"])
Y = DATA.a + 2 * DATA.b + RNG.normal(size=90)


def folds(explain, estimator=LinearRegression, y=Y):
    for test in np.array_split(np.arange(90), 3):
        train = DATA.drop(test)
        yield explain(estimator().fit(train, y.drop(test)), DATA.iloc[test[:4]], train)


def flow(model, rows, train):
    graph = fs.CausalGraph([("a", "b")], mechanisms="linear").fit(train, refits=4)
    return fs.explain_flow(model, rows, train, graph)


@pytest.mark.parametrize("explain", [fs.explain, flow])
def test_each_row_keeps_its_base(explain, tmp_path):
    parts = list(folds(explain))
    bases = np.repeat([part.base[0] for part in parts], 4)
    pooled = fs.concat([fs.concat(parts[:2]), parts[2]])
    assert len(set(bases)) == 3 and pooled.info["pooled"]
    np.testing.assert_array_equal(pooled.base_values, bases)
    assert pooled[5].base_values == pooled[5].base[0] == bases[5]
    np.testing.assert_array_equal(pooled[::-3].base_values, bases[::-3])
    assert pooled[:0].base_values.shape == (0,)
    features = pooled.direct() if explain is flow else pooled
    np.testing.assert_allclose(features.base_values + features.values.sum(1), pooled.predictions)
    np.testing.assert_array_equal(features.to_shap().base_values, bases)
    assert adds_up(features)
    pooled.save(tmp_path / "pooled.flowshap")
    assert_same(fs.load(tmp_path / "pooled.flowshap"), pooled)


def test_each_class_keeps_its_bases():
    def marginal(*arguments):
        return fs.explain(*arguments, approach="marginal")

    parts = list(folds(marginal, LogisticRegression, pd.qcut(Y, 3, [*"xyz"]).astype(str)))
    expected = np.concatenate([part.for_class("y").base_values for part in parts])
    np.testing.assert_array_equal(fs.concat(parts)[..., "y"].base_values, expected)


def test_folds_may_differ_in_the_approach_that_auto_chose_but_not_in_one_that_was_asked_for():
    def model(rows):
        return rows.a + rows.b

    shuffled = DATA.assign(b=RNG.permutation(DATA.b))
    pooled = fs.concat(fs.explain(model, DATA[:1], rows) for rows in (DATA, shuffled))
    assert pooled.info["approach"] == "mixture or marginal"
    with pytest.raises(fs.FlowshapError, match="`approach`"):
        fs.concat(fs.explain(model, DATA[:1], DATA, approach=a) for a in ("marginal", "gaussian"))


def test_flows_from_different_single_rows_show_neither_as_the_baseline():
    graph = fs.CausalGraph([("a", "b")], mechanisms="linear").fit(DATA, refits=0)
    one, other = (fs.explain_flow(lambda r: r.b, DATA[:2], DATA[i : i + 1], graph) for i in (5, 6))
    assert fs.concat([one, one]).baseline is not None and fs.concat([one, other]).baseline is None

import numpy as np
import pandas as pd
import pytest

import flowshap as fs
from tests.approaches.fitting import Fitted

A, B, C, D = np.random.default_rng(0).normal(size=(4, 3000))
ROW = pd.DataFrame({"a": [1.2], "b": [1.5], "c": [-1.0]})


def test_normal_data_give_the_normal_conditional():
    frame = pd.DataFrame({"a": A, "b": B, "c": 0.6 * A - 0.6 * B + 0.5 * C})
    drawn = Fitted(fs.Vine(), frame).draws(["a", "b"], ROW)["c"]
    assert drawn.mean() == pytest.approx(-0.18, abs=0.06)
    assert drawn.std() == pytest.approx(0.5, abs=0.04)


@pytest.mark.parametrize("missing_share", [0, 0.2])
def test_a_parabola_is_followed_in_both_directions(missing_share):
    b = np.where(np.arange(3000) < 3000 * missing_share, np.nan, A**2 + 0.2 * B)
    fitted = Fitted(fs.Vine(), pd.DataFrame({"a": A, "b": b, "c": C}))
    assert fitted.draws(["a", "c"], ROW)["b"].mean() == pytest.approx(1.44, abs=0.15)
    roots = fitted.draws(["b"], ROW)["a"]
    assert np.median(np.abs(roots)) == pytest.approx(1.5**0.5, abs=0.1)
    assert np.mean(roots > 0) == pytest.approx(0.5, abs=0.1)


def test_a_second_tree_adds_a_second_curve():
    frame = pd.DataFrame({"a": A, "b": B, "c": np.abs(A) + np.abs(B) + 0.1 * C})

    def error(depth):
        drawn = Fitted(fs.Vine(depth), frame).draws(["a", "b"], frame[:200], 200)["c"]
        return np.median(np.abs(drawn.mean(axis=1) - frame.c[:200]))

    assert error(2) < 0.5 * error(1)


def test_a_two_valued_column_is_conditioned_on_and_drawn():
    flag = A > 0.5
    fitted = Fitted(fs.Vine(), pd.DataFrame({"a": flag * 1.0, "b": 3.0 * flag + B}))
    rows = pd.DataFrame({"a": [0.0, 1.0], "b": [-1.0, 4.0]})
    np.testing.assert_allclose(fitted.draws(["a"], rows)["b"].mean(axis=1), [0, 3], atol=0.15)
    flags = fitted.draws(["b"], rows)["a"]
    assert set(np.unique(flags)) == {0, 1}
    np.testing.assert_allclose(flags.mean(axis=1), [0, 1], atol=0.05)


def test_a_few_distinct_rows_with_many_observations():
    frame = pd.DataFrame({"a": [0.0, 0, 1, 1], "b": [0.0, 1, 0, 1]})
    repeated = frame.loc[frame.index.repeat([900, 100, 300, 700])]
    drawn = Fitted(fs.Vine(), repeated).draws(["a"], frame[1:3])["b"]
    np.testing.assert_allclose(drawn.mean(axis=1), [0.1, 0.7], atol=0.05)


def test_too_many_features_are_refused():
    with pytest.raises(fs.FlowshapError, match=r"65 features.*vaeac"):
        Fitted(fs.Vine(), np.random.default_rng(0).normal(size=(100, 65)))

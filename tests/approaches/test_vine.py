import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm

import flowshap as fs
from flowshap.approaches.vine.kernels import apply_pairs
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


def step_by_step(vine, known, row, uniforms):
    """One row's draws for one coalition, from the definition: draws x columns."""
    vines, at_hand = vine.vines, known & ~np.isnan(row)
    scores = np.repeat(vine.bins.middles(row[None]), len(uniforms), axis=1)
    cells, every = np.tile(row, (len(uniforms), 1)), np.arange(len(row))
    for noise in norm.ppf(uniforms.T[: np.count_nonzero(~at_hand)]):
        column = np.where(at_hand, -1, (vines.closeness * at_hand).max(axis=1)).argmax()
        roots = ()
        while (
            len(roots) < vine.depth and (gains := vines._gains_after(roots)[column] * at_hand).any()
        ):
            roots += (int(gains.argmax()),)
        moments, carried, levels = vines._moments_after(roots), scores, []
        for tree in moments.trees:
            levels.append((tree, carried[tree.root]))
            carried = tree.condition(carried, every, carried[tree.root])
        cross = moments.cross[column, at_hand]
        slopes = np.linalg.solve(moments.covariance[at_hand][:, at_hand], cross)
        drawn = (
            slopes @ carried[at_hand] + noise * (moments.variances[column] - slopes @ cross) ** 0.5
        )
        for tree, root in levels[::-1]:
            pair = tree.slopes[[column]], tree.table_of[[column]], tree.tables[1]
            (drawn,) = apply_pairs(drawn[None], root, *pair)
        values, scores[column] = vine.bins.snap(column, drawn)
        cells[:, column], at_hand[column] = row[column] if known[column] else values, True
    return cells


@pytest.mark.parametrize("shared", [True, False])
def test_a_matrix_of_coalitions_gets_the_draws_of_each_step_by_step(shared):
    curves = {
        "c": abs(A) + abs(B) + C / 9,
        "d": np.round(A + D),
        "e": np.where(D > 1, np.nan, B**2 + D / 4),
    }
    frame, rng = pd.DataFrame({"a": A, "b": B} | curves)[:800], np.random.default_rng(1)
    vine, rows = Fitted(fs.Vine(), frame).conditionals.batch_sampler, frame[:12].to_numpy()
    known, stops = rng.random((16, 5)) < 0.4, np.cumsum(rng.integers(1, 30, 16))
    uniforms = rng.random((1 if shared else 12, stops[-1], 5))
    cells = vine.draw_batch(known, stops, rows, uniforms, False).cells
    assert np.isnan(rows).any() and max(map(len, vine.vines.moments)) == 2
    for mask, start, stop in zip(known, np.r_[0, stops], stops, strict=False):
        for i, row in enumerate(rows):
            expected = step_by_step(vine, mask, row, uniforms[i % len(uniforms), start:stop])
            np.testing.assert_array_equal(cells[:, i, start:stop].T, expected)

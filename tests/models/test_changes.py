"""Rows given by their changes, against the same rows written out by hand."""

import lightgbm
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import flowshap as fs
from flowshap.models import changes as module
from flowshap.models.changes import Changes, distinct_rows, written_out


def changes_of(rows):
    changed = ~((rows[1:] == rows[:-1]) | (np.isnan(rows[1:]) & np.isnan(rows[:-1])))
    columns, places = np.nonzero(np.vstack([np.ones(rows.shape[1]), changed]).T)
    starts = columns.searchsorted(np.arange(rows.shape[1] + 1))
    return Changes(starts, places.astype(np.uint32), rows[places, columns], len(rows))


def walk_among(rows, n_steps, rng):
    """Each step takes a few cells from another of the rows."""
    taken = np.where(rng.random((n_steps, rows.shape[1])) < 0.2, np.arange(n_steps)[:, None], 0)
    lenders = rng.integers(len(rows), size=n_steps)[np.maximum.accumulate(taken)]
    return np.take_along_axis(rows, lenders, axis=0)


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.integers(0, 2**32), st.integers(1, 200), st.integers(1, 4))
def test_each_distinct_row_is_written_once(seed, n_rows, n_columns):
    rng = np.random.default_rng(seed)
    rows = walk_among(rng.choice([0.0, 1.0, 2.5, np.nan], (4, n_columns)), n_rows, rng)
    wanted, kinds = distinct_rows(changes_of(rows))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(module, "BATCH_CELLS", 7)
        written = np.hstack(list(written_out(changes_of(rows), wanted))).T
    np.testing.assert_array_equal(written[kinds], rows)
    assert len(written) == len(pd.DataFrame(rows).drop_duplicates())


@pytest.mark.parametrize("n_rows", [1, 65, 1_025, 17_000])
def test_trees_follow_a_walk_as_their_library_predicts_it(n_rows):
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(3_000, 4))
    target = np.sin(20 * rows[:, 1]) + rows[:, 0] * rows[:, 2]
    rows[rng.random(rows.shape) < 0.1] = np.nan
    # The second column gets more bins than one byte holds, and the last is never read.
    rows[:, 3] = 1
    model = lightgbm.LGBMRegressor(max_bin=1_000, n_estimators=60, verbose=-1).fit(rows, target)
    predictor = fs.Explainer(model, rows, approach="marginal")._problem.predictor
    assert predictor.trees.follows_changes
    assert len(predictor.trees.evaluator.ensemble.edges[1]) > 256

    walk = walk_among(rows, n_rows, rng)
    expected = model.booster_.predict(walk)
    np.testing.assert_allclose(predictor.along(changes_of(walk))[:, 0], expected, atol=1e-12)

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from flowshap.models.trees.evaluator import Evaluator
from tests.models.trees import naive


@settings(max_examples=60)
@given(
    seed=st.integers(0, 2**32),
    most_leaves=st.sampled_from([1, 2, 3, 4, 6, 7, 16, 17, 64, 256, 257, 700, 3000]),
    n_trees=st.integers(1, 20),
    n_levels=st.sampled_from([1, 5, 253, 254, 600]),
    n_outputs=st.integers(1, 3),
    lopsided=st.booleans(),
)
def test_sums_follow_the_splitting_rule(seed, most_leaves, n_trees, n_levels, n_outputs, lopsided):
    rng = np.random.default_rng(seed)
    leaves = [most_leaves, *rng.integers(1, most_leaves + 1, n_trees - 1)]
    ensemble = naive.random_ensemble(rng, leaves, 3, n_levels, n_outputs, lopsided)
    rows = naive.random_rows(rng, 150, 3, n_levels)
    found = Evaluator.of(ensemble)(rows)
    np.testing.assert_allclose(found, naive.predict(ensemble, rows), rtol=0, atol=1e-12)


@pytest.mark.parametrize("leaves", [8, 60, 600, 5000])
def test_a_row_gets_the_same_bits_in_any_batch(leaves):
    rng = np.random.default_rng(1)
    evaluate = Evaluator.of(naive.random_ensemble(rng, [leaves] * 11, 4, n_outputs=2))
    rows = naive.random_rows(rng, 20_001, 4)
    together = evaluate(rows)
    order = rng.permutation(len(rows))
    assert np.array_equal(evaluate(np.asfortranarray(rows[order])), together[order])
    for row in (0, 1023, 1024, 4097, 20_000):
        assert np.array_equal(evaluate(rows[row : row + 1])[0], together[row])
    assert evaluate(rows[:0]).shape == (0, 2)
    assert rows.flags.writeable

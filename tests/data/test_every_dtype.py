"""Under the marginal approach, the model gets nothing but the caller's own cells."""

import numpy as np
import pytest

import flowshap as fs
from tests.data import dtypes


def explain_and_check(rows, background):
    pairs = zip(dtypes.fingerprints(rows), dtypes.fingerprints(background), strict=True)
    own = [{*ours, *theirs} for ours, theirs in pairs]

    def model(frame):
        assert type(frame) is type(rows)
        assert dtypes.dtypes_of(frame) == dtypes.dtypes_of(rows)
        for cells, allowed in zip(dtypes.fingerprints(frame), own, strict=True):
            assert set(cells) <= allowed
        return dtypes.worth(frame).sum(axis=1)

    result = fs.explain(model, rows, background, approach="marginal")
    truth = dtypes.worth(rows) - dtypes.worth(background).mean(axis=0)
    np.testing.assert_allclose(result.values, truth, atol=1e-8)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("make", [dtypes.pandas_pools, dtypes.polars_pools, dtypes.arrow_pools])
@pytest.mark.filterwarnings("ignore:Column .* which the background does not")
def test_each_cell_of_a_random_frame_reaches_the_model_unchanged(make, seed):
    rng = np.random.default_rng(seed)
    pools = make(rng)
    for names in np.array_split(rng.permutation(list(pools)), len(pools) // 3):
        chosen = {str(name): pools[name] for name in names}
        background = dtypes.frame_of(chosen, rng.integers(1, 8), rng)
        explain_and_check(dtypes.frame_of(chosen, 4, rng), background)


def test_each_cell_of_an_array_reaches_the_model_unchanged():
    rng = np.random.default_rng(0)
    pools = [pool.to_numpy() for pool in dtypes.pandas_pools(rng).values()]
    arrays = {pool.dtype: pool for pool in pools}
    arrays[np.dtype(object)] = np.array([1, 2.5, 1.0, 10**20 + 1, 10**20], dtype=object)
    for dtype in ("M8[D]", "M8[M]", "M8[h]", "m8[D]", "U3"):
        arrays[dtype] = np.array([3, 5, 600, 7]).astype(dtype)
    for pool in arrays.values():
        explain_and_check(rng.choice(pool, (4, 2)), rng.choice(pool, (6, 2)))

"""The kernels for interactions, on random trees, against the definitions."""

from dataclasses import replace

import numpy as np
import pytest

from flowshap.models.trees.paths import Paths
from flowshap.models.trees.terms import Terms
from flowshap.values.pairs import NO_PAIRS, WithPairs
from tests.models.trees import naive
from tests.values.twins import interaction_matrix

PLAYERS, INDEX = np.array([0, 1, 2, 3, 4, 1]), WithPairs(5)


def random_case(seed):
    rng = np.random.default_rng(seed)
    trees = naive.random_ensemble(rng, [1, 2, 40, 9], 6, n_outputs=2, lopsided=seed % 2)
    cover = rng.integers(0, 4, len(trees.feature)).astype(float)  # some leaves are empty
    cover[np.append(trees.roots[1:], len(cover)) - 1] = 1
    return replace(trees, cover=cover), naive.random_rows(rng, 40, 6), rng


def assert_meets(terms, worth):
    matrix = interaction_matrix(worth, 5)
    expected = np.vstack([matrix.sum(axis=1), 2 * matrix[INDEX.first, INDEX.second]])
    np.testing.assert_allclose(terms, expected, rtol=0, atol=1e-11)


@pytest.mark.parametrize("seed", range(6))
def test_path_dependent(seed):
    trees, rows, _ = random_case(seed)

    def below(node, known):
        """The expected output, and the cover."""
        column = trees.feature[node]
        if column < 0:
            return trees.value[node], trees.cover[node]
        outputs, covers = zip(
            *(below(c[node], known) for c in (trees.left, trees.right)), strict=True
        )
        if PLAYERS[column] in known:
            x, start = rows[35, column], trees.level_start[node]
            left = trees.missing_left[node]
            if not np.isnan(x):
                left = (
                    x <= trees.threshold[node] if start < 0 else trees.left_levels[start + int(x)]
                )
            return outputs[0 if left else 1], sum(covers)
        return np.average(outputs, 0, covers if any(covers) else None), sum(covers)

    def worth(known):
        return trees.intercept + sum(below(root, known)[0] for root in trees.roots)

    paths = Paths.of(trees, PLAYERS)
    found = paths.credit(rows, 15, INDEX.pair_terms)[35]
    assert_meets(found, worth)
    np.testing.assert_allclose(paths.base, worth(()), rtol=0, atol=1e-11)
    np.testing.assert_array_equal(paths.credit(rows[35:36], 5, NO_PAIRS)[0], found[:5])


@pytest.mark.parametrize("seed", range(6))
def test_marginal(seed):
    trees, rows, rng = random_case(seed)
    background, weights = rows[:9], rng.dirichlet(np.ones(9))

    def worth(known):
        mixed = np.where(np.isin(PLAYERS, list(known)), rows[35], background)
        return weights @ naive.predict(trees, mixed)

    terms, credit = Terms.of(trees, PLAYERS), np.zeros((2, 15, len(rows)))
    counts = terms.tally(background.T.copy(), weights)
    terms.add_credit(counts, rows.T.copy(), INDEX.pair_terms, credit)
    assert_meets(credit.T[35], worth)

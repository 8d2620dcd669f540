"""The splitting rule and the Shapley formula, spelt out."""

from itertools import product
from math import comb

import numpy as np

from flowshap.models.trees import Ensemble


def predict(ensemble, rows):
    sums = np.tile(ensemble.intercept, (len(rows), 1))
    for total, row in zip(sums, ensemble.recode(rows), strict=True):
        for node in ensemble.roots:
            while ensemble.feature[node] >= 0:
                x, start = row[ensemble.feature[node]], ensemble.level_start[node]
                if np.isnan(x):
                    left = ensemble.missing_left[node]
                elif start < 0:
                    left = x <= ensemble.threshold[node]
                else:
                    left = ensemble.left_levels[start + int(x)]
                node = ensemble.left[node] if left else ensemble.right[node]
            total += ensemble.value[node]
    return sums


def marginal_values(function, rows, background, weights, player_of_column):
    """Rows x players x outputs, from every coalition."""
    n = max(player_of_column) + 1
    masks = np.array(list(product([False, True], repeat=n)))
    known = masks[:, None, None, player_of_column]
    mixed = np.where(known, rows[:, None], background)
    outputs = function(mixed.reshape(-1, rows.shape[1])).reshape(*mixed.shape[:3], -1)
    worth = np.einsum("crbo,b->cro", outputs, weights)
    factors = [
        [1 / comb(n - 1, s - 1) if inside else -1 / comb(n - 1, s) for inside in mask]
        for mask, s in zip(masks, masks.sum(axis=1), strict=True)
    ]
    return np.einsum("cp,cro->rpo", np.array(factors) / n, worth)


def random_ensemble(rng, leaf_counts, n_columns, n_levels=5, n_outputs=1, lopsided=False):
    """Column 0 holds levels. The others split at multiples of 1/512, or beyond all numbers."""
    roots, left = [], []
    for count in leaf_counts:
        roots.append(len(left))
        leaves = [len(left)]
        left.append(-1)
        while len(leaves) < count:
            left[leaves.pop(-1 if lopsided else rng.integers(len(leaves)))] = len(left)
            leaves += [len(left), len(left) + 1]
            left += [-1, -1]
    left = np.array(left)
    feature = np.where(left < 0, -1, rng.integers(n_columns, size=len(left)))
    threshold = rng.integers(-512, 512, len(left)) / 512
    threshold[rng.random(len(left)) < 0.02] = rng.choice([-np.inf, np.inf, 1e300])
    return Ensemble(
        roots=np.array(roots),
        feature=feature,
        threshold=threshold,
        missing_left=rng.random(len(left)) < 0.5,
        level_start=np.where(feature == 0, n_levels * np.arange(len(left)), -1),
        left_levels=rng.random(n_levels * len(left)) < 0.5,
        left=left,
        right=np.where(left < 0, -1, left + 1),
        value=rng.normal(size=(len(left), n_outputs)) * (rng.random(n_outputs) < 0.9),
        intercept=rng.normal(size=n_outputs),
        level_counts={0: n_levels},
    )


def random_rows(rng, n_rows, n_columns, n_levels=5):
    rows = rng.integers(-1100, 1100, (n_rows, n_columns)) / 1024
    rows[:, 0] = rng.integers(n_levels, size=n_rows)
    rows[rng.random(rows.shape) < 0.1] = np.nan
    return rows

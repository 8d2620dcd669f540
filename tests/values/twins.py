"""Slow twins written from the definitions, and data with known answers."""

from functools import cache
from itertools import combinations, permutations
from math import comb

import numpy as np
import pandas as pd


def over_orderings(value, players, allowed=lambda ordering: True):
    """Each player's mean contribution over the allowed orderings, in the order of `players`."""
    value = cache(value)
    orderings = [ordering for ordering in permutations(players) if allowed(ordering)]
    shares = dict.fromkeys(players, 0.0)
    for ordering in orderings:
        for place, player in enumerate(ordering):
            before = frozenset(ordering[:place])
            shares[player] += (value(before | {player}) - value(before)) / len(orderings)
    return np.array(list(shares.values()))


def keeps_together(*groups):
    def allowed(ordering):
        places = [[ordering.index(member) for member in group] for group in groups]
        return all(max(own) - min(own) == len(own) - 1 for own in places)

    return allowed


def respects(edges):
    return lambda ordering: all(ordering.index(a) < ordering.index(b) for a, b in edges)


def marginal_game(model, row, background):
    def value(known):
        mixed = background.copy()
        mixed[:, list(known)] = row[list(known)]
        return model(mixed).mean(axis=0)

    return value


def gaussian_quadratic_game(linear, quadratic, row, background):
    """The exact conditional expectation of x.linear + x.quadratic.x under the fitted normal."""
    mean, covariance = background.mean(axis=0), np.cov(background.T)

    def value(known):
        if not known:
            return quadratic_model(linear, quadratic)(background).mean()
        shown = sorted(known)
        gain = covariance[:, shown] @ np.linalg.inv(covariance[np.ix_(shown, shown)])
        centre = mean + gain @ (row - mean)[shown]
        left = covariance - gain @ covariance[shown]
        return centre @ linear + centre @ quadratic @ centre + np.sum(quadratic * left)

    return value


def quadratic_model(linear, quadratic):
    return lambda rows: rows @ linear + ((rows @ quadratic) * rows).sum(axis=1)


def exactly_correlated(correlation, n_rows=400, seed=0):
    """Normal rows whose sample mean is 0 and whose sample covariance is exactly this."""
    rows = np.random.default_rng(seed).normal(size=(n_rows, len(correlation)))
    rows -= rows.mean(axis=0)
    white = rows @ np.linalg.inv(np.linalg.cholesky(np.cov(rows.T))).T
    return white @ np.linalg.cholesky(correlation).T


def correlated(n_rows, n_columns, seed=0):
    rng = np.random.default_rng(seed)
    return rng.normal(size=(n_rows, n_columns)) + 0.7 * rng.normal(size=(n_rows, 1))


def bumpy(rows):
    """Interactions of every order."""
    rows = np.asarray(rows)
    return np.tanh(rows.sum(axis=1) / 3) * 2 + rows[:, 0] * (rows[:, -1] > 0) + rows[:, 0]


def mixed_frame(n_rows=240, seed=0):
    rng = np.random.default_rng(seed)
    age = rng.normal(45, 10, n_rows)
    grade = np.array(["low", "mid", "high"])[np.digitize(age + rng.normal(0, 8, n_rows), [40, 50])]
    job = np.where(age + rng.normal(0, 8, n_rows) > 50, "boss", rng.choice(["cook", "vet"], n_rows))
    frame = pd.DataFrame(
        {
            "age": age,
            "job": job,
            "grade": pd.Categorical(grade, ["none", "low", "mid", "high"], ordered=True),
            "owner": age + rng.normal(0, 10, n_rows) > 45,
            "visits": pd.array(rng.poisson(age / 15), dtype="Int64"),
        }
    )
    for name in ("age", "job", "visits"):
        frame.loc[rng.random(n_rows) < 0.08, name] = None
    return frame


def assert_close(result, truth, sigmas=4.5):
    """Within the result's own error bars, which must be small beside the truth."""
    size = np.abs(truth).max()
    assert result.error_std.max() <= 0.05 * size
    gaps = np.abs(result.values - truth)
    assert (gaps <= sigmas * result.error_std + 1e-9 * size).all(), (result.values, truth)


def assert_adds_up(result, predictions):
    total = result.base_values + result.values.sum(axis=1)
    np.testing.assert_allclose(total, predictions, atol=1e-6 * np.abs(predictions).max())


def interaction_matrix(worth, n_players):
    """shap's matrix, from the definitions of the Shapley value and of the interaction index."""
    everyone = range(n_players)
    subsets = [frozenset(s) for size in range(n_players + 1) for s in combinations(everyone, size)]
    v = {subset: np.asarray(worth(subset), dtype=float) for subset in subsets}
    matrix = np.zeros((n_players, n_players, *v[frozenset()].shape))
    for s in subsets:
        for i in set(everyone) - s:
            matrix[i, i] += (v[s | {i}] - v[s]) / (n_players * comb(n_players - 1, len(s)))
            for j in set(everyone) - s - {i}:
                together = v[s | {i, j}] - v[s | {i}] - v[s | {j}] + v[s]
                half = together / (2 * (n_players - 1) * comb(n_players - 2, len(s)))
                matrix[i, j] += half
                matrix[i, i] -= half
    return matrix

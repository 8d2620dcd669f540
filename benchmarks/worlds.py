"""Synthetic data whose conditional Shapley values are known.

Every column depends on one standard normal factor and on noise of its own. Given some columns,
the factor's posterior is exact on a fine grid, and the other columns follow from it.
"""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import combinations
from math import comb
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri, softmax
from scipy.stats import qmc

GRID = np.linspace(-6, 6, 4801)
TRUE_DRAWS, TRUE_ORDERINGS = 1 << 13, 3000


@dataclass(frozen=True)
class Noisy:
    """A curve of the factor plus normal noise, or the exponential of that."""

    curve: Callable[[Any], Any]
    noise: float
    skewed: bool = False

    def draw(self, factor: Any, uniforms: Any) -> Any:
        cells = self.curve(factor) + self.noise * ndtri(uniforms)
        return np.exp(cells) if self.skewed else cells

    def log_likelihood(self, cell: float) -> Any:
        gap = (np.log(cell) if self.skewed else cell) - self.curve(GRID)
        return -((gap / max(self.noise, 1e-3)) ** 2) / 2


@dataclass(frozen=True)
class Labels:
    """Labels whose log odds are linear in the factor."""

    slopes: dict[str, float]

    def _shares(self, factor: Any) -> Any:
        return softmax(np.outer(factor, list(self.slopes.values())), axis=1)

    def draw(self, factor: Any, uniforms: Any) -> Any:
        chosen = (uniforms[:, None] > self._shares(factor).cumsum(axis=1)[:, :-1]).sum(axis=1)
        return pd.Categorical.from_codes(chosen, list(self.slopes))

    def log_likelihood(self, cell: str) -> Any:
        return np.log(self._shares(GRID)[:, list(self.slopes).index(cell)])


@dataclass(frozen=True)
class World:
    columns: dict[str, Noisy | Labels]
    model: Callable[[pd.DataFrame], Any]

    def sample(self, n_rows: int, seed: int) -> pd.DataFrame:
        uniforms = np.random.default_rng(seed).random((n_rows, len(self.columns) + 1))
        return self._frame(ndtri(uniforms[:, 0]), uniforms[:, 1:])

    def true_values(self, rows: pd.DataFrame, base: float) -> np.ndarray:
        """Shapley's formula over the true conditional expectations, from the given base."""
        names, n = list(self.columns), len(self.columns)
        points = qmc.Sobol(n + 1, seed=0).random(TRUE_DRAWS)
        values = np.zeros((len(rows), n))
        for size in range(n + 1):
            for known in combinations(names, size):
                worth = [self._expect(row, known, points) for _, row in rows.iterrows()]
                gain = (np.array(worth) - base) * (size > 0)
                for player, name in enumerate(names):
                    sign = 1 if name in known else -1
                    values[:, player] += sign * gain / (n * comb(n - 1, size - (name in known)))
        return values

    def _expect(self, row: pd.Series, known: tuple[str, ...], points: np.ndarray) -> float:
        evidence = sum(self.columns[name].log_likelihood(row[name]) for name in known)
        posterior = softmax(evidence - GRID**2 / 2)
        factor = GRID[np.searchsorted(posterior.cumsum()[:-1], points[:, 0])]
        frame = self._frame(factor, points[:, 1:]).assign(**row[list(known)])
        return float(np.mean(self.model(frame)))

    def _frame(self, factor: np.ndarray, uniforms: np.ndarray) -> pd.DataFrame:
        drawn = zip(self.columns.items(), uniforms.T, strict=True)
        return pd.DataFrame({name: column.draw(factor, own) for (name, column), own in drawn})


@dataclass(frozen=True)
class WideWorld(World):
    """Too many columns to take every coalition. The model is linear in each column's term, and
    those are independent given the factor, so each worth is still a sum over the grid."""

    model: Callable[[pd.DataFrame], Any] = lambda frame: _chained(_terms(frame).T)

    def true_values(self, rows: pd.DataFrame, base: float) -> np.ndarray:
        """Over orderings that put every column in every place equally often."""
        n, grid = len(self.columns), GRID[::40]
        uniforms = (np.arange(512) + 0.5) / 512
        frame = self._frame(np.repeat(grid, 512), np.tile(uniforms, (n, len(grid))).T)
        expected = _terms(frame).reshape(len(grid), 512, n).mean(axis=1).T
        firsts = np.random.default_rng(0).random((TRUE_ORDERINGS // n, n)).argsort()
        places = np.vstack([(firsts + shift) % n for shift in range(n)])
        values = np.zeros((len(rows), n))
        for own, (_, row), terms in zip(values, rows.iterrows(), _terms(rows), strict=True):
            evidence = np.array([c.log_likelihood(row[k])[::40] for k, c in self.columns.items()])
            worths = np.full((len(places), n + 1), base, dtype=float)
            for size in range(1, n + 1):
                known = places < size
                posterior = softmax(known @ evidence - grid**2 / 2, axis=1)
                worths[:, size] = _chained_mean(known, terms, posterior, expected)
            own[:] = np.take_along_axis(np.diff(worths), places, axis=1).mean(axis=0)
        return values


def _terms(frame: pd.DataFrame) -> np.ndarray:
    """A bounded effect of each cell."""
    cells = [x.cat.codes - 1 if x.dtype == "category" else np.tanh(x) for _, x in frame.items()]
    return np.array(cells, dtype=float).T


def _chained(terms: np.ndarray) -> np.ndarray:
    return _strengths(len(terms)) @ (terms * (1 + np.roll(terms, 1, axis=0) / 2))


def _chained_mean(known: Any, terms: Any, posterior: Any, expected: Any) -> np.ndarray:
    """`_chained` for each mask, where the hidden terms follow a posterior of the factor."""
    means = np.where(known, terms, posterior @ expected.T)
    both_hidden = ~known & ~np.roll(known, 1, axis=1)
    joint = posterior @ (expected * np.roll(expected, 1, axis=0)).T
    products = np.where(both_hidden, joint, means * np.roll(means, 1, axis=1))
    return (means + products / 2) @ _strengths(len(terms))


def _strengths(n: int) -> np.ndarray:
    return (-1.0) ** (np.arange(n) % 3 == 2) / np.sqrt(1 + np.arange(n))


def _loading(weight: float, skewed: bool = False) -> Noisy:
    return Noisy(lambda factor: weight * factor, (1 - weight**2) ** 0.5, skewed)


def _smooth(x: pd.DataFrame) -> Any:
    return x.a + x.b + np.tanh(x.c) * (1 + np.tanh(x.a)) - x.d / 2


def _with_labels(x: pd.DataFrame) -> Any:
    return x.a + np.tanh(x.b) * (1 + (x.d == "yes")) + 1.5 * (x.c == "north") - (x.c == "south")


def _of_labels(x: pd.DataFrame) -> Any:
    return (x.a == "high") * (1 + (x.b == "yes")) + 1.5 * (x.c == "north") - (x.d == "yes")


_REGIONS, _ANSWERS = Labels({"east": 0, "north": 2, "south": -2}), Labels({"no": 0, "yes": 1.5})
_LOADINGS = {"a": 0.9, "b": 0.8, "c": 0.7, "d": -0.5}

WORLDS = {
    "Gaussian": World({name: _loading(w) for name, w in _LOADINGS.items()}, _smooth),
    "skewed": World({name: _loading(w, skewed=True) for name, w in _LOADINGS.items()}, _smooth),
    "curved": World(
        {
            "a": Noisy(lambda factor: factor, 0),
            "b": Noisy(np.square, 0.3),
            "c": _loading(0.7),
            "d": _loading(0),
        },
        _smooth,
    ),
    "mixed": World(
        {"a": _loading(0.9), "b": _loading(0.7), "c": _REGIONS, "d": _ANSWERS}, _with_labels
    ),
    "labels": World(
        {
            "a": Labels({"high": 2, "low": -2, "mid": 0}),
            "b": _ANSWERS,
            "c": _REGIONS,
            "d": _ANSWERS,
        },
        _of_labels,
    ),
}


_NORMAL = [_loading(weight) for weight in (0.9, 0.6, -0.7, 0.3, 0.8)]
_SKEWED = [_loading(weight, skewed=True) for weight in (0.8, -0.5, 0.7, 0.4)]
_UNTIDY = [_NORMAL[0], Noisy(np.square, 0.6), _REGIONS, _SKEWED[0], _ANSWERS, Noisy(np.sin, 0.5)]

WIDE_WORLDS = {
    f"{name}, {n}": WideWorld({f"x{i}": kinds[i % len(kinds)] for i in range(n)})
    for n in (12, 30)
    for name, kinds in {"monotone": _NORMAL + _SKEWED, "untidy": _UNTIDY}.items()
}

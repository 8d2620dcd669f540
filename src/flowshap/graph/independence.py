"""A test of conditional independence for mixed, curved and incomplete data.

It follows the generalised covariance measure of Shah and Peters (2020): regress both variables on
the conditions, and ask whether the residuals covary. Errors of the two regressions enter only as
a product, so neither has to be perfect. Each variable stands as a few bounded functions of itself,
which reveals curved effects and effects on spread. The regression is a ridge on a rich basis, whose
leave-one-out residuals come from a single decomposition for all the variables at once.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from flowshap.data.encoding import commonest
from flowshap.data.schema import Column
from flowshap.learn.splines import hats
from flowshap.seeds import generator
from flowshap.types import BoolArray, FloatArray, IntArray

NEGLIGIBLE = 0.03
"""Partial correlations up to this are let pass. With many rows, the regressions' own small errors
would otherwise be found significant."""

_FEWEST_ROWS = 30
_FEWEST_PER_LEVEL = 10
_PROBED_LEVELS = 8
_MOST_LEVELS = 300
_MOST_WAVES = 120
_VARIABLES_AT_ONCE = 16
_DETERMINED = 1e-3
_PENALTIES = np.logspace(-3, 3, 7)
_UNTESTED = (np.nan, np.nan)


@dataclass(frozen=True, eq=False)
class Variable:
    column: Column
    values: FloatArray
    present: BoolArray
    ranks: FloatArray
    """From -1 to 1."""

    @classmethod
    def of(cls, column: Column, values: FloatArray) -> Self:
        return cls(column, values, ~np.isnan(values), _ranks(values))

    def gaps(self) -> Self:
        """Whether it is missing, as a variable of two levels."""
        flag = replace(self.column, kind="ordered", levels=(0.0, 1.0), labels=None)
        return self.of(flag, 1.0 * ~self.present)

    def probes(self, rows: BoolArray) -> FloatArray:
        """The functions of this variable whose residuals are compared."""
        values, ranks = self.values[rows], self.ranks[rows]
        if self.column.kind == "unordered":
            return _indicators(values, _PROBED_LEVELS, _FEWEST_PER_LEVEL)
        degree = min(3, len(np.unique(values)) - 1)
        return np.polynomial.legendre.legvander(ranks, degree)[:, 1:]

    def basis(self, rows: BoolArray, n_knots: int) -> FloatArray:
        """Functions that can follow any effect of this variable alone."""
        values = self.values[rows]
        if self.column.kind == "unordered" or len(np.unique(values)) <= 2 * n_knots:
            return _indicators(values, _MOST_LEVELS, 1)
        return np.column_stack([_standardised(values), hats(self.ranks[rows], n_knots)])

    def place(self, rows: BoolArray) -> FloatArray:
        """Coordinates in which similar values lie close together."""
        if self.column.kind == "unordered":
            return _indicators(self.values[rows], _MOST_LEVELS, 1)
        return self.ranks[rows, None]


def links_with(
    effect: Variable, others: Sequence[Variable], given: Sequence[Variable], seed: int
) -> list[tuple[float, float]]:
    """For each of `others`, the strength of its link with `effect` given the rest, and a p-value;
    NaN where nothing can be said. A test uses the rows that hold all of its variables."""
    complete = np.all([variable.present for variable in (effect, *given)], axis=0)
    sharing_rows: dict[bytes, list[int]] = {}
    for position, other in enumerate(others):
        sharing_rows.setdefault((complete & other.present).tobytes(), []).append(position)
    outcomes = [_UNTESTED] * len(others)
    for positions in sharing_rows.values():
        rows = complete & others[positions[0]].present
        if rows.sum() >= max(_FEWEST_ROWS, 5 * len(given)):
            tested = _test_on(rows, effect, [others[i] for i in positions], given, seed)
            for position, outcome in zip(positions, tested, strict=True):
                outcomes[position] = outcome
    return outcomes


def _test_on(
    rows: BoolArray,
    effect: Variable,
    others: Sequence[Variable],
    given: Sequence[Variable],
    seed: int,
) -> list[tuple[float, float]]:
    ridge = _Ridge(_basis(rows, effect, given, seed))
    own, noise = ridge.noise_in([effect.values[rows, None], effect.probes(rows)])
    if effect.column.kind == "numeric" and not own.size:
        return [_UNTESTED] * len(others)
    outcomes = []
    for first in range(0, len(others), _VARIABLES_AT_ONCE):
        probes = [other.probes(rows) for other in others[first : first + _VARIABLES_AT_ONCE]]
        outcomes += [_covariation(noise, other) for other in ridge.noise_in(probes)]
    return outcomes


def _basis(rows: BoolArray, effect: Variable, given: Sequence[Variable], seed: int) -> FloatArray:
    """Each condition's own curve; random waves for their interactions; and curves along the
    direction that predicts the effect, as its ranks bend a straight relation."""
    n_rows = int(rows.sum())
    n_knots = int(np.clip(1.5 * n_rows ** (1 / 3), 5, 40))
    parts = [np.empty((n_rows, 0)), *(variable.basis(rows, n_knots) for variable in given)]
    if len(given) > 1:
        places = np.hstack([variable.place(rows) for variable in given])
        random, n_waves = generator(seed), min(_MOST_WAVES, n_rows // 8)
        lengths = np.geomspace(1, 4, n_waves) / np.sqrt(len(given))
        angles = places @ (random.standard_normal((places.shape[1], n_waves)) * lengths)
        parts.append(np.cos(angles + random.uniform(0, 2 * np.pi, n_waves), dtype=np.float32) / 3)
        if effect.column.kind != "unordered":
            expected, _ = _Ridge(np.hstack(parts)).fit(effect.values[rows, None])
            parts.append(hats(_ranks(expected[:, 0]), n_knots))
    return np.hstack(parts)


class _Ridge:
    def __init__(self, basis: FloatArray) -> None:
        self._basis = basis - basis.mean(axis=0)
        sizes, axes = np.linalg.eigh(self._basis.T @ self._basis)
        kept = sizes > 1e-6
        self._whitening = axes[:, kept] / np.sqrt(sizes[kept])
        self._shares = sizes[kept, None] / (sizes[kept, None] + _PENALTIES)

    def fit(self, targets: FloatArray) -> tuple[FloatArray, IntArray]:
        """Centred fitted values, each under the penalty that generalised cross-validation picks."""
        n_rows, shares = len(targets), self._shares
        along = self._whitening.T @ (self._basis.T @ targets)
        losses = n_rows * targets.var(axis=0) - (shares * (2 - shares)).T @ along**2
        freedom = np.maximum(n_rows - 1 - 1.4 * shares.sum(axis=0), 1e-9)  # 1.4 curbs overfitting
        best = (losses / freedom[:, None] ** 2).argmin(axis=0)
        slopes = self._whitening @ (shares[:, best] * along)
        return (slopes.T @ self._basis.T).T, best  # column-major, like the targets

    def noise_in(self, blocks: Sequence[FloatArray]) -> list[FloatArray]:
        """For each block of targets, the standardised leave-one-out residuals of those that the
        basis does not determine. The blocks share one pass over the basis."""
        targets = np.vstack([block.T for block in blocks]).T
        fitted, best = self.fit(targets)
        residuals = (targets - targets.mean(axis=0) - fitted) / self._slack[:, best]
        noisy = residuals.var(axis=0) > _DETERMINED * targets.var(axis=0)
        noisy &= np.ptp(targets, axis=0) > 0
        owner = np.repeat(np.arange(len(blocks)), [block.shape[1] for block in blocks])
        return [_standardised(residuals[:, noisy & (owner == i)]) for i in range(len(blocks))]

    @cached_property
    def _slack(self) -> FloatArray:
        """One less each row's leverage, under each penalty."""
        leverage = 1 / len(self._basis) + np.square(self._basis @ self._whitening) @ self._shares
        return np.asarray(np.maximum(1 - leverage, 1e-9))


def _covariation(one: FloatArray, other: FloatArray) -> tuple[float, float]:
    from scipy.special import ndtr

    if not one.size or not other.size:
        return _UNTESTED
    n_rows = len(one)
    correlations = one.T @ other / n_rows
    # Two rare levels that never meet would show a tiny variance, so independence sets a floor.
    variances = np.maximum(np.square(one).T @ np.square(other) / n_rows - correlations**2, 1)
    scores = (np.abs(correlations) - NEGLIGIBLE) * np.sqrt(n_rows / variances)
    p_value = 2 * scores.size * ndtr(-scores.max())
    return float(np.abs(correlations).max()), float(min(p_value, 1))


def _ranks(values: FloatArray) -> FloatArray:
    ordered = np.sort(values[~np.isnan(values)])
    middles = np.searchsorted(ordered, values, "left") + np.searchsorted(ordered, values, "right")
    return np.asarray(middles / max(len(ordered), 1) - 1)


def _indicators(values: FloatArray, most: int, fewest: int) -> FloatArray:
    """One column for each of the commonest levels."""
    return np.asarray(values[:, None] == commonest(values, most, fewest), float)


def _standardised(values: FloatArray) -> FloatArray:
    return np.asarray((values - values.mean(axis=0)) / values.std(axis=0))

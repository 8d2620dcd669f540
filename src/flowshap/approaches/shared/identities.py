"""Exact relations between numbers: a total of parts, a ratio, or one measure in two units.

An *identity* is a weighted sum of some columns, or of their logarithms, that is constant up to
rounding. A mixture follows one only roughly. So a cell that an identity settles counts as known,
and draws of several of its cells are moved onto it.

A *loose* one is off by more than rounding, as the dates of admission and discharge differ by the
stay. A model may read just that residual, so it settles no cell, and each draw gets a residual.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from flowshap.approaches.base import Training
from flowshap.approaches.shared.blocks import Member
from flowshap.approaches.shared.layout import Limits
from flowshap.data.encoding import mean_and_spread
from flowshap.types import BoolArray, FloatArray, IntArray

_ROUNDING = 0.02
"""The most that an identity may be off as a rule, beside the spread of its smallest term."""
_SLACK, _MOST_EXCEPTIONS = 4.0, 0.02
"""A row that is off by this many times the usual amount is an exception."""
_FEWEST_VALUES, _SPARE_ROWS, _MOST_ROWS, _MOST_COLUMNS = 3, 30, 2000, 256
_TRIMMINGS, _TRIMMED_SHARE = 3, 0.03
_QUANTILES = 256


@dataclass(frozen=True, eq=False)
class Identities:
    weights: FloatArray
    """Identities x columns."""
    constants: FloatArray
    logarithmic: BoolArray
    slack: FloatArray
    """How far each may be off."""
    members: IntArray
    """The columns of each, in the order in which they give way, and then -1."""
    limits: Limits
    residuals: FloatArray
    """Identities x evenly spaced quantiles. They are 0 unless it is loose."""

    @cached_property
    def loose(self) -> BoolArray:
        return np.asarray(self.residuals.any(axis=1))

    def hold(self, rows: FloatArray) -> BoolArray:
        """Rows x identities."""
        held = np.empty((len(rows), len(self.weights)), dtype=bool)
        for number, weights in enumerate(self.weights):
            terms = _terms(rows[:, weights != 0], self.logarithmic[number]) * weights[weights != 0]
            held[:, number] = abs(terms.sum(axis=1) - self.constants[number]) <= self.slack[number]
        return held

    def implied(self, known: BoolArray, held: BoolArray) -> tuple[BoolArray, BoolArray]:
        """The masks, with the cells that they settle in a row where some identities are `held`.
        And those without the cells that repeat what others say, which would only mislead."""
        from flowshap.approaches.shared.identity_kernels import implied

        return implied(known.copy(), self.members[held & ~self.loose], self.members[held])

    def restore(
        self,
        cells: FloatArray,
        known: BoolArray,
        stops: IntArray,
        starts: IntArray,
        uniforms: FloatArray,
    ) -> None:
        """Move the hidden cells of a `Drawer`'s runs onto the identities. A start of -1 is none.
        `uniforms` are (1 or rows) x draws x loose identities."""
        from flowshap.approaches.shared.identity_kernels import restore

        constants = np.tile(self.constants, (*uniforms.shape[:2], 1))
        places = np.minimum(uniforms * _QUANTILES, _QUANTILES - 1).astype(np.intp)
        constants[..., self.loose] += self.residuals[np.flatnonzero(self.loose), places]
        slack = np.where(self.loose, 0, self.slack)
        equations = self.members, self.weights, constants, self.logarithmic, slack
        restore(cells, known, stops, np.ascontiguousarray(starts), *equations, self.limits)


def find_identities(
    training: Training, columns: list[Member], tied: list[int]
) -> Identities | None:
    """`columns` hold each column's point masses and ranges, and `tied` are those in blocks."""
    rows = training.background.rows
    found: dict[tuple[int, ...], tuple[Any, ...]] = {}
    numbers = np.flatnonzero(
        [
            column.kind == "numeric" and len(np.unique(cells)) >= _FEWEST_VALUES
            for column, cells in zip(training.columns, rows.T, strict=True)
        ]
    )
    for logarithmic in (False, True) if 1 < len(numbers) <= _MOST_COLUMNS else ():
        terms = _terms(rows[:, numbers], logarithmic)
        for own in _dependent_sets(terms):
            members = numbers[own]
            if tuple(members) not in found and (fit := _fitted(terms[:, own])):
                weights, spreads = np.zeros((2, rows.shape[1]))
                weights[members], constant, slack, spreads[members], usual = fit
                residuals: FloatArray = np.zeros(_QUANTILES)
                if usual > np.abs(weights[members]) @ _rounding(rows[:, members], logarithmic):
                    if any({*members} < {*larger} for larger in found):
                        continue  # a further column holds its residual
                    gaps = terms[:, own] @ weights[members] - constant
                    residuals = _quantiles(gaps, training.background.weights)
                # Rounding keeps the order of equals from depending on their units.
                by_spread = members[np.argsort(-spreads[members].round(3), kind="stable")]
                order = sorted(by_spread, key=tied.__contains__) + [-1] * (len(numbers) - len(own))
                found[tuple(members)] = weights, constant, logarithmic, slack, order, residuals
    if not found:
        return None
    widest = np.tile([-np.inf, np.inf], (len(columns), 1))
    widest[np.fmin.reduce(rows) >= 0, 0], widest[tied] = 0, np.nan
    limits = Limits(
        np.cumsum([0, *(len(own.ends) for own in columns)]),
        np.vstack([own.ends for own in columns]),
        widest,
        np.array([column.step for column in training.columns], dtype=float),
    )
    each = map(np.array, zip(*found.values(), strict=True))
    weights, constants, logs, slacks, orders, residuals = each
    return Identities(weights, constants, logs, slacks, orders, limits, residuals)


def _rounding(cells: FloatArray, logarithmic: bool) -> FloatArray:
    """How far rounding may have moved each column's terms, to judge by its two closest values."""
    errors = np.array([np.nanmin(np.diff(np.unique(own))) / 2 for own in cells.T])
    small = np.exp(np.nanquantile(_terms(cells, True), 0.1, axis=0)) if logarithmic else 1
    return np.asarray(errors / small)


def _quantiles(values: FloatArray, weights: FloatArray) -> FloatArray:
    order = np.argsort(values)[: np.count_nonzero(~np.isnan(values))]
    running = np.cumsum(weights[order])
    shares = (np.arange(_QUANTILES) + 0.5) / _QUANTILES
    return np.asarray(values[order[running.searchsorted(shares * running[-1])]])


def _terms(cells: FloatArray, logarithmic: bool) -> FloatArray:
    """NaN where there is none."""
    usable = np.isfinite(cells) & ((cells > 0) | (not logarithmic))
    return (
        np.log(np.where(usable, cells, np.nan)) if logarithmic else np.where(usable, cells, np.nan)
    )


def _dependent_sets(terms: FloatArray) -> Iterator[IntArray]:
    """Columns that are all but collinear, in all complete rows or once the oddest are left out."""
    present, complete = ~np.isnan(terms), np.ones(len(terms), dtype=bool)
    kept: list[int] = []
    for column in np.argsort(-present.sum(axis=0), kind="stable"):
        if np.count_nonzero(complete & present[:, column]) >= 2 * len(kept) + _SPARE_ROWS:
            complete &= present[:, column]
            kept.append(column)
    if len(kept) < 2:
        return
    kept, sample = sorted(kept), terms[complete]
    sample, seen = sample[:: -(-len(sample) // _MOST_ROWS), kept], set()
    for _ in range(_TRIMMINGS + 1):
        scaled, precision = _standardised(sample)
        for own in _circuits(scaled.T @ scaled / len(scaled)):
            if own not in seen:
                seen.add(own)
                yield np.take(kept, own)
        sample = sample[_ordinary(scaled, precision)]


def _standardised(sample: FloatArray) -> tuple[FloatArray, FloatArray]:
    """With the inverse of the correlations."""
    mean, spread = mean_and_spread(sample, np.ones(len(sample)))
    scaled = (sample - mean) / spread
    return scaled, np.linalg.inv(scaled.T @ scaled / len(scaled) + 1e-10 * np.eye(len(mean)))


def _ordinary(scaled: FloatArray, precision: FloatArray) -> BoolArray:
    distances = (scaled @ precision * scaled).sum(axis=1)
    return np.asarray(distances <= np.quantile(distances, 1 - _TRIMMED_SHARE))


def _circuits(correlations: FloatArray) -> Iterator[tuple[int, ...]]:
    """Each column that earlier ones all but determine, with those that it needs: first among all
    the columns, as a later one may hold what is left, and then among the earlier. By the sweep
    operator."""
    swept, basis, early = correlations.copy(), list[int](), {}

    def needed(column: int) -> list[int]:
        losses = swept[column, basis] ** 2 / -swept[basis, basis]
        return list(map(int, np.compress(losses > max(swept[column, column], 1e-12), basis)))

    for column in np.flatnonzero(correlations.diagonal()).tolist():
        left = swept[column, column]
        if left > _ROUNDING**2:
            line = swept[column] / left
            swept -= np.outer(swept[column], line)
            swept[column] = swept[:, column] = line
            swept[column, column] = -1 / left
            basis.append(column)
        else:
            early[column] = needed(column)
    for column, earlier in early.items():
        yield from (tuple(sorted([*own, column])) for own in (needed(column), earlier) if own)


def _fitted(terms: FloatArray) -> tuple[FloatArray, float, float, FloatArray, float] | None:
    """The weights, constant and slack of an identity among all these columns, the spreads of its
    terms, and how far it is usually off beyond the precision of floats. None if there is none."""
    terms = terms[~np.isnan(terms).any(axis=1)]
    mean, spread = mean_and_spread(terms, np.ones(len(terms)))
    scaled, kept = (terms - mean) / spread, np.ones(len(terms), dtype=bool)
    for _ in range(3 * _TRIMMINGS):
        middle = scaled[kept].mean(axis=0)
        direction = np.linalg.svd(scaled[kept] - middle, full_matrices=False)[2][-1]
        gaps = np.abs((scaled - middle) @ direction)
        # The floor is for cells that were once float32.
        floor = 1e-6 * max(np.abs(direction * mean / spread).sum(), 1)
        usual = np.quantile(gaps, 0.8)
        slack = max(_SLACK * usual, floor)
        if np.array_equal(kept, gaps <= slack):
            break
        kept = gaps <= slack
    spreads = np.abs(direction) * scaled[kept].std(axis=0)
    if kept.mean() < 1 - _MOST_EXCEPTIONS or slack / _SLACK > _ROUNDING * spreads.min():
        return None
    weights = direction / spread
    return weights, float(weights @ mean + direction @ middle), slack, spreads, usual - floor

"""Exact relations between numbers: a total of parts, a ratio, or one measure in two units.

An *identity* is a weighted sum of some columns, or of their logarithms, that is constant up to
rounding. A mixture follows one only roughly. So a cell that an identity settles counts as known,
and draws of several of its cells are moved onto it.
"""

from collections.abc import Iterator
from dataclasses import dataclass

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

        return implied(known.copy(), self.members[held])

    def restore(
        self, cells: FloatArray, known: BoolArray, stops: IntArray, starts: IntArray
    ) -> None:
        """Move the hidden cells of a `Drawer`'s runs onto the identities. A start of -1 is none."""
        from flowshap.approaches.shared.identity_kernels import restore

        equations = self.members, self.weights, self.constants, self.logarithmic, self.slack
        restore(cells, known, stops, np.ascontiguousarray(starts), *equations, self.limits)


def find_identities(
    training: Training, columns: list[Member], tied: list[int]
) -> Identities | None:
    """`columns` hold each column's point masses and ranges, and `tied` are those in blocks."""
    rows, found = training.background.rows, {}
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
                weights[members], constant, slack, spreads[members] = fit
                # Rounding keeps the order of equals from depending on their units.
                by_spread = members[np.argsort(-spreads[members].round(3), kind="stable")]
                order = sorted(by_spread, key=tied.__contains__) + [-1] * (len(numbers) - len(own))
                found[tuple(members)] = weights, constant, logarithmic, slack, order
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
    weights, constants, logs, slacks, orders = map(np.array, zip(*found.values(), strict=True))
    return Identities(weights, constants, logs, slacks, orders, limits)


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
    """Each column that earlier ones determine, with those that it needs. By the sweep operator."""
    swept, basis = correlations.copy(), []
    for column in np.flatnonzero(correlations.diagonal()).tolist():
        left = swept[column, column]
        if left > _ROUNDING**2:
            line = swept[column] / left
            swept -= np.outer(swept[column], line)
            swept[column] = swept[:, column] = line
            swept[column, column] = -1 / left
            basis.append(column)
        else:
            losses = swept[column, basis] ** 2 / -swept[basis, basis]
            if len(needed := np.compress(losses > max(left, 1e-12), basis)):
                yield (*needed.tolist(), column)


def _fitted(terms: FloatArray) -> tuple[FloatArray, float, float, FloatArray] | None:
    """The weights, constant and slack of an identity among all these columns, and the spreads of
    its terms. None if there is none."""
    terms = terms[~np.isnan(terms).any(axis=1)]
    mean, spread = mean_and_spread(terms, np.ones(len(terms)))
    scaled, kept = (terms - mean) / spread, np.ones(len(terms), dtype=bool)
    for _ in range(3 * _TRIMMINGS):
        middle = scaled[kept].mean(axis=0)
        direction = np.linalg.svd(scaled[kept] - middle, full_matrices=False)[2][-1]
        gaps = np.abs((scaled - middle) @ direction)
        # The floor is for cells that were once float32.
        slack = max(
            _SLACK * np.quantile(gaps, 0.8), 1e-6 * np.abs(direction * mean / spread).sum(), 1e-6
        )
        if np.array_equal(kept, gaps <= slack):
            break
        kept = gaps <= slack
    spreads = np.abs(direction) * scaled[kept].std(axis=0)
    if kept.mean() < 1 - _MOST_EXCEPTIONS or slack / _SLACK > _ROUNDING * spreads.min():
        return None
    weights = direction / spread
    return weights, float(weights @ mean + direction @ middle), slack, spreads

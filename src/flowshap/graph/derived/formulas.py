"""Numbers that follow from their causes by a formula, up to rounding and a few exceptions.

A formula is a weighted sum of the causes, times a product of their powers. Or it is the largest or
the least of several such sums. It may be capped at either end.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from flowshap.data.background import evenly_spaced
from flowshap.data.encoding import Encoder
from flowshap.data.schema import Column
from flowshap.graph.derived.calendar import calendar_parts
from flowshap.graph.learners import Task
from flowshap.graph.mechanism import Rule
from flowshap.graph.noise import AdditiveNoise
from flowshap.types import BoolArray, FloatArray, IntArray

_MOST_EXCEPTIONS, _TRIMMED = 0.02, 0.05
_MOST_TERMS, _ROWS_PER_TERM, _FEWEST_ROWS = 64, 8, 30
_SEARCH_ROWS, _FITTING_ROWS = 320, 10_000
_MOST_DECIMALS, _MOST_POWER, _SPARE_ROWS = 6, 3, 4
_SINGLE_PRECISION = 1e-6
_COARSE = 0.15
"""Rounding by more than this share of the spread could hide real noise."""
_MOST_ROUNDS, _LEAST_PROGRESS = 20, 0.9


@dataclass(frozen=True, eq=False)
class _RoundingNoise(AdditiveNoise):
    """A row that misses the formula only by its rounding has no residual to keep."""

    slack: float = 0

    def apply(self, fitted: FloatArray, noise: FloatArray) -> FloatArray:
        shifted, observed, own = super().apply(fitted, noise), noise[..., 0], noise[..., 1]
        follows = (np.abs(observed - own) <= 2 * self.slack) & (shifted != observed)
        return np.where(follows, fitted[..., 0], shifted)


@dataclass(frozen=True, eq=False)
class Formula:
    encoder: Encoder
    powers: FloatArray
    """By parent."""
    sums: FloatArray
    """The weights: terms x sums."""
    takes_largest: bool
    step: float
    spread: float
    caps: tuple[float, float] = (-np.inf, np.inf)

    def bind(self, node: Column, parents: Sequence[Column], sample: FloatArray) -> Rule:
        nil = _RoundingNoise.of(np.zeros(1), np.ones(1), self.spread)
        law = replace(nil, slack=_slack(self.step, self.spread))
        return Rule(partial(self.predict, parents), law)

    def predict(self, parents: Sequence[Column], cells: FloatArray) -> FloatArray:
        sums = self.sums.T @ _terms(self.encoder, parents, cells).T
        values = sums.max(axis=0) if self.takes_largest else sums.min(axis=0)
        values *= _product(self.encoder.fill(cells), self.powers)
        if self.step:
            values = np.round(np.rint(values / self.step) * self.step, _MOST_DECIMALS)
        return np.asarray(values.clip(*self.caps)[:, None])


def find_formula(task: Task) -> Formula | None:
    if task.levels is not None:
        return None
    low, high = _commonest_end(task.target), -_commonest_end(-task.target)
    inner = task.rows((low < task.target) & (task.target < high))
    encoder = task.one_hot_encoder()
    n_terms = _terms(encoder, task.parents, task.cells[:1]).shape[1]
    if n_terms > _MOST_TERMS or len(inner.target) < max(_FEWEST_ROWS, _ROWS_PER_TERM * n_terms):
        return None
    step, spread = _step(inner.target), float(inner.target.std())
    if _SINGLE_PRECISION * np.abs(inner.target).mean() >= _COARSE * spread:
        return None
    slack, n_sampled = _slack(step, spread), max(_SEARCH_ROWS, 3 * _ROWS_PER_TERM * n_terms)
    every = np.arange(len(inner.target))
    sample, larger = (inner.rows(evenly_spaced(every, n)) for n in (n_sampled, _FITTING_ROWS))
    terms, cells = _terms(encoder, task.parents, sample.cells), encoder.fill(sample.cells)
    for powers, owners in _starts(terms, cells, ~encoder.unordered, sample.target):
        design = terms * _product(cells, powers)[:, None]
        sums, takes_largest, gaps = _fit_sums(design, sample.target, owners)
        if _is_off(gaps, sample.target, slack).mean() > 2 * _MOST_EXCEPTIONS:
            continue
        formula = _pruned(Formula(encoder, powers, sums, takes_largest, step, spread), larger)
        formula, n_exceptions = _capped(formula, task, low, high)
        if n_exceptions <= _MOST_EXCEPTIONS * len(inner.target):
            return formula
    return None


def _slack(step: float, spread: float) -> float:
    """A fit to rounded values misses them by a little more than half a step."""
    return (0.75 * step if step < _COARSE * spread else 0) + _SINGLE_PRECISION * spread


def _terms(encoder: Encoder, parents: Sequence[Column], cells: FloatArray) -> FloatArray:
    dated = calendar_parts(parents, encoder.fill(cells))
    return np.column_stack([encoder.design(cells, dense=True), *dated, np.ones(len(cells))])


def _product(cells: FloatArray, powers: FloatArray) -> FloatArray:
    """A division by 0 gives 0, as it is usually written."""
    product = np.ones(len(cells))
    for own, power in zip(cells.T[powers != 0], powers[powers != 0], strict=True):
        product *= np.power(own, power, out=np.zeros(len(own)), where=own != 0)
    return product


def _commonest_end(values: FloatArray) -> float:
    """Where a floor would be. Exceptions may lie below it."""
    lowest = values[values <= np.quantile(values, 2 * _MOST_EXCEPTIONS, method="higher")]
    distinct, counts = np.unique(lowest, return_counts=True)
    return float(distinct[counts.argmax()])


def _step(values: FloatArray) -> float:
    """Of which all are multiples, such as a cent; 0 if there is none."""
    for decimals in range(_MOST_DECIMALS + 1):
        scaled = values * 10.0**decimals
        whole = np.rint(scaled)
        if np.abs(whole).max() < 2**53 and np.allclose(scaled, whole, rtol=2e-7, atol=1e-6):
            return float(np.gcd.reduce(whole.astype(np.int64)) / 10.0**decimals)
    return 0.0


def _is_off(gaps: FloatArray, target: FloatArray, slack: float) -> BoolArray:
    return np.asarray(np.abs(gaps) > slack + _SINGLE_PRECISION * np.abs(target))


def _starts(
    terms: FloatArray, cells: FloatArray, numeric: BoolArray, target: FloatArray
) -> Iterator[tuple[FloatArray, IntArray]]:
    """The powers to try, each with a guess at which sum each row follows. Simplest first."""
    no_powers, one_sum = np.zeros(len(numeric)), np.zeros(len(target), dtype=np.intp)
    yield no_powers, one_sum

    nonzero = (cells != 0) | (target == 0)[:, None]
    factors = numeric & (nonzero.mean(axis=0) >= 1 - _TRIMMED) & (np.ptp(cells, axis=0) > 0)
    rows = nonzero[:, factors].all(axis=1) & (target != 0)
    if factors.any() and rows.sum() >= _FEWEST_ROWS:
        logs = np.c_[np.log(np.abs(cells[rows][:, factors])), np.ones(rows.sum())]
        slopes = _fit_sums(logs, np.log(np.abs(target[rows])), one_sum[rows])[0][:-1, 0]
        powers = no_powers.copy()
        powers[factors] = np.rint(slopes)
        if 0 < np.abs(powers).max() <= _MOST_POWER:
            yield powers, one_sum
    for alone in np.eye(len(numeric))[numeric]:
        yield from ((sign * alone, one_sum) for sign in (-1, 1))

    gaps = _fit_sums(terms, target, one_sum)[2]
    yield no_powers, 1 * (np.abs(gaps) > np.quantile(np.abs(gaps), 0.85))
    numbers = cells.T[numeric]
    for shares in ([0.2], [0.8], [0.4, 0.8]):
        yield from ((no_powers, np.quantile(own, shares).searchsorted(own)) for own in numbers)
    if len(numbers) > 2:  # the largest of several causes
        yield no_powers, np.abs(numbers - target).argmin(axis=0)


def _fit_sums(
    design: FloatArray, target: FloatArray, owners: IntArray
) -> tuple[FloatArray, bool, FloatArray]:
    """The sums, whether the largest counts, and the residuals. Each round fits a sum to its rows
    but the worst, and then lets the sums take rows from each other (Breiman's hinge finding)."""
    sizes = np.linalg.norm(design, axis=0)
    sizes[sizes == 0] = 1
    scaled, kept, last = design / sizes, np.ones(len(target), dtype=bool), np.inf
    for _ in range(_MOST_ROUNDS):
        counts = np.bincount(owners[kept])
        # A sum with hardly more rows than terms would fit any exceptions.
        enough = np.flatnonzero(counts >= min(len(sizes) + _SPARE_ROWS, counts.max()))
        parts = (kept & (owners == owner) for owner in enough)
        sums = np.array([np.linalg.lstsq(scaled[own], target[own], 1e-10)[0] for own in parts])
        heights = sums @ scaled.T
        over, under = target - heights.max(axis=0), target - heights.min(axis=0)
        takes_largest = bool(np.abs(over).sum() <= np.abs(under).sum())
        gaps, owners = over if takes_largest else under, _owners(heights, takes_largest)
        kept = np.abs(gaps) <= _widest_ordinary(gaps)
        error = np.abs(gaps[kept]).mean()
        if error >= _LEAST_PROGRESS * last:
            break
        last = error
    return (sums / sizes).T, takes_largest, gaps


def _owners(heights: FloatArray, takes_largest: bool) -> IntArray:
    return np.asarray((heights if takes_largest else -heights).argmax(axis=0))


def _widest_ordinary(gaps: FloatArray) -> float:
    """Rounding errors stay under it, so that once the exceptions are out, no other row is."""
    place = int((1 - _TRIMMED) * (len(gaps) - 1))
    return 1.2 * float(np.partition(np.abs(gaps), place)[place])


def _pruned(formula: Formula, task: Task) -> Formula:
    """Fitted anew, without the terms that it can do without. The weakest go first."""
    terms = _terms(formula.encoder, task.parents, task.cells)
    design = terms * _product(formula.encoder.fill(task.cells), formula.powers)[:, None]
    owners = _owners(formula.sums.T @ design.T, formula.takes_largest)
    slack, used = _slack(formula.step, formula.spread), np.ones(design.shape[1], dtype=bool)

    def fit(chosen: BoolArray) -> tuple[Formula, int]:
        found, takes_largest, gaps = _fit_sums(design[:, chosen], task.target, owners)
        sums = np.zeros((len(chosen), found.shape[1]))
        sums[chosen] = found
        n_exceptions = int(_is_off(gaps, task.target, slack).sum())
        return replace(formula, sums=sums, takes_largest=takes_largest), n_exceptions

    best, fewest = fit(used)
    strengths = np.abs(best.sums).max(axis=1) * np.linalg.norm(design, axis=0)
    for term in strengths[:-1].argsort(kind="stable"):  # the constant stays
        used[term] = False
        smaller, n_exceptions = fit(used)
        if n_exceptions <= fewest:
            best = smaller
        else:
            used[term] = True
    return best


def _capped(formula: Formula, task: Task, low: float, high: float) -> tuple[Formula, int]:
    """With each cap that explains several rows. And how many rows it then fails to explain."""
    slack = _slack(formula.step, formula.spread)
    values = replace(formula, step=0).predict(task.parents, task.cells)[:, 0]
    off = _is_off(values - task.target, task.target, slack)
    floor = low if np.sum(off & (task.target == low) & (values < low)) > 1 else -np.inf
    ceiling = high if np.sum(off & (task.target == high) & (values > high)) > 1 else np.inf
    off = _is_off(values.clip(floor, ceiling) - task.target, task.target, slack)
    return replace(formula, caps=(floor, ceiling)), int(off.sum())

"""Looking for a formula that gives a column, up to its rounding and a few exceptions."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from flowshap.data.background import evenly_spaced
from flowshap.data.encoding import Encoder, commonest
from flowshap.data.schema import Column
from flowshap.graph.derived.branches import MOST_OVERRIDES, find_branches
from flowshap.graph.derived.formula import MOST_DECIMALS, Formula, Rounding, product_of, terms_of
from flowshap.graph.derived.rules import best_cut
from flowshap.graph.derived.sums import TRIMMED, fit_sums, pruned
from flowshap.graph.learners import Task
from flowshap.types import BoolArray, FloatArray, IntArray

_MOST_EXCEPTIONS = 0.02
_MOST_MISROUNDED = 0.15
"""With more rows a step off, that step is noise, such as a stay of one day or two."""
_MOST_TERMS, _ROWS_PER_TERM, _FEWEST_ROWS = 64, 8, 30
_SEARCH_ROWS, _FITTING_ROWS = 320, 10_000
_MOST_POWER, _FEW_VALUES = 3, 12
_SINGLE_PRECISION, _DOUBLE_PRECISION = 1e-6, 1e-11
_EXTRAPOLATED = 1e-3
"""By so much of its size, a fit to rounded values may miss one that lies far beyond the rest."""
_BEYOND_CHANCE = 4.0
"""In log likelihood, over what it takes to name a cut."""


def find_formula(node: Column, task: Task, branching: bool = False) -> Formula | None:
    """With `branching`, one in which a rule chooses among the sums."""
    if task.levels is not None:
        return None
    encoder = task.one_hot_encoder()
    low, high = _commonest_end(task.target), -_commonest_end(-task.target)
    inner = (low < task.target) & (task.target < high)
    choices = [inner]
    if branching and np.mean(~inner) > _MOST_EXCEPTIONS:  # a common end may be a branch, and no cap
        choices.append(np.ones_like(inner))
    # A small count has too little between its ends to tell a formula by.
    if not branching and len(np.unique(task.target[inner])) < _FEW_VALUES:
        choices.insert(0, task.target != 0)
    for rows in choices:
        for formula in _candidates(node, encoder, task.rows(rows), branching):
            if checked := _checked(formula, task, rows, (low, high)):
                return checked
    return None


def _candidates(node: Column, encoder: Encoder, task: Task, branching: bool) -> Iterator[Formula]:
    """Those that fit a sample of these rows, which no cap has touched."""
    if (n_rows := len(task.target)) < _FEWEST_ROWS or not np.ptp(task.target):
        return
    n_terms = terms_of(encoder, task.parents, task.cells[:1]).shape[1]
    if n_terms > min(_MOST_TERMS, n_rows / _ROWS_PER_TERM):
        return
    precision = _DOUBLE_PRECISION if node.times else _SINGLE_PRECISION
    centre, spread = float(np.median(task.target)), float(task.target.std())
    rounding = Rounding(_step(task.target), precision, centre, spread)
    sample, larger = (
        task.rows(evenly_spaced(np.arange(n_rows), most))
        for most in (max(_SEARCH_ROWS, 3 * _ROWS_PER_TERM * n_terms), _FITTING_ROWS)
    )
    cells, numeric = encoder.fill(sample.cells), ~encoder.unordered
    if branching:
        yield from find_branches(encoder, _powers(cells, numeric, sample.target), rounding, larger)
        return
    terms = terms_of(encoder, task.parents, sample.cells)
    for powers, owners in _starts(terms, cells, numeric, sample.target):
        design = terms * product_of(cells, powers)[:, None]
        sums, takes_largest, gaps = fit_sums(design, sample.target, owners)
        if np.mean(np.abs(gaps) > rounding.slack(sample.target)) <= 2 * _MOST_EXCEPTIONS:
            yield pruned(Formula(encoder, powers, sums, takes_largest, rounding), larger)


def _checked(
    formula: Formula, task: Task, fitted_on: BoolArray, ends: tuple[float, float]
) -> Formula | None:
    """With each of the `ends` as a cap if that explains several rows. None if it fails."""
    (low, high), rounding, target = ends, formula.rounding, task.target
    if (undefined := formula.divides_by_zero(task.cells)).any():
        formula = replace(formula, undefined=float(commonest(target[undefined], 1)[0]))
    values = formula.values(task.parents, task.cells)
    off = rounding.misses(values, target)
    floor = low if np.sum(off & (target == low) & (values < low)) > 1 else -np.inf
    ceiling = high if np.sum(off & (target == high) & (values > high)) > 1 else np.inf
    formula = replace(formula, caps=(floor, ceiling))
    off = rounding.misses(formula.values(task.parents, task.cells), target)
    rounded = formula.predict(task.parents, task.cells)[:, 0]
    misrounded = rounding._replace(step=0).misses(rounded, target)[fitted_on].mean()
    allowed = (
        MOST_OVERRIDES if formula.branch or np.isfinite(formula.caps).any() else _MOST_EXCEPTIONS
    )
    if off.sum() > allowed * fitted_on.sum() or misrounded > _MOST_MISROUNDED:
        return None
    off &= np.abs(rounded - target) > 2 * rounding.slack(target)
    if off.any() and _follow_from(terms_of(formula.encoder, task.parents, task.cells), off):
        return None
    off &= ~np.isclose(rounded, target, _EXTRAPOLATED, 0)
    stray = off & ((target <= low) | (target >= high))
    seen = float(target[~stray].min()), float(target[~stray].max())
    return replace(formula, strays=tuple(np.unique(target[stray]).tolist()), seen=seen)


def _follow_from(terms: FloatArray, exceptions: BoolArray) -> bool:
    """Then they are no exceptions, but a branch that the formula lacks."""
    gain = max(best_cut(term, 1 * exceptions)[0] for term in terms.T)
    return bool(gain > np.log(terms.size) + _BEYOND_CHANCE)


def _commonest_end(values: FloatArray) -> float:
    """Where a floor would be. Exceptions may lie below it."""
    lowest = values[values <= np.quantile(values, 2 * _MOST_EXCEPTIONS, method="higher")]
    distinct, counts = np.unique(lowest, return_counts=True)
    return float(distinct[counts.argmax()])


def _step(values: FloatArray) -> float:
    """Of which all are multiples, such as a cent; 0 if there is none."""
    for decimals in range(MOST_DECIMALS + 1):
        scaled = values * 10.0**decimals
        whole = np.rint(scaled)
        if np.abs(whole).max() < 2**53 and np.allclose(scaled, whole, rtol=2e-7, atol=1e-6):
            return float(np.gcd.reduce(whole.astype(np.int64)) / 10.0**decimals)
    return 0.0


def _powers(cells: FloatArray, numeric: BoolArray, target: FloatArray) -> Iterator[FloatArray]:
    """Those to try, simplest first."""
    yield np.zeros(len(numeric))
    nonzero = (cells != 0) | (target == 0)[:, None]
    factors = numeric & (nonzero.mean(axis=0) >= 1 - TRIMMED) & (np.ptp(cells, axis=0) > 0)
    rows = nonzero[:, factors].all(axis=1) & (target != 0)
    if factors.any() and (n_rows := rows.sum()) >= _FEWEST_ROWS:
        logs = np.c_[np.log(np.abs(cells[rows][:, factors])), np.ones(n_rows)]
        slopes = fit_sums(logs, np.log(np.abs(target[rows])))[0][:-1, 0]
        powers = np.zeros(len(numeric))
        powers[factors] = np.rint(slopes)
        if 0 < np.abs(powers).max() <= _MOST_POWER:
            yield powers
    for alone in np.eye(len(numeric))[numeric]:
        yield from (-alone, alone)


def _starts(
    terms: FloatArray, cells: FloatArray, numeric: BoolArray, target: FloatArray
) -> Iterator[tuple[FloatArray, IntArray | None]]:
    """The powers to try, each with a guess at which sum each row follows. Simplest first."""
    yield from ((powers, None) for powers in _powers(cells, numeric, target))

    no_powers, gaps = np.zeros(len(numeric)), fit_sums(terms, target)[2]
    yield no_powers, 1 * (np.abs(gaps) > np.quantile(np.abs(gaps), 0.85))
    numbers = cells.T[numeric]
    for shares in ([0.2], [0.8], [0.4, 0.8]):
        yield from ((no_powers, np.quantile(own, shares).searchsorted(own)) for own in numbers)
    if len(numbers) > 2:  # the largest of several causes
        yield no_powers, np.abs(numbers - target).argmin(axis=0)

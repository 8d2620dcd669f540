"""Finding the further effects that are worth a try, from each row's score for its location.

An effect that the model lacks leaves the scores correlated with it. Each kind has a statistic that
is cheap to take for all its members, and only the strongest are offered to the fit.
"""

from itertools import combinations

import numpy as np

from flowshap.learn.smooth.packed import FLAT_ENDS, LEVELS, STRAIGHT_ENDS
from flowshap.learn.smooth.priors import Basis, Causes, Effect
from flowshap.learn.smooth.tables import Axis
from flowshap.types import FloatArray

_PAIRS_AT_ONCE, _MOST_PAIR_CELLS = 4, 400
_PROBED_LEVELS, _PROBED_CURVES, _SURFACE_CURVES = 6, 3, 7
_MOST_IN_TRIPLES = 12
_PRICE_OF_A_JUMP, _JUMP_WINDOWS = 3.0, np.array([[0.02], [0.1]])
_WORTH_A_TRY = 8.0
"""A squared standard score."""


def suggest(
    causes: Causes, rows: FloatArray, scores: FloatArray, location: FloatArray, first: bool
) -> list[Effect]:
    """At the `first` look the likeliest products are offered however weak, so that refits may
    have them."""
    numeric = [basis for basis in causes.fine if basis.slope.size]
    effects = [jump for basis in numeric for jump in _jump(causes, basis, rows, scores)]
    effects += _pairs(causes, rows, scores, first)
    columns = [causes.axes[basis.axis].column for basis in numeric]
    if len(columns) > 1:
        centre, spread = rows[:, columns].mean(axis=0), rows[:, columns].std(axis=0)
        spread[spread == 0] = 1
        forms = np.zeros((len(columns), rows.shape[1] + 1))
        forms[range(len(columns)), columns], forms[:, -1] = 1 / spread, -centre / spread
        standard = (rows[:, columns] - centre) / spread
        effects += _index(causes, forms, standard, rows, scores, location)
        effects += _triple(causes, forms, standard[:, :_MOST_IN_TRIPLES], scores)
    return effects


def _strengths(ones: FloatArray, others: FloatArray, scores: FloatArray) -> FloatArray:
    """The squared standard score of each product of one column of each."""
    weighted = ones * scores[:, None]
    variances = np.square(weighted).T @ np.square(others)
    return np.asarray((weighted.T @ others) ** 2 / np.maximum(variances, 1e-300))


def _jump(causes: Causes, basis: Basis, rows: FloatArray, scores: FloatArray) -> list[Effect]:
    """A threshold, such as a pension age, shows as a kink in the scores' running sum."""
    axis = causes.axes[basis.axis]
    values, inverse = np.unique(axis.cells(rows), return_inverse=True)
    sums, squares = (np.bincount(inverse, own).cumsum() for own in (scores, scores**2))
    if len(values) < 4 or not squares[-1]:
        return []
    # The sum is like a random walk in its own variance: compare it with its neighbours there.
    time, walk = np.r_[0, squares] / squares[-1], np.r_[0, sums] / np.sqrt(squares[-1])
    around = sum(np.interp(time[1:-1] + side * _JUMP_WINDOWS, time, walk) for side in (-1, 1)) / 2
    strengths = ((walk[1:-1] - around) ** 2 / (_JUMP_WINDOWS / 2)).max(axis=0)
    if strengths.max() < _WORTH_A_TRY + 2 * _PRICE_OF_A_JUMP:
        return []
    jump = causes.basis(Axis(axis.column, FLAT_ENDS, values[strengths.argmax() :][:2]))
    return [
        Effect("location", (jump.axis,), "jump", jump.slope, price=_PRICE_OF_A_JUMP, stays=False)
    ]


def _pairs(causes: Causes, rows: FloatArray, scores: FloatArray, first: bool) -> list[Effect]:
    if len(causes.coarse) < 2:
        return []
    probes = [_probes(causes, basis, rows) for basis in causes.coarse]
    starts, joined = np.cumsum([0, *(own.shape[1] for own in probes)])[:-1], np.hstack(probes)
    strength = np.maximum.reduceat(_strengths(joined, joined, scores), starts)
    pairs = list(combinations(range(len(probes)), 2))
    strengths = np.maximum.reduceat(strength, starts, axis=1)[tuple(np.transpose(pairs))]
    price, effects = float(np.log(len(pairs))) / 2, []
    for pair in np.argsort(-strengths, kind="stable")[:_PAIRS_AT_ONCE]:
        a, b = (causes.coarse[cause] for cause in pairs[pair])
        strong = strengths[pair] > _WORTH_A_TRY + 2 * price
        if len(a.mass) * len(b.mass) > _MOST_PAIR_CELLS or not (first or strong):
            continue
        product = np.kron(*(own.slope if own.slope.size else own.bends for own in (a, b)))
        effects.append(Effect("location", (a.axis, b.axis), "product", product, price=price))
        surface = np.kron(
            *(
                np.c_[own.slope, own.bends[:, : _SURFACE_CURVES if own.slope.size else None]]
                for own in (a, b)
            )
        )
        if strong and surface.size > product.size:
            effects.append(Effect("location", (a.axis, b.axis), "surface", surface, price=price))
    return effects


def _probes(causes: Causes, basis: Basis, rows: FloatArray) -> FloatArray:
    """A few centred functions along one axis: its commonest levels, or its smoothest curves."""
    if causes.axes[basis.axis].mode == LEVELS and not basis.slope.size:
        tables = basis.bends[:, np.argsort(-basis.mass, kind="stable")[:_PROBED_LEVELS]]
    else:
        tables = np.c_[basis.slope, basis.bends[:, :_PROBED_CURVES]]
    probes = causes.read(basis, tables, rows)
    return np.asarray(probes - probes.mean(axis=0))


def _index(
    causes: Causes,
    forms: FloatArray,
    standard: FloatArray,
    rows: FloatArray,
    scores: FloatArray,
    location: FloatArray,
) -> list[Effect]:
    """A curve along the weighted sum of the causes that the location follows, as when effects
    add up and then saturate."""
    slopes = np.linalg.lstsq(standard.T @ standard, standard.T @ location, rcond=1e-9)[0]
    index, sizes = standard @ slopes, np.sort(np.abs(slopes))
    if sizes[-2] <= 0.1 * sizes[-1]:  # one cause's own bends would do
        return []
    curves = np.polynomial.legendre.legvander(np.tanh(index / index.std() / 2), 4)[:, 2:]
    given = np.c_[np.ones(len(rows)), standard]
    curves -= given @ np.linalg.lstsq(given.T @ given, given.T @ curves, rcond=1e-9)[0]
    if _strengths(curves, given[:, :1], scores).max() < _WORTH_A_TRY:
        return []
    basis = causes.basis(Axis(0, STRAIGHT_ENDS, np.empty(0), (slopes @ forms)[None]))
    if not basis.bends.size:  # copies of one flag sum to just two values
        return []
    return [Effect("location", (basis.axis,), "index", basis.bends, price=1.0, stays=False)]


def _triple(
    causes: Causes, forms: FloatArray, standard: FloatArray, scores: FloatArray
) -> list[Effect]:
    """The strongest product of three causes."""
    n = standard.shape[1]
    strengths = {
        (a, b, c): strength
        for a, b in combinations(range(n - 1), 2)
        for c, strength in enumerate(
            _strengths(standard[:, [a]] * standard[:, [b]], standard[:, b + 1 :], scores)[0], b + 1
        )
    }
    price = float(np.log(1 + len(strengths)))
    if max(strengths.values(), default=0) < _WORTH_A_TRY + 2 * price:
        return []
    best = list(max(strengths, key=lambda triple: strengths[triple]))
    basis = causes.basis(Axis(0, STRAIGHT_ENDS, np.empty(0), forms[best]))
    named = (("triple", basis.slope), ("bends", basis.bends))
    return [
        Effect("location", (basis.axis,), n, t, price=price, stays=False)
        for n, t in named
        if t.size
    ]

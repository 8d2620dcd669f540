"""The effects that a smooth model may have, each a normal prior on one term's table.

A numeric cause always has a slope, and a label an effect for each level. Bends, jumps,
interactions and effects on the spread are optional: they enter only where the data ask for them.
"""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np

from flowshap.learn.smooth.packed import FLAT_ENDS, LEVELS, STRAIGHT_ENDS
from flowshap.learn.smooth.tables import Axis, Term, design_of
from flowshap.types import BoolArray, FloatArray, IntArray

PARTS = ("location", "scale", "transform", "noise")
_WIDE = 100.0
"""A prior variance that leaves a standardised coefficient to the data."""
_POINT_MASS = 0.15
"""A cause's value with this share of the rows may have an effect of its own."""
_SKEWED, _DISCOUNT = 0.1, 1.0
"""An income or a lab value acts by its log as often as not, so that one bend is cheap: for a cause
whose log has this share of its variance off the straight line."""
_MOST_SPREAD_LEVELS, _MOST_CURVES = 64, 24
_WIDE_GAP = 8.0


@dataclass(frozen=True, eq=False)
class Effect:
    """A table is `basis @ coefficients`, and the coefficients are independent normals."""

    part: str
    term: Term
    name: str
    basis: FloatArray
    variance: float | Literal["learnt", "optional"] = "optional"
    price: float = 0.0
    """What it must add to the log evidence beyond the usual, for being the best of many."""
    stays: bool = True
    """Whether it remains a candidate once a fit has turned it down."""

    @cached_property
    def key(self) -> Hashable:
        return self.part, self.term, self.name


@dataclass(frozen=True, eq=False)
class Basis:
    """What may vary along one axis. The tables have a mean of 0, but for a label's."""

    axis: int
    mass: FloatArray
    """The share of the rows at each knot."""
    slope: FloatArray
    """Knots x 1; or x 0, for a label."""
    bends: FloatArray
    """Knots x curves, or levels."""


class Causes:
    def __init__(self, rows: FloatArray, weights: FloatArray, unordered: Sequence[bool]) -> None:
        self.rows, self._shares = rows, weights / weights.sum()
        self.weights = self._shares / (self._shares @ self._shares)
        """They sum to Kish's effective number of rows."""
        self.axes: list[Axis] = []
        self._known: dict[Hashable, Basis] = {}
        self.fine: list[Basis] = []
        """For the main effect of each cause that varies."""
        self.coarse: list[Basis] = []
        """For its interactions and its effect on the spread."""
        for column in np.flatnonzero(np.ptp(rows, axis=0)).tolist():
            axis = Axis(column, LEVELS if unordered[column] else STRAIGHT_ENDS, np.empty(0))
            self.fine.append(self.basis(axis, fine=True))
            self.coarse.append(self.basis(axis, fine=False))
        self._price = float(np.log(max(len(self.fine), 2) / 2))

    def basis(self, axis: Axis, fine: bool = True) -> Basis:
        """Adds the axis, with knots at its values' quantiles unless it has some."""
        forms = None if axis.forms is None else axis.forms.tobytes()
        key = axis.column, forms, axis.knots.tobytes(), fine or axis.mode == LEVELS
        if key not in self._known:
            self.axes.append(axis if len(axis.knots) else self._with_knots(axis, fine))
            self._known[key] = self._basis(len(self.axes) - 1)
        return self._known[key]

    def location(self, rows: FloatArray) -> list[Effect]:
        """The main effects for some of the rows, the intercept first."""
        effects = [Effect("location", (), "intercept", np.ones((1, 1)), _WIDE**2)]
        for basis in self.fine:
            term, axis = (basis.axis,), self.axes[basis.axis]
            if not basis.slope.size:
                present = basis.bends[:, np.isin(axis.knots, axis.cells(rows))]
                effects.append(Effect("location", term, "levels", present, "learnt"))
                continue
            effects.append(Effect("location", term, "slope", basis.slope, _WIDE))
            if basis.bends.size:
                effects.append(Effect("location", term, "bends", basis.bends, price=self._price))
            if (curve := _log_bend(axis.knots, basis)) is not None:
                effects.append(Effect("location", term, "log", curve, price=-_DISCOUNT))
            if (line := _bulk_slope(np.unique(axis.cells(self.rows)), axis, basis)) is not None:
                effects.append(Effect("location", term, "bulk", line, price=-_DISCOUNT))
            cells, crowded = axis.cells(rows), np.flatnonzero(basis.mass >= _POINT_MASS)
            heavy = [at for at in crowded if np.mean(cells == axis.knots[at]) >= _POINT_MASS]
            if len(axis.knots) > 3 and 0 < len(heavy) <= 2:
                effects.append(Effect("location", term, "mass", np.eye(len(axis.knots))[:, heavy]))
        return effects

    @cached_property
    def scale(self) -> list[Effect]:
        effects = [Effect("scale", (), "intercept", np.ones((1, 1)), _WIDE)]
        for basis in self.coarse:
            for name, table in (("slope", basis.slope), ("bends", basis.bends)):
                if table.size and len(table) <= _MOST_SPREAD_LEVELS:
                    effects.append(Effect("scale", (basis.axis,), name, table, price=self._price))
        return effects

    def read(self, basis: Basis, tables: FloatArray, rows: FloatArray) -> FloatArray:
        """Rows x tables, for some tables over one axis."""
        index, value = design_of(self.axes, {(basis.axis,): 0}, rows)
        return np.asarray(np.einsum("re,ret->rt", value, tables[index]))

    def profiles(self, level: IntArray) -> tuple[FloatArray, FloatArray]:
        """For each level of some outcome, how its rows spread over the causes' knots, and their
        weight."""
        mass, parts = np.bincount(level, self.weights), [np.zeros((level.max() + 1, 1))]
        for basis in self.coarse:
            parts.append(self._tally(basis.axis, level) / np.outer(mass, np.sqrt(basis.mass)))
        return np.hstack(parts), 1.0 * mass

    def _tally(self, axis: int, level: IntArray) -> FloatArray:
        """Levels x knots: the rows' weight."""
        index, value = design_of(self.axes, {(axis,): 0}, self.rows)
        shape = level.max() + 1, len(self.axes[axis].knots)
        places, weights = level[:, None] * shape[1] + index, value * self.weights[:, None]
        return np.bincount(places.ravel(), weights.ravel(), np.prod(shape)).reshape(shape) * 1.0

    def _with_knots(self, axis: Axis, fine: bool) -> Axis:
        values, inverse = np.unique(axis.cells(self.rows), return_inverse=True)
        if axis.mode == LEVELS:
            return replace(axis, knots=values)
        n = len(self.rows)
        most = np.clip(2 * n ** (1 / 3), 4, 40) if fine else np.clip(1.2 * n ** (1 / 4), 3, 10)
        knots = knots_for(values, 1.0 * np.bincount(inverse, self._shares), int(most))
        return replace(axis, mode=STRAIGHT_ENDS if fine else FLAT_ENDS, knots=knots)

    def _basis(self, axis: int) -> Basis:
        knots = self.axes[axis].knots
        mass = self._tally(axis, np.zeros(len(self.rows), dtype=np.intp))[0] / self.weights.sum()
        if self.axes[axis].mode == LEVELS and len(knots) > 2:
            return Basis(axis, mass, np.empty((len(knots), 0)), np.eye(len(knots)))
        slope = (knots - mass @ knots) / np.ptp(knots)
        slope /= np.sqrt(mass @ slope**2)
        bends = curves(mass, _MOST_CURVES) if len(knots) > 2 else np.empty((2, 0))
        return Basis(axis, mass, slope[:, None], bends - np.outer(slope, (mass * slope) @ bends))


def _log_bend(knots: FloatArray, basis: Basis) -> FloatArray | None:
    """Knots x 1: what the log of a skewed cause adds to its slope."""
    if len(knots) < 4 or knots[0] < 0:
        return None
    logs = np.log(knots + (knots[1] if knots[0] == 0 else 0))
    logs = logs - basis.mass @ logs
    bend = logs - basis.slope[:, 0] * (basis.mass @ (logs * basis.slope[:, 0]))
    return bend[:, None] if basis.mass @ bend**2 > _SKEWED * basis.mass @ logs**2 else None


def _bulk_slope(values: FloatArray, axis: Axis, basis: Basis) -> FloatArray | None:
    """Knots x 1: a slope that far-out values have no say in. The plain one is all theirs."""
    if not (far := far_out(values)).any():
        return None
    line = axis.knots.clip(*values[~far][[0, -1]])
    line -= basis.mass @ line
    return np.asarray(line[:, None] / np.sqrt(basis.mass @ line**2))


def curves(mass: FloatArray, most: int) -> FloatArray:
    """Knots x curves, with a mean of 0 under `mass`: a line in the knots' order, then waves that
    fade with the square of their frequency. Together they make the prior of a smoothing spline."""
    place, frequency = np.linspace(0, 1, len(mass))[:, None], np.arange(1, min(len(mass) - 1, most))
    basis = np.c_[place, np.sin(np.pi * place * frequency) / frequency**2]
    return np.asarray(4 * (basis - mass @ basis))


def far_out(values: FloatArray, gap: float = _WIDE_GAP) -> BoolArray:
    """Which of the distinct ascending `values` are parted from the bulk by a gap that is so many
    times as wide as the bulk, as a code such as -999 or a slip of the decimal point is."""
    far, outer = np.zeros(len(values), dtype=bool), -(-len(values) // 10)
    if len(values) >= 2 * outer + 3:
        for side, own in ((far, values), (far[::-1], -values[::-1])):
            wide = np.diff(own[-outer - 1 :]) > gap * (own[-outer - 1 : -1] - own[outer])
            side[-outer:] = np.logical_or.accumulate(wide)
    return far


def knots_for(values: FloatArray, shares: FloatArray, most: int) -> FloatArray:
    """Some of the distinct ascending `values`, with both ends. They follow the bulk of the rows,
    but reach into the tails too, and a point mass takes the room of just one. The bulk has
    its own ends, or its tail would be read off the line to a far-out value."""
    from scipy.special import ndtri

    if len(values) <= most:
        return values
    capped = np.minimum(shares, 1 / most)
    heavy = np.flatnonzero(shares >= _POINT_MASS)
    rank = (np.cumsum(capped) - capped / 2) / capped.sum()
    score = ndtri(rank.clip(1e-9, 1 - 1e-9))
    place = rank + 1.5 * (score - score[0]) / np.ptp(score)
    chosen = np.interp(np.linspace(place[0], place[-1], most), place, np.arange(len(values)))
    bulk = np.flatnonzero(~far_out(values))[[0, -1]]
    beside = np.r_[0, bulk, heavy - 1, heavy, heavy + 1, len(values)].clip(0, len(values) - 1)
    return np.asarray(values[np.unique(np.r_[np.rint(chosen).astype(int), beside])])

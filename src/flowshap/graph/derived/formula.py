"""A number that follows from its causes by a formula.

A formula is a weighted sum of the causes, times a product of their powers. Or it is the largest or
the least of several such sums, or the one that a rule chooses. It may be rounded, and capped at
either end.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from flowshap.data.encoding import Encoder
from flowshap.data.schema import Column
from flowshap.graph.derived.calendar import calendar_parts
from flowshap.graph.derived.rules import DecisionRule
from flowshap.graph.mechanism import Rule
from flowshap.graph.noise import AdditiveNoise
from flowshap.types import BoolArray, FloatArray

MOST_DECIMALS = 6
_COARSE = 0.15
"""Rounding by more than this share of the spread could hide real noise."""


class Rounding(NamedTuple):
    """How far a column's values may be from those of its formula."""

    step: float
    """Such as a cent; 0 if there is none."""
    precision: float
    """As a share of a value's size, which is taken from the `centre`."""
    centre: float
    spread: float

    def slack(self, values: FloatArray) -> FloatArray:
        """A fit to rounded values misses them by a little more than half a step."""
        of_step = 0.75 * self.step if self.step < _COARSE * self.spread else 0
        sizes = np.abs(values - self.centre) + 3 * self.spread
        return np.asarray(of_step + self.precision * sizes)

    def misses(self, fitted: FloatArray, values: FloatArray) -> BoolArray:
        return np.asarray(np.abs(fitted - values) > self.slack(values))

    def apply(self, values: FloatArray) -> FloatArray:
        if not self.step:
            return values
        return np.asarray(np.round(np.rint(values / self.step) * self.step, MOST_DECIMALS))


@dataclass(frozen=True, eq=False)
class Formula:
    encoder: Encoder
    powers: FloatArray
    """By parent."""
    sums: FloatArray
    """The weights: terms x sums."""
    takes_largest: bool
    rounding: Rounding
    caps: tuple[float, float] = (-np.inf, np.inf)
    undefined: float = 0
    """What a division by 0 gives."""
    strays: tuple[float, ...] = ()
    """The values of exceptions at or beyond the ends, such as a waived fee's 0 or a code."""
    seen: tuple[float, float] = (-np.inf, np.inf)
    """The range of the other rows."""
    branch: DecisionRule | None = None
    """Gives the number of the sum that counts, in place of the largest or the least."""

    def bind(self, node: Column, parents: Sequence[Column], sample: FloatArray) -> Rule:
        nil = _FormulaNoise.of(np.zeros(1), np.ones(1), self.rounding.spread)
        law = replace(nil, rounding=self.rounding, strays=self.strays, seen=self.seen)
        return Rule(partial(self.predict, parents), law)

    def values(self, parents: Sequence[Column], cells: FloatArray) -> FloatArray:
        """Before rounding."""
        sums = self.sums.T @ terms_of(self.encoder, parents, cells).T
        if self.branch:
            chosen = self.branch.predict(parents, cells).T.astype(np.intp)
            values = np.take_along_axis(sums, chosen, axis=0)[0]
        else:
            values = sums.max(axis=0) if self.takes_largest else sums.min(axis=0)
        values *= product_of(self.encoder.fill(cells), self.powers)
        return np.where(self.divides_by_zero(cells), self.undefined, values.clip(*self.caps))

    def divides_by_zero(self, cells: FloatArray) -> BoolArray:
        return np.asarray((cells[:, self.powers < 0] == 0).any(axis=1))

    def predict(self, parents: Sequence[Column], cells: FloatArray) -> FloatArray:
        values = self.values(parents, cells)
        fixed = np.isin(values, (*self.caps, self.undefined))  # they need not be on the steps
        return np.where(fixed, values, self.rounding.apply(values))[:, None]


@dataclass(frozen=True, eq=False)
class _FormulaNoise(AdditiveNoise):
    """A row that misses the formula only by its rounding has no residual to keep. One with a stray
    value keeps that. No residual alone takes a row out of the range that was seen."""

    rounding: Rounding = Rounding(0, 0, 0, 0)  # noqa: RUF009
    strays: tuple[float, ...] = ()
    seen: tuple[float, float] = (-np.inf, np.inf)

    def apply(self, fitted: FloatArray, noise: FloatArray) -> FloatArray:
        shifted, observed, own = super().apply(fitted, noise), noise[..., 0], noise[..., 1]
        follows = np.abs(observed - own) <= 2 * self.rounding.slack(observed)
        low, high = np.fmin(observed, self.seen[0]), np.fmax(observed, self.seen[1])
        inside = (low <= fitted[..., 0]) & (fitted[..., 0] <= high)
        shifted = np.where(inside, shifted.clip(low, high), shifted)
        if self.strays:
            shifted = np.where(np.isin(observed, self.strays) & ~follows, observed, shifted)
        return np.where(follows & (shifted != observed), fitted[..., 0], shifted)


def terms_of(encoder: Encoder, parents: Sequence[Column], cells: FloatArray) -> FloatArray:
    """Rows x terms. The last is the constant."""
    dated = calendar_parts(parents, encoder.fill(cells))
    return np.column_stack([encoder.design(cells, dense=True), *dated, np.ones(len(cells))])


def product_of(cells: FloatArray, powers: FloatArray) -> FloatArray:
    """0 where it would divide by 0."""
    product = np.ones(len(cells))
    for own, power in zip(cells.T[powers != 0], powers[powers != 0], strict=True):
        product *= np.power(own, power, out=np.zeros(len(own)), where=own != 0)
    return product

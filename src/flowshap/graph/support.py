"""Keeping a group's members to combinations that occur.

Each member is modelled given the earlier ones, and then held inside what the data show beside
them: no amount without a loan, no diastolic pressure above the systolic.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np

from flowshap import limits
from flowshap.data.schema import Column
from flowshap.graph.mechanism import Mechanism, Rule
from flowshap.graph.noise import Law, LevelNoise, NoiseLaw, fingerprint, unmoved
from flowshap.types import BoolArray, FloatArray

_UNSEEN = 1e-10
"""What is left of a level's chance beside a level that it never occurred with."""


@dataclass(frozen=True, eq=False)
class Envelope:
    """The range of a member beside each value of another, or of the sum of several."""

    inputs: tuple[int, ...]
    values: FloatArray
    bounds: FloatArray
    """(Low, high) x (a place below each value, on it, ..., above the last)."""

    @classmethod
    def fit(
        cls, inputs: tuple[int, ...], cells: FloatArray, member: FloatArray, ordered: bool
    ) -> Self:
        """Along an ordered input it is the tightest range that is convex in each direction, which
        any monotone constraint between the two holds."""
        values, inverse = np.unique(cells[:, inputs].sum(axis=1), return_inverse=True)
        tops = np.full((2, 2 * len(values) + 1), -np.inf)
        for line, signed in zip(tops, (-member, member), strict=True):
            np.maximum.at(line, 2 * inverse + 1, signed)
        if ordered:
            rising, falling = (np.maximum.accumulate(t, axis=1) for t in (tops, tops[:, ::-1]))
            tops = np.minimum(rising, falling[:, ::-1])
        tops[np.isinf(tops)] = np.inf  # nothing is known there
        # Only the values at which the range changes are kept: all would be a copy of the column.
        changes = (tops[:, 1:] != tops[:, :-1]).any(axis=0).reshape(-1, 2).any(axis=1)
        return cls(inputs, values[changes], tops[:, np.r_[True, changes.repeat(2)]] * [[-1], [1]])

    def range_at(self, cells: FloatArray) -> FloatArray:
        beside = cells[:, self.inputs].sum(axis=1)
        return self.bounds[:, sum(self.values.searchsorted(beside, s) for s in ("left", "right"))]


@dataclass(frozen=True, eq=False)
class Pairings:
    """Which levels of a member occur with each level of another."""

    input: int
    levels: FloatArray
    seen: BoolArray
    """Its levels, and one for any other, x the member's."""

    @classmethod
    def fit(cls, position: int, cells: FloatArray, member: FloatArray) -> Self:
        (levels, theirs), (own, ours) = (
            np.unique(column, return_inverse=True) for column in (cells[:, position], member)
        )
        seen = np.zeros((len(levels) + 1, len(own)), dtype=bool)
        seen[theirs, ours] = seen[-1] = True
        return cls(position, np.append(levels, np.nan), seen)

    def allowed(self, cells: FloatArray) -> BoolArray:
        place = self.levels.searchsorted(cells[:, self.input])
        return self.seen[np.where(self.levels[place] == cells[:, self.input], place, -1)]


@dataclass(frozen=True, eq=False)
class WithinSupport:
    mechanism: Mechanism
    envelopes: tuple[Envelope, ...]
    pairings: tuple[Pairings, ...]

    def bind(self, node: Column, parents: Sequence[Column], sample: FloatArray) -> Rule:
        rule = self.mechanism.bind(node, parents, sample)
        if isinstance(rule.law, LevelNoise):
            return replace(rule, predict=partial(self._chances, rule))
        return Rule(partial(self._with_range, rule), _Clipped(rule.law))

    def _chances(self, rule: Rule, cells: FloatArray) -> FloatArray:
        chances = rule.predict(cells)
        for pairings in self.pairings:
            chances = np.where(pairings.allowed(cells), chances, _UNSEEN * chances)
        return np.asarray(chances / chances.sum(axis=1, keepdims=True))

    def _with_range(self, rule: Rule, cells: FloatArray) -> FloatArray:
        lows, highs = np.stack([envelope.range_at(cells) for envelope in self.envelopes], axis=1)
        return np.column_stack([rule.predict(cells), lows.max(axis=0), highs.min(axis=0)])


@dataclass(frozen=True, eq=False)
class _Clipped(Law):
    """The output ends in the least and the largest value allowed."""

    law: NoiseLaw

    @property
    def n_uniforms(self) -> int:
        return self.law.n_uniforms

    def estimate_noise(
        self, observed: FloatArray, fitted: FloatArray, uniforms: FloatArray
    ) -> FloatArray:
        own = np.stack([observed, fingerprint(fitted[..., :-2])], axis=-1)
        noise = self.law.estimate_noise(observed, fitted[..., :-2], uniforms)
        return np.concatenate([own, fitted[..., -2:], noise], axis=-1)

    def apply(self, fitted: FloatArray, noise: FloatArray) -> FloatArray:
        values = self.law.apply(fitted[..., :-2], noise[..., 4:])
        same_range = (fitted[..., -2:] == noise[..., 2:4]).all(axis=-1)
        same = unmoved(fitted[..., :-2], noise[..., 1]) & same_range
        return np.where(same, noise[..., 0], values.clip(fitted[..., -2], fitted[..., -1]))

    def ranks(self, observed: FloatArray, fitted: FloatArray) -> tuple[FloatArray, FloatArray]:
        return self.law.ranks(observed, fitted[:, :-2])

    def quantile(self, fitted: FloatArray, ranks: FloatArray) -> FloatArray:
        return self.law.quantile(fitted[:, :-2], ranks).clip(fitted[:, -2], fitted[:, -1])


def within_support(
    mechanisms: Sequence[Mechanism],
    parents: Sequence[Column],
    cells: FloatArray,
    member: FloatArray,
    beside: Sequence[tuple[int, ...]],
) -> list[Mechanism]:
    """`beside` are the earlier members, or sums of them, as positions among the `parents`."""
    ordered = [parents[inputs[0]].kind != "unordered" for inputs in beside]
    envelopes = tuple(
        Envelope.fit(i, cells, member, o) for i, o in zip(beside, ordered, strict=True)
    )
    levels = [inputs[0] for inputs in beside if parents[inputs[0]].categorical and len(inputs) == 1]
    few = len(np.unique(member)) <= limits.LEVELS.most
    pairings = tuple(Pairings.fit(position, cells, member) for position in levels if few)
    return [WithinSupport(mechanism, envelopes, pairings) for mechanism in mechanisms]

"""A fitted approach, made ready for use: cached, and able to take any explained row."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from flowshap.approaches.base import (
    ITSELF,
    Approach,
    BatchSampler,
    BatchWeigher,
    Conditional,
    Dependence,
    Donors,
    Regressor,
    Sampler,
    Training,
    Weigher,
    Weighers,
)
from flowshap.arrays import by_pattern
from flowshap.errors import FlowshapError
from flowshap.types import BoolArray, FloatArray, IntArray

_MOST_BYTES = 384 << 20
_BYTES_PER_COST = 1 << 20
"""Conditionals that are cheap to build again deserve less room."""
_BYTES_PER_ENTRY = 1024


class Conditionals:
    def __init__(self, dependence: Dependence) -> None:
        self.dependence = dependence
        self.n_uniforms, self.coalition_cost = dependence.n_uniforms, dependence.coalition_cost
        self.info = dependence.info
        self.batch_sampler = dependence if isinstance(dependence, BatchSampler) else None
        self.batch_weigher = dependence if isinstance(dependence, BatchWeigher) else None
        self._cache: dict[tuple[int, bytes], Conditional] = {}
        self._room = min(_MOST_BYTES, _BYTES_PER_COST * self.coalition_cost)

    @classmethod
    def fit(cls, approach: Approach, training: Training) -> "Conditionals":
        approach.check(training)
        return cls(approach.fit(training))

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.dependence,)

    def given(self, known: BoolArray) -> Conditional:
        """A conditional that serves a row with uninformative cells by one that knows fewer."""
        plain = self._plain(known)
        if type(self.dependence).informative is Dependence.informative:
            return plain
        if isinstance(plain, Sampler):
            return _GapSampler(self, known, plain)
        if isinstance(plain, Weigher):
            return _GapWeigher(self, known, plain)
        return _GapRegressor(self, known, plain)

    def weigh(
        self,
        known: BoolArray,
        rows: FloatArray,
        informative: BoolArray,
        coalitions: IntArray,
        which: IntArray,
    ) -> Donors:
        """`Weighers.weigh`, for any dependence that gives weighers."""
        parts: list[tuple[IntArray, Donors]] = []
        singly = (known[coalitions] & ~informative[which]).any(axis=1) | (not self.batch_weigher)
        if len(at := np.flatnonzero(~singly)):
            weighers = self._plain(known)
            assert isinstance(weighers, Weighers)
            parts.append((at, weighers.weigh(rows, coalitions[at], which[at])))
        for coalition in np.unique(coalitions[singly]):
            at = np.flatnonzero(singly & (coalitions == coalition))
            weigher = self.given(known[coalition])
            assert isinstance(weigher, Weigher)
            parts.append((at, weigher.weigh(rows[which[at]])))
        return Donors.joined(parts)

    def _plain(self, known: BoolArray) -> Conditional:
        """For one mask or, from a batch weigher, a matrix of them."""
        key = known.ndim, np.packbits(known, axis=-1).tobytes()
        if key in self._cache:
            return self._cache[key]
        batch = self.batch_weigher if known.ndim > 1 else None
        conditional = batch.given_batch(known) if batch else self.dependence.given(known)
        if not isinstance(conditional, Sampler | Weigher | Regressor | Weighers):
            raise FlowshapError(
                f"{type(self.dependence).__name__}.given returned a {type(conditional).__name__}. "
                "It must return a Sampler, a Weigher or a Regressor."
            )
        # Coalitions come round in a cycle, so keeping the first beats evicting the oldest.
        if self._room > 0:
            self._room -= conditional.nbytes + _BYTES_PER_ENTRY
            return self._cache.setdefault(key, conditional)
        return conditional


class Routed(Dependence, ABC):
    """A dependence that hands each coalition to one of several others."""

    @property
    @abstractmethod
    def parts(self) -> Sequence[Conditionals]: ...

    @abstractmethod
    def route(self, known: BoolArray) -> IntArray:
        """The part for each of a matrix of masks."""

    @property
    def compiled(self) -> bool:
        return all(part.dependence.compiled for part in self.parts)

    def given(self, known: BoolArray) -> Conditional:
        return self.parts[int(self.route(known[None])[0])].given(known)


@dataclass(frozen=True, eq=False)
class _ByPattern:
    source: Conditionals
    known: BoolArray
    plain: Conditional

    def parts(self, rows: FloatArray) -> list[tuple[IntArray, BoolArray, Any]]:
        """Positions of rows, what is usable in them, and the conditional that serves them."""
        usable = self.source.dependence.informative(rows) & self.known
        if np.count_nonzero(usable) == len(rows) * np.count_nonzero(self.known):
            return [(np.arange(len(rows)), self.known, self.plain)]
        return [(which, mask, self.source._plain(mask)) for which, mask in by_pattern(usable)]


class _GapSampler(_ByPattern, Sampler):
    def draw(self, rows: FloatArray, uniforms: FloatArray) -> FloatArray:
        parts = self.parts(rows)
        if parts[0][1] is self.known:
            return parts[0][2].draw(rows, uniforms)  # type: ignore[no-any-return]
        drawn = np.empty((len(rows), uniforms.shape[1], np.count_nonzero(~self.known)))
        for which, usable, sampler in parts:
            own = uniforms if len(uniforms) == 1 else uniforms[which]
            drawn[which] = sampler.draw(rows[which], own)[..., ~self.known[~usable]]
        return drawn


class _GapWeigher(_ByPattern, Weigher):
    def weigh(self, rows: FloatArray) -> Donors:
        return Donors.joined([(at, weigher.weigh(rows[at])) for at, _, weigher in self.parts(rows)])


class _GapRegressor(_ByPattern, Regressor):
    def expect(self, rows: FloatArray) -> FloatArray:
        parts = self.parts(rows)
        expected = np.vstack([regressor.expect(rows[which]) for which, _, regressor in parts])
        return expected[np.argsort(np.concatenate([which for which, _, _ in parts]))]


def draw(
    conditional: Conditional, known: BoolArray, rows: FloatArray, uniforms: FloatArray
) -> FloatArray:
    """`Sampler.draw`, for a weigher too."""
    if isinstance(conditional, Weigher):
        return pick(conditional.weigh(rows), ~known, rows, uniforms)
    assert isinstance(conditional, Sampler)
    return conditional.draw(rows, uniforms)


def pick(donors: Donors, hidden: BoolArray, rows: FloatArray, uniforms: FloatArray) -> FloatArray:
    """The hidden cells of donors chosen by weight, each by the first of its uniform numbers."""
    from flowshap.approaches.shared.picking import pick_entries

    shares = np.array(np.broadcast_to(uniforms[..., 0], (len(rows), uniforms.shape[1])), order="C")
    start, stop = donors.start.astype(np.intp), donors.stop.astype(np.intp)
    entries = pick_entries(np.ascontiguousarray(donors.weights, dtype=float), start, stop, shares)
    return lend(donors.table, donors.index[entries], rows, hidden)


def lend(table: FloatArray, index: IntArray, rows: FloatArray, hidden: BoolArray) -> FloatArray:
    """Rows x draws x hidden columns, for donors given as rows x draws."""
    cells = table[index]
    if index.min() == ITSELF:
        own = index == ITSELF
        cells[own] = rows[np.nonzero(own)[0]]
    return cells[..., hidden]

"""The Sobol points of a round of draws. Each replicate of each coalition has its own sequence."""

from collections.abc import Iterable, Iterator
from functools import lru_cache
from weakref import WeakKeyDictionary

import numpy as np

from flowshap.games.base import Coalitions
from flowshap.limits import BATCH_CELLS
from flowshap.sampling.sobol import SobolStreams
from flowshap.types import FloatArray, IntArray

_DRAWS_STREAM = 13
_COALITIONS_PER_BLOCK = 256
_POINT_CELLS, _KEPT_CELLS = 1 << 17, 1 << 20

Points = tuple[IntArray, IntArray, FloatArray]

_streams = lru_cache(maxsize=16)(SobolStreams)
"""Every round of every call opens the same few."""
_kept: WeakKeyDictionary[Coalitions, dict[tuple[int, int], Points]] = WeakKeyDictionary()
"""The points of the smaller rounds last as long as their estimator, for its later calls."""


class CoalitionPoints:
    """They are made for a block of coalitions at once where that fits."""

    def __init__(self, coalitions: Coalitions, n_uniforms: int, seed: int) -> None:
        self._coalitions, self._n_uniforms, self._seed = coalitions, n_uniforms, seed
        self._block = -1

    def batches(self, most: int) -> Iterator[Points]:
        """All the points, each with its coalition and its replicate among all. They come at most
        `most` at a time, in whole coalitions where those fit. They must not be changed."""
        coalitions, key = self._coalitions, (self._n_uniforms, self._seed)
        spans: Iterable[Points] = self._spans(max(most, _POINT_CELLS // self._n_uniforms))
        n_points = coalitions.replicates @ (coalitions.stop - coalitions.start)
        if 0 < n_points * self._n_uniforms <= _KEPT_CELLS:
            if key not in (kept := _kept.setdefault(coalitions, {})):
                slots, replicates, points = map(np.concatenate, zip(*spans, strict=True))
                kept[key] = slots, replicates, points
            spans = [kept[key]]
        for slots, replicates, points in spans:
            ends = np.append(np.flatnonzero(slots[1:] != slots[:-1]) + 1, len(slots))
            for low, high in _cuts(ends, most):
                yield slots[low:high], replicates[low:high], points[low:high]

    def _spans(self, step: int) -> Iterator[Points]:
        coalitions = self._coalitions
        wanted = np.flatnonzero(coalitions.stop > coalitions.start)
        for block in np.unique(wanted // _COALITIONS_PER_BLOCK).tolist():
            self._open(block)
            for start, stop in _cuts(self._ends, step):
                places, replicates, points = self._span(start, stop)
                slots = places + block * _COALITIONS_PER_BLOCK
                yield slots, replicates + coalitions.first[slots], points

    def pieces(self, slot: int, most: int) -> Iterator[FloatArray]:
        """A coalition's points, about `most` at a time, each piece replicate by replicate."""
        block, place = divmod(slot, _COALITIONS_PER_BLOCK)
        if block != self._block:
            self._open(block)
            fits = self._ends[-1] * self._n_uniforms <= BATCH_CELLS
            self._ready = np.split(self._span(0, self._ends[-1])[2], self._ends) if fits else None
        n, start, count = self._replicates[place], self._start[place], self._steps[place]
        step = max(1, min(most, BATCH_CELLS // 2 // self._n_uniforms) // n)
        for first in range(0, count, step):
            steps = np.arange(first, min(first + step, count))
            if self._ready is None:
                streams = np.repeat(place * self._width + np.arange(n), len(steps))
                yield self._sobol.points(streams, np.tile(start + steps, n))
            else:
                own = self._ready[place].reshape(n, count, -1)
                yield own[:, steps].reshape(-1, self._n_uniforms)

    def _open(self, block: int) -> None:
        slots = slice(block * _COALITIONS_PER_BLOCK, (block + 1) * _COALITIONS_PER_BLOCK)
        self._block, self._replicates = block, self._coalitions.replicates[slots]
        self._width = int(self._replicates.max())
        n_streams = _COALITIONS_PER_BLOCK * self._width
        self._sobol = _streams(n_streams, self._n_uniforms, self._seed, (_DRAWS_STREAM, block))
        self._start = self._coalitions.start[slots]
        self._steps = self._coalitions.stop[slots] - self._start
        self._ends = np.cumsum(self._steps * self._replicates)

    def _span(self, start: int, stop: int) -> Points:
        """Part of the open block's points, with their places in it and their replicates."""
        at = np.arange(start, stop)
        place = self._ends.searchsorted(at, "right")
        replicate, step = np.divmod(at - np.r_[0, self._ends][place], self._steps[place])
        streams = place * self._width + replicate
        return place, replicate, self._sobol.points(streams, self._start[place] + step)


def _cuts(ends: IntArray, most: int) -> Iterator[tuple[int, int]]:
    """Ranges of at most `most`, each to the last of the `ends` in its reach, if there is one."""
    start = 0
    while start < ends[-1]:
        last = int(ends[max(int(ends.searchsorted(start + most, "right")) - 1, 0)])
        stop = last if start < last <= start + most else start + most
        yield start, stop
        start = stop

"""A sampling design for the mean, over a background, of a function of uniform numbers.

The background is cut into strata of like predictions. Each stratum has two or more replicates,
and each replicate a scrambled Sobol sequence of its own. A round is a set of samples with a matrix
of weights: its first row gives the mean, and the others give contrasts between replicates, whose
squares sum to the mean's variance. All of that is linear, so rounds add up, and so does the error
of any sum of terms.

A small background is covered whole in every round. A large one is sampled until covering it is
as cheap, and the weights are then calibrated to its known mean prediction, so that credits still
add up exactly. Nothing here depends on the explained rows.
"""

from collections.abc import Callable
from dataclasses import dataclass
from math import ceil

import numpy as np
import pandas as pd

from flowshap.data.background import Background
from flowshap.errors import FlowshapError
from flowshap.options import Options
from flowshap.sampling.estimate import Estimate, interval_factor, refine
from flowshap.sampling.sobol import SobolStreams
from flowshap.types import BoolArray, FloatArray, IntArray

_MOST_STRATA = 32
_FEWEST_CONTRASTS = 15
_FEWEST_SAMPLES = 32
_LARGEST_COVERED_AT_ONCE = 256
_SAMPLES_PER_CONTROL = 24
_DEGREES_PER_CONTRAST = 1.5
"""Normal contrasts would earn 3 for each that counts; skewed ones understate their spread most
when the estimate is furthest off. Set by the measured coverage on tree models."""


@dataclass(frozen=True, eq=False)
class Samples:
    background: IntArray
    """The background row of each sample."""
    weights: FloatArray
    """(1 + contrasts) x samples."""
    _sobol: SobolStreams
    _streams: IntArray
    _indices: IntArray

    def __len__(self) -> int:
        return len(self.background)

    def __getitem__(self, part: slice) -> "Samples":
        streams, indices = self._streams[part], self._indices[part]
        return Samples(self.background[part], self.weights[:, part], self._sobol, streams, indices)

    def points(self) -> FloatArray:
        """Samples x dimensions, uniform on (0, 1)."""
        return self._sobol.points(self._streams, self._indices)[:, 1:]


@dataclass(frozen=True)
class _Round:
    covering: bool
    start: int
    stop: int
    """Samples so far per replicate of each background row (covering) or stratum (not)."""
    repeated: int = 0
    """If set, each background row is taken once, and only this many of them a second time."""


Measure = Callable[[int, Samples, IntArray], FloatArray]
"""Given a round's number, its samples and the positions of some rows, returns the samples'
weighted sums: rows x (1 + contrasts) x terms x outputs."""


class Design:
    def __init__(
        self,
        background: Background,
        predictions: FloatArray,
        n_dimensions: int,
        sample_cost: int,
        options: Options,
        cover: bool = False,
        cheapest: int | None = None,
    ) -> None:
        """`predictions` are the background's. One sample costs `sample_cost` model rows or,
        if `cheapest` is given, anything between the two. With `cover` the background is never
        sampled."""
        self._background, self._predictions = background, predictions
        self._cost, self._options = sample_cost, options
        self._order = by_prediction(predictions)
        # Calibration may add a sample per output to each round.
        self._spare = predictions.shape[1] if len(background) > 1 else 0
        affordable = options.budget // sample_cost
        fewest = 2 * len(background) + self._spare if cover else 2 + 2 * self._spare
        if affordable < fewest:
            raise FlowshapError(
                f"budget={options.budget:,} is too small: an estimate with an error bar takes at "
                f"least {fewest * sample_cost:,} model rows per explained row."
            )
        usable = affordable - self._spare
        if cheapest:  # a row stops at the first round that it may not afford, so keep them small
            usable = min(usable, max(8, usable // 3))
        self._strata = min(_MOST_STRATA, len(background), usable // 2)
        # Among a few strata, one may hold most of the variance and must have contrasts enough.
        wanted = _FEWEST_CONTRASTS * (2 if 1 < self._strata <= _FEWEST_CONTRASTS else 1)
        self._replicates = min(1 + ceil(wanted / self._strata), usable // self._strata)
        n_streams = self._strata * self._replicates
        self._sobol = SobolStreams(n_streams, 1 + n_dimensions, options.seed)
        self._rounds = self._schedule(
            affordable, cover, options.budget // (cheapest or sample_cost)
        )
        self._samples: dict[int, Samples] = {}

    @property
    def n_contrasts(self) -> int:
        return self._strata * (self._replicates - 1)

    @property
    def first_round_size(self) -> int:
        return self._size(self._rounds[0])

    def estimate(
        self,
        measure: Measure,
        n_rows: int,
        watched: slice = slice(None),
        spent: IntArray | None = None,
    ) -> Estimate:
        """Run rounds for some rows, each until it converges or its budget is spent. Where
        costs vary, `measure` keeps count of each row's in `spent`."""
        sums: FloatArray = np.empty(0)

        def step(number: int, active: IntArray) -> tuple[FloatArray, FloatArray, int]:
            nonlocal sums
            samples, current = self.samples(number), self._rounds[number]
            measured = measure(number, samples, active)
            if number == 0:
                sums = np.zeros(measured.shape)
            kept = current.start / current.stop
            sums[active] = merged = kept * sums[active] + (1 - kept) * measured
            return merged[:, 0], _error(merged[:, 1:]), len(samples) * self._cost

        def exhausted(number: int) -> BoolArray:
            dearest = (self._size(self._rounds[number]) + self._spare) * self._cost
            return np.asarray(spent) > self._options.budget - dearest

        n_rounds, tol = len(self._rounds), self._options.tol
        return refine(step, n_rows, n_rounds, tol, watched, None if spent is None else exhausted)

    def samples(self, number: int) -> Samples:
        if number not in self._samples:
            current = self._rounds[number]
            cover = self._cover_once if current.repeated else self._cover
            self._samples[number] = (cover if current.covering else self._draw)(current)
        return self._samples[number]

    def _size(self, current: _Round) -> int:
        if current.repeated:
            return len(self._background) + current.repeated
        units = len(self._background) if current.covering else self._strata
        return units * self._replicates * (current.stop - current.start)

    def _schedule(self, affordable: int, cover: bool, at_best: int) -> list[_Round]:
        """Double the samples each round, then spend what is left. If cheap samples may stretch
        the budget to `at_best`, rounds stay small."""
        one_cover = self._size(_Round(True, 0, 1))
        covering = cover or len(self._background) <= _LARGEST_COVERED_AT_ONCE
        shares, repeated = self._background.weights, affordable - len(self._background)
        enough = max(self.n_contrasts, len(shares) / 4) <= repeated < len(shares)
        if covering and enough and np.ptp(shares) <= shares.min() and at_best == affordable:
            return [_Round(True, 0, 1, repeated)]
        covering &= one_cover <= affordable
        largest = affordable if at_best == affordable else affordable // 4
        left = min(at_best, 64 * affordable)
        rounds: list[_Round] = []
        done = 0
        while True:
            unit = self._size(_Round(covering, 0, 1))
            if not covering and one_cover <= min(left, largest, 2 * unit * done):
                covering, done, unit = True, 0, one_cover
            left -= 0 if covering else self._spare
            fewest = _FEWEST_SAMPLES if covering else 4 * _FEWEST_SAMPLES
            more = min(done or 1 << (ceil(fewest / unit) - 1).bit_length(), left // unit)
            more = min(more, max(1, largest // unit))
            if more < 1:
                return rounds
            rounds.append(_Round(covering, done, done + more))
            done, left = done + more, left - more * unit

    def _cover(self, current: _Round) -> Samples:
        """Every background row, with a block of consecutive points from its stratum's sequences."""
        count, n_rows = current.stop - current.start, len(self._background)
        # Dealing rows out by weight keeps the strata's shares of the variance alike.
        order = self._order[np.argsort(-self._background.weights[self._order], kind="stable")]
        rank, replicate, step = np.indices((n_rows, self._replicates, count)).reshape(3, -1)
        place, stratum = np.divmod(rank, self._strata)
        indices = ceil(n_rows / self._strata) * current.start + place * count + step
        weights = self._weights(stratum, replicate, self._background.weights[order[rank]] / count)
        streams = stratum * self._replicates + replicate
        return Samples(order[rank], weights, self._sobol, streams, indices)

    def _cover_once(self, current: _Round) -> Samples:
        """For a budget between one pass over the background and two. The rows that are taken
        twice, spread evenly by prediction, speak for the variance of all."""
        n_rows, n_twice = len(self._background), current.repeated
        twice = ((np.arange(n_twice) + 0.5) * n_rows / n_twice).astype(int)
        rank = np.r_[np.arange(n_rows), twice]
        weights = np.zeros((1 + self.n_contrasts, len(rank)))
        weights[0] = self._background.weights[self._order[rank]] / np.bincount(rank)[rank]
        halves = weights[0, twice] * np.sqrt(2 * n_rows / n_twice - 1)
        contrast = 1 + np.arange(n_twice) % self.n_contrasts
        weights[contrast, twice], weights[contrast, n_rows + np.arange(n_twice)] = halves, -halves
        indices, streams = np.divmod(np.arange(len(rank)), self._strata * self._replicates)
        return Samples(self._order[rank], weights, self._sobol, streams, indices)

    def _draw(self, current: _Round) -> Samples:
        """Background rows picked, inside strata of equal weight, by each point's first number."""
        count = current.stop - current.start
        stratum, replicate, step = np.indices((self._strata, self._replicates, count)).reshape(
            3, -1
        )
        streams, indices = stratum * self._replicates + replicate, current.start + step
        share = (stratum + self._sobol.points(streams, indices, 1)[:, 0]) / self._strata
        bounds = np.cumsum(self._background.weights[self._order])[:-1]
        rows = self._order[np.searchsorted(bounds, share)]
        weights = self._weights(stratum, replicate, np.full(len(rows), 1 / (self._strata * count)))

        controls = self._controls(len(rows))
        added = _rows_to_span(controls[:, : self._spare], rows)
        rows, weights = np.r_[rows, added], np.pad(weights, ((0, 0), (0, len(added))))
        # Least squares on the controls, written as a change of weights. Their true mean is 0.
        sampled = controls[rows]
        weights -= weights @ sampled @ np.linalg.pinv(sampled - sampled.mean(axis=0), rcond=1e-9)
        pad = (0, len(added))
        return Samples(rows, weights, self._sobol, np.pad(streams, pad), np.pad(indices, pad))

    def _weights(self, stratum: IntArray, replicate: IntArray, share: FloatArray) -> FloatArray:
        from scipy.linalg import helmert

        n = self._replicates
        contrasts = np.zeros((self._strata, n - 1, len(share)))
        scaled = helmert(n).T[replicate] * share[:, None] / np.sqrt(n * (n - 1))
        contrasts[stratum, :, np.arange(len(share))] = scaled
        return np.vstack([share / n, contrasts.reshape(-1, len(share))])

    def _controls(self, n_samples: int) -> FloatArray:
        """Standardised quantities of known mean: the predictions and, given enough samples to fit
        them too, the ranks of each column."""
        controls, rows, weights = self._predictions, self._background.rows, self._background.weights
        if n_samples >= _SAMPLES_PER_CONTROL * (self._spare + rows.shape[1]):
            ranks = pd.DataFrame(rows).rank(na_option="top").to_numpy()
            crowded = [np.unique(column, return_counts=True)[1].max() for column in ranks.T]
            # A column that rarely varies may be constant in a sample, which could not fit it.
            controls = np.c_[controls, ranks[:, np.array(crowded) < 0.9 * len(rows)]]
        centred = controls - controls[0]
        centred -= weights @ centred
        spread = np.sqrt(weights @ centred**2)
        return np.asarray(centred / np.where(spread > 0, spread, 1))


def by_prediction(predictions: FloatArray) -> IntArray:
    """Rows in ascending order of the output that varies most."""
    return np.argsort(predictions[:, np.ptp(predictions, axis=0).argmax()], kind="stable")


def _error(contrasts: FloatArray) -> FloatArray:
    """The standard error, widened as far as it rests on few of the contrasts (Satterthwaite): with
    trees, a term's variance often comes from one stratum or a rare jump."""
    squares = contrasts**2
    variance, n = squares.sum(axis=1), contrasts.shape[1]
    squares /= np.where(variance > 0, variance, 1)[:, None]
    concentration = np.maximum(np.einsum("rc...,rc...->r...", squares, squares), 1 / n)
    degrees = np.arange(min(2, n), n + 1)
    return np.asarray(
        np.sqrt(variance)
        * np.interp(_DEGREES_PER_CONTRAST / concentration, degrees, interval_factor(degrees))
    )


def _rows_to_span(controls: FloatArray, rows: IntArray) -> IntArray:
    """Rows to add so that some weighting of the sample matches the controls' mean. It takes any
    only when the sample missed every row on which a prediction differs."""
    added: list[int] = []
    for _ in range(controls.shape[1]):
        sampled = controls[np.r_[rows, added].astype(int)]
        offsets, spanning = controls - sampled[0], sampled - sampled[0]
        outside = offsets - offsets @ (np.linalg.pinv(spanning, rcond=1e-9) @ spanning)
        distance = np.abs(outside).max(axis=1)
        if distance.max() < 1e-6:
            break
        added.append(int(distance.argmax()))
    return np.array(added, dtype=np.intp)

"""Each round's samples: background rows in strata of like predictions, and their Sobol points.

Each stratum has two or more replicates, and each replicate a scrambled sequence of its own.
"""

from dataclasses import dataclass
from math import ceil

import numpy as np

from flowshap.arrays import leading_output
from flowshap.data.background import Background
from flowshap.sampling.calibration import Calibration
from flowshap.sampling.rare_rows import RareRows
from flowshap.sampling.replicates import contrasts_of
from flowshap.sampling.schedule import Round, Schedule
from flowshap.sampling.sobol import SobolStreams
from flowshap.types import FloatArray, IntArray


@dataclass(frozen=True, eq=False)
class Samples:
    background: IntArray
    """The background row of each sample."""
    weights: FloatArray
    """(1 + contrasts) x samples. The first line gives the mean."""
    _sobol: SobolStreams | None
    _streams: IntArray
    _indices: IntArray

    @classmethod
    def whole(cls, background: Background) -> "Samples":
        """Each row once, with no random numbers and so no contrasts."""
        rows = np.arange(len(background))
        return cls(rows, background.weights[None], None, rows, rows)

    def __len__(self) -> int:
        return len(self.background)

    def __getitem__(self, part: slice) -> "Samples":
        streams, indices = self._streams[part], self._indices[part]
        return Samples(self.background[part], self.weights[:, part], self._sobol, streams, indices)

    def points(self) -> FloatArray:
        """Samples x dimensions, uniform on (0, 1)."""
        if not self._sobol:
            return np.empty((len(self), 0))
        return self._sobol.points(self._streams, self._indices)[:, 1:]


class Strata:
    def __init__(
        self,
        background: Background,
        predictions: FloatArray,
        rare: RareRows,
        plan: Schedule,
        sobol: SobolStreams,
    ) -> None:
        self._background, self._rare = background, rare
        self._emphasis = _emphasis(predictions, background.weights)
        self._calibration = Calibration(background, predictions)
        self._plan, self._sobol, self._order = plan, sobol, by_prediction(predictions)
        contrasts = contrasts_of(np.eye(plan.n_streams), np.full(plan.n_strata, plan.n_replicates))
        self._of_stream = np.vstack([np.full(plan.n_streams, 1 / plan.n_replicates), contrasts])

    def samples(self, current: Round, calibrated: bool = True) -> Samples:
        if current.repeated:
            return self._cover_once(current.repeated)
        return self._cover(current) if current.covering else self._draw(current, calibrated)

    def _cover(self, current: Round) -> Samples:
        """Every background row, with a block of consecutive points from its stratum's sequences."""
        plan, shares, count = self._plan, self._background.weights, current.stop - current.start
        # Dealing rows out by weight keeps the strata's shares of the variance alike.
        order = self._order[np.argsort(-shares[self._order], kind="stable")]
        rank, replicate, step = np.indices((len(order), plan.n_replicates, count)).reshape(3, -1)
        place, stratum = np.divmod(rank, plan.n_strata)
        indices = ceil(len(order) / plan.n_strata) * current.start + place * count + step
        streams = stratum * plan.n_replicates + replicate
        weights = self._of_stream[:, streams] * (shares[order[rank]] / count)
        return Samples(order[rank], weights, self._sobol, streams, indices)

    def _cover_once(self, n_twice: int) -> Samples:
        """For a budget between one pass over the background and two. The rows that are taken
        twice, spread evenly by prediction, speak for the variance of all."""
        n_rows, n_contrasts = len(self._background), self._plan.n_contrasts
        twice = ((np.arange(n_twice) + 0.5) * n_rows / n_twice).astype(int)
        rank = np.r_[np.arange(n_rows), twice]
        weights = np.zeros((1 + n_contrasts, len(rank)))
        weights[0] = self._background.weights[self._order[rank]] / np.bincount(rank)[rank]
        halves = weights[0, twice] * np.sqrt(2 * n_rows / n_twice - 1)
        contrast = 1 + np.arange(n_twice) % n_contrasts
        weights[contrast, twice], weights[contrast, n_rows + np.arange(n_twice)] = halves, -halves
        indices, streams = np.divmod(np.arange(len(rank)), self._plan.n_streams)
        return Samples(self._order[rank], weights, self._sobol, streams, indices)

    def _draw(self, current: Round, calibrated: bool) -> Samples:
        """Background rows picked, inside strata of equal chance, by each point's first number. The
        last strata hold the rare rows."""
        plan, count = self._plan, current.stop - current.start
        streams, step = np.divmod(np.arange(current.size), count)
        indices = current.start + step
        within = self._sobol.points(streams, indices, 1)[:, 0]
        boost = self._rare.boost
        order = np.r_[self._order[boost[self._order] == 1], self._rare.order]
        odds = np.maximum(boost, self._emphasis)
        bounds = np.cumsum((self._background.weights * odds)[order])
        targets = (streams // plan.n_replicates + within) * (bounds[-1] / plan.n_strata)
        rows = order[np.searchsorted(bounds[:-1], targets)]
        weights = self._of_stream[:, streams] * bounds[-1] / (odds[rows] * plan.n_strata * count)
        # Two replicates often meet a rare level equally often, and both too often. So in strata
        # with rare rows, each sample is a contrast of its own, signed by its point's last digits.
        stratum = streams // plan.n_replicates
        loose = np.flatnonzero(np.isin(stratum, stratum[boost[rows] > 1]))
        contrast, sign = np.divmod((within[loose] * 2**32).astype(int) % (2 * plan.n_contrasts), 2)
        weights[1:, loose] = 0
        weights[1 + contrast, loose] = weights[0, loose] * (2 * sign - 1)
        if calibrated:
            rows, weights = self._calibration(rows, weights)
        pad = (0, len(rows) - current.size)
        return Samples(rows, weights, self._sobol, np.pad(streams, pad), np.pad(indices, pad))


def _emphasis(predictions: FloatArray, weights: FloatArray) -> FloatArray:
    """How much more often each row is drawn for its far-out prediction. Under a rare event's
    probability or a skewed amount, those rows hold much of the credits' variance."""
    leading = predictions[:, leading_output(predictions)]
    far = np.abs(leading - np.quantile(leading, 0.5, weights=weights, method="inverted_cdf"))
    return np.asarray(np.sqrt(np.maximum(far / (2 * weights @ far or 1), 1)))


def by_prediction(predictions: FloatArray) -> IntArray:
    """Rows in ascending order of the output that varies most."""
    return np.argsort(predictions[:, leading_output(predictions)], kind="stable")

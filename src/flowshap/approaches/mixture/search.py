"""Choosing a mixture's size and shrinkage by the likelihood of held-out observations."""

from typing import NamedTuple, Self

import numpy as np

from flowshap.approaches.mixture.em import LEAST_VARIANCE, Members
from flowshap.approaches.mixture.sample import FOLDS, Observations
from flowshap.approaches.shared.coding import ScoreCoding
from flowshap.types import FloatArray

SEARCH_ROWS = 5000

_SEARCH_STEPS = 20
_ROWS_PER_COMPONENT = 10
_FEWEST_COMPONENTS = 4
"""Of several. One mixture of two may fit best, but an average of mixtures gains from more."""
_SHRINKAGES = np.r_[0, np.geomspace(1e-3, 0.3, 8), 0.5, 0.7, 0.85, 1]


class _Lead(NamedTuple):
    """The best of the larger mixtures, and its gain in log likelihood over one component."""

    member: int
    gain: float
    error: float

    @classmethod
    def of(cls, densities: FloatArray, shares: FloatArray) -> Self:
        gains = densities - densities[0]
        best = 1 + int((gains[1:] @ shares).argmax())
        gain = float(gains[best] @ shares)
        return cls(best, gain, float(np.sqrt((gains[best] - gain) ** 2 @ shares / len(shares))))

    @property
    def sure_gain(self) -> float:
        return self.gain if self.gain > 2 * self.error else 0.0


def best_shrinkage(data: Observations) -> tuple[float, float]:
    """How far to shrink the scores' covariance to independence, by cross-validation, and the log
    likelihood that an observation then gains over independence."""
    folds = [data[data.folds == fold] for fold in range(FOLDS)]
    scatters = np.array([(fold.scores.T * fold.counts) @ fold.scores for fold in folds])
    losses, total = np.zeros(len(_SHRINKAGES)), data.counts.sum()
    for fold, held in zip(folds, scatters, strict=True):
        count = fold.counts.sum()
        variances, axes = np.linalg.eigh((scatters.sum(axis=0) - held) / max(total - count, 1e-9))
        shrunk = variances + _SHRINKAGES[:, None] * (1 - variances) + LEAST_VARIANCE
        losses += (count * np.log(shrunk) + (held @ axes * axes).sum(axis=0) / shrunk).sum(axis=1)
    return float(_SHRINKAGES[losses.argmin()]), float((losses[-1] - losses.min()) / 2 / total)


def best_size(
    data: Observations,
    coding: ScoreCoding,
    shrinkage: float,
    most: int,
    random: np.random.Generator,
) -> tuple[int, float]:
    """And the gain over one component that is beyond chance. A small background has each fold held
    out in turn.

    One component leaves the states independent of the scores. That shows faintly beside the cost of
    more covariances, so how well the states are foretold is judged by itself too.
    """
    folds = (data.folds == fold for fold in range(np.clip(SEARCH_ROWS // len(data), 1, FOLDS)))
    splits = [(data[~own][:SEARCH_ROWS], data[own][:SEARCH_ROWS]) for own in folds]
    most = min(most, int(splits[0][0].counts.sum() / _ROWS_PER_COMPONENT))
    if most < 2 or min(len(held) for _, held in splits) < 2:
        return 1, 0.0
    sizes = [1 << power for power in range(most.bit_length())]
    members, densities = Members(sizes, data, coding, shrinkage), []
    for rest, held in splits:
        fitted = members.improve(members.start(rest, random), rest, _SEARCH_STEPS)
        densities.append(members.log_densities(fitted, held))
    counts = np.concatenate([held.counts for _, held in splits])
    whole, states = (_Lead.of(own, counts / counts.sum()) for own in np.dstack(densities))
    if not whole.sure_gain and states.gain <= states.error:
        return 1, 0.0
    size = max(sizes[whole.member], min(_FEWEST_COMPONENTS, sizes[-1]))
    return size, whole.sure_gain or states.sure_gain

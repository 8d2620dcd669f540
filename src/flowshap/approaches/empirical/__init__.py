"""The empirical approach of Aas, Jullum and Løland (2021): background rows lend their hidden
cells, weighted by a Gaussian kernel of their distance in the known columns.

The squared distance is Mahalanobis's over numbers and ordered levels. An unordered column, or
being missing, adds a penalty where two rows differ, scaled to count on average as one number does.
"""

from dataclasses import dataclass
from typing import Any, ClassVar, Literal, Self

import numpy as np

from flowshap.approaches.base import (
    Approach,
    Dependence,
    Donors,
    MatchingWeigher,
    OneWeigher,
    Training,
    Weighers,
)
from flowshap.approaches.conditionals import pick
from flowshap.approaches.shared.checks import require_between
from flowshap.data.background import Background
from flowshap.data.encoding import Encoder
from flowshap.data.holdout import hold_out
from flowshap.options import whole_number
from flowshap.seeds import generator
from flowshap.types import BoolArray, FloatArray, IntArray

_DEFAULT_SIGMA = 0.1
_SINGULAR = 1e-8
_SIGMAS_TO_TRY = _DEFAULT_SIGMA * 2.0 ** np.arange(-3, 5)
_SIZES_TO_TRY = 5
_COALITIONS_PER_SIZE = 16
_ROWS_PER_COALITION = 24
_DRAWS_PER_TRIAL = 32
_HELD_OUT_SHARE = 0.2


@dataclass(frozen=True)
class Empirical(Approach):
    """Hidden features come from the background rows that are nearest in the known ones. Takes
    any columns, and missing values."""

    sigma: float | Literal["auto"] = _DEFAULT_SIGMA
    """The bandwidth. "auto" picks one per number of known columns, by MSEv on held-out rows."""
    eta: float = 0.95
    """The nearest rows that hold this share of the weight are kept."""
    max_neighbours: int | None = 1000
    """The most observations kept. Rows tied at either cut share it equally."""

    name: ClassVar[str] = "empirical"

    def __post_init__(self) -> None:
        if self.sigma != "auto":
            require_between(self.sigma, "sigma", 1e-6, np.inf)
        require_between(self.eta, "eta", 0, 1)
        if self.max_neighbours is not None:
            whole_number(self.max_neighbours, "max_neighbours", least=1)

    def fit(self, training: Training) -> Dependence:
        if self.sigma == "auto":
            sigmas = _choose_sigmas(self, training)
        else:
            sigmas = np.full(len(training.columns) + 1, float(self.sigma))
        return _KernelSpace.fit(self, training, sigmas)


@dataclass(frozen=True, eq=False)
class _KernelSpace(MatchingWeigher):
    settings: Empirical
    background: Background
    encoder: Encoder
    sigmas: FloatArray
    """By the number of known columns."""
    numbers: FloatArray
    """Standardised. These and the classes are columns x rows."""
    classes: IntArray
    covariance: FloatArray
    penalties: FloatArray

    @classmethod
    def fit(cls, settings: Empirical, training: Training, sigmas: FloatArray) -> Self:
        background, encoder = training.background, training.encoder
        numbers = np.ascontiguousarray(encoder.standardise(background.rows).T)
        covariance = (numbers * background.counts) @ numbers.T / max(background.size - 1, 1)
        classes = encoder.classes(background.rows)
        shares = [np.bincount(column, background.weights) for column in classes]
        # Two random rows are a squared distance of 2 apart in a standardised number.
        penalties = 2 / np.maximum([1 - share @ share for share in shares], _SINGULAR)
        return cls(settings, background, encoder, sigmas, numbers, classes, covariance, penalties)

    @property
    def info(self) -> dict[str, Any]:
        return {"sigmas": self.sigmas[1:-1].tolist()} if self.settings.sigma == "auto" else {}

    def given_batch(self, known: BoolArray) -> Weighers:
        known = known & self.encoder.varies
        return _Neighbours(self, known, self.sigmas[known.sum(axis=1)])


class _Neighbours(Weighers):
    def __init__(self, space: _KernelSpace, known: BoolArray, sigmas: FloatArray) -> None:
        from flowshap.approaches.empirical.kernels import Metrics, fit_metrics

        self._space, encoder = space, space.encoder
        numeric = np.ascontiguousarray(known & ~encoder.unordered)
        scales = 1 / (sigmas * np.maximum(known.sum(axis=1), 1) * np.sqrt(2))
        classed = known & (encoder.n_classes > 1)
        width = numeric.sum(axis=1).max()
        self._metrics = Metrics(
            space.numbers,
            space.covariance,
            space.classes,
            space.background.counts,
            numeric,
            scales,
            np.ascontiguousarray(classed * space.penalties * scales[:, None] ** 2),
            np.zeros((len(known), width, width)),
            np.empty((len(known), len(space.background))),
        )
        fit_metrics(self._metrics)

    @property
    def nbytes(self) -> int:
        return self._metrics.precisions.nbytes + self._metrics.lengths.nbytes

    def weigh(self, rows: FloatArray, coalitions: IntArray, which: IntArray) -> Donors:
        from flowshap.approaches.empirical.kernels import neighbours

        space, settings = self._space, self._space.settings
        numbers = np.ascontiguousarray(space.encoder.standardise(rows))
        classes = np.ascontiguousarray(space.encoder.classes(rows).T)
        # A missing number has no distance to another, so its row is measured without it.
        numeric = self._metrics.numeric[coalitions] & ~np.isnan(rows)[which]
        order = np.lexsort((*np.packbits(numeric, axis=1).T, coalitions))
        pairs = coalitions[order], which[order], np.ascontiguousarray(numeric[order])
        cuts = float(settings.eta), float(settings.max_neighbours or np.inf)
        index, weights, ends = neighbours(self._metrics, numbers, classes, *pairs, *cuts)
        back = np.argsort(order)
        return Donors(space.background.rows, index, weights, np.append(0, ends)[back], ends[back])


def _choose_sigmas(settings: Empirical, training: Training) -> FloatArray:
    """Hold out some observations, and find the bandwidth at which the others best give back
    their predictions. A few coalition sizes are tried, and the rest interpolated."""
    random, background, n_players = (
        generator(training.seed),
        training.background,
        training.n_players,
    )
    n_held = int(min(_COALITIONS_PER_SIZE * _ROWS_PER_COALITION, _HELD_OUT_SHARE * background.size))
    if n_players < 2 or n_held < 1 or len(background) < 2:
        return np.full(len(training.columns) + 1, _DEFAULT_SIGMA)
    [held] = hold_out(background, training.columns, [n_held / background.size], random)
    space = _KernelSpace.fit(settings, training.without(held), _SIGMAS_TO_TRY)
    steps = (np.arange(n_held) + 0.5) / n_held * held.sum()
    trial_rows = held.cumsum().searchsorted(steps)

    n_known, best = [], []
    for n in np.unique(np.geomspace(1, n_players - 1, _SIZES_TO_TRY).round()):
        errors, widths = [], []
        for players in _balanced_coalitions(n_players, int(n), random):
            known = players[training.player_of_column] & training.encoder.varies
            chosen = random.permutation(trial_rows)[:_ROWS_PER_COALITION]
            errors.append(_trial_errors(space, training, known, chosen))
            widths.append(known.sum())
        best.append(np.log(_best_sigma(np.hstack(errors))))
        n_known.append(np.mean(widths))
    sizes = np.arange(len(training.columns) + 1)
    return np.asarray(np.exp(np.interp(sizes, np.maximum.accumulate(n_known), best)).round(6))


def _best_sigma(errors: FloatArray) -> float:
    """Of the bandwidths within a standard error of the best, the one nearest the default."""
    excess = errors - errors[errors.sum(axis=1).argmin()]
    noise = excess.std(axis=1) / np.sqrt(excess.shape[1]) + 1e-9 * errors.mean()
    good = _SIGMAS_TO_TRY[excess.mean(axis=1) <= noise]
    return float(good[np.abs(np.log(good / _DEFAULT_SIGMA)).argmin()])


def _balanced_coalitions(n_players: int, size: int, random: np.random.Generator) -> BoolArray:
    """Coalitions of one size in which every player is about equally often."""
    turns = -(-_COALITIONS_PER_SIZE // n_players)
    orders = [random.permutation(n_players) for _ in range(turns)]
    shifted = [(order + shift) % n_players for order in orders for shift in range(n_players)]
    return np.array(shifted[:_COALITIONS_PER_SIZE]) < size


def _trial_errors(
    space: _KernelSpace, training: Training, known: BoolArray, chosen: IntArray
) -> FloatArray:
    """Bandwidths x chosen rows: the squared error of one coalition's value."""
    rows, shape = training.background.rows[chosen], (len(_SIGMAS_TO_TRY), len(chosen))
    uniforms = (np.arange(_DRAWS_PER_TRIAL)[None, :, None] + 0.5) / _DRAWS_PER_TRIAL
    filled = np.tile(rows[:, None], (shape[0], 1, _DRAWS_PER_TRIAL, 1))
    for own, sigma in zip(filled, _SIGMAS_TO_TRY, strict=True):
        donors = OneWeigher(_Neighbours(space, known[None], sigma[None])).weigh(rows)
        own[..., ~known] = pick(donors, ~known, rows, uniforms)
    values = training.predict(filled.reshape(-1, len(known))).reshape(*shape, _DRAWS_PER_TRIAL, -1)
    return np.asarray(((values.mean(axis=2) - training.predictions[chosen]) ** 2).sum(axis=2))

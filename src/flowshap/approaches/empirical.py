"""The empirical approach of Aas, Jullum and Løland (2021): background rows lend their hidden
cells, weighted by a Gaussian kernel of their distance in the known columns.

The squared distance is Mahalanobis's over numbers and ordered levels. An unordered column, or
being missing, adds a penalty where two rows differ, scaled to count on average as one number does.
"""

from dataclasses import dataclass, replace
from typing import Any, ClassVar, Literal

import numpy as np

from flowshap.approaches.base import Approach, Dependence, Donors, Training, Weigher
from flowshap.approaches.conditionals import by_pattern
from flowshap.approaches.survey import Survey, require_between
from flowshap.data.background import Background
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
        return _Space(self, Survey.of(training), sigmas)


class _Space(Dependence):
    def __init__(self, settings: Empirical, survey: Survey, sigmas: FloatArray) -> None:
        """`sigmas` go by the number of known columns."""
        self.settings, self.survey, self.sigmas = settings, survey, sigmas
        background, numbers = survey.background, survey.standardised
        self.covariance = (numbers * survey.counts) @ numbers.T / max(background.size - 1, 1)
        self.classes = survey.classes(background.rows)
        shares = [np.bincount(classes, background.weights) for classes in self.classes]
        differing = np.array([1 - share @ share for share in shares])
        self.has_classes = survey.unordered | survey.incomplete
        self.has_numbers = ~survey.unordered
        # Two random rows are a squared distance of 2 apart in a standardised number.
        self.penalties = 2 / np.maximum(differing, _SINGULAR)

    @property
    def info(self) -> dict[str, Any]:
        return {"sigmas": self.sigmas[1:-1].tolist()} if self.settings.sigma == "auto" else {}

    def informative(self, rows: FloatArray) -> BoolArray:
        return self.survey.familiar(rows)

    def given(self, known: BoolArray) -> Weigher:
        known = known & self.survey.varies
        return _Neighbours(self, known, self.sigmas[known.sum()])


class _Neighbours(Weigher):
    def __init__(self, space: _Space, known: BoolArray, sigma: float) -> None:
        self._space, self._known = space, known
        self._scale = 1 / (sigma * max(int(known.sum()), 1) * np.sqrt(2))
        self._columns = known & space.has_numbers
        self._usual: tuple[FloatArray, FloatArray] | None = None

    @property
    def nbytes(self) -> int:
        return self._space.survey.counts.nbytes + 8 * int(self._known.sum()) ** 2

    def weigh(self, rows: FloatArray) -> Donors:
        survey = self._space.survey
        if not self._known.any():
            return Donors.everyone(survey.background, len(rows))
        # A missing number has no distance to another, so its row is measured without it.
        usable = self._columns & ~np.isnan(rows)
        complete = (usable == self._columns).all()
        groups = [(np.arange(len(rows)), self._columns)] if complete else by_pattern(usable)
        start, stop = np.empty((2, len(rows)), dtype=np.intp)
        indices, weights, used = [], [], 0
        for chosen, columns in groups:
            index, weight, ends = self._search(rows[chosen], columns)
            start[chosen], stop[chosen] = used + np.append(0, ends[:-1]), used + ends
            indices.append(index)
            weights.append(weight)
            used += len(index)
        table = survey.background.rows
        return Donors(table, np.concatenate(indices), np.concatenate(weights), start, stop)

    def _search(
        self, rows: FloatArray, columns: BoolArray
    ) -> tuple[IntArray, FloatArray, IntArray]:
        from flowshap.approaches.empirical_kernels import Metric, neighbours

        space, survey, settings = self._space, self._space.survey, self._space.settings
        if np.array_equal(columns, self._columns):
            whitening, lengths = self._usual = self._usual or self._whiten(columns)
        else:
            whitening, lengths = self._whiten(columns)
        class_columns = np.flatnonzero(self._known & space.has_classes)
        metric = Metric(
            survey.standardised,
            np.flatnonzero(columns),
            whitening,
            lengths,
            space.classes,
            class_columns,
            space.penalties[class_columns] * self._scale**2,
            survey.counts,
        )
        numbers = np.ascontiguousarray(survey.standardise(rows))
        classes = np.ascontiguousarray(survey.classes(rows).T)
        most = float(settings.max_neighbours or np.inf)
        return neighbours(metric, numbers, classes, float(settings.eta), most)

    def _whiten(self, columns: BoolArray) -> tuple[FloatArray, FloatArray]:
        """The scaled directions of the columns, and each background row's squared length."""
        variances, directions = np.linalg.eigh(self._space.covariance[columns][:, columns])
        kept = variances > _SINGULAR
        whitening = directions.T[kept] * (self._scale / np.sqrt(variances[kept, None]))
        white = whitening @ self._space.survey.standardised[columns]
        return np.ascontiguousarray(whitening), np.einsum("dr,dr->r", white, white)


def _choose_sigmas(settings: Empirical, training: Training) -> FloatArray:
    """Hold out some observations, and find the bandwidth at which the others best give back
    their predictions. A few coalition sizes are tried, and the rest interpolated."""
    random, survey = generator(training.seed), Survey.of(training)
    n_players, background = training.player_of_column.max() + 1, training.background
    n_held = int(min(_COALITIONS_PER_SIZE * _ROWS_PER_COALITION, _HELD_OUT_SHARE * background.size))
    if n_players < 2 or n_held < 1:
        return np.full(len(training.columns) + 1, _DEFAULT_SIGMA)
    held = _spread_over(background.weights, n_held)
    counts = np.maximum(survey.counts - np.bincount(held, minlength=len(background)), 0)
    size = float(counts.sum())
    rest = Background(background.rows[counts > 0], counts[counts > 0] / size, size)
    space = _Space(settings, Survey.of(replace(training, background=rest)), _SIGMAS_TO_TRY)

    n_known, best = [], []
    for n in np.unique(np.geomspace(1, n_players - 1, _SIZES_TO_TRY).round()):
        errors, widths = [], []
        for players in _balanced_coalitions(n_players, int(n), random):
            known = players[training.player_of_column] & survey.varies
            chosen = random.permutation(held)[:_ROWS_PER_COALITION]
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
    space: _Space, training: Training, known: BoolArray, chosen: IntArray
) -> FloatArray:
    """Bandwidths x chosen rows: the squared error of one coalition's value."""
    rows, filled = training.background.rows[chosen], []
    for sigma in _SIGMAS_TO_TRY:
        donors = _Neighbours(space, known, sigma).weigh(rows)
        for row, start, stop in zip(rows, donors.start, donors.stop, strict=True):
            picks = start + _spread_over(donors.weights[start:stop], _DRAWS_PER_TRIAL)
            filled.append(np.where(known, row, donors.table[donors.index[picks]]))
    shape = (len(_SIGMAS_TO_TRY), len(rows), _DRAWS_PER_TRIAL, -1)
    values = training.predict(np.concatenate(filled)).reshape(shape).mean(axis=2)
    return np.asarray(((values - training.predictions[chosen]) ** 2).sum(axis=2))


def _spread_over(weights: FloatArray, n_picks: int) -> IntArray:
    """Positions at even steps through the cumulative weight."""
    bounds = weights.cumsum()
    steps: FloatArray = (np.arange(n_picks) + 0.5) / n_picks * bounds[-1]
    return np.searchsorted(bounds, steps)

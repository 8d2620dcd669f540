"""Regress the model's predictions on the known columns (Olsen et al. 2024). Nothing is drawn."""

from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar, Literal

import cloudpickle
import numpy as np

from flowshap import limits
from flowshap.approaches.base import Approach, Dependence, Regressor, Training
from flowshap.approaches.essentials import Essentials
from flowshap.approaches.regression_learners import Additive, Inputs, fit_boosting, fit_clone
from flowshap.approaches.survey import Survey, refuse_many_levels
from flowshap.errors import FlowshapError, require_known
from flowshap.seeds import generator
from flowshap.types import BoolArray, FloatArray, IntArray

_FEWEST_ROWS = 10
_MOST_PLAYERS_FITTED_APART = 6
_SURROGATE_ROWS = 160_000
_SURROGATE_CELLS = 20_000_000
_MOST_COPIES = 64
_MOST_MASKS = 512
_VALIDATION_SHARE = 0.15


@dataclass(frozen=True)
class Regression(Approach):
    """A coalition's value is a regression of the predictions on its features. Takes any columns,
    and missing values."""

    regressor: Any = None
    """An unfitted scikit-learn regressor. By default, splines and then boosted trees."""
    kind: Literal["auto", "separate", "surrogate"] = "auto"
    """One fit per coalition, or one for all on rows with features masked. "auto" is "separate"
    for up to 6 players."""

    name: ClassVar[str] = "regression"

    def __post_init__(self) -> None:
        require_known([self.kind], ("auto", "separate", "surrogate"), "a kind of regression")
        if self.regressor is not None and not _is_regressor(self.regressor):
            raise FlowshapError(
                "`regressor` must be a scikit-learn regressor, such as Ridge(), "
                f"not {self.regressor!r}."
            )

    def check(self, training: Training) -> None:
        if training.background.size < _FEWEST_ROWS:
            raise FlowshapError(
                f"approach='regression' needs at least {_FEWEST_ROWS} background rows to fit on. "
                "Give more, or use approach='marginal'."
            )
        if self.kind == "separate":
            limits.SEPARATE_REGRESSION.check(_n_players(training), "The explanation")
        refuse_many_levels(self, training, limits.ONE_HOT_LEVELS)

    def fit(self, training: Training) -> Dependence:
        few = _n_players(training) <= _MOST_PLAYERS_FITTED_APART
        separate = self.kind == "separate" or (self.kind == "auto" and few)
        fit = partial(_Regressions, regressor=self.regressor, separate=separate)
        return Essentials(training, fit, knows_missing=True)


def _is_regressor(candidate: Any) -> bool:
    from sklearn.base import BaseEstimator, is_regressor

    return isinstance(candidate, BaseEstimator) and is_regressor(candidate)


def _n_players(training: Training) -> int:
    return len(np.unique(training.player_of_column))


class _Regressions(Dependence):
    def __init__(self, training: Training, regressor: Any, separate: bool) -> None:
        self._survey, self._regressor, self._seed = Survey.of(training), regressor, training.seed
        # Regressing principal components keeps any constraint, such as probabilities' sum.
        weights, predictions = training.background.weights, training.predictions
        self.base = weights @ predictions
        centred = predictions - self.base
        _, spreads, axes = np.linalg.svd(np.sqrt(weights)[:, None] * centred, full_matrices=False)
        kept = spreads > max(1e-6 * spreads[0], 1e-13 * np.abs(predictions).max())
        self.axes = spreads[kept, None] * axes[kept]
        self._targets = centred @ axes[kept].T / spreads[kept]

        self.inputs = Inputs(self._survey, for_trees=regressor is None, masked=not separate)
        self.additive = None
        self.surrogate = None
        if not kept.any():
            return
        if regressor is None:
            self.additive = Additive(self._survey, self._targets)
        if not separate:
            self.surrogate = self._learn(*self._masked_copies(training.player_of_column))

    def given(self, known: BoolArray) -> Regressor:
        if not known.any() or not len(self.axes):
            return _Base(self.base)
        if self.surrogate is not None:
            return _Fitted(self, known, None)
        return _Fitted(self, known, self._learn([known], [np.arange(len(self._targets))]))

    def _masked_copies(self, player_of_column: IntArray) -> tuple[list[BoolArray], list[IntArray]]:
        """Coalitions, and the background rows to show under each: all of both if that is
        affordable, and otherwise a share of the rows under random coalitions of every size."""
        random, n_rows = generator(self._seed, 1), len(self._targets)
        player_of_column = np.unique(player_of_column, return_inverse=True)[1]
        n_players = int(player_of_column.max()) + 1
        affordable = min(_SURROGATE_ROWS, _SURROGATE_CELLS // self.inputs.width)
        n_copies = int(np.clip(affordable // n_rows, 1, _MOST_COPIES))
        if 2**n_players - 1 <= n_copies:
            masks = (np.arange(1, 2**n_players)[:, None] >> player_of_column) & 1 == 1
            return list(masks), [np.arange(n_rows)] * len(masks)
        rows = np.concatenate([random.permutation(n_rows) for _ in range(n_copies)])
        parts = np.array_split(rows, min(_MOST_MASKS, len(rows)))
        sizes = 1 + np.arange(len(parts)) % n_players
        ranks = random.random((len(parts), n_players)).argsort(axis=1)
        return list((ranks < sizes[:, None])[:, player_of_column]), parts

    def _learn(self, masks: list[BoolArray], parts: list[IntArray]) -> list[Any]:
        """A fitted regressor per target, on each part of the background under its mask."""
        survey, inputs, targets = self._survey, [], []
        for known, part in zip(masks, parts, strict=True):
            rows = survey.background.rows[part]
            start = self.additive.given(known)(rows) if self.additive else np.zeros((len(part), 0))
            inputs.append(self.inputs.of(rows, known, start))
            targets.append(self._targets[part] - (start if self.additive else 0))
        matrix, columns, shown = np.vstack(inputs), np.vstack(targets).T, np.concatenate(parts)
        counts = survey.counts
        if self._regressor is not None:
            return [
                fit_clone(self._regressor, matrix, y, counts[shown], self._seed) for y in columns
            ]
        # All the copies of an observation are on the same side of the split.
        held = survey.hold_out(_VALIDATION_SHARE, generator(self._seed, 2))
        weights = (counts - held)[shown], held[shown]
        size = survey.background.size
        return [fit_boosting(matrix, y, *weights, len(shown) / len(counts), size) for y in columns]


class _Base(Regressor):
    def __init__(self, base: FloatArray) -> None:
        self._base = base

    def expect(self, rows: FloatArray) -> FloatArray:
        return np.tile(self._base, (len(rows), 1))


class _Fitted(Regressor):
    def __init__(self, shared: _Regressions, known: BoolArray, own: list[Any] | None) -> None:
        self._shared, self._known = shared, known
        self._start = shared.additive.given(known) if shared.additive else None
        self._learners = own or shared.surrogate or []
        self._nbytes = len(cloudpickle.dumps(own)) + 8 * shared.inputs.width

    @property
    def nbytes(self) -> int:
        return self._nbytes

    def expect(self, rows: FloatArray) -> FloatArray:
        shared = self._shared
        start = self._start(rows) if self._start else np.zeros((len(rows), 0))
        inputs = shared.inputs.of(rows, self._known, start)
        components = start if self._start else np.zeros((len(rows), len(shared.axes)))
        for target, learner in enumerate(self._learners):
            if learner is not None:
                components[:, target] += np.ravel(learner.predict(inputs))
        return np.asarray(shared.base + components @ shared.axes)

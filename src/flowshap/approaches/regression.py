"""Regress the model's predictions on the known columns (Olsen et al. 2024). Nothing is drawn."""

from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, ClassVar, Literal, Self

import cloudpickle
import numpy as np

from flowshap import limits
from flowshap.approaches.base import Approach, Dependence, Regressor, Training
from flowshap.approaches.shared.checks import refuse_many_levels
from flowshap.approaches.shared.deduplicated import fit_deduplicated
from flowshap.data.background import Background
from flowshap.data.encoding import Encoder
from flowshap.data.holdout import hold_out
from flowshap.errors import FlowshapError, require_known
from flowshap.learn.boosting import BoostedTrees, Examples, boost
from flowshap.learn.estimators import fit_estimator
from flowshap.learn.splines import AdditiveSplines
from flowshap.seeds import generator
from flowshap.types import BoolArray, FloatArray, IntArray

_FEWEST_ROWS = 10
_MOST_PLAYERS_FITTED_APART = 6
_SURROGATE_ROWS = 160_000
_SURROGATE_CELLS = 20_000_000
_MOST_COPIES = 64
_MOST_MASKS = 512
_MOST_KEPT_FITS = 1_024
_VALIDATION_SHARE = 0.15
_FEWEST_TO_BOOST = 50
_LEAF_OBSERVATIONS = 20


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
            limits.SEPARATE_REGRESSION.check(training.n_players, "The explanation")
        refuse_many_levels(self, training, limits.ONE_HOT_LEVELS)

    def fit(self, training: Training) -> Dependence:
        few = training.n_players <= _MOST_PLAYERS_FITTED_APART
        separate = self.kind == "separate" or (self.kind == "auto" and few)
        fit = partial(_Regressions.fit, regressor=self.regressor, masked=not separate)
        return fit_deduplicated(training, fit)


def _is_regressor(candidate: Any) -> bool:
    from sklearn.base import BaseEstimator, is_regressor

    return isinstance(candidate, BaseEstimator) and is_regressor(candidate)


@dataclass(frozen=True, eq=False)
class _Regressions(Dependence):
    """The default has two stages. Additive splines cost one small solve per coalition, and get
    smooth main effects right from few rows. Boosted trees then learn what they leave."""

    background: Background
    encoder: Encoder
    held_out: FloatArray
    """Of each row's count. So all masked copies of an observation are on one side of the split."""
    base: FloatArray
    axes: FloatArray
    targets: FloatArray
    """Principal components of the predictions, which keep any constraint, such as a sum of 1."""
    splines: AdditiveSplines | None
    regressor: Any
    masked: bool
    """Whether one `surrogate` serves all coalitions."""
    seed: int
    surrogate: tuple[Any, ...] = ()
    separate: dict[tuple[int, ...], tuple[Any, ...]] = field(default_factory=dict)
    """The trees fitted so far, by their known columns, for a saved explainer to keep."""

    @classmethod
    def fit(cls, training: Training, regressor: Any, masked: bool) -> Self:
        background, encoder, seed = training.background, training.encoder, training.seed
        base = background.weights @ training.predictions
        centred, root = training.predictions - base, np.sqrt(background.weights)[:, None]
        _, spreads, axes = np.linalg.svd(root * centred, full_matrices=False)
        kept = spreads > max(1e-6 * spreads[0], 1e-13 * np.abs(training.predictions).max())
        targets, axes = centred @ axes[kept].T / spreads[kept], spreads[kept, None] * axes[kept]
        [held] = hold_out(background, training.columns, [_VALIDATION_SHARE], generator(seed, 2))
        splines = None
        if regressor is None:
            splines = AdditiveSplines.fit(encoder, background.rows, background.counts, targets)
        fit = cls(background, encoder, held, base, axes, targets, splines, regressor, masked, seed)
        if not masked or not kept.any():
            return fit
        return replace(fit, surrogate=fit._learn(*fit._masked_copies(training.player_of_column)))

    def given(self, known: BoolArray) -> Regressor:
        if not known.any() or not len(self.axes):
            return _BaseValue(self.base)
        key = tuple(np.flatnonzero(known).tolist())
        learners = self.surrogate or self.separate.get(key)
        if not learners:
            learners = self._learn([known], [np.arange(len(self.targets))])
            if self.regressor is None and len(self.separate) < _MOST_KEPT_FITS:
                self.separate[key] = learners
        return _CoalitionRegression(self, known, self._coefficients(known), learners)

    def inputs(
        self, rows: FloatArray, known: BoolArray, coefficients: FloatArray
    ) -> tuple[FloatArray, FloatArray]:
        """What the learners read, and the splines' fit that they add to.

        Trees get one input per column, which is NaN if hidden, and then that fit. Other regressors
        get the encoder's design, which is 0 if hidden, and then the mask. All are rounded to single
        precision, so that a column's units cannot move a split.
        """
        if self.splines:
            start = self.splines.predict(rows, known, coefficients)
            cells = np.where(np.isnan(rows), self._below_all, self.encoder.standardise(rows))
            blocks = [np.where(known, cells, np.nan) if self.masked else cells[:, known], start]
        else:
            start = np.zeros((len(rows), len(self.axes)))
            terms, shown = self.encoder.design(rows, dense=True), known[self.encoder.design_columns]
            mask = np.tile(~known, (len(rows), 1))
            blocks = [np.where(shown, terms, 0), mask] if self.masked else [terms[:, shown]]
        return np.hstack(blocks, dtype=np.float32), start

    @cached_property
    def _below_all(self) -> FloatArray:
        return np.asarray(self.encoder.standardise(self.background.rows).min(axis=0) - 1)

    def _coefficients(self, known: BoolArray) -> FloatArray:
        return self.splines.solve(known) if self.splines else np.empty(0)

    def _masked_copies(self, player_of_column: IntArray) -> tuple[list[BoolArray], list[IntArray]]:
        """Coalitions, and the background rows to show under each: all of both if that is
        affordable, and otherwise a share of the rows under random coalitions of every size."""
        random, n_rows = generator(self.seed, 1), len(self.targets)
        n_players = int(player_of_column.max()) + 1
        width = len(player_of_column) + (0 if self.splines else len(self.encoder.design_columns))
        affordable = min(_SURROGATE_ROWS, _SURROGATE_CELLS // width)
        n_copies = int(np.clip(affordable // n_rows, 1, _MOST_COPIES))
        if 2**n_players - 1 <= n_copies:
            masks = (np.arange(1, 2**n_players)[:, None] >> player_of_column) & 1 == 1
            return list(masks), [np.arange(n_rows)] * len(masks)
        rows = np.concatenate([random.permutation(n_rows) for _ in range(n_copies)])
        parts = np.array_split(rows, min(_MOST_MASKS, len(rows)))
        sizes = 1 + np.arange(len(parts)) % n_players
        ranks = random.random((len(parts), n_players)).argsort(axis=1)
        return list((ranks < sizes[:, None])[:, player_of_column]), parts

    def _learn(self, masks: list[BoolArray], parts: list[IntArray]) -> tuple[Any, ...]:
        """A learner per target, fitted on each part of the background under its mask."""
        blocks = [
            self.inputs(self.background.rows[part], known, self._coefficients(known))
            for known, part in zip(masks, parts, strict=True)
        ]
        inputs, start = map(np.vstack, zip(*blocks, strict=True))
        shown = np.concatenate(parts)
        left, counts = (self.targets[shown] - start).T, self.background.counts[shown]
        if self.regressor is not None:
            return tuple(fit_estimator(self.regressor, inputs, y, counts, self.seed) for y in left)
        return tuple(self._boost(inputs, y, counts, self.held_out[shown]) for y in left)

    def _boost(
        self, inputs: FloatArray, target: FloatArray, counts: FloatArray, held: FloatArray
    ) -> BoostedTrees | None:
        """None if trees would not help."""
        size, copies = self.background.size, len(inputs) / len(self.background)
        sides = [Examples(inputs[w > 0], target[w > 0], w[w > 0]) for w in (counts - held, held)]
        if size < _FEWEST_TO_BOOST or not len(sides[0].target):
            return None
        rows_per_observation = min(len(self.background) / size, 1)
        trees = boost(
            sides[0],
            sides[1],
            self.seed,
            learning_rate=0.1 if copies == 1 else 0.2,
            max_iter=200 if copies == 1 else 300,
            max_leaf_nodes=15 if copies == 1 else 63,
            min_samples_leaf=max(1, round(_LEAF_OBSERVATIONS * rows_per_observation * copies**0.5)),
            tol=1e-6,
        )
        return trees if trees.helps else None


@dataclass(frozen=True, eq=False)
class _BaseValue(Regressor):
    base: FloatArray

    def expect(self, rows: FloatArray) -> FloatArray:
        return np.tile(self.base, (len(rows), 1))


@dataclass(frozen=True, eq=False)
class _CoalitionRegression(Regressor):
    shared: _Regressions
    known: BoolArray
    coefficients: FloatArray
    learners: tuple[Any, ...]

    @property
    def nbytes(self) -> int:
        own = () if self.shared.masked else self.learners
        return len(cloudpickle.dumps(own)) + self.coefficients.nbytes

    def expect(self, rows: FloatArray) -> FloatArray:
        inputs, components = self.shared.inputs(rows, self.known, self.coefficients)
        for target, learner in enumerate(self.learners):
            if learner is not None:
                components[:, target] += np.ravel(learner.predict(inputs))
        return np.asarray(self.shared.base + components @ self.shared.axes)

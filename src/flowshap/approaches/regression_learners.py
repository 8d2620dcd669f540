"""The regression approach's inputs and learners.

The default has two stages. An additive spline model costs one small solve per coalition, and gets
smooth main effects right from few rows. Boosted trees then learn what it leaves.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from flowshap.approaches.survey import Survey
from flowshap.errors import FlowshapError
from flowshap.types import BoolArray, FloatArray

_MOST_KNOTS = 16
_MOST_SPLINE_TERMS = 1_000
_RIDGE = 4.0
"""In observations. It shrinks bends and levels, but not slopes."""
_BEND_SCALE = 4.0
_ROWS_AT_ONCE = 4_096
_FEWEST_TO_BOOST = 50
_LEAF_OBSERVATIONS = 20
_MOST_REPEATED_CELLS = 50_000_000


class Inputs:
    """Trees get one input per column, which is NaN if hidden. Other regressors get standardised
    numbers and one indicator per class, which are 0 if hidden, and then the mask itself."""

    def __init__(self, survey: Survey, for_trees: bool, masked: bool) -> None:
        self._survey, self._for_trees, self._masked = survey, for_trees, masked
        self._below = survey.standardised.min(axis=1, initial=0) - 1
        everything = np.ones(len(survey.columns), dtype=bool)
        self.width = max(1, self.of(survey.background.rows[:1], everything, np.empty((1, 0))).size)

    def of(self, rows: FloatArray, known: BoolArray, extra: FloatArray) -> FloatArray:
        """Rounded to single precision, so that a column's units cannot move a split."""
        survey = self._survey
        numbers, classes = survey.standardise(rows), survey.classes(rows)
        if self._for_trees:
            cells = np.where(np.isnan(rows), self._below, numbers)
            blocks = [np.where(known, cells, np.nan) if self._masked else cells[:, known]]
        else:
            blocks = [np.empty((len(rows), 0))]
            for position in np.flatnonzero(known | self._masked).tolist():
                block = _indicators(survey, position, classes[position])
                if not survey.unordered[position]:
                    block = np.column_stack([numbers[:, position], block])
                blocks.append(np.where(known[position], block, 0))
            if self._masked:
                blocks.append(np.tile(~known, (len(rows), 1)))
        return np.hstack([*blocks, extra], dtype=np.float32)


def _indicators(survey: Survey, position: int, classes: Any) -> FloatArray:
    """One per class, but for the class of a column's numbers."""
    first = 0 if survey.unordered[position] else 1
    return np.asarray(classes[:, None] == np.arange(first, survey.n_classes[position]), np.float64)


class Additive:
    """Ridge regression on piecewise-linear terms, for any subset of the columns."""

    def __init__(self, survey: Survey, targets: FloatArray) -> None:
        self._survey, background = survey, survey.background
        n_columns = len(survey.columns)
        n_knots = min(background.size ** (1 / 3), _MOST_KNOTS, _MOST_SPLINE_TERMS / n_columns)
        shares = np.linspace(0.02, 0.98, max(int(n_knots), 2))
        self._knots = [
            np.unique(np.quantile(numbers, shares, weights=survey.counts, method="inverted_cdf"))
            for numbers in survey.standardised
        ]
        self._range = survey.standardised.min(axis=1), survey.standardised.max(axis=1)
        blocks = self._blocks(background.rows[:1], np.ones(n_columns, dtype=bool))
        self._owner = np.repeat(np.arange(n_columns), [block.shape[1] for block in blocks])
        size = len(self._owner)
        self._mean, self._gram = np.zeros(size), np.zeros((size, size))
        self._moments = np.zeros((size, targets.shape[1]))
        for start in range(0, len(background), _ROWS_AT_ONCE):
            part = slice(start, start + _ROWS_AT_ONCE)
            terms = np.hstack(self._blocks(background.rows[part], np.ones(n_columns, dtype=bool)))
            weighted = terms.T * background.weights[part]
            self._mean += weighted.sum(axis=1)
            self._gram += weighted @ terms
            self._moments += weighted @ targets[part]
        is_slope = np.r_[True, np.diff(self._owner) > 0] & ~survey.unordered[self._owner]
        ridge = np.where(is_slope, 0.01, _RIDGE) / background.size + 1e-9
        self._gram += np.diag(ridge) - np.outer(self._mean, self._mean)

    def given(self, known: BoolArray) -> Callable[[FloatArray], FloatArray]:
        used = known[self._owner]
        slopes = np.linalg.solve(self._gram[used][:, used], self._moments[used])
        return partial(self._predict, known, slopes, self._mean[used] @ slopes)

    def _predict(
        self, known: BoolArray, slopes: FloatArray, offset: FloatArray, rows: FloatArray
    ) -> FloatArray:
        return np.asarray(np.hstack(self._blocks(rows, known)) @ slopes - offset)

    def _blocks(self, rows: FloatArray, known: BoolArray) -> list[FloatArray]:
        survey, blocks = self._survey, []
        numbers, classes = survey.standardise(rows), survey.classes(rows)
        # A trend must not run on past the background, where the model may well be flat.
        numbers = numbers.clip(*self._range)
        for position in np.flatnonzero(known).tolist():
            block = _indicators(survey, position, classes[position])
            if not survey.unordered[position]:
                knots = self._knots[position]
                # Bends are on the scale of the bulk, which outliers do not stretch.
                gaps = numbers[:, position, None] - knots
                bends = np.abs(gaps) * (_BEND_SCALE / (knots[-1] - knots[0] or 1))
                block = np.column_stack([numbers[:, position], bends, block])
            blocks.append(block)
        return blocks


def fit_boosting(
    inputs: FloatArray,
    target: FloatArray,
    weights: FloatArray,
    held_weights: FloatArray,
    copies: float,
    size: float,
) -> Any:
    """Boosted trees that stop early on the held-out weights, or None if they would not help.
    The inputs show each of `size` observations `copies` times."""
    from sklearn.ensemble import HistGradientBoostingRegressor

    kept, held = weights > 0, held_weights > 0
    if size < _FEWEST_TO_BOOST or not kept.any() or not held.any():
        return None
    rows_per_observation = min(len(inputs) / (copies * size), 1)
    trees = HistGradientBoostingRegressor(
        learning_rate=0.1 if copies == 1 else 0.2,
        max_iter=200 if copies == 1 else 300,
        max_leaf_nodes=15 if copies == 1 else 63,
        min_samples_leaf=max(1, round(_LEAF_OBSERVATIONS * rows_per_observation * copies**0.5)),
        early_stopping=True,
        n_iter_no_change=5,
        tol=1e-6,
        random_state=0,
    )
    uneven = np.ptp(weights[kept]) > 0
    trees.fit(
        inputs[kept],
        target[kept],
        sample_weight=weights[kept] if uneven else None,
        X_val=inputs[held],
        y_val=target[held],
        sample_weight_val=held_weights[held],
    )
    return trees if trees.validation_score_[-1] > trees.validation_score_[0] else None


def fit_clone(
    regressor: Any, inputs: FloatArray, target: FloatArray, counts: FloatArray, seed: int
) -> Any:
    """The caller's regressor. Whole counts become repeated rows, which every regressor takes."""
    from sklearn.base import clone
    from sklearn.utils.validation import has_fit_parameter

    fresh = clone(regressor)
    unseeded = [
        name
        for name, value in fresh.get_params().items()
        if name.endswith("random_state") and value is None
    ]
    fresh.set_params(**dict.fromkeys(unseeded, seed % 2**32))
    if (counts == 1).all():
        return fresh.fit(inputs, target)
    if has_fit_parameter(fresh, "sample_weight"):
        return fresh.fit(inputs, target, sample_weight=counts)
    if (counts % 1).any() or counts.sum() * inputs.shape[1] > _MOST_REPEATED_CELLS:
        raise FlowshapError(
            f"{type(regressor).__name__} takes no `sample_weight`, and these `weights` cannot be "
            "given to it as repeated rows. Use a regressor that takes it, or the default."
        )
    repeated = np.repeat(np.arange(len(counts)), counts.astype(np.intp))
    return fresh.fit(inputs[repeated], target[repeated])

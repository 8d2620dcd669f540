"""Adjusting a sample's weights to what is known of the whole background."""

from functools import cached_property

import numpy as np
import pandas as pd

from flowshap.arrays import leading_output
from flowshap.data.background import Background
from flowshap.types import FloatArray, IntArray

_SAMPLES_PER_CONTROL, _MOST_CONTROLS = 12, 64
_FEWEST_TELLING = 4
"""Samples over a control's kurtosis: about how many of them its slope would rest on."""
_LEAST_SPREAD = 0.25
"""Along a mix of controls, as a share of the sample's widest. Under it, the sample has missed the
rows that spread the background that way, and only wild weights could match their mean."""
_BINS, _SWEEPS = 24, 3
_ROUNDING = 1e-9


class Calibration:
    """Weighted least squares on *controls*, quantities of known mean, as a change of weights."""

    def __init__(self, background: Background, predictions: FloatArray) -> None:
        self._background, self._predictions = background, predictions
        self._standard = _standardised(predictions, background.weights)
        self._axes = _principal_axes(self._standard, background.weights)

    def __call__(self, rows: IntArray, weights: FloatArray) -> tuple[IntArray, FloatArray]:
        """Rows and weights that give the background's mean prediction, so that credits add up.
        `weights` are (1 + contrasts) x samples. Up to one row per output is appended."""
        predictions, root = self._standard, np.sqrt(weights[0])
        room = len(rows) // _SAMPLES_PER_CONTROL - predictions.shape[1]
        if room > 0:
            controls, kurtosis = self._controls
            chosen = np.flatnonzero(kurtosis * _FEWEST_TELLING <= len(rows))[:room]
            # Like outputs would together spread so far that all else looked narrow.
            outputs = predictions[rows] / np.sqrt(predictions.shape[1])
            sampled = np.c_[outputs, controls[rows][:, chosen]]
            weights = _matched(weights, root, sampled, _LEAST_SPREAD)
            # The slopes take up some of the samples' spread, and add as much to the mean's.
            weights[1:] /= 1 - len(chosen) / len(rows)
        # The predictions must match even where this sample cannot match all the rest.
        added = _rows_to_span(self._axes, rows, root**2)
        rows, root = np.r_[rows, added], np.pad(root, (0, len(added)), "maximum")
        weights = _matched(np.pad(weights, ((0, 0), (0, len(added)))), root, self._axes[rows])
        weights[1:] /= 1 - max(self._axes.shape[1] - 1, 0) / len(rows)
        return rows, weights

    @cached_property
    def _controls(self) -> tuple[FloatArray, FloatArray]:
        """Background rows x controls, the most useful first, and their kurtosis. A credit varies
        most with the columns' own effects on the prediction. Their ranks serve interactions."""
        rows, weights = self._background.rows, self._background.weights
        ranks = pd.DataFrame(rows).rank(method="min", na_option="top").to_numpy()
        bins = np.where(np.isnan(rows), _BINS, (ranks - 1) * _BINS // len(rows)).astype(np.intp)
        target = self._predictions[:, leading_output(self._predictions)]
        effects = _additive_effects(bins.T, target - weights @ target, weights)
        order = np.argsort(-(effects**2 @ weights), kind="stable")[:_MOST_CONTROLS]
        controls = np.c_[effects[order].T, ranks[:, order]][:, :_MOST_CONTROLS]
        controls = _orthogonal(self._standard, _standardised(controls, weights), weights)
        return controls, weights @ np.square(controls**2)


def _additive_effects(bins: IntArray, target: FloatArray, weights: FloatArray) -> FloatArray:
    """Columns x rows, by backfitting a mean for each bin."""
    effects, rest = np.zeros(bins.shape), target.copy()
    for _ in range(_SWEEPS):
        for own, effect in zip(bins, effects, strict=True):
            rest += effect
            mass = np.maximum(np.bincount(own, weights), 1e-300)
            effect[:] = (np.bincount(own, weights * rest) / mass)[own]
            rest -= effect
    return effects


def _standardised(columns: FloatArray, weights: FloatArray) -> FloatArray:
    centred = columns - columns[0]
    centred -= weights @ centred
    spread = np.sqrt(weights @ centred**2)
    return np.asarray(centred / np.where(spread > 0, spread, 1))


def _orthogonal(known: FloatArray, columns: FloatArray, weights: FloatArray) -> FloatArray:
    """What each standardised column adds to the `known` ones and those before it, if anything. Of
    two that differ only in rare rows, the second so shows its true kurtosis."""
    every = np.c_[known, columns]
    factor = np.linalg.cholesky(every.T * weights @ every + 1e-6 * np.eye(every.shape[1]))
    added = every @ np.linalg.inv(factor)[known.shape[1] :].T
    return np.asarray(added[:, weights @ added**2 > 0.5])


def _matched(
    weights: FloatArray, root: FloatArray, controls: FloatArray, least_spread: float = _ROUNDING
) -> FloatArray:
    """The nearest weights that add up to 1, and under which the samples' controls have a mean
    of 0."""
    sampled = np.c_[np.ones(len(controls)), controls]
    excess = weights @ sampled
    excess[0, 0] -= 1
    inverse = np.linalg.pinv(root[:, None] * sampled, rcond=least_spread)
    return np.asarray(weights - excess @ inverse * root)


def _principal_axes(columns: FloatArray, weights: FloatArray) -> FloatArray:
    """Uncorrelated mixes of some centred columns, each with a variance of 1."""
    _, spreads, mixes = np.linalg.svd(np.sqrt(weights)[:, None] * columns, full_matrices=False)
    real = spreads > _ROUNDING * spreads[0]
    return np.asarray(columns @ (mixes[real].T / spreads[real]))


def _rows_to_span(axes: FloatArray, rows: IntArray, weights: FloatArray) -> IntArray:
    """For each mix of the `axes` along which the sample hardly spreads, a row that lies far out.
    Like outputs, such as survival at several times, differ mainly in a few such rows."""
    from scipy.linalg import qr

    offsets = axes - np.average(axes[rows], axis=0, weights=weights)
    variances, mixes = np.linalg.eigh(offsets[rows].T * weights @ offsets[rows])
    narrow = mixes[:, variances < _LEAST_SPREAD**2]
    if not narrow.size:
        return rows[:0]
    return np.asarray(qr((offsets @ narrow).T, mode="r", pivoting=True)[1][: narrow.shape[1]])

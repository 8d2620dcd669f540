"""Adjusting a sample's weights to what is known of the whole background."""

import numpy as np
import pandas as pd

from flowshap.data.background import Background
from flowshap.types import FloatArray, IntArray

_SAMPLES_PER_CONTROL = 24


def calibrate(
    background: Background, predictions: FloatArray, rows: IntArray, weights: FloatArray
) -> tuple[IntArray, FloatArray]:
    """Rows and weights that give the background's mean prediction, so that credits add up.
    `weights` are (1 + contrasts) x samples. Up to one row per output is appended."""
    controls = _controls(background, predictions, len(rows))
    added = _rows_to_span(controls[:, : predictions.shape[1]], rows)
    root = np.sqrt(np.pad(weights[0], (0, len(added)), "maximum"))
    rows, weights = np.r_[rows, added], np.pad(weights, ((0, 0), (0, len(added))))
    # Weighted least squares, written as a change of weights. The controls' true mean is 0.
    sampled = np.c_[np.ones(len(rows)), controls[rows]]
    excess = weights @ sampled
    excess[0, 0] -= 1
    return rows, weights - excess @ np.linalg.pinv(root[:, None] * sampled, rcond=1e-9) * root


def _controls(background: Background, predictions: FloatArray, n_samples: int) -> FloatArray:
    """Standardised quantities of known mean: the predictions and, given enough samples to fit
    them too, the ranks of each column."""
    controls, rows, weights = predictions, background.rows, background.weights
    if n_samples >= _SAMPLES_PER_CONTROL * (predictions.shape[1] + rows.shape[1]):
        ranks = pd.DataFrame(rows).rank(na_option="top").to_numpy()
        crowded = [np.unique(column, return_counts=True)[1].max() for column in ranks.T]
        # A column that rarely varies may be constant in a sample, which could not fit it.
        controls = np.c_[controls, ranks[:, np.array(crowded) < 0.9 * len(rows)]]
    centred = controls - controls[0]
    centred -= weights @ centred
    spread = np.sqrt(weights @ centred**2)
    return np.asarray(centred / np.where(spread > 0, spread, 1))


def _rows_to_span(controls: FloatArray, rows: IntArray) -> IntArray:
    """Rows to add so that some weighting of the sample matches the controls' mean. It takes any
    only when the sample missed every row on which a prediction differs."""
    from scipy.linalg import qr

    offsets = controls - controls[rows[0]]
    outside = offsets - offsets @ (np.linalg.pinv(offsets[rows], rcond=1e-9) @ offsets[rows])
    triangle, farthest = qr(outside.T, mode="r", pivoting=True)
    return np.asarray(farthest[: np.count_nonzero(np.abs(triangle.diagonal()) > 1e-6)])

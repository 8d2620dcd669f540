"""The control variate: an additive fit to the model, whose mean is known under any component.

Draws then have to average out only what this fit misses. A poor fit costs time, and adds no bias.
"""

from functools import cache
from typing import Any

import numpy as np

from flowshap.approaches.base import Training
from flowshap.approaches.shared.coding import ScoreCoding
from flowshap.approaches.shared.layout import CURVE_CELLS, CURVE_END, CURVE_SPREADS, Control
from flowshap.types import FloatArray, IntArray

_MOST_ROWS = 8192
_ROWS_PER_KNOT, _MOST_KNOTS, _LAST_KNOT = 8, 40, 2.75
_RIDGE, _STEPS = 2.0, 24


def fit_control(training: Training, coding: ScoreCoding) -> Control:
    """Ridge regression of the output that varies most on states and broken lines in the scores.
    It needs no model rows but the background's."""
    from scipy.sparse import csr_array

    some = slice(None, None, -(-len(training.background) // _MOST_ROWS))
    scores, states = coding.encode(training.background.rows[some])
    predictions = training.predictions[some, np.ptp(training.predictions, axis=0).argmax()]
    (n, n_scores), states = scores.shape, states[:, list(coding.states)]
    n_knots = int(np.clip(n // (_ROWS_PER_KNOT * max(n_scores, 1)), 3, _MOST_KNOTS))
    first = coding.n_states + n_knots * np.arange(n_scores)
    below, past = _between_knots(np.nan_to_num(scores), n_knots)
    present = ~np.isnan(scores)
    entries = np.hstack([states >= 0, (1 - past) * present, past * present])
    terms = np.hstack([np.maximum(states, 0), first + below, first + below + 1])
    design = csr_array(
        (entries.ravel(), terms.ravel(), np.arange(n + 1) * terms.shape[1]),
        shape=(n, coding.n_states + n_knots * n_scores),
    )
    effects = _ridge(design, predictions - predictions.mean())
    centres = (np.arange(CURVE_CELLS) + 0.5) * (2 * CURVE_END / CURVE_CELLS) - CURVE_END
    every = np.arange(n_scores)
    drawn = coding.cells(np.tile(centres, (n_scores, 1)), every)
    below, past = _between_knots(np.nan_to_num(coding.transforms.scores(drawn.T, every)), n_knots)
    below += first[:, None]
    curves = effects[below] * (1 - past) + effects[below + 1] * past
    smoothed = (curves @ _normal_steps()).reshape(n_scores, CURVE_SPREADS, CURVE_CELLS)
    return Control(effects[: coding.n_states], smoothed)


def _between_knots(scores: FloatArray, n_knots: int) -> tuple[IntArray, FloatArray]:
    """The knot below each score, and how far on it lies. The outer lines run on."""
    place = (scores / _LAST_KNOT + 1) / 2 * (n_knots - 1)
    below = np.clip(place, 0, n_knots - 2).astype(np.intp)
    return below, np.clip(place - below, -1, 2)


def _ridge(design: Any, target: FloatArray) -> FloatArray:
    """By a few steps of conjugate gradients, on columns of like size."""
    from scipy.sparse.linalg import lsqr

    scale = 1 / np.sqrt(design.power(2).sum(axis=0) + _RIDGE)
    size = np.abs(target).max() or 1.0
    found = lsqr((design * scale).tocsr(), target / size, damp=0.1, iter_lim=_STEPS)[0]
    return np.asarray(found * scale * size)


@cache
def _normal_steps() -> FloatArray:
    """Steps x (spreads x centres): the chance that a normal score falls on each step."""
    from scipy.special import ndtr

    edges = np.r_[-np.inf, np.arange(1, CURVE_CELLS), np.inf]
    spreads = np.maximum(np.arange(CURVE_SPREADS), 1e-9)[:, None]
    below = ndtr((edges[:, None, None] - np.arange(CURVE_CELLS) - 0.5) / spreads)
    return np.asarray(np.diff(below, axis=0).reshape(CURVE_CELLS, -1))

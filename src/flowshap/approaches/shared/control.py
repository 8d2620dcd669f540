"""The control variate: an additive fit to the model, whose mean is known under any component.

Draws then have to average out only what this fit misses. A poor fit costs time, and adds no bias.
"""

from functools import cache
from typing import Any

import numpy as np

from flowshap.approaches.base import Training
from flowshap.approaches.shared.coding import ScoreCoding
from flowshap.approaches.shared.layout import (
    CURVE_CELLS,
    CURVE_END,
    CURVE_SPREADS,
    Components,
    Control,
)
from flowshap.arrays import leading_output
from flowshap.seeds import generator
from flowshap.types import FloatArray, IntArray

_CONTROL_STREAM = 33
_MOST_ROWS, _ROWS_PER_BACKGROUND_ROW, _MOST_CELLS = 1 << 14, 8, 1 << 20
_ROWS_PER_KNOT, _MOST_KNOTS, _LAST_KNOT = 16, 40, 2.75
_RIDGE, _SCALE_RIDGE, _STEPS = 2.0, 8.0, 24


def fit_control(training: Training, coding: ScoreCoding, components: Components) -> Control:
    """Ridge regression of the output that varies most on states and broken lines in the scores,
    and then each component's own scale for each column.

    It is fitted on draws and not on the background, whose noise the model may have learnt.
    """
    from scipy.sparse import csr_array

    n_columns, n_scores = len(training.columns), len(coding.scored)
    n = min(
        _MOST_ROWS, _ROWS_PER_BACKGROUND_ROW * len(training.background), _MOST_CELLS // n_columns
    )
    rows, owners = _draw(coding, components, n, generator(training.seed, _CONTROL_STREAM))
    target = training.predict(rows)[:, leading_output(training.predictions)]
    unit = float(np.ptp(target)) or 1.0
    target = (target - target.mean()) / unit
    scores, states = coding.encode(rows)
    stated = states[:, coding.stated]
    n_knots = int(np.clip(n // (_ROWS_PER_KNOT * max(n_scores, 1)), 3, _MOST_KNOTS))
    first = coding.n_states + n_knots * np.arange(n_scores)
    below, past = _between_knots(np.nan_to_num(scores), n_knots)
    present = ~np.isnan(scores)
    entries = np.hstack([stated >= 0, (1 - past) * present, past * present])
    terms = np.hstack([np.maximum(stated, 0), first + below, first + below + 1])
    design = csr_array(
        (entries.ravel(), terms.ravel(), np.arange(n + 1) * terms.shape[1]),
        shape=(n, coding.n_states + n_knots * n_scores),
    )
    effects = _ridge(design, target)
    centres = (np.arange(CURVE_CELLS) + 0.5) * (2 * CURVE_END / CURVE_CELLS) - CURVE_END
    every = np.arange(n_scores)
    drawn = coding.cells(np.tile(centres, (n_scores, 1)), every)
    below, past = _between_knots(np.nan_to_num(coding.transforms.scores(drawn.T, every)), n_knots)
    below += first[:, None]
    curves = effects[below] * (1 - past) + effects[below + 1] * past
    smoothed = (curves @ _normal_steps()).reshape(n_scores, CURVE_SPREADS, CURVE_CELLS)
    offsets = np.zeros(len(components.shares))
    scales = np.ones((states.shape[1], len(offsets)))
    control = Control(
        unit, effects[: coding.n_states], smoothed.astype(np.float32), scales, offsets
    )
    if len(offsets) > 1:
        _fit_scales(cell_effects(control, coding, scores, states), target, owners, scales, offsets)
    return control


def cell_effects(
    control: Control, coding: ScoreCoding, scores: FloatArray, states: IntArray
) -> FloatArray:
    """Rows x (columns and blocks), before the components' scales."""
    effects = np.append(control.of_state, 0)[states]
    steps = (np.nan_to_num(scores) + CURVE_END) * (CURVE_CELLS / (2 * CURVE_END))
    at = np.arange(scores.shape[1]), 0, np.clip(steps, 0, CURVE_CELLS - 1).astype(np.intp)
    effects[:, coding.scored] += control.curves[at] * ~np.isnan(scores)
    return np.asarray(effects)


def _draw(
    coding: ScoreCoding, components: Components, n: int, random: np.random.Generator
) -> tuple[FloatArray, IntArray]:
    """Whole rows with nothing known, and the component of each, in ascending order."""
    columns, n_scores = coding.columns, len(coding.scored)
    counts = random.multinomial(n, components.shares / components.shares.sum())
    owners = np.repeat(np.arange(len(counts)), counts)
    factors = np.linalg.cholesky(components.covariances.transpose(2, 0, 1))
    noise = [f @ random.normal(size=(n_scores, m)) for f, m in zip(factors, counts, strict=True)]
    cells, n_columns = np.zeros((len(columns.score), n)), len(columns.by_influence)
    scores = components.means[:, owners] + np.hstack(noise)
    cells[coding.scored] = coding.cells(scores, np.arange(n_scores))
    for column in coding.stated:
        first, end = columns.first_state[column : column + 2]
        # Each component's running chances start at its own number, so one search serves all.
        running = components.chances[first:end].cumsum(axis=0)
        running = (running / running[-1] + np.arange(len(counts))).T.ravel()
        states = first + running.searchsorted(owners + random.random(n)) % (end - first)
        scored = (states == end - 1) & (columns.score[column] >= 0)
        cells[column] = np.where(scored, cells[column], columns.state_cells[states])
        if column >= n_columns:
            _fill_members(coding, column - n_columns, states - first, scores, cells)
    cells = cells[:n_columns]
    if coding.identities:
        nothing = np.zeros((1, n_columns), dtype=bool)
        shares = random.random((1, n, coding.n_residuals))
        coding.identities.restore(cells, nothing, np.array([n]), np.zeros((1, 1), np.intp), shares)
    return cells.T, owners


def _fill_members(
    coding: ScoreCoding, block: int, states: IntArray, scores: FloatArray, cells: FloatArray
) -> None:
    """Each score is squeezed into its state's range, which is near enough for a stand-in."""
    from scipy.special import ndtr, ndtri

    blocks = coding.packed_blocks
    for member in range(*blocks.first_member[block : block + 2]):
        column, own = blocks.columns[member], blocks.classes[blocks.first_entry[member] + states]
        if blocks.n_ranges[member] > 1:
            place, (low, high) = coding.columns.score[[column]], ndtr(blocks.scores[own].T)
            cells[column] = coding.cells(ndtri(low + (high - low) * ndtr(scores[place])), place)
        low, high = blocks.cells[own].T
        cells[column] = np.where(low < high, np.clip(cells[column], low, high), low)


def _fit_scales(
    effects: FloatArray,
    target: FloatArray,
    owners: IntArray,
    scales: FloatArray,
    offsets: FloatArray,
) -> None:
    """Within each component, ridge regression of what is left on the columns' effects."""
    spreads = np.maximum(effects.std(axis=0), 1e-6)
    left, terms = target - effects.sum(axis=1), effects / spreads
    for component in np.unique(owners):
        own = slice(*owners.searchsorted([component, component + 1]))
        middle = terms[own].mean(axis=0)
        centred = terms[own] - middle
        gram = centred.T @ centred + _SCALE_RIDGE * np.eye(len(spreads))
        slopes = np.linalg.solve(gram, centred.T @ left[own])
        scales[:, component] += slopes / spreads
        offsets[component] = left[own].sum() / (len(centred) + _RIDGE) - slopes @ middle


def _between_knots(scores: FloatArray, n_knots: int) -> tuple[IntArray, FloatArray]:
    """The knot below each score, and how far on it lies. The outer lines run on."""
    place = (scores / _LAST_KNOT + 1) / 2 * (n_knots - 1)
    below = np.clip(place, 0, n_knots - 2).astype(np.intp)
    return below, np.clip(place - below, -1, 2)


def _ridge(design: Any, target: FloatArray) -> FloatArray:
    """By a few steps of conjugate gradients, on columns of like size."""
    from scipy.sparse.linalg import lsqr

    scale = 1 / np.sqrt(design.power(2).sum(axis=0) + _RIDGE)
    return np.asarray(lsqr((design * scale).tocsr(), target, damp=0.1, iter_lim=_STEPS)[0] * scale)


@cache
def _normal_steps() -> FloatArray:
    """Steps x (spreads x centres): the chance that a normal score falls on each step."""
    from scipy.special import ndtr

    edges = np.r_[-np.inf, np.arange(1, CURVE_CELLS), np.inf]
    spreads = np.maximum(np.arange(CURVE_SPREADS), 1e-9)[:, None]
    below = ndtr((edges[:, None, None] - np.arange(CURVE_CELLS) - 0.5) / spreads)
    return np.asarray(np.diff(below, axis=0).reshape(CURVE_CELLS, -1))

"""The arrays that the kernel of `NormalMixture` works in."""

from math import prod
from typing import Any, NamedTuple, Self

import numpy as np

from flowshap.approaches.shared.layout import SPAN, WIDTH, Blocks, Columns, ComponentTables
from flowshap.types import AnyArray, FloatArray, IntArray

_CACHE_LINE = 64


class Workspace(NamedTuple):
    """Scores stand in the order of `places`. Vectors run across the components or, if there is only
    one, down the scores, so that is the axis with the padding."""

    # For a coalition:
    sides: AnyArray
    places: AnyArray
    numbers: AnyArray
    """Which uniform number each hidden score takes."""
    factor: AnyArray
    lower: FloatArray
    """The factor of a single component."""
    priors: AnyArray
    spreads: AnyArray
    stretch: AnyArray
    cut: IntArray
    """The hidden members that have several ranges, each with its block. Their scores come first."""
    pulls: AnyArray
    """Their columns of the factor."""
    # For some of its draws:
    normals: AnyArray
    noise: AnyArray
    states: AnyArray
    # For a row, by component:
    sums: FloatArray
    centres: AnyArray
    steps: AnyArray
    bits: AnyArray
    allowed: AnyArray
    n_allowed: IntArray
    """Each block lists the states that its known members allow, from its first state on."""
    surprises: AnyArray
    """What the `cut` scores' standard normal numbers come to on average."""
    lanes: AnyArray
    score_scales: AnyArray
    block_effects: AnyArray
    masses: AnyArray
    tilted: AnyArray
    weights: AnyArray
    chances: AnyArray
    running: AnyArray
    heavy: AnyArray
    levels: AnyArray
    expected: AnyArray
    # For a row, by draw:
    picked: AnyArray
    scores: FloatArray
    effects: AnyArray
    controls: FloatArray
    ratios: FloatArray
    left: FloatArray
    drawn: IntArray
    shifts: AnyArray
    """What keeping the `cut` scores in their ranges adds to each score."""
    cut_draws: FloatArray
    running_shares: FloatArray

    @classmethod
    def of(cls, columns: Columns, blocks: Blocks, tables: ComponentTables) -> Self:
        (n_scores, padded), several = tables.means.shape, tables.n_components > 1
        tall = -(-n_scores // WIDTH) * WIDTH
        shape = (n_scores, padded) if several else (tall, 1)
        n_states, n_blocks = np.diff(columns.first_state), len(blocks.led)
        n_stated, n_cut = np.count_nonzero(n_states), int(np.count_nonzero(blocks.n_ranges > 1))
        work = cls(
            sides=_zeros(2, len(columns.score) + 1, dtype=np.uint32),
            places=_zeros(n_scores, dtype=np.uint32),
            numbers=_zeros(n_scores, dtype=np.uint32),
            factor=_zeros(n_scores * several, n_scores, padded),
            lower=_zeros(tall * (not several), tall, dtype=float),
            priors=_zeros(padded),
            spreads=_zeros(*shape, dtype=np.uint32),
            stretch=_zeros(*shape),
            cut=np.zeros((n_cut, 2), dtype=np.intp),
            pulls=_zeros(n_cut, *shape),
            normals=_zeros(n_scores, SPAN),
            noise=_zeros(SPAN, *shape),
            states=_zeros(SPAN, int(n_stated), padded, dtype=np.uint32),
            sums=_zeros(2, tall, dtype=float),
            centres=_zeros(*shape),
            steps=_zeros(*shape, dtype=np.uint32),
            bits=np.zeros(blocks.bits.shape[1], dtype=np.uint64),
            allowed=np.zeros(len(columns.state_cells), dtype=np.uint32),
            n_allowed=np.zeros(n_blocks, dtype=np.intp),
            surprises=_zeros(n_cut, padded),
            lanes=_zeros(2, padded),
            score_scales=tables.score_scales.copy(),
            block_effects=_zeros(n_blocks, padded),
            masses=_zeros(n_blocks, padded),
            tilted=_zeros(n_blocks, padded),
            weights=_zeros(padded),
            chances=_zeros(padded),
            running=_zeros(padded),
            heavy=np.zeros(padded + 1, dtype=np.uint32),
            levels=_zeros(padded),
            expected=_zeros(padded),
            picked=np.zeros(SPAN, dtype=np.uint32),
            scores=np.zeros(SPAN),
            effects=_zeros(n_scores + 1, SPAN),
            controls=np.zeros(SPAN),
            ratios=np.zeros(SPAN),
            left=np.zeros(SPAN),
            drawn=np.zeros((n_blocks, SPAN), dtype=np.intp),
            shifts=_zeros(n_scores, SPAN),
            cut_draws=np.zeros((6, SPAN)),
            running_shares=np.zeros((n_states.max() * (n_cut > 0) + 1, SPAN)),
        )
        work.weights[0] = 1  # a single component keeps this
        return work


def _zeros(*shape: int, dtype: Any = np.float32) -> AnyArray:
    """They start on a cache line, as a vector that lies across lines is slower to load."""
    memory = np.zeros(prod(shape) * np.dtype(dtype).itemsize + _CACHE_LINE, dtype=np.uint8)
    return np.ndarray(shape, dtype, memory, -memory.ctypes.data % _CACHE_LINE)

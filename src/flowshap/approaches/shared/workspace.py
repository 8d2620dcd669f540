"""The arrays that the kernel of `NormalMixture` works in."""

from math import prod
from typing import Any, NamedTuple, Self

import numpy as np

from flowshap.approaches.shared.layout import SPAN, WIDTH, Columns, ComponentTables
from flowshap.types import AnyArray, BoolArray, FloatArray, IntArray

_CACHE_LINE = 64


class Workspace(NamedTuple):
    """Scores stand in the order of `places`. Vectors run across the components or, if there is only
    one, down the scores, so that is the axis with the padding."""

    # For a coalition:
    sides: AnyArray
    places: AnyArray
    factor: AnyArray
    lower: FloatArray
    """The factor of a single component."""
    priors: AnyArray
    spreads: AnyArray
    stretch: AnyArray
    # For some of its draws, which come first:
    normals: AnyArray
    noise: AnyArray
    states: AnyArray
    # For a row, by component:
    sums: FloatArray
    centres: AnyArray
    steps: AnyArray
    allowed: BoolArray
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

    @classmethod
    def of(cls, columns: Columns, tables: ComponentTables) -> Self:
        (n_scores, padded), several = tables.means.shape, tables.n_components > 1
        tall = -(-n_scores // WIDTH) * WIDTH
        shape = (n_scores, padded) if several else (tall, 1)
        n_stated, n_blocks = (
            np.count_nonzero(np.diff(columns.first_state)),
            len(columns.block_starts) - 1,
        )
        work = cls(
            sides=_zeros(2, len(columns.score) + 1, dtype=np.uint32),
            places=_zeros(n_scores, dtype=np.uint32),
            factor=_zeros(n_scores * several, n_scores, padded),
            lower=_zeros(tall * (not several), tall, dtype=float),
            priors=_zeros(padded),
            spreads=_zeros(*shape, dtype=np.uint32),
            stretch=_zeros(*shape),
            normals=_zeros(SPAN, n_scores),
            noise=_zeros(SPAN, *shape),
            states=_zeros(SPAN, int(n_stated), padded, dtype=np.uint32),
            sums=_zeros(2, tall, dtype=float),
            centres=_zeros(*shape),
            steps=_zeros(*shape, dtype=np.uint32),
            allowed=np.zeros(len(columns.state_cells), dtype=bool),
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
            drawn=np.zeros(SPAN, dtype=np.intp),
        )
        work.weights[0] = 1  # a single component keeps this
        return work


def _zeros(*shape: int, dtype: Any = np.float32) -> AnyArray:
    """They start on a cache line, as a vector that lies across lines is slower to load."""
    memory = np.zeros(prod(shape) * np.dtype(dtype).itemsize + _CACHE_LINE, dtype=np.uint8)
    return np.ndarray(shape, dtype, memory, -memory.ctypes.data % _CACHE_LINE)

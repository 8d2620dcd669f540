"""What the kernels and the code that calls them must agree on."""

from typing import NamedTuple

from flowshap.types import FloatArray, IntArray

AFFINE, LEVELS, RANKS, OBSERVED = range(4)

GRID_END, GRID_CELLS = 5.0, 4096
"""Quantiles are tabulated at evenly spaced scores: a look-up is far cheaper than a search."""

CURVE_END, CURVE_CELLS, CURVE_SPREADS = 4.0, 128, 20
"""The control variate is a step function of each score. Spreads are counted in its steps."""


NO_SPREAD = 1e-4
"""A score that others determine to within this gets no noise of its own."""


class Transforms(NamedTuple):
    layout: IntArray
    """For each score: its kind, and where its inverse, values and scores start in `numbers`."""
    numbers: FloatArray


class Columns(NamedTuple):
    """A column has a normal score, or states, or both. Then its last state stands for a score."""

    by_influence: IntArray
    score: IntArray
    """Each column's place among the scores, or -1."""
    first_state: IntArray
    """Where each column's states start, and where the last one's stop."""
    state_cells: FloatArray
    lattices: FloatArray
    """For each score, the step, low and high that its cells are rounded to; or a step of 0."""
    block_members: IntArray
    """The columns of the one-hot blocks. A block's first column holds its states."""
    block_starts: IntArray
    flags: FloatArray
    """For each column in a block, its cell when off and when on. Zeros for the others."""


class Components(NamedTuple):
    """They come last on every array, so that loops over them are vectorised."""

    member: IntArray
    """Which mixture of the ensemble each belongs to."""
    shares: FloatArray
    means: FloatArray
    covariances: FloatArray
    chances: FloatArray
    """Of each state."""


class Control(NamedTuple):
    """An additive stand-in for the model."""

    of_state: FloatArray
    curves: FloatArray
    """Scores x spreads x centres: the mean effect of a normal score. A spread of 0 comes first."""


class Lookups(NamedTuple):
    """What is derived once from the above."""

    log_chances: FloatArray
    state_effects: FloatArray
    """Columns x components: the control's mean over the states."""
    normal_quantiles: FloatArray
    """At evenly spaced fourth roots of twice the lower tail."""


class Proposal(NamedTuple):
    """The chances that draws are really made with."""

    chances: FloatArray
    running_chances: FloatArray
    """Components x states, starting again with each column."""
    ratios: FloatArray
    """States x components: the true chance over this one."""
    boosts: FloatArray
    """A component's weight is raised by up to this factor, but not past `floor`."""
    floor: float

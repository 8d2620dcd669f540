"""What the kernels and the code that calls them must agree on."""

from typing import NamedTuple

from flowshap.limits import VECTOR_WIDTH
from flowshap.types import AnyArray, BoolArray, FloatArray, IntArray

AFFINE, LEVELS, RANKS, OBSERVED = range(4)

GRID_END, GRID_CELLS = 5.0, 4096
"""Quantiles are tabulated at evenly spaced scores: a look-up is far cheaper than a search."""

CURVE_END, CURVE_CELLS, CURVE_SPREADS = 4.0, 128, 20
"""The control variate is a step function of each score. Spreads are counted in its steps."""

WIDTH = VECTOR_WIDTH // 2
"""For the kernels, components are padded to a multiple of this."""
SPAN = 32
"""The most draws whose states and noise are held at once."""

FAR = 1000.0
"""The end of a range of scores that has none."""
SERIES_MIDDLE, SERIES_DEGREE, LEAST_TAIL = 1.0, 10, 2e-11
"""Of the polynomial that gives normal quantiles."""
TAIL_END, TAIL_STEPS = 12, 64
"""The normal distribution is tabulated this far out, in this many steps to the unit."""

NO_SPREAD = 1e-4
"""A score that others determine to within this gets no noise of its own."""


class Transforms(NamedTuple):
    layout: IntArray
    """For each score: its kind, and where its inverse, values and scores start in `numbers`."""
    numbers: FloatArray


class Columns(NamedTuple):
    """A column has a normal score, or states, or both. Then its last state stands for a score.
    The blocks follow as further columns, which hold the states of their members."""

    by_influence: IntArray
    score: IntArray
    """Each column's place among the scores, or -1."""
    first_state: IntArray
    """Where each column's states start, and where the last one's stop."""
    state_cells: FloatArray
    lattices: FloatArray
    """For each score, the step, low and high that its cells are rounded to; or a step of 0."""


class Blocks(NamedTuple):
    """See `blocks.py`. Members and their classes are numbered through all the blocks."""

    first_member: IntArray
    led: BoolArray
    # By member:
    columns: IntArray
    n_ranges: IntArray
    first_class: IntArray
    first_entry: IntArray
    """Where its line of `classes` starts."""
    classes: IntArray
    """Each member's class in each state of its block."""
    # By class:
    bits: AnyArray
    """One for each state of the block that has it."""
    cells: FloatArray
    scores: FloatArray
    """These two hold the lowest and the highest."""


class Limits(NamedTuple):
    """The cells that each column may be given to keep an identity."""

    first_range: IntArray
    ranges: FloatArray
    """A cell keeps to the first of its column's ranges that holds it. A point mass is one."""
    widest: FloatArray
    """By column: its ends where the ranges leave no way to keep the identity; or NaN."""
    steps: FloatArray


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
    """A stand-in for the model that is additive within each component."""

    unit: float
    """The others are multiples of this, which keeps them in the range of float32."""
    of_state: FloatArray
    curves: AnyArray
    """Scores x spreads x centres: the mean effect of a normal score. A spread of 0 comes first."""
    scales: FloatArray
    """Columns x components: what each column's effect is multiplied by."""
    offsets: FloatArray
    """By component."""


class ComponentTables(NamedTuple):
    """The components and their control for the kernels: float32, with the components padded."""

    n_components: int
    scored: IntArray
    """The column of each score."""
    members: AnyArray
    """Members x components: 1 where it belongs, and otherwise 0."""
    log_shares: AnyArray
    means: AnyArray
    covariances: AnyArray
    """Empty if there is one component."""
    only_covariance: FloatArray
    """Of a single component, which may be all but singular. Otherwise empty."""
    chances: AnyArray
    log_chances: AnyArray
    scales: AnyArray
    offsets: AnyArray
    state_effects: AnyArray
    """Columns x components: the control's mean over the states."""
    score_scales: AnyArray
    """Scores x components: the column's scale, times the chance that its cell has a score."""
    grid_ranks: AnyArray
    grid_values: FloatArray
    """For each `OBSERVED` score, its table as ranks among its distinct cells: less to keep in the
    processor's cache."""
    normal_quantiles: FloatArray
    """At evenly spaced fourth roots of twice the lower tail."""
    normal_series: AnyArray
    """A polynomial for the same, highest power first: see `kernels._to_normals`."""
    normal_shares: FloatArray
    rescalings: AnyArray
    """States x components: 1 over `ScoreCoding.masses`."""
    lead_ends: FloatArray


class Proposal(NamedTuple):
    """The chances that draws are really made with, as in `ComponentTables`."""

    chances: AnyArray
    running_chances: AnyArray
    """They start again with each column."""
    ratios: AnyArray
    """The true chance over this one."""
    boosts: AnyArray
    """A component's weight is raised by up to this factor, but not past `floor`."""
    floor: float


class CodedRows(NamedTuple):
    """The explained rows."""

    cells: FloatArray
    scores: FloatArray
    states: IntArray
    """These two are NaN and -1 where a cell has none to condition on."""
    classes: IntArray
    """Of the blocks' members, or -1."""
    effects: FloatArray
    """Of each cell in the control, before its scale."""
    patterns: IntArray
    """The same number for rows that lack the same scores, and so share their factors."""
    order: IntArray
    """The rows to draw for, with such rows together."""

"""The flat arrays that the kernels read."""

from typing import NamedTuple

from flowshap.types import BoolArray, FloatArray, IntArray

LEVELS, FLAT_ENDS, STRAIGHT_ENDS = range(3)
"""An axis matches levels, or interpolates between knots and then stays flat or runs on."""


class PackedTerms(NamedTuple):
    column: IntArray
    """For each axis, its column; or, counted from the end, its product of forms."""
    mode: IntArray
    knot_start: IntArray
    knots: FloatArray
    entries: IntArray
    """For each corner of each term's cell: its first coefficient, the stride of its first axis,
    then each axis and whether the corner is on its upper side. Axis -1 is a constant."""
    form_start: IntArray
    forms: FloatArray


class PackedBasis(NamedTuple):
    """Rows x entries."""

    place: IntArray
    value: FloatArray


class Edges(NamedTuple):
    """Rows x 2: the ends of the interval in which each value lies."""

    knot: IntArray
    """The position, among the parameters, of the height and rise of the transform's bin."""
    share: FloatArray
    """How far the end is through that bin."""
    open: BoolArray

"""The flat arrays that the kernels read."""

from typing import NamedTuple

from flowshap.types import AnyArray, BoolArray, FloatArray, IntArray

LEVELS, FLAT_ENDS, STRAIGHT_ENDS = range(3)
"""An axis matches levels, or interpolates between knots and then stays flat or runs on."""
OUTPUT_LANES = 8
"""Outputs that are summed at once."""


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


class PackedVersions(NamedTuple):
    """Models over the same terms. Each has as its outputs some splits' log odds, and then each
    location with the log of its scale."""

    coefficients: AnyArray
    """Versions x vectors of outputs x coefficients."""
    axes: BoolArray
    entries: BoolArray
    """Those that each version reads."""
    sizes: IntArray
    """Each version's numbers of splits and of outputs."""
    sides: IntArray
    width: int
    """Of the result. Where a version leaves room, that holds its number."""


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

"""One form for every library's trees."""

from dataclasses import dataclass

from flowshap.core.types import BoolArray, FloatArray, IntArray


class UnsupportedTrees(Exception):
    """A tree model that cannot be read faithfully. It is called as a black box instead."""


@dataclass(frozen=True, eq=False)
class Ensemble:
    """`intercept` plus one leaf's `value` from each tree. Arrays run over the nodes of all trees.

    Each library's casts and comparisons are folded into the thresholds, so one rule holds for a
    float64 cell x: if x is NaN, go left when `missing_left`; else at a numeric split go left when
    `x <= threshold`; else go left when `left_levels[level_start + int(x)]`.
    """

    roots: IntArray
    feature: IntArray
    """The column that a node splits on, or -1 at a leaf."""
    threshold: FloatArray
    missing_left: BoolArray
    level_start: IntArray
    """-1 at a numeric split."""
    left_levels: BoolArray
    left: IntArray
    right: IntArray
    value: FloatArray
    """Nodes x outputs; read at leaves only."""
    intercept: FloatArray

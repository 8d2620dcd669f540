"""The loops of `noise.GumbelMaxNoise`, whose short last axis NumPy is slow on.

A row of noise holds the observed cell, whether the mechanism knows it, and a pace for each level.
"""

from flowshap.jit import strict_kernel
from flowshap.types import FloatArray, IntArray


@strict_kernel
def set_clocks(
    winners: IntArray, chances: FloatArray, waits: FloatArray, floor: float, noise: FloatArray
) -> None:
    """Fill in each level's pace, one over its time, given who won and exponential `waits`.

    The winner rang at an exponential time; having no memory, each other clock rings an
    exponential time of its own later.
    """
    for row in range(len(winners)):
        total = 0.0
        for level in range(chances.shape[1]):
            total += max(chances[row, level], floor)
        first = waits[row, winners[row]] / total
        for level in range(chances.shape[1]):
            later = 0.0 if level == winners[row] else waits[row, level]
            noise[row, 2 + level] = 1 / (first * max(chances[row, level], floor) + later)


@strict_kernel
def run_races(chances: FloatArray, noise: FloatArray, floor: float, winners: IntArray) -> None:
    """Fill in the level that rings first."""
    for row in range(len(winners)):
        winner, fastest = 0, 0.0
        for level in range(chances.shape[1]):
            speed = max(chances[row, level], floor) * noise[row, 2 + level]
            winner, fastest = level if speed > fastest else winner, max(speed, fastest)
        winners[row] = winner

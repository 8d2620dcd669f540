"""The loops of the laws for levels, whose short last axis NumPy is slow on.

`chances` are rows x levels, and need not add up to 1. A level of -1 is one that the mechanism does
not know. A row of ordinal noise holds the observed cell and its rank, if it has one. A row of
Gumbel-max noise holds the observed cell, whether the mechanism knows it, and a pace for each level.
"""

import numpy as np

from flowshap.graph.draws import NoiseDraws
from flowshap.jit import strict_inlined_kernel, strict_kernel
from flowshap.types import FloatArray, IntArray

_FLOOR = 1e-12


@strict_inlined_kernel
def _mass_below(chances: FloatArray, row: int, stop: int) -> float:
    total = 0.0
    for level in range(stop):
        total += max(chances[row, level], _FLOOR)
    return total


@strict_kernel
def rank_bounds(levels: IntArray, chances: FloatArray) -> tuple[FloatArray, FloatArray]:
    lower, upper = np.zeros(len(levels)), np.ones(len(levels))
    for row, level in enumerate(levels):
        if level >= 0:
            total = _mass_below(chances, row, chances.shape[1])
            lower[row] = _mass_below(chances, row, level) / total
            upper[row] = _mass_below(chances, row, level + 1) / total
    return lower, upper


@strict_kernel
def draw_ranks(
    observed: FloatArray, levels: IntArray, chances: FloatArray, draws: NoiseDraws
) -> FloatArray:
    rows, uniforms, lines = draws
    (lower, upper), noise = rank_bounds(levels, chances), np.empty((len(rows), 2))
    for draw, row in enumerate(rows):
        rank = upper[row] - uniforms[lines[draw], 0] * (upper[row] - lower[row])
        noise[draw, 0], noise[draw, 1] = observed[row], rank if levels[row] >= 0 else np.nan
    return noise


@strict_kernel
def levels_at(
    levels: FloatArray, chances: FloatArray, outputs: IntArray, noise: FloatArray, draws: IntArray
) -> FloatArray:
    """The level that holds the rank, for pairs of a row of `chances` and a row of `noise`."""
    values = np.empty(len(draws))
    for pair, draw in enumerate(draws):
        row, rank = outputs[pair], noise[draw, 1]
        total, below, found = _mass_below(chances, row, chances.shape[1]), 0.0, np.uintp(0)
        for level in range(chances.shape[1] - 1):
            below += max(chances[row, level], _FLOOR)
            found += np.uintp(below / total < rank)
        values[pair] = levels[found] if rank == rank else noise[draw, 0]
    return values


@strict_kernel
def set_clocks(
    observed: FloatArray, winners: IntArray, chances: FloatArray, draws: NoiseDraws
) -> FloatArray:
    """The noise, from an exponential wait for each level in place of the uniform numbers. A level's
    pace is one over its time, given who won.

    The winner rang at an exponential time; having no memory, each other clock rings an
    exponential time of its own later.
    """
    rows, waits, lines = draws
    noise, known, mass = np.empty((len(rows), 2 + chances.shape[1])), -1, 1.0
    for draw in range(len(rows)):
        row, line = rows[draw], lines[draw]
        if row != known:
            known, mass = row, _mass_below(chances, row, chances.shape[1])
        winner = max(winners[row], 0)
        first = waits[line, winner] / mass
        noise[draw, 0], noise[draw, 1] = observed[row], winners[row] >= 0
        for level in range(chances.shape[1]):
            later = 0.0 if level == winner else waits[line, level]
            noise[draw, 2 + level] = 1 / (first * max(chances[row, level], _FLOOR) + later)
    return noise


@strict_kernel
def run_races(
    levels: FloatArray, chances: FloatArray, outputs: IntArray, noise: FloatArray, draws: IntArray
) -> FloatArray:
    """The level that rings first, for pairs of a row of `chances` and a row of `noise`."""
    winners = np.empty(len(draws))
    for pair in range(len(draws)):
        row, draw, winner, fastest = outputs[pair], draws[pair], 0, 0.0
        for level in range(chances.shape[1]):
            speed = max(chances[row, level], _FLOOR) * noise[draw, 2 + level]
            winner, fastest = level if speed > fastest else winner, max(speed, fastest)
        winners[pair] = levels[np.uintp(winner)] if noise[draw, 1] else noise[draw, 0]
    return winners


@strict_kernel
def flag_gaps(cells: FloatArray, n_causes: int) -> FloatArray:
    """The loop of `gaps.gap_inputs`."""
    inputs = np.empty((len(cells), cells.shape[1] - 1))
    for column in range(inputs.shape[1]):
        line, flagged = cells[:, 1 + column], n_causes <= column < 2 * n_causes
        for row in range(len(cells)):
            inputs[row, column] = 1.0 * (line[row] != line[row]) if flagged else line[row]
    return inputs


@strict_kernel
def fingerprints(fitted: FloatArray) -> FloatArray:
    totals = np.zeros(len(fitted))
    for position in range(fitted.shape[1]):
        factor = np.sqrt(2.0 + position)
        for row in range(len(fitted)):
            totals[row] += fitted[row, position] * factor
    return totals

"""Kernels that lay out the rows along walks between two rows, and read their predictions."""

import numpy as np

from flowshap.jit import kernel
from flowshap.types import FloatArray, IntArray


@kernel
def lay_out_walks(
    rows: FloatArray, origins: FloatArray, order: IntArray, player_of_column: IntArray
) -> tuple[FloatArray, IntArray, IntArray]:
    """The rows strictly inside each walk, as columns x rows; each player's turn among those that
    change a cell, or -1, as rows x samples x walks x players; and the rows laid out per row."""
    n_samples, n_walks, n_players = order.shape
    turn = np.empty((len(rows), n_samples, n_walks, n_players), dtype=np.int32)
    lengths = np.empty((len(rows), n_samples), dtype=np.intp)
    cost = np.zeros(len(rows), dtype=np.intp)
    changes = np.empty(n_players, dtype=np.bool_)
    for row in range(len(rows)):
        for sample in range(n_samples):
            changes[:] = False
            for column, player in enumerate(player_of_column):
                own, lent = rows[row, column], origins[sample, column]
                changes[player] |= own != lent and not (np.isnan(own) and np.isnan(lent))
            for walk in range(n_walks):
                count = 0
                for player in order[sample, walk]:
                    turn[row, sample, walk, player] = count if changes[player] else -1
                    count += changes[player]
            lengths[row, sample] = max(count - 1, 0)
            cost[row] += n_walks * lengths[row, sample]

    cells = np.empty((len(player_of_column), cost.sum()))
    for column, player in enumerate(player_of_column):
        line, start = cells[column], 0
        for row in range(len(rows)):
            for sample in range(n_samples):
                own, lent = rows[row, column], origins[sample, column]
                for walk in range(n_walks):
                    switch = turn[row, sample, walk, player]
                    for step in range(lengths[row, sample]):
                        line[start + step] = lent if step < switch else own
                    start += lengths[row, sample]
    return cells, turn, cost


@kernel
def read_walks(
    along: FloatArray, starts: FloatArray, ends: FloatArray, turn: IntArray
) -> FloatArray:
    """Each player's step in the prediction, averaged over a sample's walks."""
    n_rows, n_samples, n_walks, n_players = turn.shape
    steps = np.zeros((n_rows, n_samples, n_players, ends.shape[1]))
    start = 0
    for row in range(n_rows):
        for sample in range(n_samples):
            for walk in range(n_walks):
                last = 0
                for player in range(n_players):
                    last = max(last, turn[row, sample, walk, player])
                for player in range(n_players):
                    own = turn[row, sample, walk, player]
                    for output in range(ends.shape[1] if own >= 0 else 0):
                        before = along[start + own - 1, output] if own else starts[sample, output]
                        after = along[start + own, output] if own < last else ends[row, output]
                        steps[row, sample, player, output] += (after - before) / n_walks
                start += last
    return steps

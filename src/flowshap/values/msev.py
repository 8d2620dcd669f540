"""MSEv (Frye et al., 2021): how far the worths of coalitions lie from the full prediction.

The true conditional expectation minimises it, so it ranks approaches without knowing the truth.
"""

import numpy as np

from flowshap.arrays import first_occurrences
from flowshap.games.base import Coalitions
from flowshap.games.conditional import GameSpecification
from flowshap.seeds import generator
from flowshap.types import BoolArray, FloatArray
from flowshap.values.coalitions import CoalitionSample
from flowshap.values.orderings import Orderings

_COALITIONS_STREAM = 14


def scored_coalitions(orderings: Orderings, most: int, seed: int) -> BoolArray:
    """All but the empty and the full one, or else some, spread evenly over their sizes."""
    if orderings.at_most(most):
        return CoalitionSample.complete(orderings).masks
    stream = generator(seed, _COALITIONS_STREAM)
    places = orderings.places(stream.random((4 * most, orderings.n_uniforms)))
    sizes = np.resize(stream.permutation(np.arange(1, orderings.n_players)), len(places))
    masks = places < sizes[:, None]
    return masks[first_occurrences(masks)[0][:most]]


def squared_gaps(
    spec: GameSpecification, rows: FloatArray, masks: BoolArray, n_draws: int
) -> FloatArray:
    """Each row's mean over the coalitions and outputs. The draws' own variance is taken off, so
    that an approach is not marked down for being sampled."""
    game, ones = spec.game(rows), np.ones(len(masks), dtype=np.intp)
    coalitions = Coalitions(masks, 2 * ones, 0 * ones, n_draws // 2 * ones)
    worths, _ = game.play(coalitions, np.arange(len(rows)))
    gaps = (game.total - coalitions.mean(worths)) ** 2 - coalitions.variance(worths)
    return np.asarray(gaps.mean(axis=(0, 2)))

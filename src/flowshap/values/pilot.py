"""A short trial of a game on background rows, which tells where its draws are needed."""

from collections.abc import Callable

import numpy as np

from flowshap.games.base import Coalitions, Game
from flowshap.seeds import generator
from flowshap.types import FloatArray

_PILOT_STREAM = 32
_SIZES, _MASKS, _ROWS = 10, 16, 16
_EVEN_SHARE = 0.02
"""Against a size that came out low by chance."""


def left_to_chance(
    game_of: Callable[[FloatArray], Game], background: FloatArray, n_players: int, seed: int
) -> FloatArray:
    """For each number of known players from none to all, about what variance a draw has, as a
    share of the most."""
    sizes = np.unique(np.geomspace(1, n_players - 1, _SIZES).round())
    places = generator(seed, _PILOT_STREAM).random((len(sizes), _MASKS, n_players)).argsort()
    masks = (places < sizes[:, None, None]).reshape(-1, n_players)
    ones = np.ones(len(masks), dtype=np.intp)
    request = Coalitions(masks, 2 * ones, 0 * ones, 2 * ones)
    rows = background[((np.arange(_ROWS) + 0.5) * len(background) / _ROWS).astype(np.intp)]
    worths, _ = game_of(rows).play(request, np.arange(_ROWS))
    by_row = request.variance(worths).sum(axis=2).reshape(len(sizes), _MASKS, _ROWS).sum(axis=1)
    # Each row counts alike, as each is held to a share of its own credits.
    variances = (by_row / np.maximum(by_row.sum(axis=0), np.finfo(float).tiny)).sum(axis=1)
    falling = np.minimum.accumulate(variances) + np.maximum.accumulate(variances[::-1])[::-1]
    evenly = np.linspace(1, 0, n_players + 1)
    if not 0 < falling[0] < np.inf:
        return evenly
    measured = np.interp(np.arange(n_players + 1), [*sizes, n_players], [*falling / falling[0], 0])
    # Rounding keeps the plan from depending on a column's units.
    return np.asarray((1 - _EVEN_SHARE) * np.sqrt(measured).round(2) ** 2 + _EVEN_SHARE * evenly)

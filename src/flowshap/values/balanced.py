"""Sets of orderings that err in different ways.

An ordering and its reverse share out an interaction of two players exactly. Of three players they
give nothing to the one in the middle, so a good set puts each in the middle equally often. Renaming
the players at random makes every ordering of the set uniform, and keeps that balance.
"""

from functools import lru_cache

import numpy as np

from flowshap.jit import kernel
from flowshap.types import IntArray

_SWEEPS = 6


@lru_cache(maxsize=32)
def balanced_places(n_players: int, n_orderings: int) -> IntArray:
    """Orderings x players: each one's place."""
    keys = np.random.default_rng(0).random((n_orderings, n_players))
    places = np.argsort(keys)
    for _ in range(_SWEEPS):
        _improve(places)
    return places


@kernel
def _improve(places: IntArray) -> None:
    """Move each player of each ordering to where the fewest triples repeat another's middle."""
    n_orderings, n_players = places.shape
    others = np.empty(n_players - 1, dtype=np.intp)
    for own in range(n_orderings):
        for player in range(n_players):
            for other in range(n_players):
                if other != player:
                    others[places[own, other] - (places[own, other] > places[own, player])] = other
            repeats, fewest, best = 0, 0, 0
            for place in range(n_players - 1):
                for ordering in range(n_orderings):
                    if ordering != own:
                        repeats += _change_on_passing(places[ordering], player, others, place)
                if repeats < fewest:
                    fewest, best = repeats, place + 1
            for place in range(n_players - 1):
                places[own, others[place]] = place + (place >= best)
            places[own, player] = best


@kernel
def _change_on_passing(rival: IntArray, player: int, others: IntArray, place: int) -> int:
    """How many more middles match the rival ordering's once `player` passes `others[place]`."""
    moving, passed, change = rival[player], rival[others[place]], 0
    for position in range(len(others)):
        if position != place:
            third = rival[others[position]]
            passed_is_middle = (moving < passed) == (passed < third)
            moving_is_middle = (passed < moving) == (moving < third)
            gain = int(passed_is_middle) - int(moving_is_middle)
            change += gain if position < place else -gain
    return change

"""Random orders of a tier that are spread over the causes which each node may have."""

from collections import Counter
from collections.abc import Iterator

import numpy as np

_CANDIDATES = 64


def spread_orders(n_nodes: int, n_orders: int, random: np.random.Generator) -> list[list[int]]:
    """Each is the candidate that, with its reverse, least often gives a node the causes that it
    had in an earlier order. No node is favoured, so each order by itself is uniform.

    An edge may owe most of its credit to a few sets of causes. Independent orders often miss them
    all, and their spread then hides the error.
    """
    orders, met = [], Counter[tuple[int, int]]()
    for _ in range(n_orders):
        candidates = random.random((_CANDIDATES, n_nodes)).argsort(axis=1).tolist()
        orders.append(min(candidates, key=lambda own: sum(met[key] for key in _families(own))))
        met.update(_families(orders[-1]))
    return orders


def _families(order: list[int]) -> Iterator[tuple[int, int]]:
    """Each node with its causes as bits, in the order and in its reverse."""
    for own in (order, order[::-1]):
        causes = 0
        for node in own:
            yield node, causes
            causes |= 1 << node

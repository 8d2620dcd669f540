"""The kernel that finds which levels of a label another column keeps apart."""

import numpy as np

from flowshap.jit import kernel
from flowshap.types import AnyArray, BoolArray, IntArray

_MOST_BORDERS, _STRAY_SHARE = 4.0, 0.1
"""A group of levels may have this many neighbours outside it, as two ranges have four ends, and
this share of its size besides. Each exception to a rule makes about four."""


@kernel
def group_levels(
    order: IntArray, joined: BoolArray, codes: AnyArray, counts: IntArray, skipped: int
) -> tuple[IntArray, float]:
    """Each level's group, and how many observations are outside the largest group.

    Observations are neighbours if they follow each other in `order`, and the later is `joined` to
    the earlier. Levels are merged until no group has many neighbours outside it. The `skipped`
    level, and any with no neighbours, get the group -1. `counts` are those of the levels.
    """
    n_levels = len(counts)
    # Most flags show early that they mingle, and a wide table has many.
    spare = _MOST_BORDERS + _STRAY_SHARE * counts.min() if n_levels == 2 else np.inf
    meetings, last = np.zeros((n_levels, n_levels), dtype=np.int32), -1
    for turn, observation in enumerate(order):
        level = codes[np.uint64(observation)]
        if not joined[turn]:
            last = -1
        if level != skipped:
            if last >= 0:
                meetings[np.uint64(last), np.uint64(level)] += 1
                spare -= last != level
                if spare < 0:
                    return np.zeros(n_levels, dtype=np.intp), 0.0
            last = level
    sizes, groups = np.zeros(n_levels), np.full(n_levels, -1)
    for a in range(n_levels):
        for b in range(a + 1):
            meetings[a, b] = meetings[b, a] = meetings[a, b] + meetings[b, a]
    for a in range(n_levels):
        for b in range(n_levels):
            sizes[a] += meetings[a, b] / 2
        groups[a] = a if sizes[a] else -1
    while True:
        own = -1
        for a in range(n_levels):
            outside = 2 * sizes[a] - meetings[a, a]
            allowed = min(_MOST_BORDERS, sizes[a] / 2) + _STRAY_SHARE * sizes[a]
            if groups[a] == a and outside > allowed and (own < 0 or sizes[a] < sizes[own]):
                own = a
        if own < 0:
            return groups, sizes.sum() - sizes.max()
        other, most = -1, 0
        for b in range(n_levels):
            if b != own and groups[b] == b and meetings[own, b] > most:
                other, most = b, meetings[own, b]
        inside = meetings[other, other] + meetings[own, own] + 2 * most
        for b in range(n_levels):
            meetings[other, b] = meetings[b, other] = meetings[other, b] + meetings[own, b]
            groups[b] = other if groups[b] == own else groups[b]
        meetings[other, other], sizes[other], sizes[own] = inside, sizes[other] + sizes[own], 0

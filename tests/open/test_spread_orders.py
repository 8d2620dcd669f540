"""The orders that are drawn for a tier."""

from collections import Counter

import numpy as np
from scipy.stats import chisquare

from flowshap.graph.open.orders import spread_orders


def test_a_later_order_is_still_uniform():
    rng = np.random.default_rng(0)
    counts = Counter(tuple(spread_orders(4, 3, rng)[-1]) for _ in range(480))
    assert len(counts) == 24 and chisquare(list(counts.values())).pvalue > 0.01


def test_eight_orders_and_their_reverses_open_in_most_ways():
    rng = np.random.default_rng(0)
    draws = [spread_orders(5, 8, rng) for _ in range(20)]
    openings = [{(*own[::step][:2],) for own in orders for step in (1, -1)} for orders in draws]
    assert np.mean([*map(len, openings)]) > 14  # of 16; independent orders give 11.4

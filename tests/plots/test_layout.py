from itertools import combinations

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from flowshap.plots.layout import Link, lay_out


@given(st.integers(1, 14), st.floats(0, 0.7), st.integers(0, 1000))
def test_boxes_stay_apart_and_links_join_them_without_passing_under_any(n_boxes, density, seed):
    rng = np.random.default_rng(seed)
    sizes = rng.uniform(20, 120, (n_boxes, 2))
    pairs = [pair for pair in combinations(range(n_boxes), 2) if rng.random() < density]
    links = [Link(*pair, rng.uniform(0.5, 11), 30, 11) for pair in pairs]
    layout = lay_out([tuple(size) for size in sizes], links, sink=seed % 2)

    for box, (width, height) in zip(layout.boxes, sizes, strict=True):
        assert width <= box.width <= layout.width - box.left + 1e-6
        assert height <= box.height <= layout.height - box.top + 1e-6
    for a, b in combinations(layout.boxes, 2):
        assert a.left != b.left or max(a.top - b.top - b.height, b.top - a.top - a.height) > 0
    for link, route in zip(links, layout.routes, strict=True):
        start, end = layout.boxes[link.start], layout.boxes[link.end]
        assert (route[0][0], route[-1][0]) == (start.left + start.width, end.left)
        assert start.top < route[0][1] < start.top + start.height
        assert end.top < route[-1][1] < end.top + end.height
        assert (np.diff([x for x, _ in route]) >= 0).all()
        for x, y in route[1:-1]:
            assert not any(b.left == x and b.top <= y <= b.top + b.height for b in layout.boxes)

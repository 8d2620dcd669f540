from itertools import combinations, pairwise

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from flowshap.plots.layout import LINE, MODEL, NOISE, REST, Link, Slot, lay_out


def random_diagram(n_nodes, density, seed):
    """It may have cycles."""
    rng = np.random.default_rng(seed)
    nodes = [Slot(rng.uniform(20, 90), rng.uniform(15, 45), i < 3) for i in range(n_nodes)]
    ends = [(a, b) for a in range(n_nodes) for b in range(3, n_nodes) if a != b]
    ends = [(a, b) for a, b in ends if rng.random() < density * (1 if a < b else 0.2)]
    for node in range(n_nodes):
        own = [(node, MODEL), (node, REST), *[(NOISE, node), (REST, node)] * (node > 2)]
        ends += [pair for pair in own if rng.random() < 0.6]
    ends.append((REST, MODEL))
    return nodes, [Link(*pair, rng.uniform(0.7, 18), rng.uniform(20, 70)) for pair in ends]


def meet(one, other):
    """Of rectangles as left, top, right and bottom."""
    return all(min(one[i + 2], other[i + 2]) - max(one[i], other[i]) > 1e-6 for i in (0, 1))


@given(st.integers(1, 10), st.floats(0, 0.6), st.integers(0, 1000), st.sampled_from([0, 400, 5e3]))
def test_no_box_label_or_link_lies_on_a_box_or_a_label(n_nodes, density, seed, room):
    nodes, links = random_diagram(n_nodes, density, seed)
    layout = lay_out(nodes, links, room, model=True)
    solid = [(b.left, b.top, b.right, b.bottom) for b in [*layout.boxes, layout.bar]]
    stretches = []
    for link, route in zip(links, layout.routes, strict=True):
        x, y = route.label
        x -= link.label_width * (route.align == "right")
        solid.append((x, y - 0.4 * LINE, x + link.label_width, y + 0.4 * LINE))
        for ends in pairwise(route.points):
            low, high = np.min(ends, axis=0), np.max(ends, axis=0)
            half = link.thickness / 2 * (low == high)
            stretches.append((*(low - half), *(high + half)))
        for end, (x, y) in ((link.start, route.points[0]), (link.end, route.points[-1])):
            if end >= MODEL:
                left, top, right, bottom = solid[end if end >= 0 else n_nodes]
                assert meet((left, top, right, bottom), (x - 0.1, y - 0.1, x + 0.1, y + 0.1))
    assert not any(meet(*pair) for pair in combinations(solid, 2))
    assert not any(meet(stretch, other) for stretch in stretches for other in solid)
    assert all(r[0] >= 0 and r[1] >= 0 and r[2] <= layout.width + 1e-6 for r in solid)
    for node, box in zip(nodes, layout.boxes, strict=True):
        assert box.width >= node.width - 1e-6 and box.height >= node.height
    if room > 1000:
        assert all(a.right < b.left for a in layout.boxes[:3] for b in layout.boxes[3:])

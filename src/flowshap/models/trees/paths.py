"""Path-dependent values and interactions, at a cost of splits x depth for a row.

At a split on an absent player, a row goes both ways, in the shares that the training rows did. Let
each player be present with chance t. A Shapley value is then the integral over t of the slope of
the expected output in that player's chance, and an interaction that of the second derivative in
two players' chances. Both are polynomials in t, so a few Gauss-Legendre points are exact.

Take a split whose player's earlier splits let a share z of the training rows through, and let
f = t + (1 - t) z. If the row passed those too, its *surprise* s is 1 or 0, as it goes left or not,
less the left share c; otherwise s is 0. The chance of going left here is c + s t / f. The split
adds s z / f^2 to its player's slope, times the chance of reaching it, times the difference between
the expected outputs of its two sides. So one pass down and up each tree gives every value.
"""

from itertools import accumulate, pairwise
from typing import Any, NamedTuple, Self

import numpy as np

from flowshap.jit import strict_kernel
from flowshap.models.trees.ensemble import Ensemble, UnsupportedTrees
from flowshap.types import AnyArray, BoolArray, FloatArray, IntArray
from flowshap.vectors import lane_zeros, load, multiply_add, store, where

_FEW_LANES, _LANES = 8, 32
_LEAST_SHARE = 1e-30
"""For a side that no training row took, so that a surprise's sign still tells the row's way."""

_NODE = np.dtype(
    [
        ("threshold", "f8"),
        ("left_share", "f8"),
        ("right_share", "f8"),
        ("level_start", "i4"),
        ("column", "i4"),
        ("player", "u4"),
        ("left", "u4"),
        ("right", "u4"),
        ("missing_left", "?"),
        ("splits_left", "?"),
        ("splits_right", "?"),
    ],
    align=True,
)
_STEP = np.dtype(
    [
        ("node", "u8"),
        ("player", "u8"),
        ("earlier", "u8"),  # the depth of the last split above on the same player, or 0
        ("side", "f8"),  # the one being visited: 1 for left, -1 for right
        ("passed", "f8"),  # the share that this player's splits let through to that side
    ]
)


class Paths(NamedTuple):
    passes: IntArray
    """A root, an output that its tree adds to, and the Gauss-Legendre points that it needs."""
    nodes: AnyArray
    value: FloatArray
    left_levels: BoolArray
    rules: FloatArray
    """By their number: the points, their weights, and a failed row's slope of log f."""
    depth: int
    base: FloatArray

    @classmethod
    def of(cls, ensemble: Ensemble, player_of_column: IntArray) -> Self:
        left, right, roots = ensemble.left, ensemble.right, ensemble.roots
        cover = np.zeros(len(left)) if ensemble.cover is None else ensemble.cover.copy()
        height = np.zeros(len(left), dtype=np.int64)
        for layer in reversed(ensemble.layers):
            cover[layer] = cover[left[layer]] + cover[right[layer]]
            height[layer] = 1 + np.maximum(height[left[layer]], height[right[layer]])
        if not (cover[roots] > 0)[height[roots] > 0].all():
            raise UnsupportedTrees("it does not record how many training rows reached its leaves")

        nodes = np.zeros(len(left), dtype=_NODE)
        for name in ("threshold", "level_start", "missing_left", "left", "right"):
            nodes[name] = getattr(ensemble, name)
        nodes["column"], nodes["player"] = ensemble.feature, player_of_column[ensemble.feature]
        for name, child in (("left", left), ("right", right)):
            share = np.divide(cover[child], cover, np.full(len(cover), 0.5), where=cover > 0)
            nodes[f"{name}_share"] = np.maximum(share, _LEAST_SHARE)
            nodes[f"splits_{name}"] = height[child] > 0
        reach = np.zeros(len(left))
        reach[roots] = 1
        for layer in ensemble.layers:
            reach[left[layer]] = reach[layer] * nodes["left_share"][layer]
            reach[right[layer]] = reach[layer] * nodes["right_share"][layer]
        base = ensemble.intercept + np.where(height > 0, 0, reach) @ ensemble.value

        adds = np.logical_or.reduceat(ensemble.value != 0, roots) & (height[roots] > 0)[:, None]
        trees, outputs = np.nonzero(adds)
        n_players = len(np.unique(player_of_column[list(ensemble.splits)]))
        n_points = (np.minimum(height[roots[trees]], n_players) + 1) // 2
        passes = np.column_stack([roots[trees], outputs, n_points])
        value, depth = np.ascontiguousarray(ensemble.value.T), int(height.max())
        return cls(passes, nodes, value, ensemble.left_levels, _rules(n_points), depth, base)

    def credit(self, rows: FloatArray, n_terms: int, pair_terms: IntArray) -> FloatArray:
        """Rows x terms x outputs, for recoded rows. The first terms are the players. `pair_terms`
        is players x players, or empty: the term that takes each pair's interaction."""
        width = _FEW_LANES if len(rows) <= 2 * _FEW_LANES else _LANES
        n_outputs, depths, n_points = len(self.value), self.depth + 2, self.rules.shape[2]
        credit = np.empty((len(rows), n_terms, n_outputs))
        sizes = (rows.shape[1] + 1, n_outputs * n_terms, depths, *[depths * n_points] * 4)
        memory, ends = lane_zeros((sum(sizes),), width), [0, *accumulate(sizes)]
        _add_credit(
            *self[:5],
            pair_terms if len(pair_terms) else None,
            np.array(rows, order="C"),
            credit,
            np.zeros(depths, dtype=_STEP),
            np.zeros(n_terms, dtype=np.uint64),
            *np.empty((3, depths, n_points)),
            *(memory[start:stop] for start, stop in pairwise(ends)),
        )
        return credit


def _rules(n_points: IntArray) -> FloatArray:
    most = int(n_points.max(initial=1))
    rules = np.zeros((most + 1, 3, most))
    for count in np.unique(n_points):
        points, weights = np.polynomial.legendre.leggauss(count)
        rules[count, :, :count] = (points + 1) / 2, weights / 2, 2 / (points - 1)
    return rules


@strict_kernel
def _add_credit(
    passes: IntArray,
    nodes: AnyArray,
    value: FloatArray,
    left_levels: BoolArray,
    rules: FloatArray,
    pair_terms: IntArray | None,
    rows: FloatArray,
    credit: FloatArray,
    path: AnyArray,
    latest: AnyArray,
    pulls: FloatArray,
    scales: FloatArray,
    growths: FloatArray,
    cells: AnyArray,
    sums: AnyArray,
    surprises: AnyArray,
    reaches: AnyArray,
    lefts: AnyArray,
    rights: AnyArray,
    slopes: AnyArray,
) -> None:
    """`path` holds the splits above, from depth 1, and `latest` each player's deepest of them. By
    depth and point, `pulls` is t / f, `scales` is z / f^2, and `growths` is the slope of log f
    below a split that the row passed. The rest hold lanes of rows. `reaches` include the points'
    weights, and `lefts` and `rights` are the sides' expected outputs."""
    width, n_terms, n_columns = len(cells[0]["lanes"]), credit.shape[1], rows.shape[1]
    one = np.uint64(1)

    def failed(depth: Any) -> Any:
        return load(surprises, depth) * path[depth]["side"] <= 0.0

    def enter(node: Any, depth: Any, n: Any) -> None:
        step, player = path[depth], node["player"]
        step["player"], step["earlier"], step["side"] = player, latest[player], 0.0
        latest[player] = depth
        x, if_left, if_right = load(cells, node["column"]), node["right_share"], -node["left_share"]
        if node["level_start"] < 0:
            s = where(x <= node["threshold"], if_left, if_right)
        else:
            for lane in range(width):
                level = cells[node["column"]]["lanes"][lane]
                index = np.uint64(node["level_start"] + (level if level == level else 0))
                cells[n_columns]["lanes"][lane] = left_levels[index]
            s = where(load(cells, n_columns) != 0.0, if_left, if_right)
        s = where(x != x, if_left if node["missing_left"] else if_right, s)
        store(surprises, depth, where(failed(step["earlier"]), 0.0, s))
        z = path[step["earlier"]]["passed"]
        for q in range(n):
            t = rules[n, 0, q]
            inverse = 1 / (t + (1 - t) * z)
            pulls[depth, q], scales[depth, q] = t * inverse, z * inverse * inverse

    def descend(side: float, share: float, depth: Any, n: Any) -> None:
        step, s = path[depth], load(surprises, depth)
        step["side"], step["passed"] = side, path[step["earlier"]]["passed"] * share
        for q in range(n):
            chance = multiply_add(s, side * pulls[depth, q], share)
            store(reaches, (depth + one) * n + q, load(reaches, depth * n + q) * chance)
            if pair_terms is not None:
                t, z = rules[n, 0, q], step["passed"]
                growths[depth, q] = (1 - z) / (t + (1 - t) * z)

    def leave(node: Any, depth: Any, n: Any, output: Any) -> None:
        s, first, player = load(surprises, depth), output * np.uint64(n_terms), node["player"]
        total = if_failed = zero = s * 0.0
        left, right = zero + value[output, node["left"]], zero + value[output, node["right"]]
        for q in range(n):
            if node["splits_left"]:
                left = load(lefts, depth * n + q)
            if node["splits_right"]:
                right = load(rights, depth * n + q)
            gap, chance = left - right, multiply_add(s, pulls[depth, q], node["left_share"])
            if path[depth - one]["side"] > 0:
                store(lefts, (depth - one) * n + q, multiply_add(chance, gap, right))
            else:
                store(rights, (depth - one) * n + q, multiply_add(chance, gap, right))
            slope = load(reaches, depth * n + q) * gap
            total = multiply_add(slope, scales[depth, q], total)
            if pair_terms is not None:
                store(slopes, q, slope)
                if_failed = multiply_add(slope, scales[depth, q] * rules[n, 2, q], if_failed)
        store(sums, first + player, multiply_add(s, total, load(sums, first + player)))
        if pair_terms is not None:
            for above in range(one, depth):
                if latest[path[above]["player"]] == above:
                    total = zero
                    for q in range(n):
                        factor = scales[depth, q] * growths[above, q]
                        total = multiply_add(load(slopes, q), factor, total)
                    total = where(failed(above), if_failed, total)
                    pair = first + np.uint64(pair_terms[player, path[above]["player"]])
                    store(sums, pair, multiply_add(s, total, load(sums, pair)))
        latest[player] = path[depth]["earlier"]

    store(surprises, 0, 1.0)
    path[0]["side"] = path[0]["passed"] = 1.0
    for start in range(0, len(rows), width):
        size = min(width, len(rows) - start)
        for lane in range(size):
            for column in range(n_columns):
                cells[column]["lanes"][lane] = rows[start + lane, column]
        for term in range(len(sums)):
            store(sums, term, 0.0)
        for turn in range(len(passes)):
            output, n = np.uint64(passes[turn, 1]), np.uint64(passes[turn, 2])
            for q in range(n):
                store(reaches, n + q, rules[n, 1, q])
            depth, entering, path[1]["node"] = one, True, passes[turn, 0]
            while depth:
                node = nodes[path[depth]["node"]]
                if entering:
                    enter(node, depth, n)
                go_left = entering and node["splits_left"]
                entering = go_left or (path[depth]["side"] >= 0 and node["splits_right"])
                if entering:
                    share = node["left_share"] if go_left else node["right_share"]
                    descend(1.0 if go_left else -1.0, share, depth, n)
                    depth += one
                    path[depth]["node"] = node["left"] if go_left else node["right"]
                else:
                    leave(node, depth, n, output)
                    depth -= one
        for lane in range(size):
            for turn in range(credit.shape[2]):
                for term in range(n_terms):
                    credit[start + lane, term, turn] = sums[turn * n_terms + term]["lanes"][lane]

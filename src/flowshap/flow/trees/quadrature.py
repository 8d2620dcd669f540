"""Exact integration over each node's chance t of having served a child.

Under one setting of the hubs' indicators, with a served and b not, the integrand is t^a (1 - t)^b
times a polynomial, so a Gauss-Jacobi rule of n points is exact up to degree 2n - 1. Rules of every
*grade* n are kept, so that each leaf can take the smallest that is exact for it.
"""

from functools import cache

import numpy as np

from flowshap.types import FloatArray, IntArray


def points_by_grade(n_indicators: IntArray, n_grades: int) -> IntArray:
    """Grades x nodes. A node with few indicators outside the hubs never needs many points."""
    return np.minimum(np.arange(1, n_grades + 1)[:, None], n_indicators // 2 + 1)


def grade_starts(points: IntArray) -> IntArray:
    """Where each grade begins in a row of the table. Each is padded to a multiple of four."""
    return np.cumsum([0, *(-(-points.prod(axis=1) // 4) * 4)])


def weight_table(
    hubs_served: IntArray, hubs_total: IntArray, powers: IntArray, points: IntArray
) -> FloatArray:
    """Over the points of all grades side by side: in row 0 the rule's weights, and in row 1 + i
    the product over nodes of t^a (1 - t)^b, where `powers[i]` is (a by node, b by node)."""
    served, unserved = np.split(powers[:, :, None], 2, axis=1)
    grades = []
    for counts in points:
        table = np.ones((1 + len(powers), 1))
        for node, count in enumerate(counts.tolist()):
            t, weights = _rule(
                count, int(hubs_served[node]), int(hubs_total[node] - hubs_served[node])
            )
            factor = np.vstack([weights, t ** served[:, node] * (1 - t) ** unserved[:, node]])
            table = (table[:, :, None] * factor[:, None, :]).reshape(len(table), -1)
        grades.append(np.pad(table, ((0, 0), (0, -table.shape[1] % 4))))
    return np.hstack(grades)


@cache
def _rule(n_points: int, a: int, b: int) -> tuple[FloatArray, FloatArray]:
    from scipy.special import roots_jacobi

    roots, weights = roots_jacobi(n_points, b, a)
    return (1 + roots) / 2, weights / 2 ** (a + b + 1)

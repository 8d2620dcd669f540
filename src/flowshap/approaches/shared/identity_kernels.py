"""The kernels of `Identities`."""

import numpy as np

from flowshap.approaches.shared.layout import Limits
from flowshap.jit import inlined_kernel, kernel
from flowshap.types import BoolArray, FloatArray, IntArray


@kernel
def implied(known: BoolArray, exact: IntArray, members: IntArray) -> tuple[BoolArray, BoolArray]:
    hidden, informing = np.empty(members.shape[1], dtype=np.intp), np.empty_like(known)
    for coalition, mask in enumerate(known):
        changed = True
        while changed:
            changed = False
            for own in exact:
                if _list_open(own, mask, hidden) == 1:
                    mask[hidden[0]] = changed = True
        for column in range(len(mask)):
            informing[coalition, column] = mask[column]
        for own in members:
            informing[coalition, own[0]] &= _list_open(own, informing[coalition], hidden) > 0
    return known, informing


@kernel
def restore(
    cells: FloatArray,
    known: BoolArray,
    stops: IntArray,
    starts: IntArray,
    members: IntArray,
    weights: FloatArray,
    constants: FloatArray,
    logarithmic: BoolArray,
    slack: FloatArray,
    limits: Limits,
) -> None:
    """The identity with the fewest open cells goes first. Its cells are then closed to the rest.
    `constants` are (1 or rows) x draws x identities."""
    hidden, closed = np.empty(members.shape[1], dtype=np.intp), np.empty(known.shape[1], np.bool_)
    start = 0
    for coalition, stop in enumerate(stops):
        for column in range(len(closed)):
            closed[column] = known[coalition, column]
        while True:
            best, fewest = -1, len(hidden) + 1
            for number in range(len(members)):
                n = _list_open(members[number], closed, hidden)
                if 0 < n < fewest:
                    best, fewest = number, n
            if best < 0:
                break
            own, logs = hidden[: _list_open(members[best], closed, hidden)], logarithmic[best]
            for row, first in enumerate(starts[coalition]):
                by_draw = constants[row % len(constants), start:stop, best]
                for t in range(first, first + (stop - start) * (first >= 0)):
                    draw, constant = cells[:, t], by_draw[t - first]
                    gap = _gap(draw, members[best], weights[best], constant, logs)
                    _close_gap(draw, gap, own, weights[best], logs, slack[best], limits)
            for column in own:
                closed[column] = True
        start = stop


@inlined_kernel
def _list_open(members: IntArray, closed: BoolArray, hidden: IntArray) -> int:
    n = 0
    for column in members:
        if column < 0:
            break
        hidden[n] = column
        n += not closed[column]
    return n


@inlined_kernel
def _gap(
    draw: FloatArray, members: IntArray, weights: FloatArray, constant: float, logarithmic: bool
) -> float:
    for column in members:
        if column < 0:
            break
        constant -= weights[column] * (np.log(draw[column]) if logarithmic else draw[column])
    return constant


@inlined_kernel
def _close_gap(
    draw: FloatArray,
    gap: float,
    hidden: IntArray,
    weights: FloatArray,
    logarithmic: bool,
    slack: float,
    limits: Limits,
) -> None:
    """Each hidden cell in turn takes as much as its range allows. If that is not enough, as for
    the total of an extreme row, they may leave their ranges."""
    for widely in (False, True):
        for column in hidden:
            if not slack / 16 < abs(gap) < np.inf or (widely and abs(gap) <= slack):
                return
            cell, step = draw[column], limits.steps[column]
            low, high = limits.widest[column, 0], limits.widest[column, 1]
            if not widely:
                for place in range(limits.first_range[column], limits.first_range[column + 1]):
                    low, high = limits.ranges[place, 0], limits.ranges[place, 1]
                    if low <= cell <= high:
                        break
            change = gap / weights[column]
            wanted = cell * np.exp(change) if logarithmic else cell + change
            if step:
                times, over = max(step, 1.0), np.rint(1 / min(step, 1.0))
                wanted = np.rint(wanted * over / times) * times / over
            if low < high and abs(wanted) < np.inf:
                draw[column] = moved = min(max(wanted, low), high)
                if moved == wanted and not step:
                    return
                gap -= weights[column] * (np.log(moved / cell) if logarithmic else moved - cell)

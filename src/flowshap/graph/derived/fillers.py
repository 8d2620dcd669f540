"""What a computed column is where one of its causes is missing, as with `isna` and `fillna`."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from flowshap.data.encoding import commonest
from flowshap.data.schema import Column
from flowshap.graph.learners import Task
from flowshap.graph.mechanism import Rule
from flowshap.graph.noise import LabelOverride
from flowshap.types import FloatArray

_FEWEST_ROWS, _MOST_EXCEPTIONS = 5, 0.02
_NEAR = 0.01
"""As a share of the column's spread."""


class Filler(NamedTuple):
    parent: int
    value: float | None
    """The node's, where the parent is missing. With None, the parent counts as 0 there."""


def find_fillers(rule: Rule, task: Task) -> tuple[Filler, ...]:
    """`task` has the rows in which the node is present. `rule` holds where its causes are too."""
    missing, fillers = np.isnan(task.cells), []
    at_zero = rule.predict(np.nan_to_num(task.cells))[:, 0]
    zero_fits = np.abs(at_zero - task.target) <= _NEAR * task.target.std()
    for parent in np.flatnonzero(missing.sum(axis=0) >= _FEWEST_ROWS).tolist():
        rows = missing[:, parent]
        # Where another cause is missing too, that may have decided.
        if (alone := rows & (missing.sum(axis=1) == 1)).sum() >= _FEWEST_ROWS:
            rows = alone
        value = float(commonest(task.target[rows], 1)[0])
        if np.mean(task.target[rows] != value) <= _MOST_EXCEPTIONS:
            fillers.append(Filler(parent, value))
        elif task.parents[parent].labels is None and np.mean(~zero_fits[rows]) <= _MOST_EXCEPTIONS:
            fillers.append(Filler(parent, None))
    return tuple(fillers)


def filling(rule: Rule, node: Column, fillers: Sequence[Filler]) -> Rule:
    """The rule for the shown causes and then the complete ones."""
    law = LabelOverride() if node.categorical else rule.law
    return replace(rule, predict=partial(_predict, rule, fillers), law=law, slopes=None)


def _predict(rule: Rule, fillers: Sequence[Filler], cells: FloatArray) -> FloatArray:
    shown, complete = np.split(cells, 2, axis=1)
    missing, complete = np.isnan(shown), complete.copy()
    for parent, value in fillers:
        if value is None:
            complete[missing[:, parent], parent] = 0
    fitted = np.array(rule.predict(complete))
    for parent, value in fillers:
        if value is not None:
            fitted[missing[:, parent]] = value
    return fitted

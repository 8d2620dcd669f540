"""What a computed column is where one of its causes is missing, as with `isna` and `fillna`."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from flowshap.data.encoding import commonest
from flowshap.data.schema import Column
from flowshap.graph.learners import ConstantMechanism, Task
from flowshap.graph.mechanism import Mechanism, Rule
from flowshap.graph.noise import LabelOverride
from flowshap.types import FloatArray

_FEWEST_ROWS, _MOST_EXCEPTIONS = 5, 0.02

Predict = Callable[[FloatArray], FloatArray]


class Fallback(NamedTuple):
    """Gives the node from its other causes, where `parent` is missing. It gets 0 for that."""

    parent: int
    mechanism: Mechanism
    fallbacks: "tuple[Fallback, ...]" = ()
    """For where further ones are missing too."""


def find_fallbacks(
    mechanism: Mechanism, node: Column, task: Task, find: Callable[[Task], Mechanism | None]
) -> tuple[Fallback, ...]:
    """`mechanism` holds in the rows that have all their causes, and `find` looks for another."""
    missing, fallbacks = np.isnan(task.cells), []
    complete = task.cells[~missing.any(axis=1)]
    predict = mechanism.bind(node, task.parents, complete).predict
    for parent in np.flatnonzero(missing.sum(axis=0) >= _FEWEST_ROWS).tolist():
        own = task.rows(missing[:, parent])
        own = replace(own, cells=_zeroed(own.cells, parent))
        whole = own.rows(np.flatnonzero(~np.isnan(own.cells).any(axis=1)))
        if len(whole.target) < _FEWEST_ROWS:
            continue
        value = float(commonest(whole.target, 1)[0])
        is_constant = np.mean(whole.target != value) <= _MOST_EXCEPTIONS
        ignored = np.array_equal(predict(complete), predict(_zeroed(complete, parent)))
        fits = np.isclose(predict(whole.cells)[:, 0], whole.target).mean() >= 1 - _MOST_EXCEPTIONS
        if fits and ignored and not isinstance(mechanism, ConstantMechanism):
            continue
        if found := ConstantMechanism(value) if is_constant else mechanism if fits else find(whole):
            further = find_fallbacks(found, node, own, find) if np.ptp(own.target) else ()
            if further or not (fits and ignored):
                fallbacks.append(Fallback(parent, found, further))
    return tuple(fallbacks)


def falling_back(
    rule: Rule,
    fallbacks: Sequence[Fallback],
    node: Column,
    parents: Sequence[Column],
    sample: FloatArray,
) -> Rule:
    """The rule for the shown causes and then the complete ones."""

    def bound(predict: Predict, fallbacks: Sequence[Fallback]) -> Predict:
        branches = {
            own.parent: bound(own.mechanism.bind(node, parents, sample).predict, own.fallbacks)
            for own in fallbacks
        }
        return partial(_predict, predict, branches)

    law = LabelOverride() if node.categorical else rule.law
    return Rule(bound(rule.predict, fallbacks), law)


def _predict(predict: Predict, branches: dict[int, Predict], cells: FloatArray) -> FloatArray:
    n_parents = cells.shape[1] // 2
    fitted = np.array(predict(cells[:, n_parents:]))
    for parent, branch in branches.items():
        if (rows := np.isnan(cells[:, parent])).any():
            fitted[rows] = branch(_zeroed(cells[rows], [parent, n_parents + parent]))
    return fitted


def _zeroed(cells: FloatArray, columns: int | list[int]) -> FloatArray:
    cells = cells.copy()
    cells[:, columns] = 0
    return cells

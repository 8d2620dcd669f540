"""Fitting one node's mechanism, and scoring it on rows that it has not seen."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np

from flowshap import limits
from flowshap.data.holdout import deal
from flowshap.data.schema import Column
from flowshap.errors import FlowshapError
from flowshap.graph.given import FittedEstimator, Function, parents_schema
from flowshap.graph.learners import (
    ConstantMechanism,
    EstimatorMechanism,
    LinearMechanism,
    Task,
    TreeMechanism,
)
from flowshap.graph.mechanism import Mechanism
from flowshap.learn.estimators import fit_estimator
from flowshap.models.wrappers import made_by
from flowshap.seeds import generator
from flowshap.types import BoolArray, FloatArray, Name

WORDS = ("auto", "linear", "trees")
_FEWEST_ROWS = 10
_FEWEST_ROWS_FOR_TREES = 50
_HELD_OUT_SHARE = 0.2


@dataclass(frozen=True, eq=False)
class Fit:
    mechanism: Mechanism
    kind: str
    score: float | None = None
    """The share of the variance, or of the log loss, that the parents explain."""
    metric: str | None = None
    given: bool = False
    """Whether the caller supplied it ready to use."""


@dataclass(frozen=True, eq=False)
class NodeData:
    """The rows in which a node is present."""

    node: Column
    parents: Sequence[Column]
    values: FloatArray
    cells: FloatArray
    weights: FloatArray

    @classmethod
    def of(
        cls,
        node: Column,
        parents: Sequence[Column],
        values: FloatArray,
        cells: FloatArray,
        weights: FloatArray,
    ) -> Self:
        present = ~np.isnan(values)
        return cls(node, parents, values[present], cells[present], weights[present])


def score_records(fits: Mapping[Name, Fit]) -> list[dict[str, Any]]:
    return [
        {"node": node, "kind": fit.kind, "score": fit.score, "metric": fit.metric}
        for node, fit in fits.items()
    ]


def is_ready(specification: Any) -> bool:
    """Whether a mechanism can be used as it is, with nothing to fit."""
    if isinstance(specification, str):
        return False
    if not made_by(specification, "sklearn") and not made_by(specification, "catboost"):
        return True
    if hasattr(specification, "is_fitted"):
        return bool(specification.is_fitted())
    from sklearn.exceptions import NotFittedError
    from sklearn.utils.validation import check_is_fitted

    try:
        check_is_fitted(specification)
    except NotFittedError:
        return False
    return True


def as_given(specification: Any) -> Fit:
    if hasattr(specification, "predict"):
        return Fit(FittedEstimator(specification), type(specification).__name__, given=True)
    return Fit(Function(specification), "function", given=True)


def fit_node(specification: Any, data: NodeData, seed: int) -> Fit:
    task = _task(specification, data, seed)
    if len(np.unique(task.target)) == 1:
        return Fit(ConstantMechanism(float(data.values[0])), "constant")
    held = _held_out(task)
    training, held_out = task.rows(~held), task.rows(held)
    metric = "held-out R²" if task.levels is None else "held-out pseudo-R²"

    def losses(mechanism: Mechanism) -> FloatArray:
        rule = mechanism.bind(data.node, data.parents, training.cells)
        return _losses(held_out, rule.predict(held_out.cells))

    if not isinstance(specification, str):
        piped = hasattr(specification, "steps")
        learn = partial(_learn_pipeline, data.node) if piped else EstimatorMechanism.fit
        score = _score(losses(learn(specification, training)), training, held_out)
        return Fit(learn(specification, task), type(specification).__name__, score, metric)

    linear = None if specification == "trees" else losses(LinearMechanism.fit(training))
    if linear is None or (specification == "auto" and _has_room(linear, training, held_out)):
        trees = TreeMechanism.fit(training, held_out)
        boosted = losses(trees)
        if linear is None or _clearly_positive(linear - boosted, held_out.weights):
            return Fit(trees, "trees", _score(boosted, training, held_out), metric)
    return Fit(LinearMechanism.fit(task), "linear", _score(linear, training, held_out), metric)


def _task(specification: Any, data: NodeData, seed: int) -> Task:
    node = data.node
    if len(data.values) < max(_FEWEST_ROWS, len(data.parents) + 2):
        raise FlowshapError(
            f"Too few rows ({len(data.values)}) have a value of {node.name!r} to fit its "
            "mechanism. Fit the graph on more with graph.fit(data), and pass the graph that this "
            "returns."
        )
    for column in (node, *data.parents):
        limits.LEVELS.check(len(column.levels), f"Column {column.name!r}")
    words = isinstance(specification, str)
    if not (node.categorical if words else hasattr(specification, "predict_proba")):
        if node.labels is not None:
            raise FlowshapError(
                f"{node.name!r} holds labels, so its mechanism must be a classifier with "
                f"`predict_proba`, not a {type(specification).__name__}."
            )
        return Task(data.parents, data.cells, data.values, data.weights, None, seed)
    levels, target = np.unique(data.values, return_inverse=True)
    limits.LEVELS.check(len(levels), f"Column {node.name!r}")
    if len(levels) == len(target):
        raise FlowshapError(
            f"{node.name!r} has another label in every row, so no mechanism can be learnt for "
            "it. Leave identifiers out of the graph, and give dates a date dtype."
        )
    return Task(data.parents, data.cells, target.astype(np.float64), data.weights, levels, seed)


def _held_out(task: Task) -> BoolArray:
    """A random fifth of the rows, leaving every level a row to train on."""
    copies = np.ones(len(task.target), dtype=np.intp)
    if task.levels is not None:
        copies[np.unique(task.target, return_index=True)[1]] = 0
    return np.asarray(deal(copies, [_HELD_OUT_SHARE], generator(task.seed))[0] > 0)


def _learn_pipeline(node: Column, pipeline: Any, task: Task) -> Mechanism:
    """A Pipeline does its own encoding, so it gets the parents as they are."""
    frame = parents_schema(task.parents).decode(task.cells, range(len(task.parents)))
    target: Any = task.target
    if task.levels is not None:
        labels = np.array([node.label(level) for level in task.levels])
        target = labels[task.target.astype(int)]
    return FittedEstimator(fit_estimator(pipeline, frame, target, task.weights, task.seed))


def _losses(task: Task, fitted: FloatArray) -> FloatArray:
    if task.levels is None:
        return np.asarray((task.target - fitted[:, 0]) ** 2)
    chances = fitted[np.arange(len(fitted)), task.target.astype(int)]
    return np.asarray(-np.log(np.maximum(chances, 1e-12)))


def _score(losses: FloatArray, training: Task, held_out: Task) -> float | None:
    """One minus the loss, relative to that of a guess that ignores the parents."""
    share = training.weights / training.weights.sum()
    if training.levels is None:
        guess = np.array([share @ training.target])
    else:
        guess = np.bincount(training.target.astype(int), share)
    blind = held_out.weights @ _losses(held_out, np.tile(guess, (len(losses), 1)))
    return float(1 - held_out.weights @ losses / blind) if blind else None


def _has_room(linear_losses: FloatArray, training: Task, held_out: Task) -> bool:
    """Whether trees stand any chance of beating the linear fit."""
    score = _score(linear_losses, training, held_out)
    return len(training.target) >= _FEWEST_ROWS_FOR_TREES and (score or 0) < 0.9999


def _clearly_positive(gains: FloatArray, weights: FloatArray) -> bool:
    """Above one standard error: the trees stopped early on these rows, which flatters them."""
    share = weights / weights.sum()
    mean = share @ gains
    return bool(mean > np.linalg.norm(share * (gains - mean)))

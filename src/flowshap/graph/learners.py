"""Mechanisms that flowshap learns: linear, boosted trees, or a bare estimator of the caller's.

Each learner takes the parents' encoded rows, a target (numbers, or positions among the node's
levels) and weights. All of them accept missing parents, and treat a new label as missing.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np

from flowshap.data.schema import Column, Schema
from flowshap.data.table import Table
from flowshap.graph.mechanism import Rule, all_chances, law_for
from flowshap.models.adapter import Model
from flowshap.models.predictor import Predictor
from flowshap.models.trees.links import softmax
from flowshap.types import BoolArray, FloatArray


@dataclass(frozen=True, eq=False)
class Task:
    parents: Sequence[Column]
    cells: FloatArray
    target: FloatArray
    weights: FloatArray
    levels: FloatArray | None
    """For a classification, the node's cells that the target counts."""
    seed: int

    def rows(self, chosen: BoolArray) -> "Task":
        cells, target, weights = self.cells[chosen], self.target[chosen], self.weights[chosen]
        return Task(self.parents, cells, target, weights, self.levels, self.seed)


@dataclass(frozen=True, eq=False)
class Learnt:
    predict: Callable[[FloatArray], FloatArray]
    levels: FloatArray | None
    slopes: FloatArray | None = None

    def bind(self, node: Column, parents: Sequence[Column], sample: FloatArray) -> Rule:
        return Rule(self.predict, law_for(node, self.levels), self.slopes)


@dataclass(frozen=True, eq=False)
class Encoder:
    """Parents as plain numbers: missing ones filled in and flagged, many levels one-hot."""

    plain: list[int]
    ceilings: FloatArray
    """A plain cell above its ceiling is a new label."""
    fills: FloatArray
    flagged: BoolArray
    one_hot: dict[int, FloatArray]

    @classmethod
    def of(cls, task: Task) -> Self:
        parents = list(enumerate(task.parents))
        one_hot = {
            i: np.array(p.levels)
            for i, p in parents
            if p.kind == "unordered" or (p.labels is not None and len(p.labels) > 2)
        }
        plain = [i for i, _ in parents if i not in one_hot]
        ceilings = [np.inf if p.labels is None else 1 for i, p in parents if i in plain]
        cells = task.cells[:, plain]
        present = ~np.isnan(cells)
        fills = task.weights @ np.nan_to_num(cells) / np.maximum(task.weights @ present, 1e-300)
        return cls(plain, np.array(ceilings), fills, np.asarray(~present.all(axis=0)), one_hot)

    def __call__(self, cells: FloatArray) -> FloatArray:
        plain = cells[:, self.plain] if self.one_hot else cells
        present = plain <= self.ceilings
        if not present.all():
            plain = np.where(present, plain, self.fills)
        if not self.one_hot and not self.flagged.any():
            return plain
        indicators = [cells[:, [i]] == levels for i, levels in self.one_hot.items()]
        return np.hstack([plain, ~present[:, self.flagged], *indicators])


def learn_linear(task: Task) -> Learnt:
    encode = Encoder.of(task)
    design, share = encode(task.cells), task.weights / task.weights.sum()
    centre = design[0] + share @ (design - design[0])
    spread = np.sqrt(share @ (design - centre) ** 2)
    spread[spread == 0] = 1
    # Indicators keep their scale, so that the penalty below holds rare levels back.
    spread[len(encode.plain) :] = 1
    standard = (design - centre) / spread
    if task.levels is None:
        root, mean = np.sqrt(share)[:, None], share @ task.target
        slopes = np.linalg.lstsq(root * standard, root * (task.target[:, None] - mean), 1e-10)[0]
        intercept = np.array([mean])
    else:
        from sklearn.linear_model import LogisticRegression

        fit = LogisticRegression(max_iter=1000, tol=1e-3).fit(standard, task.target, task.weights)
        slopes, intercept = fit.coef_.T, fit.intercept_
    slopes = slopes / spread[:, None]
    predict = partial(_affine, encode, slopes, intercept - centre @ slopes)
    if task.levels is not None:
        return Learnt(partial(_chances, predict), task.levels)
    return Learnt(predict, None, None if encode.one_hot else slopes[: len(task.parents), 0])


def learn_trees(task: Task, held_out: Task) -> Learnt:
    """Boosting stops when it no longer improves on `held_out`."""
    from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

    encode = partial(_tree_inputs, _tree_codes(task))
    unordered = [parent.kind == "unordered" for parent in task.parents]
    settings = {
        "categorical_features": unordered,
        "early_stopping": True,
        "l2_regularization": 1.0,
        "max_depth": 4,
        "max_leaf_nodes": None,
        "n_iter_no_change": 5,
        "random_state": task.seed % 2**32,
        "tol": 1e-5 if task.levels is None else 1e-4,
    }
    if task.levels is None:
        centre, spread = float(task.target.mean()), float(task.target.std()) or 1.0
        trees = HistGradientBoostingRegressor(max_iter=300, learning_rate=0.15, **settings)
    else:
        centre, spread = 0.0, 1.0
        trees = HistGradientBoostingClassifier(max_iter=100, learning_rate=0.2, **settings)
    inputs = encode(task.cells)
    trees.fit(
        inputs,
        (task.target - centre) / spread,
        _unless_equal(task.weights),
        X_val=encode(held_out.cells),
        y_val=(held_out.target - centre) / spread,
        sample_weight_val=_unless_equal(held_out.weights),
    )
    categories = [int(position) for position in np.flatnonzero(unordered)]
    predict = _compiled(trees, encode, inputs, categories)
    if task.levels is None:
        return Learnt(partial(_rescaled, predict, centre, spread), None)
    return Learnt(partial(_compose, all_chances, predict), task.levels)


def learn_with(estimator: Any, task: Task) -> Learnt:
    """Fit a copy of a bare estimator, which could not take labels or missing values itself."""
    encode = Encoder.of(task)
    inputs = encode(task.cells)
    target = task.target if task.levels is None else task.target.astype(int)
    predict = _compiled(fit_copy(estimator, inputs, target, task.weights), encode, inputs)
    if task.levels is None:
        return Learnt(predict, None)
    return Learnt(partial(_compose, all_chances, predict), task.levels)


def fit_copy(estimator: Any, inputs: Any, target: Any, weights: FloatArray) -> Any:
    from sklearn.base import clone

    copy = clone(estimator, safe=False)
    if _unless_equal(weights) is None:
        copy.fit(inputs, target)
    else:
        prefix = f"{copy.steps[-1][0]}__" if hasattr(copy, "steps") else ""
        copy.fit(inputs, target, **{f"{prefix}sample_weight": weights})
    return copy


def _compiled(
    estimator: Any,
    encode: Callable[[FloatArray], FloatArray],
    inputs: FloatArray,
    categorical: Sequence[int] = (),
) -> Callable[[FloatArray], FloatArray]:
    table = Table(inputs, "the parents")
    schema, rows = Schema.read(table, table.names, categorical)
    predictor = Predictor.of(Model.adapt(estimator, schema, table.names, rows), rows)
    return partial(_compose, predictor.predict, encode)


def _tree_codes(task: Task) -> dict[int, FloatArray]:
    """The cells that trees tell apart in each column of labels or categories: the commonest,
    as scikit-learn takes at most 255."""
    codes = {}
    for position, parent in enumerate(task.parents):
        if parent.kind == "unordered" or parent.labels is not None:
            cells = task.cells[:, position]
            levels, counts = np.unique(cells[~np.isnan(cells)], return_counts=True)
            codes[position] = np.sort(levels[np.argsort(-counts, kind="stable")[:255]])
    return codes


def _tree_inputs(codes: dict[int, FloatArray], cells: FloatArray) -> FloatArray:
    inputs = cells.copy(order="F") if codes else cells
    for position, levels in codes.items():
        found = np.searchsorted(levels, cells[:, position])
        known = np.append(levels, np.nan)[found] == cells[:, position]
        inputs[:, position] = np.where(known, found, np.nan)
    return inputs


def _unless_equal(weights: FloatArray) -> FloatArray | None:
    return None if (weights == weights[0]).all() else weights


Step = Callable[[FloatArray], FloatArray]


def _compose(outer: Step, inner: Step, cells: FloatArray) -> FloatArray:
    return outer(inner(cells))


def _affine(
    encode: Step, slopes: FloatArray, intercept: FloatArray, cells: FloatArray
) -> FloatArray:
    return encode(cells) @ slopes + intercept


def _rescaled(predict: Step, centre: float, spread: float, cells: FloatArray) -> FloatArray:
    return centre + spread * predict(cells)


def _chances(margin: Step, cells: FloatArray) -> FloatArray:
    scores = margin(cells)
    if scores.shape[1] == 1:
        scores = np.c_[np.zeros(len(scores)), scores]
    return softmax(scores)

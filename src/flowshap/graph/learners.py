"""Mechanisms that flowshap learns: linear, boosted trees, or a bare estimator of the caller's.

Each is made by `fit` from a `Task`. A new label, or a cause that could not be imputed, counts
as an average one. But for the caller's estimator, they hold only arrays and plain values.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from flowshap.data.encoding import Encoder
from flowshap.data.schema import Column, Schema
from flowshap.data.table import Table
from flowshap.graph.mechanism import Rule, all_chances, law_for
from flowshap.learn.boosting import MOST_LEVELS, BoostedTrees, Examples, boost
from flowshap.learn.estimators import fit_estimator
from flowshap.models.adapter import Model
from flowshap.models.links import softmax
from flowshap.models.predictor import Predictor
from flowshap.types import BoolArray, FloatArray, IntArray

_SINGULAR = 1e-13


@dataclass(frozen=True, eq=False)
class Task:
    parents: Sequence[Column]
    cells: FloatArray
    target: FloatArray
    """Numbers, or positions among the `levels`."""
    weights: FloatArray
    resamplings: FloatArray
    """Rows x refits: the factor on each row's weight."""
    seed: int
    levels: FloatArray | None = None
    """For a classification, the node's cells that the target counts."""

    @property
    def values(self) -> FloatArray:
        return self.target if self.levels is None else self.levels[self.target.astype(int)]

    def rows(self, chosen: BoolArray | IntArray) -> Self:
        names = ("cells", "target", "weights", "resamplings")
        return replace(self, **{name: getattr(self, name)[chosen] for name in names})

    def classified(self) -> Self:
        levels, target = np.unique(self.values, return_inverse=True)
        return replace(self, target=target.astype(np.float64), levels=levels)

    def resampled(self) -> list[Self]:
        """Itself, then each refit's task."""
        return [self, *(replace(self, weights=self.weights * own) for own in self.resamplings.T)]

    def one_hot_encoder(self) -> Encoder:
        """Ordered labels get an indicator each too, as their steps need not be equal."""
        parents = [
            replace(parent, kind="unordered") if len(parent.labels or ()) > 2 else parent
            for parent in self.parents
        ]
        return Encoder.fit(parents, self.cells, self.weights)


@dataclass(frozen=True, eq=False)
class LearntMechanism(ABC):
    encoder: Encoder
    levels: FloatArray | None

    @abstractmethod
    def predict(self, cells: FloatArray) -> FloatArray:
        """From rows x parents to rows x 1, or to the chances of the `levels`."""

    @property
    def slopes(self) -> FloatArray | None:
        return None

    def bind(self, node: Column, parents: Sequence[Column], sample: FloatArray) -> Rule:
        return Rule(self.predict, law_for(node, self.levels), self.slopes)

    def _from_margin(self, margin: FloatArray) -> FloatArray:
        if self.levels is None:
            return margin
        return softmax(np.c_[np.zeros(len(margin)), margin] if margin.shape[1] == 1 else margin)


@dataclass(frozen=True, eq=False)
class ConstantMechanism:
    value: float

    def predict(self, cells: FloatArray) -> FloatArray:
        return np.full((len(cells), 1), self.value)

    def bind(self, node: Column, parents: Sequence[Column], sample: FloatArray) -> Rule:
        return Rule(self.predict, law_for(node, None), np.zeros(len(parents)))


@dataclass(frozen=True, eq=False)
class LinearMechanism(LearntMechanism):
    """Least squares, or logistic regression."""

    coefficients: FloatArray
    """Parents x outputs, in the parents' own units; 0 for one that is one-hot."""
    effects: FloatArray
    """Indicators x outputs, and a last row of zeros for a cell that sets none."""
    intercept: FloatArray
    whole: bool = False
    """For an exact relation that gives whole numbers, which rounding errors must not spoil."""

    @classmethod
    def fit(cls, task: Task) -> Self:
        encoder = task.one_hot_encoder()
        design, numeric = encoder.design(task.cells), ~encoder.unordered
        if task.levels is None:
            terms, intercept = _least_squares(design, task.target[:, None], task.weights)
        else:
            from sklearn.linear_model import LogisticRegression

            # Indicators are not scaled up, so the penalty holds rare levels back. Their gradients
            # are as small as their shares of the rows, and the tolerance must be too.
            tol = min(1e-3, 0.03 / design.shape[1])
            fit = LogisticRegression(max_iter=1000, tol=tol).fit(design, task.target, task.weights)
            terms, intercept = fit.coef_.T, fit.intercept_
        coefficients = np.zeros((len(numeric), len(intercept)))
        coefficients[numeric], effects = np.split(terms, [numeric.sum()])
        coefficients /= encoder.spread[:, None]
        intercept = intercept - encoder.mean @ coefficients
        return cls(encoder, task.levels, coefficients, np.pad(effects, ((0, 1), (0, 0))), intercept)

    def predict(self, cells: FloatArray) -> FloatArray:
        # Outputs x rows, as NumPy is slow along a short last axis.
        margin = self.coefficients.T @ self.encoder.fill(cells).T + self.intercept[:, None]
        for places in self.encoder.hot(cells):
            margin += self.effects.T.take(places, axis=1)
        return self._from_margin(np.rint(margin.T) if self.whole else margin.T)

    @property
    def n_terms(self) -> int:
        return len(self.coefficients) + len(self.effects)

    @property
    def slopes(self) -> FloatArray | None:
        curved = self.levels is not None or self.encoder.unordered.any()
        return None if curved else self.coefficients[:, 0]


@dataclass(frozen=True, eq=False)
class TreeMechanism(LearntMechanism):
    trees: BoostedTrees
    """Over the encoder's `codes`."""

    @classmethod
    def fit(cls, task: Task, held_out: Task) -> Self:
        """Boosting stops when it no longer improves on `held_out`."""
        encoder = Encoder.fit(task.parents, task.cells, task.weights, MOST_LEVELS)
        settings: dict[str, Any]
        if task.levels is None:
            unit = float(task.target.std()) or 1.0
            settings = {"unit": unit, "max_iter": 300, "learning_rate": 0.15, "tol": 1e-5}
        else:
            settings = {"classify": True, "max_iter": 100, "learning_rate": 0.2, "tol": 1e-4}
        settings |= {"l2_regularization": 1.0, "max_depth": 4, "max_leaf_nodes": None}
        kept, held = (
            Examples(encoder.codes(part.cells), part.target, part.weights)
            for part in (task, held_out)
        )
        trees = boost(kept, held, task.seed, level_counts=encoder.level_counts, **settings)
        return cls(encoder, task.levels, trees)

    def predict(self, cells: FloatArray) -> FloatArray:
        return self._from_margin(self.trees.predict(self.encoder.codes(cells)))


@dataclass(frozen=True, eq=False)
class EstimatorMechanism(LearntMechanism):
    """A copy of a bare estimator, which could not take labels or missing values itself."""

    predictor: Predictor

    @classmethod
    def fit(cls, estimator: Any, task: Task) -> Self:
        encoder = task.one_hot_encoder()
        table = Table(inputs := encoder.design(task.cells, scaled=False, dense=True), "the parents")
        target = task.target if task.levels is None else task.target.astype(int)
        fitted = fit_estimator(estimator, inputs, target, task.weights, task.seed)
        schema, rows = Schema.read(table, table.names)
        model = Model.adapt(fitted, schema, table.names, rows)
        return cls(encoder, task.levels, Predictor.of(model, rows))

    def predict(self, cells: FloatArray) -> FloatArray:
        fitted = self.predictor.predict(self.encoder.design(cells, scaled=False, dense=True))
        return fitted if self.levels is None else all_chances(fitted)


def _least_squares(
    design: Any, target: FloatArray, weights: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """The shortest best coefficients and the intercept, for a dense or sparse design."""
    shares = weights / weights.sum()
    centre, weighted = shares @ design, design.T * shares
    sizes, axes = np.linalg.eigh(weighted @ design - np.outer(centre, centre))
    kept = sizes > _SINGULAR * max(sizes[-1], 1)
    sizes, axes, terms = sizes[kept, None], axes[:, kept], np.zeros((len(centre), 1))
    for _ in range(3):  # fitting what is left wins back the digits that the normal equations lose
        left = target - design @ terms
        terms += axes @ (axes.T @ (weighted @ (left - shares @ left)) / sizes)
    return terms, shares @ (target - design @ terms)

"""Mechanisms that the caller supplies: functions, and estimators that take frames."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from flowshap.data.columns import Storage
from flowshap.data.schema import Column, Schema
from flowshap.errors import FlowshapError, listing, require_known, suggestion
from flowshap.graph.mechanism import Rule, all_chances, law_for
from flowshap.graph.noise import AdditiveNoise, LabelOverride
from flowshap.models.adapter import Model
from flowshap.models.inputs import feature_names
from flowshap.models.predictor import Predictor
from flowshap.types import AnyArray, FloatArray, IntArray


@dataclass(frozen=True, eq=False)
class Function:
    function: Callable[[dict[Any, Any]], Any]

    def bind(self, node: Column, parents: Sequence[Column], sample: FloatArray) -> Rule:
        # A residual added to a level would make a 2 or a -1 of a flag. But two values alone do
        # not make a flag: the data may have had just two rows.
        gives = self._call(node, parents, sample).dtype.kind
        flag = gives == "b" or (gives in "iu" and node.categorical)
        has_levels = flag or node.labels is not None or node.kind == "unordered"
        return Rule(
            partial(self._predict, node, parents),
            LabelOverride() if has_levels else AdditiveNoise(),
        )

    def _call(self, node: Column, parents: Sequence[Column], cells: FloatArray) -> AnyArray:
        columns = {p.name: _as_array(p, cells[:, i]) for i, p in enumerate(parents)}
        try:
            return np.asarray(self.function(columns))
        except KeyError as error:
            require_known(
                error.args, columns, f"a parent of {node.name!r}, yet its mechanism reads it"
            )
            raise

    def _predict(self, node: Column, parents: Sequence[Column], cells: FloatArray) -> FloatArray:
        subject = f"The mechanism of {node.name!r}"
        returned = self._call(node, parents, cells)
        if returned.shape not in ((len(cells),), (len(cells), 1)):
            raise FlowshapError(
                f"{subject} returned shape {returned.shape} for {len(cells)} rows. It gets a 1-D "
                "array for each parent and must return one too."
            )
        values = _as_cells(node, returned.ravel(), subject)
        broken = np.isinf(values) | (np.isnan(values) & ~np.isnan(cells).any(axis=1))
        if broken.any():
            row = Schema(tuple(parents), "numpy").describe_row(cells[broken.argmax()])
            raise FlowshapError(f"{subject} returned {values[broken.argmax()]} for {row}.")
        return values[:, None]


@dataclass(frozen=True, eq=False)
class FittedEstimator:
    """A regressor or classifier that was fitted on the parents' own columns."""

    estimator: Any

    def bind(self, node: Column, parents: Sequence[Column], sample: FloatArray) -> Rule:
        subject = f"The mechanism of {node.name!r}"
        names = tuple(parent.name for parent in parents)
        own = feature_names(self.estimator, names)
        obvious = len(names) == 1 or all(isinstance(name, int) for name in names)
        if set(own or ()) != set(names) and not (own is None and obvious):
            raise FlowshapError(
                f"{subject} was fitted on {listing(own) if own else 'unnamed columns'}, but the "
                f"node's parents are {listing(names)}. Fit it on a frame of exactly those, or "
                "pass it unfitted."
            )
        schema = parents_schema(parents, "pandas" if own else "numpy")
        model = Model.adapt(self.estimator, schema, own or names, sample, subject=subject)
        predictor = Predictor.of(model, sample)
        if model.output.scale == "probability":
            levels = _as_cells(node, np.array(model.output.classes, dtype=object), subject)
            order = np.argsort(levels)
            return Rule(partial(_chances, predictor, order), law_for(node, levels[order]))
        if node.labels is not None or model.n_outputs != 1 or model.output.targets:
            raise FlowshapError(
                f"{subject} must be a regressor with one output for a column of numbers, or else "
                "a classifier with `predict_proba`."
            )
        slopes = predictor.linear.weights[:, 0] if predictor.linear else None
        return Rule(predictor.predict, AdditiveNoise(), slopes)


def parents_schema(parents: Sequence[Column], library: str = "pandas") -> Schema:
    """Mechanisms get pandas frames, with floats for numbers, whichever library holds the data."""
    return Schema(tuple(replace(p, storage=_plain_storage(p)) for p in parents), library)


def _plain_storage(column: Column) -> Storage:
    if column.times:
        return column.storage.in_pandas()
    if column.labels is None:
        return Storage(np.dtype(np.float64))
    categories = column.storage.categories
    if categories is None:
        dtype = np.dtype(bool if column.labels == (False, True) else object)
        return Storage(dtype, None, np.nan, column.storage.has_missing)
    ordered = bool(getattr(column.storage.dtype, "ordered", False))
    return Storage(pd.CategoricalDtype(categories, ordered), categories, np.nan, True)


def _chances(predictor: Predictor, order: IntArray, cells: FloatArray) -> FloatArray:
    return all_chances(predictor.predict(cells))[:, order]


def _as_array(column: Column, cells: FloatArray) -> Any:
    if column.times:
        return column.as_times(cells)
    if column.labels is None:
        return cells.copy()
    if column.labels == (False, True):
        return cells.copy() if column.storage.has_missing else cells.astype(bool)
    return column.as_labels(cells)


def _as_cells(node: Column, values: Any, subject: str) -> FloatArray:
    if node.times:
        return node.from_times(values, "its mechanism's output")
    if node.labels is None:
        if values.dtype.kind in "Mm":
            raise FlowshapError(f"{subject} must give numbers, such as days, not {values.dtype}.")
        try:
            return np.asarray(values, dtype=np.float64)
        except (TypeError, ValueError) as error:
            raise FlowshapError(f"{subject} must give numbers ({error}).") from error
    codes, labels = pd.factorize(values)
    if unknown := [label for label in labels.tolist() if label not in node.labels]:
        raise FlowshapError(
            f"{unknown[0]!r} is not a level of {node.name!r}, yet its mechanism gives it. "
            f"{suggestion(unknown[0], node.labels)} If the background lacks a real level, pass "
            "graph.fit(data) with data that holds it."
        )
    positions = [node.labels.index(label) for label in labels.tolist()]
    return np.array([*positions, np.nan])[codes]  # type: ignore[no-any-return]

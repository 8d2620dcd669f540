"""Following each column through a Pipeline's transformers, where they treat columns one by one."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from flowshap.data.table import library_of
from flowshap.models.trees.ensemble import UnsupportedTrees
from flowshap.models.trees.feeds import Feed, as_key
from flowshap.models.trees.reading import require_small_table
from flowshap.types import AnyArray, BoolArray, FloatArray

_SCALERS: dict[str, dict[str, np.ufunc]] = {
    "StandardScaler": {"mean_": np.subtract, "scale_": np.divide},
    "RobustScaler": {"center_": np.subtract, "scale_": np.divide},
    "MinMaxScaler": {"scale_": np.multiply, "min_": np.add},
    "MaxAbsScaler": {"scale_": np.divide},
}
"""Each one's parameters, in the order in which it applies them."""


def fold(steps: Sequence[Any], feeds: list[Feed]) -> list[Feed]:
    """The feeds that come out of `steps`. Raises `UnsupportedTrees` at one that mixes columns,
    or that is not scikit-learn's own."""
    for step in steps:
        if step is not None and step != "passthrough":
            feeds = _find_rule(step)(step, feeds)
    return feeds


def _find_rule(step: Any) -> Callable[[Any, list[Feed]], list[Feed]]:
    kind = type(step)
    if kind.__module__.startswith("sklearn.feature_selection."):
        return _select
    if library_of(step) != "sklearn" or kind.__name__ not in _RULES:
        raise UnsupportedTrees(f"the transformer {kind.__name__}")
    return _RULES[kind.__name__]


def _pipeline(pipeline: Any, feeds: list[Feed]) -> list[Feed]:
    return fold([step for _, step in pipeline.steps], feeds)


def _by_column(transformer: Any, feeds: list[Feed]) -> list[Feed]:
    if transformer.transformer_weights:
        raise UnsupportedTrees("a ColumnTransformer with weights")
    folded = []
    for name, step, _ in transformer.transformers_:
        chosen = [feeds[index] for index in transformer._transformer_to_input_indices[name]]
        if chosen and step != "drop":
            folded += fold([step], chosen)
    return folded


def _identity(transformer: Any, feeds: list[Feed]) -> list[Feed]:
    if transformer.func is not None:
        raise UnsupportedTrees("a FunctionTransformer")
    return feeds


def _select(selector: Any, feeds: list[Feed]) -> list[Feed]:
    return [feeds[index] for index in selector.get_support(indices=True)]


def _impute(imputer: Any, feeds: list[Feed]) -> list[Feed]:
    marker, single = imputer.missing_values, all(feed.single for feed in feeds)
    if isinstance(marker, Real) and not pd.isna(marker):
        feeds = [feed.missing_between(float(marker), float(marker)) for feed in feeds]
        marker = np.nan

    def is_gap(inputs: AnyArray) -> BoolArray:
        if marker is pd.NA:
            return np.asarray(pd.isna(inputs))
        return np.asarray(inputs != inputs if marker != marker else inputs == marker)

    def filled(feed: Feed, fill: Any) -> Feed:
        def values(cells: FloatArray) -> AnyArray:
            inputs = feed.values(cells)
            return np.where(is_gap(inputs), np.float32(fill) if single else fill, inputs)

        return replace(feed, values=values, single=single)

    fills = zip(feeds, imputer.statistics_, strict=True)
    flagged = imputer.indicator_.features_ if imputer.add_indicator else ()
    return [
        *(filled(feed, fill) for feed, fill in fills if not pd.isna(fill)),
        *(_flag(feeds[index], is_gap) for index in flagged),
    ]


def _flag(feed: Feed, is_gap: Callable[[AnyArray], BoolArray]) -> Feed:
    """1 where the input is missing. On numbers that is flat, and so still suits a threshold."""
    flag = feed.stepped(is_gap)
    if not feed.last_cell:
        return flag
    return replace(flag, last_cell=lambda top: np.where(top >= 0, np.inf, -np.inf))


def _scale(scaler: Any, feeds: list[Feed]) -> list[Feed]:
    """The scaler's own arithmetic, step for step, so that it rounds the same way."""
    import sklearn

    if getattr(scaler, "clip", False):
        raise UnsupportedTrees("a scaler that clips")
    single = all(feed.single for feed in feeds)
    dtype = np.float32 if single else np.float64
    kind = type(scaler).__name__
    steps = dict(_SCALERS[kind])
    if kind == "StandardScaler" and not scaler.with_mean:  # it still keeps the mean
        del steps["mean_"]
    applied = [(steps[name], by) for name in steps if (by := getattr(scaler, name)) is not None]
    # It is the one scaler that rounds its parameters too, since scikit-learn 1.8.
    if kind == "StandardScaler" and not sklearn.__version__.startswith("1.7."):
        applied = [(apply, by.astype(dtype)) for apply, by in applied]

    def scaled(index: int, inputs: FloatArray) -> FloatArray:
        inputs = inputs.astype(dtype)
        for apply, by in applied:
            inputs = apply(inputs, by[index]).astype(dtype)
        return inputs.astype(np.float64)

    return [
        replace(feed.through(partial(scaled, index)), single=single)
        for index, feed in enumerate(feeds)
    ]


def _encode(encoder: Any, feeds: list[Feed]) -> list[Feed]:
    """Ask the encoder what it makes of each category, and in the last row of an unknown one."""
    lenient = getattr(encoder, "handle_unknown", None) != "error"
    n_rows = max(map(len, encoder.categories_)) + 1
    require_small_table(8 * n_rows * sum(getattr(encoder, "_n_features_outs", [len(feeds)])))
    columns = [np.resize(known, n_rows) for known in encoder.categories_]
    if lenient:
        columns = [_ending_in_unknown(column) for column in columns]
    frame = pd.DataFrame({i: pd.Series(c, dtype=c.dtype) for i, c in enumerate(columns)})
    frame.columns = getattr(encoder, "feature_names_in_", frame.columns)
    encoded = encoder.transform(frame)
    encoded = np.asarray(encoded.toarray() if hasattr(encoded, "toarray") else encoded, np.float64)
    widths = getattr(encoder, "_n_features_outs", encoded.shape[1] // len(feeds))
    folded = []
    for index, outputs in zip(np.repeat(range(len(feeds)), widths), encoded.T, strict=True):
        known, unknown = encoder.categories_[index], outputs[-1] if lenient else 0.0
        differing = np.flatnonzero(outputs[: len(known)] != unknown)
        table = dict(zip(map(as_key, known[differing].tolist()), outputs[differing], strict=True))
        folded.append(feeds[index].looked_up(table, unknown))
    return folded


def _ending_in_unknown(column: AnyArray) -> AnyArray:
    if column.dtype.kind in "iuf":
        return np.append(column[:-1], 2 * np.nanmax(np.abs(column.astype(np.float64))) + 1)
    if column.dtype.kind == "b":
        return column
    return np.append(column[:-1].astype(object), "\0unknown")


_RULES: dict[str, Callable[[Any, list[Feed]], list[Feed]]] = {
    "Pipeline": _pipeline,
    "ColumnTransformer": _by_column,
    "FunctionTransformer": _identity,
    "SimpleImputer": _impute,
    **dict.fromkeys(_SCALERS, _scale),
    **dict.fromkeys(("OneHotEncoder", "OrdinalEncoder", "TargetEncoder"), _encode),
}

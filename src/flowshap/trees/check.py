"""Comparing a reading with the model's own output, on rows made to expose a wrong one."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import suppress

import numpy as np

from flowshap.core.model import Model
from flowshap.core.schema import Column
from flowshap.core.types import FloatArray
from flowshap.trees.ensemble import Ensemble, UnsupportedTrees

_PROBES = 256
_MISSING_SHARE = 0.08


def probe_rows(model: Model, sample: FloatArray, ensemble: Ensemble | None) -> Iterator[FloatArray]:
    """Sets of rows whose cells lie on and just above thresholds, take every label, or are missing.
    A model may refuse a cell, so each set is more cautious than the one before."""
    columns = {position: model.schema.columns[position] for position in model.inputs}
    n_rows = max(_PROBES, *(2 * len(column.labels or ()) for column in columns.values()))
    for all_labels, all_missing in ((True, True), (False, True), (True, False), (False, False)):
        generator = np.random.default_rng(0)
        rows = sample[generator.integers(len(sample), size=n_rows)].copy(order="F")
        for position, column in columns.items():
            cells = rows[:, position]
            choices = _choices(position, column, ensemble, all_labels)
            if len(choices):
                # A quarter keep their real values, and so reach the parts that real rows do.
                count = n_rows * 3 // 4
                turns = generator.permutation(max(count, len(choices)))[:count]
                cells[generator.permutation(n_rows)[:count]] = choices[turns % len(choices)]
            if all_missing or column.storage.has_missing:
                blank = generator.random(n_rows) < _MISSING_SHARE
                cells[blank & (column.labels is None or column.storage.has_missing)] = np.nan
        yield rows


def _choices(position: int, column: Column, ensemble: Ensemble | None, bold: bool) -> FloatArray:
    if column.labels is not None:
        return np.arange(len(column.labels), dtype=np.float64) if bold else np.array(column.levels)
    if ensemble is None or position not in ensemble.splits:
        return np.empty(0)
    if position in ensemble.cuts:
        ends = ensemble.cuts[position] if bold else np.empty(0)
    else:
        ends = ensemble.threshold[ensemble.splits[position]]
    ends = ends[np.abs(ends) < 1e30]
    return np.concatenate([ends, np.nextafter(ends, np.inf)])


def own_output(
    model: Model, sample: FloatArray, probes: Iterator[FloatArray]
) -> tuple[FloatArray, FloatArray]:
    """The sample and the first set of probes that the model accepts, and its output for them."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # they would be about rows that the caller never made
        for made in probes:
            rows = np.vstack([sample, made])
            with suppress(Exception):  # each library has its own error for a cell that it refuses
                return rows, model.predict(rows)
    raise UnsupportedTrees("it refuses the rows that would check its trees")


def require_agreement(
    predict: Callable[[FloatArray], FloatArray],
    rows: FloatArray,
    expected: FloatArray,
    tolerance: float,
) -> None:
    """`tolerance` is a share of the largest output."""
    found = predict(rows)
    if found.shape != expected.shape:
        raise UnsupportedTrees("its output is not that of its trees")
    if not np.abs(found - expected).max() <= tolerance * np.abs(expected).max():
        raise UnsupportedTrees("its trees, as read, differ from its own output")

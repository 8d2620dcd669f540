"""The model's own output, on rows made to expose a wrong reading of its trees."""

from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from flowshap.data.schema import Column
from flowshap.models.adapter import Model
from flowshap.models.trees.ensemble import Ensemble, UnsupportedTrees
from flowshap.models.trees.levels import Levels
from flowshap.types import FloatArray

_PROBES = 256
_MISSING_SHARE = 0.08


def takes_new_numbers(model: Model, sample: FloatArray, ensemble: Ensemble) -> bool:
    """Whether the numeric columns that the model takes for categories may hold any number. If
    not, a draw or a mechanism that makes a new one must meet the model's own refusal."""
    row = sample[:1].copy()
    numeric = [column for column in ensemble.cuts if not model.schema.columns[column].categorical]
    row[0, numeric] = [2 * np.abs(ensemble.cuts[column]).max() + 0.5 for column in numeric]
    return not numeric or _attempt(model, row) is not None


def _attempt(model: Model, rows: FloatArray) -> FloatArray | None:
    with suppress(Exception):  # each library has its own error for a cell that it refuses
        return model.predict(rows)
    return None


def own_outputs(
    model: Model,
    sample: FloatArray,
    ensemble: Ensemble | None,
    listed: dict[int, Levels] | None = None,
) -> Iterator[tuple[FloatArray, FloatArray]]:
    """Sets of rows with the model's output, each from a call of its own. One fraction or gap turns
    a whole column of integers into floats, and a scaler may then compute in another precision.
    `ensemble`, if it is over the schema's columns, gives the thresholds to try. The columns in
    `listed` take just those cells."""
    yield sample, model.predict(sample)
    whole = [position for position in model.reads if _holds_integers(model, position, sample)]
    for rows in _probes(model, sample, ensemble, listed or {}):
        if (expected := _attempt(model, rows)) is not None:
            yield rows, expected
            if whole:
                rows = _with_integers(rows, whole, sample)
                if (expected := _attempt(model, rows)) is not None:
                    yield rows, expected
            return
    raise UnsupportedTrees("it refuses the rows that would check its trees")


def _holds_integers(model: Model, position: int, sample: FloatArray) -> bool:
    return model.schema.columns[position].labels is None and not (sample[:, position] % 1).any()


def _with_integers(rows: FloatArray, columns: list[int], sample: FloatArray) -> FloatArray:
    """The rows with whole numbers in `columns`, within the sample's range so that they fit."""
    rows, real = rows.copy(), sample[:, columns]
    cells = np.where(np.isnan(rows[:, columns]), real[0], np.ceil(rows[:, columns]))
    rows[:, columns] = np.clip(cells, real.min(axis=0), real.max(axis=0))
    return rows


def _probes(
    model: Model, sample: FloatArray, ensemble: Ensemble | None, listed: dict[int, Levels]
) -> Iterator[FloatArray]:
    """Sets of rows whose cells lie on and just above thresholds, take every label, or are missing.
    A model may refuse unseen levels or missing cells, so later sets go without them."""
    columns = {position: model.schema.columns[position] for position in model.reads}
    n_rows = max(_PROBES, *(2 * len(column.labels or ()) for column in columns.values()))
    count = n_rows * 3 // 4  # the rest keep real values, and so reach the leaves that those do
    for unseen, missing in ((True, True), (False, True), (True, False), (False, False)):
        generator = np.random.default_rng(0)
        rows = np.asfortranarray(sample[generator.integers(len(sample), size=n_rows)])
        for position, column in columns.items():
            cells = rows[:, position]
            levels = listed.get(position)
            choices = levels.cells[:-1] if levels else _choices(position, column, ensemble, unseen)
            if len(choices):
                turns = generator.choice(max(count, len(choices)), count, replace=False)
                cells[generator.permutation(n_rows)[:count]] = choices[turns % len(choices)]
            gaps = column.storage.has_missing or (missing and column.labels is None)
            if gaps and (levels is None or levels.takes_missing):
                cells[generator.random(n_rows) < _MISSING_SHARE] = np.nan
        yield rows


def _choices(position: int, column: Column, ensemble: Ensemble | None, unseen: bool) -> FloatArray:
    if column.labels is not None:
        return np.arange(float(len(column.labels))) if unseen else np.array(column.levels)
    if ensemble is None or position not in ensemble.splits:
        return np.empty(0)
    if position in ensemble.cuts and not unseen:
        return np.array(column.levels)
    ends = ensemble.cuts.get(position, ensemble.threshold[ensemble.splits[position]])
    ends = ends[np.abs(ends) < 1e30]
    return np.concatenate([ends, np.nextafter(ends, np.inf)])

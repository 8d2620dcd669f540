"""Models of a table of lags: those that give every step at once, and those run step by step."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from flowshap.data.background import evenly_spaced
from flowshap.errors import FlowshapError, listing, require_distinct
from flowshap.forecast.compiled import CompiledStep, Step
from flowshap.forecast.forecaster import Stage, in_stages, linear_model
from flowshap.forecast.history import History, Lagged, Lags
from flowshap.models.choice import choose_output
from flowshap.models.inputs import feature_names
from flowshap.models.linear import is_said_to_be_linear
from flowshap.models.outputs import Output
from flowshap.models.returned import as_numbers
from flowshap.models.wrappers import owner_of, unwrap
from flowshap.types import FloatArray, Frame, Name

_TRIAL_ROWS = 500
_CLEARLY_BETTER = 0.9


@dataclass(frozen=True, eq=False)
class LagReader:
    """The caller's model, and what it reads."""

    output: Output
    inputs: Sequence[Lagged]
    names: Sequence[Name]
    takes_arrays: bool

    def __call__(self, columns: Sequence[Any]) -> FloatArray:
        table = pd.DataFrame(dict(zip(self.names, columns, strict=True)))
        returned = self.output.call(table.to_numpy() if self.takes_arrays else table)
        return as_numbers(returned, self.output.names, "The model").reshape(len(table), -1)


@dataclass(frozen=True, eq=False)
class Recursion:
    """Each step's forecasts are the next step's newest lags."""

    step: Step
    inputs: Sequence[Lagged]
    series: Sequence[Name]
    cells: Sequence[Lagged]
    steps: Sequence[int]

    def __call__(self, table: Frame) -> FloatArray:
        known = {cell: table[cell.name].array for cell in self.cells}
        for step in range(max(self.steps)):
            forecasts = self.step([known[cell.after(step)] for cell in self.inputs])
            ahead = (Lagged(name, step + 1) for name in self.series)
            known.update(zip(ahead, forecasts.T, strict=True))
        return np.array([known[Lagged(name, s)] for name in self.series for s in self.steps]).T


def lag_stages(
    model: Any,
    history: History,
    horizon: int,
    lags: Lags | None,
    exog_lags: Lags | None,
    oldest_first: bool | None,
) -> list[Stage]:
    reader, trial = _reader(model, history, horizon, lags, exog_lags, oldest_first)
    series, steps = [*history.series], list(range(1, horizon + 1))
    width = reader([trial[cell.name] for cell in reader.inputs]).shape[1]
    if width == len(series) * horizon:
        return [Stage(model, reader.inputs, steps, reader.names, reader.takes_arrays)]
    if width != len(series):
        raise FlowshapError(
            f"The model gives {width} numbers for a row. With {len(series)} series and "
            f"horizon={horizon} it must give {len(series)}, to be run step by step, or "
            f"{len(series) * horizon}, for all steps at once. Columns that it does not forecast go "
            "in `exog`."
        )
    read = (cell.after(step) for cell in reader.inputs for step in range(horizon))
    cells = history.in_order(c for c in read if c.offset < 1 or c.column not in series)

    is_linear = is_said_to_be_linear(owner_of(model), reader.output)
    inputs = trial[[cell.name for cell in reader.inputs]].set_axis(reader.names, axis="columns")
    one_step = CompiledStep.of(model, reader, inputs, reader.takes_arrays) or reader

    def stage(own: list[Lagged], steps: list[int]) -> Stage:
        recursion = Recursion(one_step, reader.inputs, series, own, steps)
        linear = _as_linear(recursion, _trial(history, own)) if is_linear else None
        return Stage(recursion if linear is None else linear, own, steps)

    return in_stages(cells, horizon, stage)


def _reader(
    model: Any,
    history: History,
    horizon: int,
    lags: Lags | None,
    exog_lags: Lags | None,
    oldest_first: bool | None,
) -> tuple[LagReader, Frame]:
    asked = history.inputs([] if lags is None else lags, 0 if exog_lags is None else exog_lags)
    own = feature_names(model, [cell.name for cell in history.at_every_step(asked, horizon)])
    if own:
        if oldest_first is not None:
            raise FlowshapError("The model names its columns. Leave `oldest_first` out.")
        inputs = [_parsed(name, history) for name in own]
        require_distinct((cell.name for cell in inputs), "the lags that the model's columns name")
        for given, columns in ((lags, history.series), (exog_lags, history.exog)):
            ours, theirs = (
                {c for c in cells if c.column in columns and c.offset < 2}
                for cells in (asked, inputs)
            )
            if given is not None and ours != theirs:
                differing = listing(cell.name for cell in history.in_order(ours ^ theirs))
                raise FlowshapError(
                    f"The lags given differ from those that the model was fitted on, in "
                    f"{differing}. It names its own, so leave them out."
                )
    else:
        inputs = _unnamed_inputs(model, history, horizon, asked, lags)
    estimator = hasattr(owner_of(model), "predict")
    arrays = not own and (estimator or not history.named)
    trial = _trial(history, inputs)
    names = own or [cell.name for cell in inputs]
    frame = trial.to_numpy() if arrays else trial.set_axis(names, axis="columns")
    reader = LagReader(choose_output(model, None, frame), inputs, names, arrays)
    if reader.output.scale != "prediction" or reader.output.targets:
        raise FlowshapError(
            "A forecast is a value of the series, and this model gives classes or scores. Explain "
            "it with fs.explain, on the table from fs.lag_table."
        )
    if own:
        return reader, trial
    backwards = sorted(inputs, key=lambda c: ([i.column for i in inputs].index(c.column), c.offset))
    reverse = replace(reader, inputs=backwards, names=[cell.name for cell in backwards])
    if oldest_first is None:
        _require_better_fit(reader, reverse, history)
    return reverse if oldest_first else reader, trial


def _unnamed_inputs(
    model: Any, history: History, horizon: int, asked: list[Lagged], lags: Lags | None
) -> list[Lagged]:
    if lags is None or not asked:
        raise FlowshapError("The model does not name its columns, so say which `lags` it reads.")
    steps, final = unwrap(owner_of(model))
    count = getattr([*steps, final][0], "n_features_in_", len(asked))
    for inputs in (asked, history.at_every_step(asked, horizon)):
        if len(inputs) == count:
            return inputs
    raise FlowshapError(
        f"The model takes {count} columns, but `lags` and `exog` make {len(asked)}: "
        f"{listing(cell.name for cell in asked)}."
    )


def _parsed(name: Name, history: History) -> Lagged:
    """A column such as sales_lag_1, "Sales lag1", sales(t-1), lag_1, price or price_horizon_2."""

    def squeezed(text: object) -> str:
        return re.sub(r"[\W_]", "", re.sub(r"t ?- ?(?=\d+\)?$)", "lag", str(text).casefold()))

    text, alone = squeezed(name), history.series.shape[1] == 1
    for column in [*history.exog, *history.series]:
        own, known_ahead = re.escape(squeezed(column)), column in history.exog
        if known_ahead and (ahead := re.fullmatch(rf"{own}(?:horizon([1-9]\d*))?", text)):
            return Lagged(column, int(ahead[1] or 1))
        if alone and not known_ahead:  # a series with no name of its own answers to any
            own = r"\D*" if column == "y" else f"(?:{own}|y)?"
        back = re.fullmatch(rf"{own}(?:lag|shift|l)(\d+)|lag(\d+){own}", text)
        if back and ((lag := int(back[1] or back[2])) or known_ahead):
            return Lagged(column, 1 - lag)
    example = Lagged(history.series.columns[0], 0).name
    raise FlowshapError(
        f"The model's column {name!r} is no lag of the series, such as {example!r}, and is not in "
        "`exog`. Fit the model on fs.lag_table, or pass a function that makes the model's columns "
        "from that table's."
    )


def _trial(history: History, cells: Sequence[Lagged]) -> Frame:
    origins = np.flatnonzero(history.complete(cells))
    if not len(origins):
        raise FlowshapError("No time has all the lags that the model reads. Give a longer series.")
    return history.table(cells, evenly_spaced(origins, _TRIAL_ROWS))


def _require_better_fit(reader: LagReader, reverse: LagReader, history: History) -> None:
    """Lags in the wrong order give a forecast like any other, so the series has to tell."""
    cells = [*reader.inputs, first := history.targets(1)[0]]
    if not history.complete(cells).any():
        return
    trial = _trial(history, cells)
    errors = [
        ((one([trial[cell.name] for cell in one.inputs])[:, 0] - trial[first.name]) ** 2).mean()
        for one in (reader, reverse)
    ]
    if errors[1] < _CLEARLY_BETTER * min(errors[0], trial[first.name].var()):
        raise FlowshapError(
            "The model forecasts this series better with its lags from the oldest to the newest "
            "than with lag 1 first. Say which it takes: oldest_first=True or oldest_first=False."
        )


def _as_linear(recursion: Recursion, trial: Frame) -> Any:
    """A linear model run step by step is still linear, which makes its values quicker or exact."""
    if not all(dtype.kind in "biuf" for dtype in trial.dtypes):
        return None
    rows = trial.to_numpy(np.float64)
    sizes = np.where(rows.any(axis=0), np.abs(rows).max(axis=0), 1)
    moved = recursion(pd.DataFrame(np.vstack([0 * sizes, np.diag(sizes)]), columns=trial.columns))
    weights, expected = (moved[1:] - moved[0]) / sizes[:, None], recursion(trial)
    if np.abs(rows @ weights + moved[0] - expected).max() > 1e-6 * np.abs(expected).max():
        return None
    return linear_model(weights, moved[0], [*trial])

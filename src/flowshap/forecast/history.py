"""Series and their regressors, cut into a row of lags for each time that a forecast starts from.

That time is the forecast's *origin*: the last at which the series are known.
"""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from flowshap.data.table import as_name
from flowshap.errors import FlowshapError, listing, require_distinct, require_known
from flowshap.options import whole_number
from flowshap.types import BoolArray, Frame, IntArray, Name

Lags = int | Iterable[int] | Mapping[Any, int | Iterable[int]]


class Lagged(NamedTuple):
    column: Name
    offset: int
    """Steps after the origin. Lag 1 is the origin itself, and lag 0 the first step ahead."""

    @property
    def name(self) -> str:
        when = f"horizon_{self.offset}" if self.offset > 0 else f"lag_{1 - self.offset}"
        return f"{self.column}_{when}"

    def after(self, steps: int) -> "Lagged":
        return Lagged(self.column, self.offset + steps)


@dataclass(frozen=True, eq=False)
class History:
    series: Frame
    """Floats, in order of time."""
    exog: Frame
    """From the same first time, and perhaps on into the future. It may have no columns."""
    named: bool
    """Whether the caller gave frames, and not arrays."""

    @classmethod
    def of(cls, series: Any, exog: Any = None) -> Self:
        named = hasattr(series, "to_frame") or hasattr(series, "columns")
        indexed = all(isinstance(data, pd.Series | pd.DataFrame) for data in (series, exog))
        frame = _in_time(series, "series", "y")
        for name, column in frame.items():
            if not pd.api.types.is_numeric_dtype(column):
                raise FlowshapError(
                    f"The series {name!r} must hold numbers. Labels that are known ahead, such as "
                    "the weekday, go in `exog`."
                )
        regressors = frame[[]] if exog is None else _in_time(exog, "exog", "x")
        require_distinct([*frame, *regressors], "`series` and `exog`")
        if indexed or (_is_time(frame.index) and _is_time(regressors.index)):
            regressors = _from_start_of(frame.index, regressors)
        known = np.flatnonzero(frame.notna().any(axis=1))
        if not len(known):
            raise FlowshapError("`series` holds no values.")
        return cls(frame.iloc[: known[-1] + 1].astype(np.float64), regressors, named)

    def inputs(self, lags: Lags, exog_lags: Lags) -> list[Lagged]:
        """What a model reads to forecast one step."""
        return [
            *_lagged(lags, [*self.series], "lags", 1, len(self.series)),
            *_lagged(exog_lags, [*self.exog], "exog_lags", 0, len(self.series)),
        ]

    def in_order(self, cells: Iterable[Lagged]) -> list[Lagged]:
        """Column by column: the steps ahead, and then the lags from the newest."""
        place = [*self.series, *self.exog].index
        return sorted(set(cells), key=lambda c: (place(c.column), c.offset < 1, abs(c.offset)))

    def at_every_step(self, inputs: Sequence[Lagged], horizon: int) -> list[Lagged]:
        """For a model of all steps at once: a regressor at the first step stands for each step."""
        ahead = [cell.after(step) for cell in inputs if cell.offset == 1 for step in range(horizon)]
        return self.in_order([*inputs, *ahead])

    def targets(self, horizon: int) -> list[Lagged]:
        return [Lagged(name, step) for name in self.series for step in range(1, horizon + 1)]

    def complete(self, cells: Iterable[Lagged]) -> BoolArray:
        """For each origin, whether all of `cells` have a value."""
        origins, present = np.arange(len(self.series)), np.ones(len(self.series), dtype=bool)
        for cell in cells:
            present &= np.isin(origins + cell.offset, np.flatnonzero(self._of(cell).notna()))
        return present

    def table(self, cells: Sequence[Lagged], origins: IntArray) -> Frame:
        columns = {}
        for cell in cells:
            column, positions = self._of(cell), origins + cell.offset
            if (outside := (positions < 0) | (positions >= len(column))).any():
                way = "Leave out the earliest times."
                if positions[outside][0] >= 0:
                    way = "Extend `exog` into the future, or choose an earlier time with `at`."
                origin = self.series.index[origins[outside][0]]
                raise FlowshapError(f"The forecast from {origin} lacks {cell.name}. {way}")
            columns[cell.name] = column.array.take(positions)
        return pd.DataFrame(columns, self.series.index[origins])

    def origins(self, times: Any, role: str) -> IntArray:
        """By the labels of the index, as pandas' `loc` takes them."""
        positions = pd.Series(np.arange(len(self.series)), self.series.index)
        try:
            chosen = np.atleast_1d(positions.loc[times])
        except (KeyError, TypeError, IndexError, pd.errors.IndexingError):
            chosen = np.empty(0, dtype=np.intp)
        if not len(chosen):
            first, last = positions.index[[0, -1]]
            raise FlowshapError(
                f"`{role}` must name times of the series, which runs from {first} to {last}: one, "
                "a list or a slice. A forecast is named by the last time that is known to it."
            )
        return chosen

    def _of(self, cell: Lagged) -> Any:
        return (self.series if cell.column in self.series else self.exog)[cell.column]


def lag_table(
    series: Any, lags: Lags, horizon: int = 1, *, exog: Any = None, exog_lags: Lags = 0
) -> tuple[Frame, Any]:
    """`X` and `y` on which to fit a model that `explain_forecast` can read: pandas objects with a
    row for each origin that has all its values. With `horizon=1` the model forecasts one step, and
    can be run on for more. Otherwise `y` has a column for each series and step."""
    history, horizon = History.of(series, exog), whole_number(horizon, "horizon", least=1)
    cells = history.at_every_step(history.inputs(lags, exog_lags), horizon)
    targets = history.targets(horizon)
    origins = np.flatnonzero(history.complete([*cells, *targets]))
    if not len(origins):
        raise FlowshapError("No time has all its lags and steps ahead. Give a longer series.")
    return history.table(cells, origins), history.table(targets, origins).squeeze(axis="columns")


def _lagged(lags: Lags, columns: list[Name], role: str, first: int, n_times: int) -> list[Lagged]:
    if isinstance(lags, Mapping):
        require_known(lags, columns, f"a column that `{role}` applies to")
        if lacking := [column for column in columns if column not in lags]:
            raise FlowshapError(f"`{role}` lacks {listing(lacking)}. Give [] for no lags.")
    elif not columns and not (np.isscalar(lags) and lags == 0):
        raise FlowshapError(f"`{role}` does not apply without `exog`. Leave it out.")
    cells = []
    for column in columns:
        own = lags[column] if isinstance(lags, Mapping) else lags
        listed = isinstance(own, Iterable)
        given = [whole_number(lag, role, first) for lag in (own if listed else [own])]  # type: ignore[union-attr]
        if max(given, default=0) > n_times:
            raise FlowshapError(f"`{role}` reaches back {max(given):,} of {n_times:,} times.")
        chosen = sorted(set(given)) if listed else range(first, given[0] + 1)
        cells += [Lagged(column, 1 - lag) for lag in chosen]
    return cells


def _in_time(data: Any, role: str, unnamed: str) -> Frame:
    """A pandas frame in order of time. Its one column of times, if it has no such index, becomes
    that. Lags count rows, so the times must be evenly spaced."""
    data = data.to_pandas() if hasattr(data, "to_pandas") else data
    if isinstance(data, pd.Series):
        data = data.to_frame(unnamed if data.name in (None, "") else data.name)
    elif not isinstance(data, pd.DataFrame):
        if np.ndim(data) not in (1, 2):
            raise FlowshapError(f"`{role}` must be a Series, a frame, or an array of times.")
        data = pd.DataFrame(data)
        data.columns = [unnamed] if data.shape[1] == 1 else [f"{unnamed}{i}" for i in data]
    frame = data.rename(columns=as_name)
    require_distinct(frame, f"the columns of `{role}`")
    frame.index = _as_times(frame.index)
    times = [name for name, column in frame.items() if _is_time(_as_times(pd.Index(column)))]
    if len(times) == 1 and not _is_time(frame.index):
        frame.index = _as_times(pd.Index(frame.pop(times[0])))
    if isinstance(frame.index, pd.MultiIndex) or not frame.index.is_unique or frame.index.hasnans:
        raise FlowshapError(
            f"`{role}` must have one row for each time, but its index repeats, has gaps or has "
            "several levels. Give each series a column of its own."
        )
    if _is_time(frame.index):
        frame = frame.sort_index()
        index = frame.index
        stamps = index.to_timestamp() if isinstance(index, pd.PeriodIndex) else index
        if len(index) > 2 and pd.DatetimeIndex(stamps, freq="infer").freq is None:
            raise FlowshapError(
                f"The times of `{role}` are not evenly spaced. Add the missing ones, as "
                '`asfreq("D")` does. Or drop the times, if a lag is one row whatever the gap.'
            )
    return frame


def _as_times(index: Any) -> Any:
    """Python's dates and ISO text, as databases and files give them, are times too."""
    kind = index.inferred_type
    if kind == "date" or (kind == "string" and index.str.match(r"\d{4}-\d\d(-|$)").all()):
        with suppress(ValueError):  # such as the seasons 2019-20 and 2020-21
            return pd.to_datetime(index, format="ISO8601")
    return index


def _is_time(index: Any) -> bool:
    return isinstance(index, pd.DatetimeIndex | pd.PeriodIndex)


def _from_start_of(index: Any, exog: Frame) -> Frame:
    """The regressors at the series' times, and then at the later ones."""
    places = exog.index.get_indexer(index)
    if (places < 0).any():
        raise FlowshapError(
            f"`exog` is matched with `series` by index, and lacks {index[places < 0][0]}. Give "
            "both the same index, or pass `exog.to_numpy()` to match by position."
        )
    if (np.diff(places) != 1).any():
        raise FlowshapError(
            "`exog` must have the times of `series`, in order and no others between."
        )
    return exog.iloc[places[0] :]

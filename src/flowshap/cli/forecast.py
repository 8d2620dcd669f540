"""`flowshap forecast`: credit on lags, from a file with a line for each time."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

import flowshap as fs
from flowshap.cli.approaches import typed_approach
from flowshap.cli.arguments import listed, row_range
from flowshap.cli.console import Console
from flowshap.cli.inputs import dialect_of, load_as_trusted, named_columns, stated_types
from flowshap.cli.outputs import Outputs, protect
from flowshap.cli.requests import Forecast, View
from flowshap.errors import FlowshapError, require_distinct
from flowshap.files.data import infer_together, open_source
from flowshap.files.data.source import Source
from flowshap.files.model_inputs import NUMBERS
from flowshap.types import Name


def run_forecast(request: Forecast, paths: Sequence[Path], console: Console) -> None:
    series, exog = listed(request.series), listed(request.exog)
    names = [*series, *exog, *([request.time] if request.time else [])]
    require_distinct(names, "--series, --exog and --time")
    lags, exog_lags = _lags(request.lags, "--lags"), _lags(request.exog_lags, "--exog-lags")
    source = open_source(request.data, names)
    loaded = load_as_trusted(request.model, request)
    protect([source.path, loaded.file, *loaded.also_read.values()], paths)
    specs = dict.fromkeys(series, NUMBERS) | stated_types(request, names)
    table = infer_together([(source, names)], specs, dialect_of(request))[0].read()
    if request.time:
        table.index = pd.Index(_times(table.pop(request.time)))
    elif others := [name for name in source.names if name not in names]:
        _refuse_newest_first(source, others, request)

    def times(rows: str | None) -> Any:
        return rows and table.index[row_range(rows, len(table), source.title)]

    result = fs.explain_forecast(
        loaded.model,
        table[series],
        lags,
        request.horizon,
        at=times(request.rows),
        background=times(request.background_rows),
        exog=table[exog] if exog else None,
        exog_lags=exog_lags,
        group_lags=request.group_lags,
        oldest_first=request.oldest_first,
        approach=typed_approach(request.approach, request),
        categorical=named_columns(request.categorical, exog),
        method=request.method.value,  # type: ignore[arg-type]
        tol=request.tol,
        budget=request.budget,
        seed=request.seed,
        n_jobs=request.n_jobs,
        progress=console.progress,
    )
    Outputs(paths, View.edges, request.layout, console).show(result, request.top)


def _lags(text: str | None, option: str) -> int | list[int] | None:
    if text is None:
        return None
    parts = listed([text])
    if not parts or not all(part.isdecimal() for part in parts):
        raise FlowshapError(f"{option} takes a count, as 7, or a list, as 1,2,7; not {text!r}.")
    return [int(part) for part in parts] if "," in text else int(parts[0])


def _refuse_newest_first(source: Source, others: Sequence[Name], request: Forecast) -> None:
    """In the order of its lines, such a file would be forecast backwards."""
    try:
        table = infer_together([(source, others)], {}, dialect_of(request))[0].read()
    except FlowshapError:  # about a column that the forecast does not need
        return
    for name, column in table.items():
        if _holds_dates(column) and (pd.to_datetime(column).diff()[1:] < pd.Timedelta(0)).all():
            raise FlowshapError(
                f"The dates in {name!r} run from the newest to the oldest. Pass --time {name!r} to "
                "put the lines in order."
            )


def _holds_dates(column: Any) -> bool:
    return pd.api.types.infer_dtype(column) in ("date", "datetime", "datetime64")


def _times(column: Any) -> Any:
    """The reader has settled the order of day and month in what it took for dates."""
    if not _holds_dates(column):
        raise FlowshapError(
            f"--time {column.name!r} must hold dates. Leave it out to go by the rows' order."
        )
    return pd.to_datetime(column)

"""Checking the files of a run from end to end, and giving each column one type in them all."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from flowshap.errors import FlowshapError
from flowshap.files.data import forms, numbers
from flowshap.files.data.column_spec import ColumnSpec
from flowshap.files.data.converter import Converter
from flowshap.files.data.dates import ORDERS, DateOrder
from flowshap.files.data.forms import Form
from flowshap.files.data.reader import Dataset
from flowshap.files.data.source import Source
from flowshap.files.data.trial import Predict, choose_forms
from flowshap.files.data.type_inference import TypeInference
from flowshap.types import Frame, Name

_TRIAL_ROWS = 500


@dataclass(frozen=True)
class Dialect:
    """What the user says about the files, where they cannot say it themselves."""

    decimal: str | None = None
    missing: tuple[str, ...] = ()
    dates: DateOrder | None = None
    dashes: numbers.Dashes | None = None


@dataclass(frozen=True)
class _Inspected:
    source: Source
    columns: dict[Name, TypeInference]
    n_rows: int


def infer_together(
    wanted: Sequence[tuple[Source, Sequence[Name]]],
    specs: Mapping[Name, ColumnSpec],
    dialect: Dialect,
    predict: Predict | None = None,
    features: Sequence[Name] = (),
) -> list[Dataset]:
    """`predict` is the model, which reads `features`. It is asked where a column's cells allow
    two forms."""
    for source, names in wanted:
        source.locate(names)
    files = [_inspect(source, names, specs, dialect) for source, names in wanted]
    possible = {}
    for name in dict.fromkeys(name for file in files for name in file.columns):
        holders = [file for file in files if name in file.columns]
        stated_text = any(f.source.typed and f.columns[name].dtype is None for f in holders)
        possible[name] = forms.possible_forms([f.columns[name] for f in holders], stated_text)

    def sample(choice: int) -> Frame:
        chosen = {name: possible[name][choice] for name in features}
        whole = [file for file in files if file.columns.keys() >= chosen.keys()]
        datasets = [_dataset(file, files, chosen, dialect, strict=False) for file in whole]
        return pd.concat(map(_spread_rows, datasets), ignore_index=True)

    chosen = {name: own[0] for name, own in possible.items()}
    if predict and (open_forms := {n: possible[n] for n in features if len(possible[n]) > 1}):
        chosen |= choose_forms(open_forms, sample, predict)
    return [_dataset(file, files, chosen, dialect, strict=True) for file in files]


def _inspect(
    source: Source, names: Sequence[Name], specs: Mapping[Name, ColumnSpec], dialect: Dialect
) -> _Inspected:
    columns = {}
    for name in names:
        spec = specs.get(name, ColumnSpec())
        if any(map(numbers.names_a_number, dialect.missing)):
            spec = replace(spec, hidden_missing=False)
        missing = () if spec.kind in ("identifier", "weights") else dialect.missing
        # Among codes a dash is no amount, so there is no doubt to settle.
        dashes = "missing" if spec.levels or spec.kind == "codes" else dialect.dashes
        columns[name] = TypeInference(name, source.title, spec, missing, dashes)
    n_rows = 0
    for raw in source.raw_rows(source.locate(names)):
        n_rows += len(raw.rows)
        for inference, cells in zip(columns.values(), raw.columns, strict=True):
            inference.add(cells, raw.rows)
    if not n_rows:
        raise FlowshapError(f"{source.title} has a header but no rows.")
    return _Inspected(source, columns, n_rows)


def _dataset(
    file: _Inspected,
    files: Sequence[_Inspected],
    chosen: Mapping[Name, Form],
    dialect: Dialect,
    strict: bool,
) -> Dataset:
    """Unless `strict`, doubts about dates and dashes pass: the model may yet take them as text."""
    columns = {name: file.columns[name] for name in file.columns if name in chosen}
    floats = [own for name, own in columns.items() if chosen[name] == "floats"]
    dated = [own for name, own in columns.items() if chosen[name] == "dates"]
    converters = {}
    for name, own in columns.items():
        alike = [other.columns[name] for other in files if name in other.columns]
        gaps = any(other.has_missing for other in alike)
        converter = Converter(
            chosen[name],
            own.spec,
            own.missing_words,
            file.source.typed,
            gaps=gaps,
            dashes=own.dashes,
        )
        if strict and chosen[name] in ("integers", "floats"):
            own.refuse_unclear_dashes()
        if chosen[name] == "floats":
            mark = (
                forms.stated_mark(own, dialect.decimal)
                if dialect.decimal
                else forms.decimal_mark(own, floats, file.source.usual_mark)
            )
            converter = replace(converter, mark=mark)
        elif chosen[name] == "dates":
            order = min(ORDERS, key=own.dates.against.__contains__)
            if strict:
                order = forms.date_order(own, dated, dialect.dates)
            converter = replace(converter, order=order, zone=forms.time_zone(alike, strict))
        elif own.spec.dated_levels:
            converter = replace(converter, order=forms.order_among_levels(own, dialect.dates))
        converter.refuse_unknown(own)
        converters[name] = converter
    return Dataset(file.source, converters, file.n_rows)


def _spread_rows(dataset: Dataset) -> Frame:
    picked = np.unique(np.linspace(0, dataset.n_rows - 1, _TRIAL_ROWS).astype(int))
    return dataset.cursor().take(range(dataset.n_rows), picked)

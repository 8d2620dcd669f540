"""Everything that a solver is built from: the model, the background and the options."""

import copy
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Protocol, Self, cast

import numpy as np
import pandas as pd

from flowshap import limits
from flowshap.data.background import Background
from flowshap.data.encoded import EncodedBackground
from flowshap.data.schema import Column, Schema, differ
from flowshap.data.segments import Segments, count_axes, with_row_axis
from flowshap.data.table import Table, as_names
from flowshap.data.writers import WRITERS
from flowshap.errors import FlowshapError, listing, require_distinct
from flowshap.models.adapter import Model
from flowshap.models.categories import coded_columns
from flowshap.models.inputs import documents_as_rows, feature_names, reads_by_name, takes_text
from flowshap.models.offset import Offset, offset_columns, warn_of_lost_offset
from flowshap.models.predictor import Predictor
from flowshap.models.trees import is_bare_tree_model
from flowshap.options import CommonOptions, Options
from flowshap.sampling.estimate import Estimate
from flowshap.sampling.probes import Probes
from flowshap.sampling.rare_rows import RareRows
from flowshap.types import BoolArray, FloatArray, Frame, IntArray, Name


@dataclass(frozen=True, eq=False)
class Problem:
    predictor: Predictor
    background: Background
    options: Options
    predictions: FloatArray = field(init=False)
    """On the background rows, from the same function that solvers call."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "predictions", self.predictor.predict(self.background.rows))

    @classmethod
    def of(
        cls,
        model: Any,
        table: Table,
        given: CommonOptions,
        also: Iterable[Name] = (),
        fitted: Iterable[Column] = (),
    ) -> Self:
        """`table` is the background. `also` names columns to keep that the model does not read,
        and `fitted` columns that a graph has already described."""
        options = Options.of(given)
        features = model_features(model, table, given)
        offset = Offset.of(model, given, table.names)
        if isinstance(table, EncodedBackground):
            schema, background = table.schema, table.background
        else:
            schema, rows = read_schema(model, table, given, features, also, fitted)
            background = Background.of(rows, table.aligned(given.get("weights"), "weights"))
        adapted = Model.adapt(
            model,
            schema,
            features,
            background.rows,
            given.get("output"),
            offset=offset,
            times=given.get("times"),
            repeatable=is_bare_tree_model(model),
        )
        if offset is None:
            warn_of_lost_offset(model)
        return cls(Predictor.of(adapted, background.rows), background, options)

    @property
    def model(self) -> Model:
        return self.predictor.model

    @property
    def schema(self) -> Schema:
        return self.model.schema

    @property
    def base(self) -> FloatArray:
        return self.background.weights @ self.predictions

    @property
    def given(self) -> CommonOptions:
        """The options that make this problem again from its schema and background. Those that
        suit one machine, `n_jobs` and `progress`, are left out."""
        model, options = self.model, self.options
        given: dict[str, Any] = {
            "features": tuple(model.schema.names[position] for position in model.reads),
            "output": model.output.scale,
            "times": model.output.names if model.output.survival else None,
            "method": options.method,
            "tol": options.tol if options.tol_given else None,
            "budget": options.budget if options.budget_given else None,
            "seed": options.seed,
        }
        if model.offset:
            given |= model.offset.options
        return cast(CommonOptions, given)

    @cached_property
    def rare_rows(self) -> RareRows:
        return RareRows.of(self.background, self.schema.columns)

    def probes(self, units: IntArray) -> Probes:
        """`units` has a number for each column, which is the same for those that move together."""
        known = self.background, self.predictions, self.rare_rows
        return Probes(*known, units, self.predictor.predict, self.options.seed)

    def differs(self, rows: FloatArray) -> BoolArray:
        """Which cells differ from that of some background row."""
        first = self.background.rows[0]
        return np.asarray(differ(rows, first) | differ(self.background.rows, first).any(axis=0))

    def with_options(self, **changes: Any) -> Self:
        """Without predicting the background again."""
        other = copy.copy(self)
        object.__setattr__(other, "options", replace(self.options, **changes))
        return other

    def with_segments(self, segments: Segments) -> Self:
        """The same problem for rows whose segments have contents that the background's lack."""
        model = replace(self.model, schema=replace(self.schema, segments=segments))
        other = copy.copy(self)
        object.__setattr__(other, "predictor", replace(self.predictor, model=model))
        return other

    def widened(self, schema: Schema, rows: FloatArray | None = None) -> Self:
        """The same problem for rows that hold labels which the background does not."""
        predictor = Predictor.of(replace(self.model, schema=schema), self.background.rows, rows)
        return replace(self, predictor=predictor)


class Solver(Protocol):
    """Credit for a chunk of rows. It can be pickled and called from several threads, and a row's
    values do not depend on the others in its chunk. It may have a `way_out`: its own advice for
    rows that use up the budget."""

    @property
    def method(self) -> str:
        """ "exact", "sampled" or "mixed", then details in brackets."""

    @property
    def chunk_rows(self) -> int:
        """The most rows per call: bounded in memory, and about a second's work at most."""

    @property
    def compiled(self) -> bool:
        """Whether the work is safe and worthwhile in threads."""

    def solve(self, rows: FloatArray) -> Estimate: ...


def read_schema(
    model: Any,
    table: Table,
    given: CommonOptions,
    features: Sequence[Name],
    also: Iterable[Name] = (),
    fitted: Iterable[Column] = (),
) -> tuple[Schema, FloatArray]:
    offset = Offset.of(model, given, table.names)
    added = offset.columns if offset else ()
    categorical = {*as_names(given.get("categorical", ())), *coded_columns(model, features)}
    return Schema.read(table, [*features, *added, *also], categorical, fitted)


def background_table(
    model: Any, background: Frame, features: Any, role: str = "the background"
) -> Table:
    """An array's columns take their names from `features` or the model, if those fit it."""
    if isinstance(background, EncodedBackground):
        return background
    table = Table(documents_as_rows(model, background, features), role)
    if table.named:
        return table
    names = feature_names(model, table.names) if features is None else as_names(features)
    if not names or len(names) != len(table.names) or set(names) <= {*table.names}:
        return table
    table = Table(background, table.role, names)
    return table.as_pandas() if table.library == "numpy" and reads_by_name(model) else table


def model_features(model: Any, table: Table, options: CommonOptions) -> Sequence[Name]:
    """The columns that the model reads: its own names, else `features`, else all but an offset."""
    own, features = feature_names(model, table.names), options.get("features")
    given = None if features is None else as_names(features)
    if own and given and set(own) != set(given):
        raise FlowshapError(
            f"`features` differs from the columns that the model was fitted on, in "
            f"{listing(sorted(set(own) ^ set(given), key=str))}. Leave `features` out."
        )
    chosen = own or (_beside_offset(table, options) if given is None else given)
    if not chosen:
        raise FlowshapError("`features` is empty. Name the columns that the model reads.")
    if len(chosen) > 1 and takes_text(model):
        raise FlowshapError(
            f"The model takes one column of text, but there are {len(chosen)}: {listing(chosen)}. "
            "Name it with `features=[...]`."
        )
    require_distinct(chosen, "`features`")
    limits.FEATURES.check(len(chosen), "The model")
    return chosen


def _beside_offset(table: Table, options: CommonOptions) -> list[Name]:
    aside = offset_columns(options, table.names)
    return [name for name in table.names if name not in aside]


def for_rows(
    model: Any, rows: Frame, background: Frame, given: CommonOptions
) -> tuple[Frame, CommonOptions]:
    """The background and options for an explainer that is made for known rows. A background that
    is no frame becomes one like them. Where nothing else names the model's columns, they are the
    rows' columns in the background's order."""
    if takes_text(model):
        named = (given.get("features"), *(getattr(d, "columns", None) for d in (rows, background)))
        columns = next((names for names in named if names is not None), None)
        rows, background = (documents_as_rows(model, d, columns) for d in (rows, background))
    if max(count_axes(rows), count_axes(background)) > 2:
        return with_row_axis(background, rows), given
    table = Table(rows, "X")
    loose = isinstance(background, np.ndarray | list | tuple | pd.Series | Mapping)
    loose = loose and not hasattr(background, "tocsc")
    if table.sparse and loose:
        return type(rows)(np.atleast_2d(background)), given
    if not table.named:
        return background, given
    if loose:
        guessed = Table(background, "the background", table.names)
        background = WRITERS[table.library].frame(guessed.names, guessed.typed_like(table))
        if isinstance(weights := given.get("weights"), pd.Series):  # there is no index to match
            given = given | {"weights": weights.to_numpy()}
    if given.get("features") is None and feature_names(model, table.names) is None:
        names = Table(background, "the background", table.names).names
        place = {name: position for position, name in enumerate(names)}
        features = _beside_offset(table, given)
        given = given | {"features": sorted(features, key=lambda name: place.get(name, -1))}
    return background, given

"""Offsets: what is added to a model's margin before its link, such as the log of an exposure."""

import numbers
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from flowshap.data.schema import Schema
from flowshap.data.table import as_name
from flowshap.errors import FlowshapError, require_known, warn
from flowshap.models.libraries import library_for
from flowshap.models.libraries.base import Library, Term
from flowshap.models.wrappers import owner_of, unwrap
from flowshap.options import CommonOptions
from flowshap.types import FloatArray, Name

_WAYS = (
    'Name its column with offset="log_exposure" or exposure="years", or pass offset=0.0 to '
    "explain the rate for one unit of exposure."
)


@dataclass(frozen=True)
class Offset:
    terms: tuple[Term, ...] = ()
    constant: float = 0.0
    own: bool = False
    """Whether it is the one that the model records."""
    replaced: tuple[float, ...] = ()
    """For each margin, the model's intercept, if the offset takes its place."""

    @classmethod
    def of(cls, model: Any, given: CommonOptions, columns: Sequence[Name]) -> Self | None:
        """The offset that was asked for, or else the one that the model was fitted with."""
        offset, exposure = given.get("offset"), given.get("exposure")
        own = _library(model).own_offset()
        found = [term for term in own.values() if term]
        at_hand = len(found) == len(own) and all(term.column in columns for term in found)
        source = f" from {' and '.join(repr(term.column) for term in found)}" if found else ""
        if offset is None and exposure is None:
            if not at_hand:
                raise FlowshapError(
                    f"The model was fitted with an offset or exposure{source}, which flowshap "
                    f"cannot find in the background. {_WAYS}"
                )
            return cls(tuple(found), own=True) if own else None
        terms, constant = _named_terms(given, columns), 0.0
        if offset is not None and all(term.logged for term in terms):
            if not (isinstance(offset, numbers.Real) and np.isfinite(float(offset))):
                raise FlowshapError(
                    "`offset` is the name of a column or one number. Put each row's offset in a "
                    "column of both X and the background, and name it."
                )
            constant = float(offset)
        require_known([term.column for term in terms], columns, "a column of the background")
        for term in terms:
            if Term(term.column, not term.logged) in found and term not in found:
                right = "offset" if term.logged else "exposure"
                raise FlowshapError(
                    f"The model was fitted with {term.column!r} as its {right}. Pass "
                    f"{right}={term.column!r}, or leave the option out."
                )
        if len(own) == 2 and (offset is None or exposure is None) and terms:
            if not (at_hand and terms[0] in found):
                raise FlowshapError(
                    f"The model was fitted with both an offset and an exposure{source}. Name a "
                    "column of the background for each, with `offset=` and `exposure=`. To leave "
                    "the offset out, pass offset=0.0 with the exposure."
                )
            return cls(tuple(found), own=True)
        return cls(tuple(terms), constant)

    def for_model(self, model: Any, schema: Schema, background: FloatArray) -> Self:
        offsets = self.total(schema, background)
        return replace(self, replaced=_library(model).intercept_replaced(self.terms, offsets))

    @property
    def options(self) -> dict[str, Name | float]:
        """Those that give it again. A model's own is found again, and may have two exposures."""
        if self.own:
            return {}
        columns = {"exposure" if term.logged else "offset": term.column for term in self.terms}
        return {"offset": self.constant, **columns}

    @property
    def columns(self) -> tuple[Name, ...]:
        return tuple(term.column for term in self.terms)

    @property
    def has_exposure(self) -> bool:
        return any(term.logged for term in self.terms)

    def __str__(self) -> str:
        parts = [f"log({t.column})" if t.logged else str(t.column) for t in self.terms]
        return " + ".join([*parts, f"{self.constant:g}"] if self.constant or not parts else parts)

    def parts(self, schema: Schema, rows: FloatArray) -> list[tuple[int, FloatArray]]:
        """Each term's column in the schema, and what it adds in each row."""
        return [(schema.positions[t.column], _added(t, schema, rows)) for t in self.terms]

    def total(self, schema: Schema, rows: FloatArray) -> FloatArray:
        start = np.full(len(rows), self.constant)
        return sum((added for _, added in self.parts(schema, rows)), start)

    def shift(self, schema: Schema, rows: FloatArray) -> FloatArray:
        """How far it moves the margin that the model gives without one."""
        total = self.total(schema, rows)
        return total[:, None] - self.replaced if self.replaced else total


def offset_columns(given: CommonOptions, columns: Sequence[Name]) -> list[Name]:
    return [term.column for term in _named_terms(given, columns)]


def _named_terms(given: CommonOptions, columns: Sequence[Name]) -> list[Term]:
    """An integer names a column only where the columns are numbered."""
    offset, exposure = given.get("offset"), given.get("exposure")
    numbered = isinstance(offset, numbers.Integral) and any(isinstance(c, int) for c in columns)
    terms = [Term(as_name(offset))] if isinstance(offset, str) or numbered else []
    return terms if exposure is None else [*terms, Term(as_name(exposure), logged=True)]


def warn_of_lost_offset(model: Any) -> None:
    """For a model that is explained without one."""
    suspect = False
    with suppress(LookupError, ValueError):  # the signs are in formats that any release may change
        suspect = _library(model).shows_signs_of_offset()
    if suspect:
        warn(
            "The model's first tree suggests that it was fitted with an offset (`base_margin` or "
            f"`init_score`). If so, its predictions without one are at the wrong level. {_WAYS}"
        )


def _library(model: Any) -> Library:
    return library_for(unwrap(owner_of(model))[1])


def _added(term: Term, schema: Schema, rows: FloatArray) -> FloatArray:
    position = schema.positions[term.column]
    cells, role = rows[:, position], "exposure" if term.logged else "offset"
    if schema.columns[position].labels is not None:
        raise FlowshapError(f"The {role} {term.column!r} must be a column of numbers.")
    if np.isnan(cells).any():
        raise FlowshapError(f"The {role} {term.column!r} has missing values. Leave those rows out.")
    if term.logged and (cells <= 0).any():
        raise FlowshapError(
            f"The exposure {term.column!r} must be above 0 in every row. Leave out the rows where "
            "it is not. If there are none, the approach or mechanism drew such a value: put the "
            "exposure's logarithm in a column, and name that as `offset`. If a graph makes it from "
            "two dates, a flow mixes those of different rows: leave the dates' edges to it out."
        )
    return np.log(cells) if term.logged else cells

"""Joining the results of chunks of rows."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from flowshap.data.labels import look_up, name_order
from flowshap.data.units import Unit, objects
from flowshap.errors import FlowshapError
from flowshap.results.base import Result
from flowshap.results.cells import Cells, Shown, measured
from flowshap.results.flow import FlowExplanation

Kind = TypeVar("Kind", bound=Result)

_MAY_DIFFER = ("versions",)


def concat(results: Iterable[Kind]) -> Kind:
    """One result with the rows of all, in order. They must come from the same model, background
    and settings. Rows keep their labels."""
    parts = list(results)
    if not parts or not all(isinstance(part, Result) for part in parts):
        raise FlowshapError("`concat` takes a list of one or more flowshap results.")
    first = parts[0]
    if len(parts) == 1:
        return first
    for position, part in enumerate(parts[1:], 1):
        if difference := first_difference(first, part):
            raise FlowshapError(
                f"Results 0 and {position} differ in their {difference}, so they cannot be joined. "
                "Explain every chunk with the same model, background and settings."
            )
    if isinstance(first, FlowExplanation):
        flows: Any = parts
        least = min((flow.diagram for flow in flows), key=lambda diagram: len(diagram.shares))
        first, *_ = parts = [flow.keeping_shares(least) for flow in flows]
    by_row = first._BY_ROW + first._BY_ROW_AND_OUTPUT
    names = [name for name in by_row if not all(part._is_blank(name) for part in parts)]
    joined: dict[str, Any] = {
        name: np.concatenate([getattr(part, name) for part in parts]) for name in names
    }
    return replace(
        first,
        **joined,
        cells=_join_cells([part.cells for part in parts]),
        method=joined_method(part.method for part in parts),
        single_row=False,
    )


def joined_method(methods: Iterable[str]) -> str:
    distinct = list(dict.fromkeys(methods))
    if len(distinct) == 1:
        return distinct[0]
    kinds = {method.partition(" ")[0] for method in distinct}
    return f"{kinds.pop() if len(kinds) == 1 else 'mixed'} (by chunk: {' or '.join(distinct)})"


def first_difference(one: Result, other: Result) -> str | None:
    """What, other than their rows, sets two results apart."""
    ours, theirs = _traits(one), _traits(other)
    for trait in ours | theirs:
        if ours.get(trait) != theirs.get(trait):
            return trait
    size = max(np.abs(values).max(initial=0) for values in (one.base, one.output, other.output))
    return "base value" if np.abs(one.base - other.base).max() > 1e-6 * size else None


def _traits(result: Result) -> dict[str, Any]:
    traits: dict[str, Any] = {
        "kind": type(result),
        "features": result.cells.names,
        "types of column": [_sort(result.cells.column(i)) for i in range(len(result.cells.names))],
        "scale": result.scale,
        "classes": result.output_labels,
    }
    if isinstance(result, FlowExplanation):
        traits |= {"graph": result.diagram, "kept paths": result.path_numbers.shape[1]}
    # As JSON, so that a loaded result matches a fresh one.
    settings = {key: json.dumps(value, default=str) for key, value in result.info.items()}
    return traits | {f"`{key}`": text for key, text in settings.items() if key not in _MAY_DIFFER}


def _sort(column: Shown) -> str:
    if column.labels is not None:
        return "labels"
    return column.quantity.unit.sort if column.quantity else "numbers"


def _join_cells(parts: Sequence[Cells]) -> Cells:
    """Each chunk has codes of its own, for the labels and exact values of its own rows."""
    first = parts[0]
    if all(part.all_floats for part in parts):
        return replace(first, codes=np.concatenate([part.codes for part in parts]))
    columns = [_join([part.column(i) for part in parts]) for i in range(len(first.names))]
    return Cells.gather(first.names, columns, first.valueless)


def _join(parts: Sequence[Shown]) -> Shown:
    if parts[0].labels is not None:
        return _join_labels(parts)
    codes = np.concatenate([part.codes for part in parts])
    units = [part.quantity.unit for part in parts if part.quantity]
    if not units:
        return Shown(codes)
    present = ~np.isnan(codes)
    if units[0].is_time:
        times = [p.quantity.values(p.codes[~np.isnan(p.codes)]) for p in parts if p.quantity]
        values = np.concatenate(times)
        return measured(replace(units[0], dtype=values.dtype), values, present)
    if (codes[present] % 1).any():
        return Shown(codes)
    numbers = np.concatenate([part.decoded().astype(object) for part in parts])[present]
    return measured(Unit(np.dtype(object)), objects([int(number) for number in numbers]), present)


def _join_labels(parts: Sequence[Shown]) -> Shown:
    """In the order that one result of all the rows would have."""
    lists = [[(type(label), label) for label in part.labels or ()] for part in parts]
    keys = list(dict.fromkeys(key for own in lists for key in own))
    ranks = None
    if all(part.ranks is not None for part in parts):
        rank = {
            key: place
            for part, own in zip(parts, lists, strict=True)
            for key, place in zip(own, part.ranks or (), strict=True)
        }
        keys.sort(key=lambda key: (rank[key], name_order(key[1])))
        ranks = tuple(rank[key] for key in keys)
    elif all(
        list(part.labels or ()) == sorted(part.labels or (), key=name_order) for part in parts
    ):
        keys.sort(key=lambda key: name_order(key[1]))
    position = {key: float(index) for index, key in enumerate(keys)}
    codes = [
        look_up(part.codes, np.array([position[key] for key in own]))
        for part, own in zip(parts, lists, strict=True)
    ]
    return Shown(np.concatenate(codes), tuple(label for _, label in keys), ranks)

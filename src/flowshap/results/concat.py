"""Joining the results of chunks of rows."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from flowshap.data.schema import look_up
from flowshap.errors import FlowshapError
from flowshap.results.base import Result
from flowshap.results.cells import Cells, Labels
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
        "types of column": [labels is None for labels in result.cells.labels],
        "scale": result.scale,
        "classes": result.output_labels,
    }
    if isinstance(result, FlowExplanation):
        traits |= {"graph": result.diagram, "kept paths": result.path_numbers.shape[1]}
    # As JSON, so that a loaded result matches a fresh one.
    settings = {key: json.dumps(value, default=str) for key, value in result.info.items()}
    return traits | {f"`{key}`": text for key, text in settings.items() if key not in _MAY_DIFFER}


def _join_cells(parts: Sequence[Cells]) -> Cells:
    """A chunk's labels are the background's, then any new in that chunk: so codes can clash."""
    codes = np.concatenate([part.codes for part in parts])
    merged: list[Labels] = []
    for column, lists in enumerate(zip(*(part.labels for part in parts), strict=True)):
        if len(set(lists)) == 1:
            merged.append(lists[0])
            continue
        labels = tuple(dict.fromkeys(label for own in lists for label in own))
        position = {label: float(index) for index, label in enumerate(labels)}
        recoded = [
            look_up(part.codes[:, column], np.array([position[label] for label in own]))
            for part, own in zip(parts, lists, strict=True)
        ]
        codes[:, column] = np.concatenate(recoded)
        merged.append(labels)
    return replace(parts[0], codes=codes, labels=tuple(merged))

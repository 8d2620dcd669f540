"""Joining the results of chunks of rows, or of the folds of a cross-validation."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from flowshap.data.labels import look_up, name_order
from flowshap.data.units import Unit, objects
from flowshap.errors import FlowshapError
from flowshap.results.arrays import ArrayExplanation
from flowshap.results.base import Result
from flowshap.results.cells import Cells, Shown, measured
from flowshap.results.flow import FlowExplanation
from flowshap.results.texts import TextExplanation, TextExplanations

Kind = TypeVar("Kind", bound=Result)

_NUMERIC_SETTINGS = ("seed", "tol", "budget", "refits")
_MAY_DIFFER = ("versions", "pooled", "classes", "groups")
"""Results that were saved by 0.1.0 lack the last two."""


def concat(results: Iterable[Kind]) -> Kind:
    """One result with the rows of all, in order. Rows keep their labels and their bases, so the
    parts may come from different models and backgrounds, as folds do. Their features, outputs and
    settings must be the same."""
    parts = list(results)
    if parts and all(isinstance(part, TextExplanation | TextExplanations) for part in parts):
        alone = len(parts) == 1 and getattr(parts[0], "single_row", False)
        return parts[0] if alone else TextExplanations.joined(parts)  # type: ignore[arg-type,return-value]
    if not parts or not all(isinstance(part, Result) for part in parts):
        raise FlowshapError("`concat` takes a list of one or more flowshap results.")
    first = parts[0]
    if len(parts) == 1:
        return first
    for position, part in enumerate(parts[1:], 1):
        if difference := first_difference(first, part):
            raise FlowshapError(
                f"Results 0 and {position} differ in their {difference}, so they cannot be joined. "
                "Explain every chunk or fold with the same features and settings."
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
    if isinstance(first, FlowExplanation) and len({_baseline(part) for part in parts}) > 1:
        joined["baseline"] = None
    return replace(
        first,
        **joined,
        row_base=np.concatenate([part.bases for part in parts]),
        info=joined_info(parts),
        cells=_join_cells([part.cells for part in parts]),
        method=joined_method(part.method for part in parts),
        single_row=False,
    )


def joined_method(methods: Iterable[str], by: str = "chunk") -> str:
    distinct = list(dict.fromkeys(methods))
    if len(distinct) == 1:
        return distinct[0]
    kinds = {method.partition(" ")[0] for method in distinct}
    return f"{kinds.pop() if len(kinds) == 1 else 'mixed'} (by {by}: {' or '.join(distinct)})"


def first_difference(one: Result, other: Result, same_fit: bool = False) -> str | None:
    """What, other than their rows and bases, sets two results apart. What was learnt from the
    background counts only if they are to have the `same_fit`."""
    ours, theirs = _traits(one), _traits(other)
    keys = [key for key in {**one.info, **other.info} if key not in _MAY_DIFFER]
    if not same_fit:
        keys = [key for key in keys if _is_setting(key, one) or _is_setting(key, other)]
    ours, theirs = (
        traits | {f"`{key}`": _as_json(result, key) for key in keys}
        for traits, result in ((ours, one), (theirs, other))
    )
    return next((trait for trait in ours | theirs if ours.get(trait) != theirs.get(trait)), None)


def _is_setting(key: str, result: Result) -> bool:
    """Words, flags and dicts in `info` say what was asked for. Numbers and lists of records tell of
    the fit, and so does an approach that was chosen by its scores."""
    if key in ("approach", "approach_scores") and "approach_scores" in result.info:
        return False
    if key == "gap":  # such as each year's against one base
        return False
    value = result.info.get(key)
    items = value if isinstance(value, list | tuple) and value else [value]
    worded = isinstance(value, dict) or all(isinstance(item, str | bool) for item in items)
    return worded or key in _NUMERIC_SETTINGS


def _as_json(result: Result, key: str) -> str:
    """So that a loaded result matches a fresh one."""
    return json.dumps(result.info.get(key), default=str)


def joined_info(parts: Sequence[Result]) -> dict[str, Any]:
    """What the parts agree on, and every part's approach and mechanisms."""
    first, infos = parts[0], [part.info for part in parts]
    keys = dict.fromkeys(key for info in infos for key in info if key not in _MAY_DIFFER)
    differing = {key for key in keys if len({_as_json(part, key) for part in parts}) > 1}
    info = {key: value for key, value in first.info.items() if key not in differing}
    if "approach" in differing:
        names = (name for own in infos for name in own["approach"].split(" or "))
        info["approach"] = " or ".join(dict.fromkeys(names))
    if "approach_scores" in differing:
        info["approach_scores"] = {}
    if "mechanisms" in differing:
        info["mechanisms"] = [record for own in infos for record in own.get("mechanisms", ())]
    bases = np.array([part.base for part in parts])
    moved = first.scale != "loss" and not np.allclose(bases, first.base, 1e-6, 0)
    pooled = differing or moved or any(own.get("pooled") for own in infos)
    return info | {"pooled": True} if pooled else info


def _baseline(flow: Any) -> str | None:
    return flow.baseline and str(flow.baseline.decoded().tolist())


def _traits(result: Result) -> dict[str, Any]:
    traits: dict[str, Any] = {
        "kind": type(result),
        "features": result.cells.names,
        "types of column": [_sort(result.cells.column(i)) for i in range(len(result.cells.names))],
        "scale": result.scale,
        "classes": result.output_labels,
        "`gap`": "gap" in result.info,
    }
    if isinstance(result, ArrayExplanation):
        traits["segments"] = result.segments.shape, result.segments.tobytes()
    if isinstance(result, FlowExplanation):
        traits |= {"graph": result.diagram, "kept paths": result.path_numbers.shape[1]}
    return traits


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

"""The kinds of credit that the page can list: their terms, and their amounts by row."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from flowshap.errors import FlowshapError
from flowshap.plots import words
from flowshap.plots.amounts import adds_up, counts_twice
from flowshap.reporting.packing import Json, column_of, packed
from flowshap.reporting.statement import view_note
from flowshap.results.base import Result
from flowshap.results.flow import FlowExplanation
from flowshap.results.interactions import InteractionExplanation
from flowshap.results.intervals import half_width
from flowshap.types import AnyArray

_PATHS_PER_ROW = 10


def views_payload(result: Result, n_rows: int) -> Json:
    """By kind of credit: its terms, how they sum, and the amounts for each output."""
    payload = {
        key: {
            "terms": _terms(view, result),
            "note": view_note(result, result.info.get("view", key)),
            "sums": "overlap" if counts_twice(view) else "whole" if adds_up(view) else "part",
            "outputs": _packed([_amounts(view, n_rows)]),
        }
        for key, view in _views(result).items()
    }
    if isinstance(result, InteractionExplanation):
        n_features = len(result.cells.names)
        pairs = np.transpose(np.triu_indices(n_features, 1)).tolist()
        for term, pair in zip(payload["pairs"]["terms"][n_features:], pairs, strict=True):
            term["pair"] = pair
    if isinstance(result, FlowExplanation):
        payload["routes"] = _routes(result, n_rows)
        if "graphs" in result.info:  # for their ranges; the picture has the edges' credit
            ranges = _packed([_amounts(result, n_rows)])
            payload["edges"] = {"terms": [{}] * len(result.edges), "outputs": ranges}
    return payload


def groups_of(result: Result) -> dict[str, list[Json]]:
    """Each group's members. A flow has their values too."""
    if isinstance(result, FlowExplanation):
        groups: Any = result.diagram.groups
    else:
        shown = set(map(str, result.cells.names))
        groups = {name: own for name, own in result.info.get("groups", {}).items() if name in shown}
    return {
        words.plain(name): [
            {"name": words.plain(member), "column": column_of(result.cells, member)}
            for member in members
        ]
        for name, members in groups.items()
    }


def paths_payload(flow: FlowExplanation, n_rows: int, output: int) -> Json:
    """Each row's strongest paths. `which` points into `routes`, which are lists of nodes."""
    kept = np.s_[:n_rows, :_PATHS_PER_ROW, output]
    if flow.diagram.n_graphs > 1:
        return {"perRow": 0}
    numbers, which = np.unique(flow.path_numbers[kept], return_inverse=True)
    place = {name: position for position, name in enumerate(flow.diagram.nodes)}
    return {
        "perRow": flow.path_numbers[kept].shape[1],
        "routes": [[place[name] for name in flow.diagram.path(int(n))] for n in numbers],
        "which": packed(which, "<f4"),
        "credit": packed(flow.path_credit[kept], "<f4"),
        "halfWidth": packed(half_width(flow.path_error[kept], flow.path_fit_error[kept]), "<f4"),
    }


def _views(result: Result) -> dict[str, Result]:
    if isinstance(result, FlowExplanation):
        return {"direct": result.direct(), "sources": result.sources(), "total": result.total()}
    if isinstance(result, InteractionExplanation):
        return {"features": result, "pairs": result.pairs()}
    return {"features": result}


def _terms(view: Result, result: Result) -> list[Json]:
    return [
        {"name": words.plain(name), "column": column_of(result.cells, name)}
        for name in view.cells.names
    ]


def _routes(flow: FlowExplanation, n_rows: int) -> Json:
    """The "via" terms of `through`, for each node that has any. Its other two are in the views."""
    terms, parts, unknown = list[Json](), [], []
    for node in _nodes_with_routes(flow):
        try:
            through = flow.through(node)
        except FlowshapError:
            unknown.append(words.plain(node))
            continue
        vias = [i for i, name in enumerate(through.feature_names) if str(name).startswith("via ")]
        names = (words.plain(through.feature_names[i]).removeprefix("via ") for i in vias)
        terms += [{"node": words.plain(node), "name": name} for name in names]
        parts.append({key: part[:, vias] for key, part in _amounts(through, n_rows).items()})
    return {"terms": terms, "unknown": unknown, "outputs": _packed(parts) if parts else None}


def _nodes_with_routes(flow: FlowExplanation) -> Iterator[Any]:
    diagram = flow.diagram
    for node in diagram.nodes[:-1]:
        if node not in diagram.noise and diagram.children[node] != [diagram.sink]:
            yield node


def _amounts(view: Result, n_rows: int) -> dict[str, AnyArray]:
    """The first rows' amounts, and a summary of all rows."""
    credit, half = view.credit, view.half_width
    summary = [np.abs(credit).mean(0), half.mean(0), credit.mean(0), credit.std(0)]
    by_row = {"credit": credit, "halfWidth": half}
    if "graphs" in view.info:
        by_row |= {"below": view.below, "above": view.above}
        summary.append((view.below + view.above).mean(0))
    first = {key: array[:n_rows].astype(np.float32) for key, array in by_row.items()}
    return first | {"summary": np.array(summary)}


def _packed(parts: Sequence[dict[str, AnyArray]]) -> list[Json]:
    """For each output. What is zero throughout takes no room."""
    joined = {key: np.hstack([part[key] for part in parts]) for key in parts[0]}
    return [
        {
            key: packed(array[..., output], "<f4") if array[..., output].any() else None
            for key, array in joined.items()
        }
        for output in range(joined["summary"].shape[2])
    ]

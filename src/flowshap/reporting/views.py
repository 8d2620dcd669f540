"""The kinds of credit that the page can list: their terms, and their amounts by row."""

from typing import Any

import numpy as np

from flowshap.plots import words
from flowshap.plots.amounts import adds_up, counts_twice
from flowshap.plots.view import NEGLIGIBLE
from flowshap.reporting.packing import Json, column_of, packed
from flowshap.reporting.statement import view_note
from flowshap.results.base import Result
from flowshap.results.flow import FlowExplanation
from flowshap.results.interactions import InteractionExplanation
from flowshap.results.intervals import half_width
from flowshap.types import FloatArray

_PATHS_PER_ROW = 10


def views_payload(result: Result, n_rows: int) -> Json:
    """By kind of credit: its terms, how they sum, and the amounts for each output."""
    payload: Json = {
        key: {
            "terms": _terms(view, result),
            "note": view_note(result, result.info.get("view", key)),
            "sums": "overlap" if counts_twice(view) else "whole" if adds_up(view) else "part",
            "outputs": _amounts(view, n_rows),
        }
        for key, view in _views(result).items()
    }
    if isinstance(result, InteractionExplanation):
        n_features = len(result.cells.names)
        pairs = np.transpose(np.triu_indices(n_features, 1)).tolist()
        for term, pair in zip(payload["pairs"]["terms"][n_features:], pairs, strict=True):
            term["pair"] = pair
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


def routes_payload(flow: FlowExplanation) -> dict[str, list[tuple[str, int]] | None]:
    """By node: each feature by which it reaches the model, and the term of the flow's payload that
    holds that credit, as `through` reads it. None where the flow does not hold them."""
    diagram = flow.diagram
    exits = {diagram.edge_positions[name, diagram.sink]: name for name in diagram.features}
    terms = {(s.node, s.edge): s.term for s in diagram.shares if s.edge in exits}
    routes: dict[str, Any] = {}
    for place, node in enumerate(diagram.nodes[:-1]):
        if node not in diagram.noise:
            reached = diagram.descendants(node) - {node}
            vias = [(e, words.plain(name)) for e, name in exits.items() if name in reached]
            held = all((place, edge) in terms for edge, _ in vias)
            routes[words.plain(node)] = [(n, terms[place, e]) for e, n in vias] if held else None
    return routes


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


def without_rounding(amounts: FloatArray, largest: Any) -> FloatArray:
    """So that a credit of nothing reads 0, and not 4e-17."""
    return np.where(np.abs(amounts) > NEGLIGIBLE * largest, amounts, 0.0)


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


def _amounts(view: Result, n_rows: int) -> list[Json]:
    """For each output: the first rows' amounts, and a summary of all rows. What is zero throughout
    takes no room."""
    credit = without_rounding(view.credit, np.abs(view.credit).max(1)[:, None])
    half, size = view.half_width, np.abs(credit).mean(0)
    summary = [size, half.mean(0), without_rounding(credit.mean(0), size), credit.std(0)]
    arrays = {"credit": credit[:n_rows], "halfWidth": half[:n_rows]}
    if "graphs" in view.info:
        arrays |= {"below": view.below[:n_rows], "above": view.above[:n_rows]}
        summary.append((view.below + view.above).mean(0))
    arrays["summary"] = np.array(summary)
    return [
        {
            key: packed(array[..., output], "<f4") if array[..., output].any() else None
            for key, array in arrays.items()
        }
        for output in range(credit.shape[2])
    ]

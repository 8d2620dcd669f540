"""The data that flow.js draws a flow from."""

from dataclasses import asdict

import numpy as np

from flowshap.plots import diagrams, look, view, words
from flowshap.plots.amounts import one_class
from flowshap.plots.sizing import STYLES
from flowshap.reporting.packing import Json, column_of, packed
from flowshap.results.flow import FlowExplanation
from flowshap.results.intervals import half_width
from flowshap.types import Name


def flow_payload(flow: FlowExplanation, n_rows: int) -> Json:
    """The first `n_rows` rows, and means over all. `nodes` and `edges` follow `flow.diagram`."""
    diagram = flow.diagram
    place = {name: position for position, name in enumerate(diagram.nodes)}
    return {
        "nodes": [_node(flow, name, n_rows) for name in diagram.nodes],
        "edges": [[place[cause], place[effect]] for cause, effect in diagram.edges],
        "handsOn": [
            position
            for position, (cause, effect) in enumerate(diagram.edges)
            if effect in diagram.groups.get(cause, ())
        ],
        "nTerms": _n_terms(flow),
        "outputs": [_output(one_class(flow, label), n_rows) for label in flow.output_labels],
        "ends": [words.plain(end) for end in flow.ends],
        "raising": words.raising(flow),
        "graphs": diagrams.graphs_note(flow),
        "notes": diagrams.NOTES,
        "styles": [asdict(style) for style in STYLES],
        "indirectColor": look.INDIRECT,
        "defaultEdges": view.DEFAULT_EDGES,
        "negligible": view.NEGLIGIBLE,
        "telling": view.TELLING,
        "quiet": diagrams.QUIET,
        "thinnest": diagrams.THINNEST,
    }


def _node(flow: FlowExplanation, name: Name, n_rows: int) -> Json:
    """`own` pairs edges with the terms that hold the node's own credit on them, and `total` is the
    term for all that passes through it."""
    diagram, baseline = flow.diagram, flow.baseline if n_rows else None
    node: Json = {
        "name": words.plain(name),
        "role": view.role_of(diagram, name),
        "source": name in diagram.sources,
        "column": column_of(flow.cells, name),
        "baseline": "" if baseline is None else words.cell(baseline, name),
    }
    if node["role"] in ("node", "group"):
        terms, node["traced"] = view.focus_terms(diagram, name)
        node["own"] = sorted(terms.items())
        earlier = (
            other not in diagram.noise for other in diagram.nodes[: diagram.nodes.index(name)]
        )
        node["total"] = len(diagram.edges) + diagram.n_share_terms + sum(earlier)
    return node


def _n_terms(flow: FlowExplanation) -> int:
    """The edges, the nodes' shares of them, and the nodes' totals."""
    diagram = flow.diagram
    return len(diagram.edges) + diagram.n_share_terms + len(diagram.nodes) - len(diagram.noise) - 1


def _output(flow: FlowExplanation, n_rows: int) -> Json:
    """The terms' amounts in the first rows, less those that are all zero, and their summary."""
    total = flow.total()
    shares = half_width(flow.share_error, flow.share_fit_error)
    parts = {
        "credit": (flow.credit, flow.share_credit, total.credit),
        "halfWidth": (flow.half_width, shares, total.half_width),
        "below": (flow.below, flow.share_below, total.below),
        "above": (flow.above, flow.share_above, total.above),
    }
    rows = {name: np.hstack([array[:n_rows] for array in own]) for name, own in parts.items()}
    summary = {name: [np.abs(array).mean(axis=0) for array in own] for name, own in parts.items()}
    summary["mean"] = [array.mean(axis=0) for array in parts["credit"]]
    summary["spread"] = [array.std(axis=0) for array in parts["credit"]]
    return {
        "rows": {name: packed(own, "<f4") for name, own in rows.items() if own.any()},
        "summary": {name: packed(np.concatenate(own), "<f4") for name, own in summary.items()},
    }

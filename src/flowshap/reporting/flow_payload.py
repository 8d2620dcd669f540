"""The data that flow.js draws a flow from."""

import numpy as np

from flowshap.plots import words
from flowshap.plots.amounts import one_class
from flowshap.plots.view import DEFAULT_EDGES, NEGLIGIBLE, role_of
from flowshap.reporting.packing import Json, column_of, packed
from flowshap.results.base import Result
from flowshap.results.flow import FlowExplanation


def flow_payload(flow: FlowExplanation, n_rows: int) -> Json:
    """The first `n_rows` rows, and means over all. `nodes` and `edges` follow `flow.diagram`."""
    baseline = flow.baseline if n_rows else None
    diagram = flow.diagram
    place = {name: position for position, name in enumerate(diagram.nodes)}
    nodes = [
        {
            "name": words.plain(name),
            "role": role_of(diagram, name),
            "column": column_of(flow.cells, name),
            "baseline": "" if baseline is None else words.cell(baseline, name),
        }
        for name in diagram.nodes
    ]
    outputs = [one_class(flow, label) for label in flow.output_labels]
    return {
        "nodes": nodes,
        "edges": [[place[cause], place[effect]] for cause, effect in diagram.edges],
        "defaultEdges": DEFAULT_EDGES,
        "negligible": NEGLIGIBLE,
        "outputs": [
            {"edges": _credit(one, n_rows), "totals": _credit(one.total(), n_rows)}
            for one in outputs
        ],
    }


def flow_bytes_per_row(flow: FlowExplanation) -> float:
    views = (flow, flow.total())
    return 16 / 3 * sum(int(view.credit[0].size * (1 + view.half_width.any())) for view in views)


def _credit(view: Result, n_rows: int) -> Json:
    credit, half = view.credit[..., 0], view.half_width[..., 0]
    summary = [np.abs(credit).mean(0), half.mean(0), credit.mean(0), credit.std(0)]
    return {
        "credit": packed(credit[:n_rows], "<f4"),
        "halfWidth": packed(half[:n_rows], "<f4") if half.any() else None,
        "summary": packed(np.array(summary), "<f4"),
    }

"""The authors' package `shapflow`, set up on the same graph, mechanisms and model as ours."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd


def shapflow_credit(
    model: Callable[..., np.ndarray],
    rows: pd.DataFrame,
    background: pd.DataFrame,
    causes: Mapping[str, Sequence[str]],
    mechanisms: Mapping[str, Callable[..., np.ndarray]],
    n_orderings: int,
) -> dict[tuple[str, str], Any]:
    """Credit per edge. The model and the mechanisms take one array for each parent."""
    from shapflow.flow import Graph, GraphExplainer, GraphIterator, Node

    # Python 3.13 asks an iterator for its own __iter__, which shapflow's lacks.
    GraphIterator.__iter__ = lambda self: self
    nodes: dict[str, Any] = {}

    def node(name: str) -> Any:
        if name not in nodes:
            parents = [node(cause) for cause in causes.get(name, ())]
            nodes[name] = Node(name, mechanisms.get(name), parents)
        return nodes[name]

    sink = Node("model", model, [node(name) for name in rows], is_target_node=True)
    graph = Graph([*nodes.values(), sink])
    explainer = GraphExplainer(graph, background, nruns=n_orderings, silent=True)
    credit = explainer.shap_values(rows).edge_credit
    return {(a.name, b.name): value for a in credit for b, value in credit[a].items()}

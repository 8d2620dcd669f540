"""From credit on paths, or on edges, to the terms that a flow reports.

The terms are the edges, then each node's outflow, then the nodes' shares of edges, then the paths.
Sums get terms of their own because their errors cannot be worked out afterwards from those of their
parts.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
from scipy import sparse

from flowshap.flow.average import Average, Control, FittedEstimate
from flowshap.flow.context import FlowContext
from flowshap.flow.live_edges import live_edges
from flowshap.flow.network import ROOT, Network, Path
from flowshap.flow.runs import Sums
from flowshap.graph.completion import Completions
from flowshap.results.diagram import Diagram
from flowshap.types import AnyArray, BoolArray, FloatArray, IntArray

PATHS_KEPT = 16
MOST_PATHS = 16_384
"""With more paths than this, a single ordering is too dear, and paths are not listed."""


@dataclass(frozen=True, eq=False)
class FlowEstimate(FittedEstimate):
    """`values` and both errors are the edges'."""

    node_error: FloatArray
    node_fit_error: FloatArray
    path_numbers: IntArray
    path_credit: FloatArray
    path_error: FloatArray
    path_fit_error: FloatArray
    share_credit: FloatArray
    share_error: FloatArray
    share_fit_error: FloatArray
    method: AnyArray
    """Each row's, as text."""

    def flow_fields(self) -> dict[str, Any]:
        """Its arrays of credit and error, as a `FlowExplanation` names them."""
        others = ("values", "model_rows", "converged", "method")
        return {"credit": self.values} | {k: v for k, v in vars(self).items() if k not in others}


class PathIncidence:
    def __init__(self, network: Network, paths: Sequence[Path] | None) -> None:
        """Credit comes by `paths` or, with None, by the diagram's edges and then its own shares."""
        diagram = network.diagram
        n_edges, n_nodes = len(diagram.edges), len(diagram.nodes) - 1
        self.edges, self._by_path = slice(0, n_edges), paths is not None
        self._nodes = slice(n_edges, n_edges + n_nodes)
        self._shares = slice(self._nodes.stop, self._nodes.stop + diagram.n_share_terms)
        self._numbers: IntArray = np.empty(0, dtype=np.int64)
        self._sharer, self._shared, _ = np.array(diagram.own_shares, np.intp).reshape(-1, 3).T
        if paths is None:
            given = sparse.eye_array(n_edges + len(self._shared), format="csr")
            onto_edges = given[:n_edges]
        else:
            onto_edges = _edges_of_paths(network, paths).tocsr()
        causes = [diagram.nodes.index(cause) for cause, _ in diagram.edges]
        outflow = sparse.coo_array((np.ones(n_edges), (causes, range(n_edges))), (n_nodes, n_edges))
        parts = [onto_edges, onto_nodes := sparse.csr_array(outflow @ onto_edges)]
        parts.append(
            given[n_edges:]
            if paths is None
            else onto_nodes[self._sharer] * onto_edges[self._shared]
        )
        if paths is not None and diagram.n_paths <= 4 * MOST_PATHS:
            parts.append(sparse.eye_array(len(paths)))
            self._numbers = _path_numbers(diagram, paths)
        self._matrix = sparse.vstack(parts, format="csr")
        self.n_terms = self._matrix.shape[0]

    def terms(self, credit: FloatArray) -> FloatArray:
        """Replace the last axis but one, of paths or edges, by the terms."""
        leading = credit.swapaxes(0, -2)
        terms: FloatArray = self._matrix @ leading.reshape(len(leading), -1)
        return terms.reshape(self.n_terms, *leading.shape[1:]).swapaxes(0, -2)

    def _sampled(self, context: FlowContext, rows: Completions) -> BoolArray:
        return self.live_terms(live_edges(context, rows))

    def live_terms(self, live: BoolArray) -> BoolArray:
        """Rows x terms: those that can carry credit at all, given the edges that can."""
        if self._by_path:
            live = (self._matrix[self.edges].T @ ~live.T).T == 0
        else:
            leaves = (self._matrix[self._nodes, self.edges] @ live.T).T > 0
            live = np.hstack([live, live[:, self._shared] & leaves[:, self._sharer]])
        return np.asarray(self._matrix @ live.T).T > 0

    def averaged(
        self,
        average: Average,
        sums: Sums,
        rows: Completions,
        context: FlowContext,
        method: str,
        control: Control | None = None,
    ) -> FlowEstimate:
        sampled = partial(self._sampled, context, rows)
        return self.finish(average.estimate(sums, rows, sampled, self.edges, control), method)

    def finish(self, estimate: FittedEstimate, method: str) -> FlowEstimate:
        """Keep the edges, the nodes' errors, the shares and each row's strongest paths."""
        arrays = estimate.values, estimate.error, estimate.fit_error
        strongest = np.argsort(-np.abs(arrays[0][:, self._shares.stop :]), axis=1, kind="stable")
        strongest = strongest[:, :PATHS_KEPT]
        # Rows may come from different methods, so all fill the same room; -1 is no path.
        room = ((0, 0), (0, PATHS_KEPT - strongest.shape[1]), (0, 0))
        values, error, fit_error = (array[:, self.edges] for array in arrays)
        on_paths = (np.take_along_axis(array, self._shares.stop + strongest, 1) for array in arrays)
        path_credit, path_error, path_fit_error = (np.pad(array, room) for array in on_paths)
        return FlowEstimate(
            values,
            error,
            estimate.model_rows,
            estimate.converged,
            fit_error,
            estimate.error[:, self._nodes],
            estimate.fit_error[:, self._nodes],
            np.pad(self._numbers[strongest], room, constant_values=-1),
            path_credit,
            path_error,
            path_fit_error,
            estimate.values[:, self._shares],
            estimate.error[:, self._shares],
            estimate.fit_error[:, self._shares],
            np.array([method] * len(values), dtype=object),
        )


def _edges_of_paths(network: Network, paths: Sequence[Path]) -> sparse.coo_array:
    position = {edge: network.edge_position(*edge) for edge in network.edges if edge[0] != ROOT}
    edges = [position[edge] for path in paths for edge in pairwise(path[1:])]
    owners = np.repeat(np.arange(len(paths)), [len(path) - 2 for path in paths])
    shape = (len(network.diagram.edges), len(paths))
    return sparse.coo_array((np.ones(len(edges)), (edges, owners)), shape)


def _path_numbers(diagram: Diagram, paths: Sequence[Path]) -> IntArray:
    """The inverse of `Diagram.path`."""
    number = {name: node for node, name in enumerate(diagram.nodes)}
    branches = {ROOT: diagram.sources, **{number[n]: c for n, c in diagram.children.items()}}
    skipped = {}
    for node, children in branches.items():
        before = accumulate((diagram.path_counts[child] for child in children), initial=0)
        skipped.update({(node, number[c]): n for c, n in zip(children, before, strict=False)})
    return np.array([sum(skipped[edge] for edge in pairwise(path)) for path in paths], np.int64)

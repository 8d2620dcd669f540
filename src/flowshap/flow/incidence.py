"""From credit on paths, or on edges, to the terms that a flow reports.

The terms are the edges, then each node's outflow, then the paths. Sums get terms of their own
because their errors cannot be worked out afterwards from those of their parts.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise

import numpy as np
from scipy import sparse

from flowshap.flow.network import ROOT, Network, Path
from flowshap.results.diagram import Diagram
from flowshap.sampling.estimate import Estimate
from flowshap.types import BoolArray, FloatArray, IntArray

PATHS_KEPT = 16
MOST_PATHS = 16_384
"""With more paths than this, a single ordering is too dear, and paths are not listed."""


@dataclass(frozen=True, eq=False)
class FlowEstimate(Estimate):
    """`values` and `error` are the edges'."""

    node_error: FloatArray
    path_numbers: IntArray
    path_credit: FloatArray
    path_error: FloatArray


class PathIncidence:
    def __init__(self, network: Network, paths: Sequence[Path] | None) -> None:
        """Credit comes by `paths` or, with None, by the diagram's edges."""
        diagram = network.diagram
        n_edges, n_nodes = len(diagram.edges), len(diagram.nodes) - 1
        self.edges, self._by_path = slice(0, n_edges), paths is not None
        self._nodes = slice(n_edges, n_edges + n_nodes)
        self._numbers: IntArray = np.empty(0, dtype=np.int64)
        onto_edges = sparse.eye_array(n_edges) if paths is None else _edges_of_paths(network, paths)
        causes = [diagram.nodes.index(cause) for cause, _ in diagram.edges]
        outflow = sparse.coo_array((np.ones(n_edges), (causes, range(n_edges))), (n_nodes, n_edges))
        parts = [onto_edges, outflow @ onto_edges]
        if paths is not None and diagram.n_paths <= 4 * MOST_PATHS:
            parts.append(sparse.eye_array(len(paths)))
            self._numbers = _path_numbers(diagram, paths)
        self._matrix = sparse.vstack(parts, format="csr")
        self.n_terms = self._matrix.shape[0]

    def terms(self, credit: FloatArray) -> FloatArray:
        """Replace the last axis but one, of paths or edges, by the terms."""
        leading = np.moveaxis(credit, -2, 0)
        terms: FloatArray = self._matrix @ leading.reshape(len(leading), -1)
        return np.moveaxis(terms.reshape(-1, *leading.shape[1:]), 0, -2)

    def sampled(self, live: BoolArray) -> BoolArray:
        """Rows x terms: those that can carry credit, given the edges that can."""
        if self._by_path:
            live = (self._matrix[self.edges].T @ ~live.T).T == 0
        return np.asarray(self._matrix @ live.T).T > 0

    def finish(self, estimate: Estimate) -> FlowEstimate:
        """Keep the edges, the nodes' errors and each row's strongest paths."""
        credit, error = (a[:, self._nodes.stop :] for a in (estimate.values, estimate.error))
        strongest = np.argsort(-np.abs(credit), axis=1, kind="stable")[:, :PATHS_KEPT]
        numbers = self._numbers[strongest]
        # Rows may come from different methods, so all fill the same room; -1 is no path.
        room = ((0, 0), (0, PATHS_KEPT - strongest.shape[1]), (0, 0))
        return FlowEstimate(
            estimate.values[:, self.edges],
            estimate.error[:, self.edges],
            estimate.model_rows,
            estimate.converged,
            estimate.error[:, self._nodes],
            np.pad(numbers, room, constant_values=-1),
            np.pad(np.take_along_axis(credit, strongest, axis=1), room),
            np.pad(np.take_along_axis(error, strongest, axis=1), room),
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

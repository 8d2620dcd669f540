"""Credit on the edges of a causal graph."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any, ClassVar, Literal, Self

import numpy as np
import pandas as pd

from flowshap.data.units import objects
from flowshap.errors import FlowshapError, require_known
from flowshap.results.base import AMOUNTS, Result, axis_keys, no_error, positions_of
from flowshap.results.cells import Cells
from flowshap.results.choices import choice_notes, choice_table
from flowshap.results.diagram import Diagram
from flowshap.results.explanation import Explanation
from flowshap.results.intervals import interval_columns
from flowshap.types import Edge, FloatArray, Frame, IntArray, Name


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class FlowExplanation(Result):
    """Credit per row and edge (and class). `flow[0]` is one row, `flow[..., "a"]` one class."""

    diagram: Diagram
    baseline: Cells | None
    """The background's values, when it is a single row."""
    node_error: FloatArray
    """The error of each node's outflow: rows x nodes (without the model) x outputs."""
    node_fit_error: FloatArray = field(default_factory=no_error)
    path_numbers: IntArray
    """Each row's strongest paths, as `Diagram.path` numbers them: rows x paths x outputs.
    Unused places hold -1."""
    path_credit: FloatArray
    path_error: FloatArray
    path_fit_error: FloatArray = field(default_factory=no_error)
    share_credit: FloatArray = field(default_factory=no_error)
    """The nodes' shares of edges, as `Diagram.shares` places them: rows x terms x outputs."""
    share_error: FloatArray = field(default_factory=no_error)
    share_fit_error: FloatArray = field(default_factory=no_error)
    node_below: FloatArray = field(default_factory=no_error)
    node_above: FloatArray = field(default_factory=no_error)
    share_below: FloatArray = field(default_factory=no_error)
    share_above: FloatArray = field(default_factory=no_error)
    choice_credit: FloatArray | None = None
    """The credit that each of `Diagram.choices` moves: rows x choices x outputs."""

    _BY_ROW_AND_OUTPUT: ClassVar[tuple[str, ...]] = (
        *Result._BY_ROW_AND_OUTPUT,
        *("node_error", "node_fit_error"),
        *("path_numbers", "path_credit", "path_error", "path_fit_error"),
        *(f"share_{name}" for name in AMOUNTS),
        *("node_below", "node_above", "choice_credit"),
    )
    FIT_ERRORS: ClassVar[Mapping[str, str]] = {
        **Result.FIT_ERRORS,
        "node_fit_error": "node_error",
        "path_fit_error": "path_error",
        "share_fit_error": "share_error",
    }

    RANGES: ClassVar[Mapping[str, str]] = {
        f"{terms}{side}": f"{terms}error"
        for terms in ("", "node_", "share_")
        for side in Result.RANGES
    }

    def __post_init__(self) -> None:
        if not self.diagram.n_share_terms:
            for name in ("share_credit", "share_error", "share_fit_error"):
                object.__setattr__(self, name, np.empty(self.credit[:, :0].shape))
        super().__post_init__()

    @property
    def edges(self) -> list[Edge]:
        """(cause, effect) pairs, one for each column of `values`."""
        return list(self.diagram.edges)

    @property
    def term_labels(self) -> list[str]:
        return [f"{cause} -> {effect}" for cause, effect in self.diagram.edges]

    def __getitem__(self, key: Any) -> Self:
        several = len(self.base) > 1
        # One row has no axis of rows, as its `values` have none.
        keys = [0] * self.single_row + axis_keys(key, 2 + several - self.single_row)
        if not isinstance(keys[1], slice) or keys[1] != slice(None):
            raise FlowshapError("A flow keeps all its edges. For one, use .edge(cause, effect).")
        result = self.rows(keys[0])
        if several:
            result = result._outputs(positions_of(keys[2], self.output_labels, "a class")[0])
        return result

    def edge(self, cause: Name, effect: Name | None = None) -> FloatArray:
        """One edge's credit per row. Without `effect`, the edge into the model."""
        return self._shown(self.credit[:, self.diagram.position(cause, effect)])

    def direct(self) -> Explanation:
        """Each feature's edge into the model."""
        features = self.diagram.features
        chosen = [self.diagram.edge_positions[name, self.diagram.sink] for name in features]
        return self._view("direct", features, self._terms(chosen))

    def total(self) -> Explanation:
        """Each node's outgoing edges, summed. A path counts at every node on it, so these do not
        add up to the prediction."""
        nodes = [node for node in self.diagram.nodes[:-1] if node not in self.diagram.noise]
        return self._view("total", nodes, self._outflow(nodes))

    def sources(self) -> Explanation:
        """The sources' outflow, with each node's noise under the node's own name."""
        sources = self.diagram.sources
        names = [self.diagram.noise.get(source, source) for source in sources]
        return self._view("sources", names, self._outflow(sources))

    def cut(self, upstream: Iterable[Name]) -> Explanation:
        """The credit on the edges that cross a cut, which adds up to the prediction. The sources
        and the named nodes with their causes lie before the cut; all else lies after it."""
        before, edges = self.diagram.before_cut(upstream), self.diagram.edges
        chosen = [i for i, (a, b) in enumerate(edges) if a in before and b not in before]
        names = [self.term_labels[i] for i in chosen]
        return self._view("cut", names, self._terms(chosen))

    def through(self, node: Name, by: Literal["feature", "edge"] = "feature") -> Explanation:
        """Where a node's outflow goes. The terms are "direct", if the model reads the node; then
        "via" each feature by which the rest reaches the model; and last their sum, "total".

        With `by="edge"`, they are the node's own share of each edge that it leads to.
        """
        require_known([by], ("feature", "edge"), "a way to split a node's credit")
        diagram = self.diagram
        require_known([node], diagram.nodes[:-1], "a node of this flow")
        reached, useful = diagram.descendants(node), diagram.ancestors([diagram.sink])
        edges = [
            position
            for position, (cause, effect) in enumerate(diagram.edges)
            if cause in reached and (effect in useful if by == "edge" else effect == diagram.sink)
        ]
        info = {**self.info, "through": node}
        if by == "edge":
            names = [self.term_labels[edge] for edge in edges]
            return replace(self, info=info)._view("share", names, self._shares(node, edges))
        edges.sort(key=lambda edge: diagram.edges[edge][0] != node)
        parts, total = self._shares(node, edges), self._outflow([node])
        for name, part in parts.items():
            parts[name] = np.hstack([part, total.get(name, np.zeros(total["credit"].shape))])
        features = [diagram.edges[edge][0] for edge in edges]
        view = replace(self, info=info)._view("through", [*features, node], parts)
        names = ["direct" if name == node else f"via {name}" for name in features] + ["total"]
        return replace(view, cells=view.cells.called(names))

    def keeping_shares(self, diagram: Diagram) -> Self:
        """With only the shares that `diagram`, an equal one, has."""
        names, n_terms = [f"share_{name}" for name in AMOUNTS], diagram.n_share_terms
        if diagram.shares == self.diagram.shares:
            return self
        return replace(self, diagram=diagram, **self._taken(names, lambda a: a[:, :n_terms].copy()))

    def paths(self, top: int = 10) -> Frame:
        """A pandas table of each row's strongest paths from a source to the model."""
        if self.diagram.n_graphs > 1:
            raise FlowshapError(
                "This flow is a mean over graphs, each with paths of its own. Use .through(node) "
                "for where a node's credit goes, or explain with one of graph.graphs."
            )
        kept, n_paths = self.path_numbers.shape[1], self.diagram.n_paths
        if (self.path_numbers[:, 0] < 0).any():
            raise FlowshapError(
                f"The graph's {n_paths:,} paths were not credited one by one, as there are too "
                "many. Use .edge(), .total() or .cut(), or gather nodes into groups."
            )
        if top < 1 or kept < min(top, n_paths):
            raise FlowshapError(f"A result keeps each row's {kept} strongest paths, not {top}.")
        row, output, rank = np.nonzero(self.path_numbers[:, :top].transpose(0, 2, 1) >= 0)
        numbers, inverse = np.unique(self.path_numbers[row, rank, output], return_inverse=True)
        labels = [" -> ".join(map(str, self.diagram.path(int(number)))) for number in numbers]
        columns = {"row": self.index[row], "path": objects(labels)[inverse]}
        if len(self.base) > 1:
            columns["class"] = objects(self.output_labels)[output]
        listed = row, rank, output
        columns["credit"] = credit = self.path_credit[listed]
        columns |= interval_columns(credit, self.path_error[listed], self.path_fit_error[listed])
        return pd.DataFrame(columns).infer_objects()

    def open_choices(self) -> Frame:
        """A pandas table of the links that the allowed graphs differ on, the most telling first.

        `credit_moved` is how much of the `sources()` credit changes hands between the graphs that
        settle the link in one way and the rest, as a mean over the rows. The last three columns are
        the shares of the graphs that take each way.
        """
        moved = np.zeros(len(self.diagram.choices))
        if self.choice_credit is not None and self.n_rows:
            moved = self.choice_credit.mean(axis=(0, 2))
        return choice_table(self.diagram, moved)

    def _notes(self) -> list[str]:
        return choice_notes(self.open_choices())

    def plot(self, path: str | os.PathLike[str] | None = None, **settings: Any) -> Any:
        """Draw one row's flow, or several rows' mean absolute credit. See `plots.flow`."""
        from flowshap.plots import flow

        return flow(self, path, **settings)

    def _outflow(self, nodes: Sequence[Name]) -> dict[str, Any]:
        diagram = self.diagram
        edges = [[diagram.edge_positions[n, c] for c in diagram.children[n]] for n in nodes]
        credit = np.stack([self.credit[:, chosen].sum(axis=1) for chosen in edges], axis=1)
        places = [diagram.nodes.index(node) for node in nodes]
        errors = self._taken(
            [f"node_{name}" for name in AMOUNTS[1:]], lambda array: array[:, places]
        )
        return {"credit": credit} | {name.removeprefix("node_"): errors[name] for name in errors}

    def _shares(self, node: Name, edges: Sequence[int]) -> dict[str, Any]:
        diagram, n_edges = self.diagram, len(self.diagram.edges)
        place = diagram.nodes.index(node)
        kept = {share.edge: share.term for share in diagram.shares if share.node == place}
        kept |= {edge: edge for edge in edges if diagram.edges[edge][0] == node}
        if not kept.keys() >= set(edges):
            if diagram.shares:
                raise FlowshapError(
                    "This flow is too large to keep each node's share of every edge. Use "
                    'by="feature", explain fewer rows at a time, or gather nodes into groups.'
                )
            raise FlowshapError(
                "This flow does not hold each node's credit by way of each feature. If flowshap "
                "0.1.0 saved it, explain the rows again. Otherwise it is too large: explain fewer "
                "rows at a time, or gather nodes into groups."
            )
        terms = np.array([kept[edge] for edge in edges], dtype=np.intp)
        own, parts = terms >= n_edges, {}
        for name in AMOUNTS:
            parts[name] = getattr(self, name)[:, np.where(own, 0, terms)]
            parts[name][:, own] = getattr(self, f"share_{name}")[:, terms[own] - n_edges]
        return parts

    def _view(self, view: str, names: Sequence[Name], terms: dict[str, Any]) -> Explanation:
        common = {item.name: getattr(self, item.name) for item in fields(Result)}
        common |= dict.fromkeys([*Result.FIT_ERRORS, *Result.RANGES], no_error()) | terms
        common.update(cells=self.cells.select(names), info={**self.info, "view": view})
        return Explanation(**common)

    def _term_columns(self, row: IntArray, term: IntArray) -> dict[str, Any]:
        causes, effects = zip(*self.diagram.edges, strict=True)
        return {"cause": objects(causes)[term], "effect": objects(effects)[term]}

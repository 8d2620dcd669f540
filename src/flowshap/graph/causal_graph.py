"""The causal graph that users build and fit."""

import copy
import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Self

import numpy as np
import pandas as pd

from flowshap.data.background import checked_weights
from flowshap.data.schema import Column, Schema
from flowshap.data.table import Table, as_name, as_names
from flowshap.errors import FlowshapError, require_known, suggestion
from flowshap.graph.check import GraphCheck, check_graph, require_checkable
from flowshap.graph.fitting import WORDS, as_given, is_ready
from flowshap.graph.learning import GraphFit
from flowshap.graph.replay import Replay
from flowshap.graph.scores import COLUMNS
from flowshap.graph.shape import Shape
from flowshap.graph.structure import StructuralModel
from flowshap.options import whole_number
from flowshap.types import Edge, FloatArray, Frame, Name

DEFAULT_REFITS, _FEWEST_REFITS = 16, 4


class CausalGraph:
    """Which features cause which, and how.

    Args:
        edges: (cause, effect) pairs, a dict of {effect: [causes]}, or a networkx DiGraph. An edge
            that names a group stands for one to or from each member.
        groups: Nodes to treat as one, by the group's name. Groups may hold groups.
        mechanisms: "auto", "linear" or "trees"; or a dict by node of one of those, a function of
            a mapping of the parents' columns, or a regressor or classifier, fitted or not.
        nodes: Nodes that have no edges.
        ranks: Under "auto" a row keeps its rank as its causes change, and under any other mechanism
            its residual. True, or a list of nodes, keeps ranks under those too.
    """

    def __init__(
        self,
        edges: Any = (),
        groups: Mapping[Name, Sequence[Name]] | None = None,
        mechanisms: str | Mapping[Name, Any] = "auto",
        nodes: Iterable[Name] = (),
        *,
        ranks: bool | Iterable[Name] = False,
    ) -> None:
        self.shape = Shape.of(edges, groups, nodes)
        self.mechanisms = _by_node(mechanisms, self.shape)
        self.ranks = frozenset(self.mechanisms if ranks is True else as_names(ranks or None))
        require_known(self.ranks, self.mechanisms, "a node with causes, so it has no rank to keep")
        ready = {n: m for n, m in self.mechanisms.items() if is_ready(m) and n not in self.ranks}
        fits = {node: as_given(given, self.shape.parents[node]) for node, given in ready.items()}
        self.model = StructuralModel(self.shape, fits)
        self.columns: tuple[Column, ...] = ()
        """The nodes' columns as `fit` saw them."""

    @property
    def nodes(self) -> list[Name]:
        """Causes before effects, without the groups."""
        return list(self.shape.parents)

    @property
    def edges(self) -> list[Edge]:
        return [(cause, node) for node, causes in self.shape.parents.items() for cause in causes]

    @property
    def groups(self) -> dict[Name, tuple[Name, ...]]:
        return dict(self.shape.groups)

    @property
    def fitted(self) -> bool:
        return bool(self.columns) or len(self.model.fits) == len(self.mechanisms)

    @property
    def scores(self) -> Frame:
        """A pandas table of each mechanism's `kind`, how much its causes explain (`score`, by
        `metric`), and whether it is `calibrated`. What they leave is credited to the noise."""
        table = pd.DataFrame(self.model.score_records(), columns=COLUMNS)
        return table.astype({"score": float, "calibrated": "boolean", "miscalibration": float})

    def parents(self, node: Name) -> list[Name]:
        require_known([node], self.shape.parents, "a node of the graph")
        return list(self.shape.parents[node])

    def fit(
        self,
        data: Frame,
        *,
        categorical: Sequence[Name] = (),
        weights: Any = None,
        seed: int = 0,
        refits: int = DEFAULT_REFITS,
    ) -> Self:
        """A new graph whose mechanisms are learnt from `data`, but for those that were given.

        `categorical` names numeric columns that hold codes. Each learnt mechanism is also fitted on
        `refits` resamplings of the rows, from which a flow takes its `fit_std`; 0 turns that off.
        """
        table = data if isinstance(data, Table) else Table(data, "the data")
        seed = whole_number(seed, "seed", least=0)
        refits = checked_refits(refits)
        observed = self.observed(table, self.nodes)
        schema, rows = Schema.read(table, observed, as_names(categorical))
        rows, row_weights = _in_fixed_order(rows, table.aligned(weights, "weights"))
        fitted = copy.copy(self)
        fitted.columns = schema.columns
        fitted.model = GraphFit(
            self.shape, self.mechanisms, self.ranks, schema, rows, row_weights, refits, seed
        ).model()
        return fitted

    def observed(self, table: Table, nodes: Iterable[Name]) -> list[Name]:
        """Which of `nodes` are columns of the table. Each other one must have been given a
        mechanism that computes it."""
        for group in self.shape.groups:
            if group in table.names:
                raise FlowshapError(f"The group {group!r} has the name of a column. Rename it.")
        for node in nodes:
            if node not in table.names and not is_ready(self.mechanisms.get(node, "auto")):
                raise FlowshapError(
                    f"The graph's node {node!r} is not a column of {table.role}. "
                    f"{suggestion(node, table.names)} A node in no column needs causes and a "
                    "function in `mechanisms`."
                )
        return [node for node in nodes if node in table.names]

    def require_categorical(self, names: Iterable[Name]) -> None:
        """Refuse to take as codes what was fitted as a number."""
        for column in self.columns:
            if column.name in names and not column.categorical:
                raise FlowshapError(
                    f"The graph was fitted with {column.name!r} as a number. Name it in "
                    "graph.fit(data, categorical=[...]) too."
                )

    def check(
        self, data: Frame, alpha: float = 0.05, *, categorical: Sequence[Name] = (), seed: int = 0
    ) -> GraphCheck:
        """Each mechanism's held-out fit, and the missing edges that the data contradict.

        Mechanisms to be learnt are fitted anew on `data` and scored on its held-out rows; given
        ones are scored on all rows. `alpha` bounds the chance that a true graph gets any alarm.
        """
        require_checkable(self.shape, alpha)
        table = Table(data, "the data")
        coded = [column.name for column in self.columns if column.kind == "unordered"]
        fitted = self.fit(table, categorical=[*as_names(categorical), *coded], seed=seed, refits=0)
        schema, rows = Schema.read(table, self.observed(table, self.nodes), (), fitted.columns)
        return check_graph(fitted.model, fitted.scores, schema, rows, alpha, seed)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the graph and all that was fitted, for `flowshap.load`. Your own functions and
        fitted estimators stay outside the file, and are passed again there."""
        from flowshap.files.fitted import save_graph

        save_graph(self, path)

    def plot(self, path: str | os.PathLike[str] | None = None, **settings: Any) -> Any:
        """Draw the graph, and save it if a path is given. See `plots.graph`."""
        from flowshap.plots import graph

        return graph(self.shape.diagram(self.nodes, ()), path, sink=False, **settings)

    def plot_mechanism(
        self,
        node: Name,
        data: Frame,
        path: str | os.PathLike[str] | None = None,
        *,
        cause: Name | None = None,
        ax: Any = None,
    ) -> Any:
        """Draw a node's mechanism against `data`, along one `cause`: by default, that along which
        the node changes most. An unfitted graph is first fitted on `data`."""
        from flowshap.plots.mechanisms import mechanism

        table = Table(data, "the data")
        graph = self if self.columns else self.fit(table, refits=0)
        fits = graph.model.fits
        shown = [n for n in fits if n in table.names or n in graph.model.blocks]
        require_known([node], shown, "a column with causes, so it has no mechanism to draw")
        observed = self.observed(table, graph.model.needed_for([node]) & set(self.nodes))
        schema, rows = Schema.read(table, observed, (), graph.columns)
        return mechanism(Replay.of(graph.model, schema, rows, node), path, cause=cause, ax=ax)

    def __repr__(self) -> str:
        groups = f", {len(self.groups)} groups" if self.groups else ""
        state = "fitted" if self.fitted else "not fitted"
        return f"CausalGraph({len(self.nodes)} nodes, {len(self.edges)} edges{groups}, {state})"


def checked_refits(refits: int) -> int:
    return refits and whole_number(refits, "refits", least=_FEWEST_REFITS)


def _by_node(mechanisms: str | Mapping[Name, Any], shape: Shape) -> dict[Name, Any]:
    """What was asked for each node that has parents, in causal order."""
    inner = [node for node, parents in shape.parents.items() if parents]
    if not isinstance(mechanisms, Mapping):
        require_known([mechanisms], WORDS, "a kind of mechanism, or a dict of them by node")
        return dict.fromkeys(inner, mechanisms)
    given = {as_name(node): mechanism for node, mechanism in mechanisms.items()}
    require_known(given, inner, "a node with causes, so it can have no mechanism")
    for mechanism in given.values():
        if not callable(mechanism) and not hasattr(mechanism, "predict"):
            require_known([mechanism], WORDS, "a function, an estimator or a kind of mechanism")
    return {node: given.get(node, "auto") for node in inner}


def _in_fixed_order(rows: FloatArray, weights: Any) -> tuple[FloatArray, FloatArray]:
    """Sorted rows, so that their order cannot matter. A weight never becomes repeated rows: with
    copies on both sides of the held-out split, learning rows by heart would pass for a good fit."""
    given = checked_weights(weights, len(rows))
    order = np.lexsort((given, *rows.T[::-1]))
    order = order[given[order] > 0]
    return rows[order], given[order] / given[order].mean()

"""The causal graph that users build and fit."""

import copy
import hashlib
import os
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import product
from typing import Any, Self, cast
from weakref import WeakKeyDictionary

import pandas as pd

from flowshap.data.labels import name_order
from flowshap.data.schema import Column, Schema
from flowshap.data.table import Table, as_name, as_names
from flowshap.errors import FlowshapError, listing, require_known, suggestion
from flowshap.graph.check import GraphCheck, check_graph, require_checkable
from flowshap.graph.fitting import Fit, as_given, is_ready
from flowshap.graph.learning import GraphFit, in_fixed_order
from flowshap.graph.open.candidates import shared_columns, shared_shape
from flowshap.graph.open.drawing import drawing
from flowshap.graph.open.knowledge import AllowedGraph, Knowledge
from flowshap.graph.open.members import (
    MemberGraphs,
    Picked,
    joined,
    mean_scores,
    pick,
    thinned,
)
from flowshap.graph.open.selection import CauseSelection
from flowshap.graph.open.statement import Statement, as_pairs
from flowshap.graph.replay import Replay
from flowshap.graph.scores import COLUMNS
from flowshap.graph.settings import (
    DEFAULT_REFITS,
    checked_graphs,
    checked_refits,
    require_mechanisms,
)
from flowshap.graph.shape import Shape, leaves
from flowshap.graph.structure import StructuralModel
from flowshap.options import whole_number
from flowshap.results.choices import graph_count
from flowshap.types import Edge, FloatArray, Frame, Name

_FITTED_ON: "WeakKeyDictionary[CausalGraph, bytes]" = WeakKeyDictionary()
"""A digest of each fit's input, which spares `check` the same fit. It is no field of the graph, so
that no saved file holds it."""


class CausalGraph:
    """Which features cause which, and how.

    Args:
        edges: (cause, effect) pairs, a dict of {effect: [causes]}, or a networkx DiGraph. An edge
            that names a group stands for one to or from each member. Or a list of candidate
            graphs, which count equally.
        groups: Nodes to treat as one, by the group's name. Groups may hold groups.
        mechanisms: "auto", "linear" or "trees"; or a dict by node of one of those, a function of
            a mapping of the parents' columns, or a regressor or classifier, fitted or not.
        nodes: Nodes that have no edges.
        ranks: Under "auto" a row keeps its rank as its causes change, and under any other mechanism
            its residual. True, or a list of nodes, keeps ranks under those too.
        tiers: Lists of nodes, the earliest first. A node may cause those of later tiers, and
            within a tier either of two nodes may cause the other.
        undirected: Pairs of which one causes the other.
        confounded: Pairs that share a hidden cause.
        forbidden: (cause, effect) pairs that no graph may have.
        equivalent: Whether the edges are a discovered pattern. Then `undirected` edges take only
            the directions that keep the graph Markov equivalent to it.

    A graph that allows several complete graphs is *open*, and its flow is their mean.
    """

    columns: tuple[Column, ...]
    """The nodes' columns as `fit` saw them."""
    confounded: tuple[Edge, ...]
    """The pairs of nodes that share a hidden cause, in every allowed graph."""
    knowledge: Knowledge | None
    """Unless the graph is a plain list of edges, or of candidates."""
    candidates: tuple["CausalGraph", ...]
    members: MemberGraphs["CausalGraph"] | None
    """Once it is fitted, the complete graphs that stand for either."""

    def __init__(
        self,
        edges: Any = (),
        groups: Mapping[Name, Sequence[Name]] | None = None,
        mechanisms: str | Mapping[Name, Any] = "auto",
        nodes: Iterable[Name] = (),
        *,
        ranks: bool | Iterable[Name] = False,
        tiers: Iterable[Name | Iterable[Name]] = (),
        undirected: Iterable[Edge] = (),
        confounded: Iterable[Edge] = (),
        forbidden: Iterable[Edge] = (),
        equivalent: bool = False,
    ) -> None:
        edges = list(edges) if isinstance(edges, Iterator) else edges
        several = _are_graphs(edges)
        pairs = {"undirected": undirected, "confounded": confounded, "forbidden": forbidden}
        statement = (
            edges
            if isinstance(edges, Statement)
            else Statement.of(() if several else edges, nodes, tiers, equivalent, **pairs)
        )
        if isinstance(mechanisms, Mapping):
            mechanisms = {as_name(node): mechanism for node, mechanism in mechanisms.items()}
        ranks = ranks if isinstance(ranks, bool) else as_names(ranks)
        if several:
            self._take_candidates(edges, statement, groups, mechanisms, ranks)
        else:
            self._take(statement, groups, mechanisms, ranks)
        given = mechanisms if isinstance(mechanisms, Mapping) else ()
        named = () if isinstance(ranks, bool) else ranks
        require_known(given, self.mechanisms, "a node with causes, so it can have no mechanism")
        require_known(named, self.mechanisms, "a node with causes, so it has no rank to keep")

    def _take(self, statement: Statement, groups: Any, mechanisms: Any, ranks: Any) -> None:
        """`mechanisms` and `ranks` may name nodes that have no causes here."""
        given = mechanisms if isinstance(mechanisms, Mapping) else {}
        require_mechanisms(mechanisms)
        ready = {node for node, mechanism in given.items() if is_ready(mechanism)}
        doubted: set[Name] = set()
        self.columns = self.confounded = self.candidates = ()
        self.knowledge = self.members = None
        if statement.is_plain:
            self.shape = Shape.of(statement.edges, groups, statement.nodes)
        else:
            self.knowledge = Knowledge.of(statement, groups, ready)
            self.shape, self.confounded = self.knowledge.common
            doubted = {effect for _, effect in self.knowledge.open_edges}
        if ready & doubted:
            node = min(ready & doubted, key=name_order)
            raise FlowshapError(
                f"{node!r} was given its mechanism, so its causes must be known, but the graph "
                "leaves some open. Keep it out of `tiers` and `undirected`, and list its causes "
                "and effects as edges."
            )
        inner = [node for node, causes in self.shape.parents.items() if causes or node in doubted]
        usual = mechanisms if isinstance(mechanisms, str) else "auto"
        self.mechanisms: dict[Name, Any] = {node: given.get(node, usual) for node in inner}
        self.ranks = frozenset(node for node in inner if ranks is True or node in (ranks or ()))
        used = [node for node in inner if node in ready and node not in self.ranks]
        fits = {node: as_given(given[node], self.shape.parents[node]) for node in used}
        self._model = StructuralModel(self.shape, fits)

    def _take_candidates(
        self, listed: Any, statement: Statement, groups: Any, mechanisms: Any, ranks: Any
    ) -> None:
        if statement != Statement(statement.nodes):
            raise FlowshapError(
                "A list of candidate graphs takes no `tiers`, `undirected`, `confounded`, "
                "`forbidden` or `equivalent`. Give those to each candidate."
            )
        graphs = [own if isinstance(own, CausalGraph) else CausalGraph(own) for own in listed]
        graphs = [inner for own in graphs for inner in own.candidates or [own]]
        if groups or ranks or statement.nodes or mechanisms != "auto":
            graphs = [own._amended(statement.nodes, groups, mechanisms, ranks) for own in graphs]
        self.candidates, self.shape = tuple(graphs), shared_shape([own.shape for own in graphs])
        hidden = [set(map(frozenset, own.confounded)) for own in graphs]
        self.confounded = tuple(
            pair for pair in graphs[0].confounded if all(frozenset(pair) in own for own in hidden)
        )
        self.mechanisms = {n: m for own in graphs[::-1] for n, m in own.mechanisms.items()}
        self.ranks = frozenset[Name]().union(*(own.ranks for own in graphs))
        self._model = StructuralModel(self.shape, {})
        self.columns, self.knowledge, self.members = (), None, None
        if all(own.fitted for own in graphs):
            self.columns = shared_columns([own.columns for own in graphs])
            self.members = joined([own.allowed for own in graphs], lambda own: own.shape)
        elif any(own.columns for own in graphs):
            raise FlowshapError(
                "Some of the candidates are fitted and some are not. Fit them all at once, with "
                "CausalGraph(candidates).fit(data)."
            )

    @property
    def _statement(self) -> Statement:
        if self.knowledge:
            return self.knowledge.statement
        return Statement(tuple(self.nodes), tuple(self.edges), confounded=self.confounded)

    def _like(self, statement: Statement, groups: Any, mechanisms: Any, ranks: Any) -> Self:
        other = object.__new__(type(self))
        other._take(statement, groups, mechanisms, ranks)
        return other

    def _amended(self, nodes: Sequence[Name], groups: Any, mechanisms: Any, ranks: Any) -> Self:
        """With what a list of candidates was given for all of them."""
        if self.columns:
            raise FlowshapError(
                "The candidates are fitted, so their nodes, groups and mechanisms cannot change. "
                "Pass them unfitted, and fit the list."
            )
        require_mechanisms(mechanisms)
        if isinstance(mechanisms, str):
            mechanisms = {
                node: mechanisms for node, own in self.mechanisms.items() if own == "auto"
            }
        return self._like(
            replace(self._statement, nodes=(*self._statement.nodes, *nodes)),
            self.groups | dict(groups or {}),
            self.mechanisms | mechanisms,
            ranks is True or {*self.ranks, *(ranks or ())},
        )

    @property
    def nodes(self) -> list[Name]:
        """Causes before effects, without the groups."""
        return list(self.shape.parents)

    @property
    def measured_nodes(self) -> list[Name]:
        """Those that must be columns, as no mechanism of the caller's computes them."""
        return [node for node in self.nodes if not is_ready(self.mechanisms.get(node, "auto"))]

    @property
    def edges(self) -> list[Edge]:
        """Of an open graph, those that every allowed graph has."""
        return self.shape.edges

    @property
    def undirected(self) -> list[Edge]:
        """The pairs of nodes or groups that the allowed graphs link in different ways."""
        if self.knowledge:
            return [(link.first, link.second) for link in self.knowledge.open_links]
        return list(self.allowed.choices)

    @property
    def is_open(self) -> bool:
        """Whether it allows more than one complete graph."""
        return self.n_graphs != 1

    @property
    def n_graphs(self) -> int | None:
        """How many complete graphs it allows, or None if they are too many to count."""
        if self.candidates:
            counts = [own.n_graphs for own in self.candidates]
            return None if None in counts else sum(count or 0 for count in counts)
        return self.knowledge.count if self.knowledge else 1

    @property
    def graphs(self) -> list["CausalGraph"]:
        """The complete graphs that a flow is the mean over: all that are allowed, or a sample."""
        return list(self.allowed.graphs)

    @property
    def allowed(self) -> MemberGraphs["CausalGraph"]:
        """The `graphs`, with their weights."""
        return self.members or self.pick_members(None, 0)

    @property
    def model(self) -> StructuralModel:
        if self.is_open:
            raise FlowshapError(
                "This needs one complete graph, and the graph leaves some edges open. Settle them "
                "with graph.orient(...), or take one of graph.graphs."
            )
        return self.allowed.graphs[0]._model if self.members or self.candidates else self._model

    @property
    def groups(self) -> dict[Name, tuple[Name, ...]]:
        return dict(self.shape.groups)

    @property
    def fitted(self) -> bool:
        return bool(self.columns or self.members) or len(self._model.fits) == len(self.mechanisms)

    @property
    def scores(self) -> Frame:
        """A pandas table of each mechanism's `kind`, how much its causes explain (`score`, by
        `metric`), and whether it is `calibrated`. What they leave is credited to the noise.
        An open graph gives each node's mean score, and its worst calibration."""
        table = pd.DataFrame(self.score_records(), columns=COLUMNS)
        return table.astype({"score": float, "calibrated": "boolean", "miscalibration": float})

    def score_records(self) -> list[dict[str, Any]]:
        if not self.members:
            return self._model.score_records()
        return mean_scores(self.members.map(CausalGraph.score_records))

    def orient(self, *edges: Edge) -> "CausalGraph":
        """An unfitted graph in which each of these open edges runs from cause to effect."""
        settled = as_pairs(edges, "orient")
        if self.candidates:
            kept = [own for own in self.candidates if all(map(own._allows, settled))]
            if not kept:
                raise FlowshapError(f"No candidate allows all of {listing(settled)}.")
            return CausalGraph([own.orient(*settled) for own in kept])
        statement = self._statement
        if self.knowledge or not set(settled) <= set(self.edges):
            statement = replace(statement, settled=statement.settled + settled)
        return self._like(statement, self.groups, self.mechanisms, self.ranks)

    def _allows(self, edge: Edge) -> bool:
        possible = {*self.edges, *(self.knowledge.open_edges if self.knowledge else ())}
        return not possible.isdisjoint(product(*(leaves(name, self.groups) for name in edge)))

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
        graphs: int | None = None,
        thin: bool = True,
        progress: bool | None = None,
    ) -> Self:
        """A new graph whose mechanisms are learnt from `data`, but for those that were given.

        `categorical` names numeric columns that hold codes. Each learnt mechanism is also fitted on
        `refits` resamplings of the rows, from which a flow takes its `fit_std`; 0 turns that off.
        An open graph fits all that it allows if they are at most `graphs`, and else draws that
        many. By default it lists up to 32, and beyond that draws 16. Tiers of more than eight
        nodes lose their weak edges, which `fit_std` allows for; `thin=False` keeps them all.
        `progress` shows a bar over an open graph's fits, by default in a terminal or notebook.
        """
        table = data if isinstance(data, Table) else Table(data, "the data")
        seed = whole_number(seed, "seed", least=0)
        refits = checked_refits(refits)
        graphs = checked_graphs(graphs)
        observed = self.observed(table, self.nodes)
        schema, rows = Schema.read(table, observed, as_names(categorical))
        rows, row_weights = in_fixed_order(rows, table.aligned(weights, "weights"))
        shared: dict[Hashable, Fit] = {}

        def fit_one(graph: CausalGraph) -> CausalGraph:
            own = copy.copy(graph)
            own.columns = schema.columns
            settings = schema, rows, row_weights, refits, seed, shared
            own._model = GraphFit(own.shape, own.mechanisms, own.ranks, *settings).model()
            return own

        if self.knowledge or self.candidates:
            selection = partial(CauseSelection, schema, rows, row_weights) if thin else None
            members = self.pick_members(graphs, seed, selection)
            for member in members.graphs:
                member.observed(table, member.nodes)
            fitted = copy.copy(self)
            fitted.columns, fitted.members = schema.columns, members.fitted(fit_one, progress)
            if not self.is_open:
                fitted.shape = members.graphs[0].shape
        else:
            fitted = cast(Self, fit_one(self))
        _FITTED_ON[fitted] = _digest(schema, rows, row_weights, seed)
        return fitted

    def pick_members(
        self, most: int | None, seed: int, selection: Callable[[], CauseSelection] | None = None
    ) -> MemberGraphs["CausalGraph"]:
        owners = self.candidates or (self,)
        known = [own.knowledge or own._as_allowed for own in owners]

        def member(picked: Picked) -> CausalGraph:
            owner, (shape, confounded) = owners[picked.candidate], picked.graph
            if not owner.knowledge:
                return owner
            statement = Statement(tuple(shape.parents), tuple(shape.edges))
            own = owner._like(statement, owner.groups, owner.mechanisms, owner.ranks)
            own.confounded = confounded
            return own

        picked = pick(known, most, seed)
        return (thinned(picked, known, selection) if selection else picked).map(member)

    def observed(self, table: Table, nodes: Iterable[Name]) -> list[Name]:
        """Which of `nodes` are columns of the table. Each other one must have been given a
        mechanism that computes it."""
        for group in self.shape.groups:
            if group in table.names:
                raise FlowshapError(f"The group {group!r} has the name of a column. Rename it.")
        measured = set(self.measured_nodes)
        for node in nodes:
            if node not in table.names and node in measured:
                naming = " Numbered nodes take their names from read_graph(..., names=list(data))."
                numbered = str(node).lstrip("X").isdecimal()
                raise FlowshapError(
                    f"The graph's node {node!r} is not a column of {table.role}. "
                    f"{suggestion(node, table.names)} A node in no column needs causes and a "
                    f"function in `mechanisms`.{naming if numbered else ''}"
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
        self,
        data: Frame,
        alpha: float = 0.05,
        *,
        categorical: Sequence[Name] = (),
        seed: int = 0,
        progress: bool | None = None,
    ) -> GraphCheck:
        """Each mechanism's held-out fit, and the missing edges that the data contradict.

        Mechanisms to be learnt are fitted on `data`, unless they just were, and scored on its
        held-out rows; given ones on all rows. `alpha` bounds the chance of any false alarm.
        For an open graph, the missing edges are those of the allowed graph that fits best.
        """
        require_checkable(self.shape, alpha)
        table = Table(data, "the data")
        coded = [column.name for column in self.columns if column.kind == "unordered"]
        coded += as_names(categorical)
        fitted, observed = self, self.observed(table, self.nodes)
        schema, rows = Schema.read(table, observed, coded)
        if _FITTED_ON.get(self) != _digest(schema, *in_fixed_order(rows, None), seed):
            fitted = self.fit(table, categorical=coded, seed=seed, refits=0, progress=progress)
        schema, rows = Schema.read(table, observed, (), fitted.columns)
        members, scores, found = fitted.allowed, fitted.scores, []
        # These all claim the same, or were each given the edges that the data call for.
        alike = members.thinned or (self.knowledge and self.knowledge.statement.equivalent)
        for own in members.graphs[: 1 if alike else None]:
            claims = own.model, own.confounded, members.thinned
            found.append(check_graph(*claims, scores, schema, rows, alpha, seed))
            if found[-1].missing_edges.empty:
                break
        return min(found, key=lambda check: check.missing_edges["strength"].sum())

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the graph and all that was fitted, for `flowshap.load`. Your own functions and
        fitted estimators stay outside the file, and are passed again there."""
        from flowshap.files.fitted import save_graph

        save_graph(self, path)

    def plot(self, path: str | os.PathLike[str] | None = None, **settings: Any) -> Any:
        """Draw the graph, and save it if a path is given. See `plots.graph`."""
        from flowshap.plots import graph

        shape, lines = drawing(self.knowledge, self.allowed.map(lambda own: own._as_allowed))
        return graph(shape.diagram(self.nodes, ()), path, sink=False, lines=lines, **settings)

    @property
    def _as_allowed(self) -> AllowedGraph:
        return AllowedGraph(self.shape, self.confounded)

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
        graph: CausalGraph = self if self.columns else self.fit(table, refits=0)
        graph, *others = graph.graphs
        if any(own.shape.parents.get(node) != graph.shape.parents.get(node) for own in others):
            raise FlowshapError(
                f"{node!r} has other causes in each allowed graph, and so other mechanisms. Draw "
                "one of them, with graph.graphs[0].plot_mechanism(...)."
            )
        fits = graph.model.fits
        shown = [n for n in fits if n in table.names or n in graph.model.blocks]
        require_known([node], shown, "a column with causes, so it has no mechanism to draw")
        observed = self.observed(table, graph.model.needed_for([node]) & set(self.nodes))
        schema, rows = Schema.read(table, observed, (), graph.columns)
        return mechanism(Replay.of(graph.model, schema, rows, node), path, cause=cause, ax=ax)

    def __repr__(self) -> str:
        groups = f", {len(self.groups)} groups" if self.groups else ""
        state = "fitted" if self.fitted else "not fitted"
        edges = f"{len(self.edges)} edges"
        if self.is_open:
            edges += f" and {len(self.undirected)} open, {graph_count(self.n_graphs)} graphs"
        return f"CausalGraph({len(self.nodes)} nodes, {edges}{groups}, {state})"


def _digest(schema: Schema, rows: FloatArray, weights: FloatArray, seed: int) -> bytes:
    settings = repr((seed, [(own.name, own.kind, own.levels) for own in schema.columns]))
    return hashlib.sha256(settings.encode() + rows.tobytes() + weights.tobytes()).digest()


def _are_graphs(edges: Any) -> bool:
    """Whether a list holds candidate graphs, and not edges."""

    def is_graph(item: Any) -> bool:
        if isinstance(item, CausalGraph | Mapping) or hasattr(item, "is_directed"):
            return True
        return isinstance(item, list | tuple) and all(isinstance(e, list | tuple) for e in item)

    return isinstance(edges, list | tuple) and any(edges) and all(map(is_graph, edges))

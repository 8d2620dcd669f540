"""What causal-learn really returns."""

import warnings
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression

import flowshap as fs
from tests.open.naive import d_separated, drawings, independences, linear_data, with_latents

pytest.importorskip("causallearn")

from causallearn.search.ConstraintBased.FCI import fci
from causallearn.search.ConstraintBased.PC import pc
from causallearn.search.FCMBased.lingam import DirectLiNGAM
from causallearn.search.ScoreBased.GES import ges
from causallearn.utils.cit import CIT_Base
from causallearn.utils.GraphUtils import GraphUtils

WEIGHTS = {("e", "d"): 0.8, ("d", "c"): 0.8, ("a", "c"): 0.8, ("c", "b"): 0.8}
DATA = linear_data(2_000, WEIGHTS)
QUIET = {"show_progress": False}


def edge_sets(graph):
    return {frozenset(own.shape.edges) for own in graph.knowledge.all()}


def test_pc_and_ges_give_the_true_class_in_every_form():
    found, names = pc(DATA.to_numpy(), 0.01, **QUIET), list(DATA)
    turned = {*WEIGHTS} - {("e", "d")} | {("d", "e")}
    named = pc(DATA.to_numpy(), 0.01, node_names=names, **QUIET)
    drawn = GraphUtils.to_pydot(found.G).to_string()
    for source in (found, found.G, found.G.graph, str(found.G), drawn, named, ges(DATA.to_numpy())):
        graph = fs.read_graph(source, names=names)
        assert edge_sets(graph) == {frozenset(WEIGHTS), frozenset(turned)}
        assert graph.knowledge.statement.equivalent
    assert set(fs.read_graph(found, names=names, tiers=["e", "d"]).edges) == set(WEIGHTS)
    assert set(fs.read_graph(named, forbidden=[("e", "d")]).edges) == turned


def test_lingam_gives_the_true_graph_and_results_can_be_candidates():
    lingam = DirectLiNGAM().fit(DATA)
    assert set(fs.read_graph(lingam, names=DATA).edges) == set(WEIGHTS)
    both = fs.read_graph([lingam, fci(DATA.to_numpy(), alpha=0.01, **QUIET)], names=DATA)
    assert both.allowed.weights[0] == 0.5 and ("c", "b") in both.edges
    with pytest.raises(fs.FlowshapError, match="not been fitted"):
        fs.read_graph(DirectLiNGAM())


def pag_of(nodes, edges, hidden):
    """FCI, with the true independences in place of tests."""
    from causallearn.search.ConstraintBased import FCI

    whole = with_latents(nodes, edges, hidden)

    class Oracle(CIT_Base):
        method = "oracle"

        def __call__(self, a, b, given=()):
            return 1.0 * d_separated(whole, {nodes[a]}, {nodes[b]}, {nodes[i] for i in given})

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(FCI, "CIT", lambda cells, **_: Oracle(cells))
        return fci(np.zeros((99, len(nodes))), node_names=list(nodes), **QUIET)


def random_mags(n_graphs, nodes="abcde"):
    random = np.random.default_rng(0)
    while n_graphs:
        signs = random.choice(["", "->", "<->"], 10, p=[0.4, 0.4, 0.2])
        links = [(a, s, b) for (a, b), s in zip(combinations(nodes, 2), signs, strict=True) if s]
        for edges, hidden in drawings(nodes, links) if 4 <= len(links) <= 5 else ():
            n_graphs -= 1
            yield nodes, sorted(edges), hidden


DISCRIMINATED = "abcd", [("a", "b"), ("b", "d"), ("c", "d")], [("b", "c")]


@pytest.mark.parametrize(("nodes", "edges", "hidden"), [DISCRIMINATED, *random_mags(3)])
def test_a_pag_allows_exactly_the_graphs_with_the_same_independences(nodes, edges, hidden):
    truth = independences(nodes, edges, hidden)
    linked = {*combinations(nodes, 2)} - {(a, b) for a, b, _ in truth}
    expected = {
        own
        for own, pairs in drawings(nodes, [(a, "o-o", b) for a, b in sorted(linked)])
        if independences(nodes, own, pairs) == truth
    }
    assert edge_sets(fs.read_graph(pag_of(nodes, edges, hidden))) == expected


@pytest.mark.parametrize(
    "search",
    [
        lambda cells: pc(cells, **QUIET),
        lambda cells: pc(cells, uc_priority=1, **QUIET),  # two heads where its tests conflict
        lambda cells: fci(cells, depth=2, max_path_length=3, **QUIET),
        lambda cells: DirectLiNGAM().fit(cells),
    ],
    ids=["pc", "pc with conflicts", "fci", "lingam"],
)
def test_real_searches_on_nhanes_give_a_flow(shared, search):
    table = pd.read_csv(shared / "data" / "nhanes_features.csv", index_col=0)
    data = table.dropna().drop(columns=["Sex", "Race", "Pulse pressure", "TS"])[:1_500]
    model = LinearRegression().fit(data, data["Age"] / 10 + data["Systolic BP"] / 20)
    found = search(data.to_numpy())
    with warnings.catch_warnings(action="ignore"):
        graph = fs.read_graph(found, names=data, mechanisms="linear").fit(data, refits=0, graphs=4)
    skeletons = {frozenset(map(frozenset, [*own.edges, *own.confounded])) for own in graph.graphs}
    marks = getattr(found, "adjacency_matrix_", None)
    marks = (found[0] if isinstance(found, tuple) else found.G).graph if marks is None else marks
    assert skeletons == {frozenset(frozenset(data.columns[pair]) for pair in np.argwhere(marks))}
    flow = fs.explain_flow(model, data[:2], data, graph)
    np.testing.assert_allclose(flow.sources().values.sum(axis=1), flow.predictions - flow.base)

"""Open graphs in files, as matrices, and as igraph writes them."""

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import flowshap as fs

NAMES = ["age", "sex", "bmi", "Größe", "lab test"]
WANTED = fs.CausalGraph(
    tiers=[["age", "sex"], "bmi"],
    undirected=[("bmi", "Größe")],
    confounded=[("Größe", "lab test")],
    forbidden=[("sex", "age")],
)
TIERS = {"age": 1, "sex": 1, "bmi": 2}
KINDS = [("bmi", "Größe", "undirected"), ("Größe", "lab test", "confounded")]
KINDS += [("sex", "age", "forbidden")]


def allowed(graph):
    return {frozenset(own.edges) for own in graph.graphs}, {*map(frozenset, graph.confounded)}


def network():
    graph = nx.DiGraph((a, b, {"kind": kind}) for a, b, kind in KINDS)
    graph.add_nodes_from((node, {"tier": tier}) for node, tier in TIERS.items())
    return graph


FORMATS = {
    "plain": "tier: age, sex\ntier: bmi\nbmi -- Größe <-> lab test\nForbidden: sex -> age",
    "numbered tiers": "Tier 10: bmi; Tier 2: age, sex; bmi - Größe ↔ lab test; forbid: sex → age",
    "dot": "digraph { {node [tier=1] age sex} bmi [tier=2]; bmi -> Größe [dir=none]\n"
    'Größe -> "lab test" [dir=both]; sex -> age [kind=forbidden] }',
    "dagitty": 'dag { U [latent,pos="1,2"] age -> sex -> bmi <- age bmi -- Größe\n'
    'U -> {Größe "lab test"} }',
    "dagitty with tiers": 'dag { age [tier=1] sex [tier="2"] bmi [tier=3]\n'
    'bmi -- Größe <-> "lab test" [pos="0,1"] }',
    "edge list": "cause,effect,kind\nage,sex,-\nage,bmi,\nsex,bmi,directed\n"
    + "".join(f"{a},{b},{kind.title()}\n" for a, b, kind in KINDS),
    "gml": "\n".join(nx.generate_gml(network())),
    "graphml": "\n".join(nx.generate_graphml(network())),
    "networkx": network(),
}


@pytest.mark.parametrize("source", FORMATS.values(), ids=FORMATS)
def test_each_format_says_the_same(source):
    assert allowed(fs.read_graph(source)) == allowed(WANTED) and WANTED.n_graphs == 2


def test_a_table_of_tiers():
    graph = fs.read_graph("Our tiers\n\nTier;Node\n2;bmi\n1;age\n1;sex\n;lab test\n")
    assert allowed(graph) == allowed(fs.CausalGraph(tiers=[["age", "sex"], "bmi"]))
    assert "lab test" in graph.nodes


@pytest.mark.parametrize(
    ("text", "n_graphs"),
    [
        ("a -- b -- c", 4),
        ("graph { a -- b -- c }", 4),
        ("equivalent\na -- b -- c", 3),
        ("graph { equivalent=true; a -- b -- c }", 3),
        ("pdag { a -- b -- c }", 3),
        ("Graph Nodes:\na;b;c\n\nGraph Edges:\n1. a --- b\n2. b --- c\n", 3),
        ("a o-> b <-o c", 4),
        ("pag { a @-@ b @-@ c }", 5),
    ],
)
def test_a_discovered_pattern_allows_only_equivalent_graphs(text, n_graphs):
    assert fs.read_graph(text).n_graphs == n_graphs


MATRIX = np.array([[0, 0.5, 0], [0, 0, 1], [0, 1, 0]])
FRAME = pd.DataFrame(MATRIX, NAMES[:3], NAMES[:3])
MATRICES = {
    "array": MATRIX,
    "lists": (MATRIX > 0).tolist(),
    "sparse": sparse.csr_array(MATRIX),
    "frame": FRAME[::-1],
    "frame with a column of names": FRAME.reset_index(),
    "frame with no names for its rows": FRAME.reset_index(drop=True),
    "csv": FRAME.to_csv(),
    "csv with numbered rows": FRAME.reset_index(drop=True).to_csv(),
    "csv with no names for its rows": FRAME.to_csv(index=False),
    "spreadsheet": "Our graph;;;\n" + FRAME.replace(0, np.nan).to_csv(sep=";", decimal=","),
    "R": '"age" "sex" "bmi"\n"age" FALSE TRUE FALSE\n"sex" FALSE FALSE TRUE\n"bmi" 0 1 0\n',
    "bare": "0 1 0\n0 0 1\n0 1 0\n",
}


@pytest.mark.parametrize("matrix", MATRICES.values(), ids=MATRICES)
def test_a_matrix_has_a_row_for_each_cause(matrix):
    graph = fs.read_graph(matrix, names=NAMES[:3])
    assert graph.edges == [("age", "sex")] and graph.undirected == [("bmi", "sex")]
    pattern = fs.read_graph(matrix, names=NAMES[:3], equivalent=True)
    assert pattern.edges == [("age", "sex"), ("sex", "bmi")]


def test_an_edge_that_a_search_pointed_both_ways_may_keep_either_collider():
    marks = np.zeros((6, 6))  # 0 -> 1 <-> 2 <- 3, and 4 -- 5
    marks[[0, 3, 4, 5], [1, 2, 5, 4]], marks[[1, 2, 1, 2], [0, 3, 2, 1]] = -1, 1
    graph = fs.read_graph(marks)
    assert graph.undirected == [(1, 2), (4, 5)] and graph.n_graphs == 4 and not graph.confounded


def test_names_must_fit():
    with pytest.raises(fs.FlowshapError, match="4 names for 3 nodes"):
        fs.read_graph(MATRIX, names=NAMES[:4])
    with pytest.raises(fs.FlowshapError, match="`names` has 2 names"):
        fs.read_graph("X1 -> X3", names=NAMES[:2])
    with pytest.raises(fs.FlowshapError, match=r"names=list\(data\)"):
        fs.read_graph(MATRIX).fit(FRAME)


@pytest.mark.parametrize("form", ["gml", "graphml", "dot", None])
def test_igraph_with_tiers_and_kinds(tmp_path, form):
    igraph = pytest.importorskip("igraph")
    graph = igraph.Graph.TupleList(KINDS, directed=True, edge_attrs="kind")
    graph.vs["tier"] = [TIERS.get(name) for name in graph.vs["name"]]
    if form:
        graph.write(str(tmp_path / "graph"), form)
    assert allowed(fs.read_graph(tmp_path / "graph" if form else graph)) == allowed(WANTED)


@pytest.mark.parametrize("form", ["ncol", "edgelist", "pajek", "adjacency"])
def test_igraph_files_that_hold_only_edges(tmp_path, form):
    igraph = pytest.importorskip("igraph")
    edges = [("age", "sex"), ("age", "bmi"), ("diet", "bmi")]
    graph = igraph.Graph.TupleList([(*edge, 0.5) for edge in edges], directed=True, weights=True)
    graph.write(str(tmp_path / "graph"), form)
    assert set(fs.read_graph(tmp_path / "graph", names=graph.vs["name"]).edges) == set(edges)

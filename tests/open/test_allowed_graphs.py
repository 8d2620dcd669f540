"""Which complete graphs an open one allows, and how they are drawn."""

from collections import Counter
from itertools import combinations, pairwise, permutations

import networkx as nx
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import chisquare
from sklearn.linear_model import LinearRegression

import flowshap as fs
from flowshap.data.schema import Schema
from flowshap.data.table import Table
from flowshap.graph.check import check_graph
from flowshap.graph.open import orientations
from tests.open.naive import drawings, independences, linear_data

NODES = list("abcde")


def edge_sets(graph):
    return [frozenset(own.shape.edges) for own in graph.knowledge.all()]


@settings(max_examples=40)
@given(st.lists(st.sampled_from([None, None, "->", "--", "--", "<->"]), min_size=10, max_size=10))
def test_the_allowed_graphs_are_those_of_brute_force(signs):
    links = [(a, s, b) for (a, b), s in zip(combinations(NODES, 2), signs, strict=True) if s]
    by_sign = {sign: [(a, b) for a, s, b in links if s == sign] for sign in ("->", "--", "<->")}
    expected = [edges for edges, _ in drawings(NODES, links)]

    def build():
        opened = {"undirected": by_sign["--"], "confounded": by_sign["<->"], "tiers": ["a"]}
        return fs.CausalGraph(by_sign["->"], nodes=NODES, **opened)

    if not expected:
        with pytest.raises(fs.FlowshapError, match="hidden cause"):
            build()
        return
    graph = build()
    assert Counter(edge_sets(graph)) == Counter(expected) and graph.n_graphs == len(expected)
    assert set(graph.edges) == frozenset.intersection(*expected)


def test_tiers_allow_every_order_within_each():
    graph = fs.CausalGraph(tiers=[["a", "b"], "c", ["d", "e", "f"]], forbidden=[("e", "d")])
    orders = [(*x, "c", *y) for x in permutations("ab") for y in permutations("def")]
    expected = {frozenset(combinations(o, 2)) for o in orders if o.index("d") < o.index("e")}
    assert set(edge_sets(graph)) == expected and len(graph.graphs) == 6
    assert graph.undirected == [("a", "b"), ("d", "f"), ("e", "f")]
    assert graph.orient(("b", "a"), ("f", "d")).n_graphs == 1
    apart = fs.CausalGraph(tiers=[["a", "b"], "c"], forbidden=[("a", "b"), ("b", "a"), ("a", "c")])
    assert apart.edges == [("b", "c")] and not apart.is_open


def test_a_group_takes_its_place_in_an_order_whole():
    graph = fs.CausalGraph(tiers=[["a", "pair"]], groups={"pair": ["b", "c"]})
    assert set(edge_sets(graph)) == {
        frozenset([("a", "b"), ("a", "c")]),
        frozenset([("b", "a"), ("c", "a")]),
    }
    assert graph.undirected == [("a", "pair")]


@pytest.mark.parametrize(
    ("statement", "most_listed"),
    [
        ({"tiers": [list("abcd")]}, 1_024),
        ({"tiers": [list("abcd")], "forbidden": [("b", "a")]}, 1_024),
        ({"tiers": [list("abcd")], "forbidden": [("b", "a")]}, 2),
        ({"tiers": [list("abcd")], "confounded": [("a", "b")]}, 2),
        ({"undirected": [("a", "b"), ("b", "c"), ("c", "d")]}, 2),
        ({"undirected": [*combinations("abc", 2), ("c", "d")], "equivalent": True}, 2),
    ],
)
def test_draws_are_uniform(monkeypatch, statement, most_listed):
    """With few listed, they come from the Markov chain."""
    allowed = set(edge_sets(fs.CausalGraph(**statement)))
    monkeypatch.setattr(orientations, "_MOST_LISTED", most_listed)
    knowledge = fs.CausalGraph(**statement).knowledge
    assert (knowledge.count is None) == (most_listed == 2)
    draws = knowledge.draw(150, np.random.default_rng(0))[:: 1 if most_listed == 2 else 2]
    counts = Counter(frozenset(own.shape.edges) for own in draws)
    assert counts.keys() == allowed and chisquare([*counts.values()]).pvalue > 0.002


@pytest.mark.parametrize(
    ("text", "n_graphs"),
    [
        ("a -- b -- c -- d -- a", 12),  # every way round a square makes a collider
        ("a -> b -- c <- d", 2),
        ("a -> b -> c -> a", 3),
        ("a -> b -> c; a <-> c", 1),
    ],
)
def test_a_pattern_that_no_graph_has_gives_the_nearest(text, n_graphs):
    with pytest.warns(fs.FlowshapWarning, match="No graph has exactly this pattern.* in 1 of"):
        graph = fs.read_graph(text, equivalent=True)
    assert graph.n_graphs == n_graphs


def test_candidates_weigh_the_same_and_share_their_weight():
    open_one = fs.CausalGraph(undirected=[("a", "b")])
    graph = fs.CausalGraph([open_one, {"c": "a"}, [("a", "b"), ("b", "c")], nx.DiGraph(["bc"])])
    np.testing.assert_allclose(graph.allowed.weights, [1 / 8, 1 / 8, 1 / 4, 1 / 4, 1 / 4])
    assert graph.nodes == ["a", "b", "c"] and graph.edges == []
    assert [own.edges for own in graph.orient(("a", "b")).graphs] == [
        [("a", "b")],
        [("a", "b"), ("b", "c")],
    ]


def test_graphs_share_the_fits_of_a_node_with_the_same_causes():
    data = linear_data(200, {("a", "b"): 1, ("b", "c"): 1, ("c", "d"): 1})
    graph = fs.CausalGraph(tiers=[list("abcd")], mechanisms="linear").fit(data, refits=0)
    fits = [fit for own in graph.graphs for fit in own.model.fits.values()]
    assert len(fits) == 24 * 3 and len(set(map(id, fits))) == 4 * 7
    assert sorted(graph.scores["node"]) == list("abcd")


def test_large_tiers_keep_the_edges_that_the_data_call_for():
    names = list("abcdefghij")
    chain = list(pairwise(names))
    data = linear_data(3_000, dict.fromkeys(chain[:-2], 0.6))
    noise = np.random.default_rng(1).normal(size=(2, len(data)))
    data["i"] = noise[0] * np.exp(data["h"] / 3)  # only its spread follows
    data["j"] = np.where(data["i"].abs() + noise[1] > 1, "far", "near")
    data.loc[::9, "d"] = np.nan
    graph = fs.CausalGraph([("a", "j")], tiers=names, mechanisms="linear").fit(data, refits=0)
    # Where d is missing, c stands in for it.
    assert set(graph.edges) - {("c", "e")} == {*chain, ("a", "j")} and graph.allowed.thinned


def test_weak_edges_go_until_the_paths_are_few_and_strong_ones_stay():
    names = list("abcdefghij")
    weights = dict.fromkeys(combinations(names, 2), 0.1) | dict.fromkeys(pairwise(names), 0.4)
    data = linear_data(8_000, weights)
    graph = fs.CausalGraph(tiers=names, mechanisms="linear").fit(data, refits=0)
    assert set(pairwise(names)) < set(graph.edges) and len(graph.edges) > 22
    flow = fs.explain_flow(LinearRegression().fit(data, data["j"]), data[:1], data[:9], graph)
    assert "the weakest were left out" in repr(flow)
    assert 128 < graph.shape.diagram(names, names).n_paths <= 256


def test_check_passes_hidden_causes_and_judges_the_best_allowed_graph():
    data = linear_data(800, {("u", "a"): 1, ("u", "b"): 1, ("a", "c"): 1}).drop(columns="u")
    settings = {"nodes": list("abc"), "mechanisms": "linear"}
    assert len(fs.CausalGraph([("a", "c")], **settings).check(data).missing_edges)
    hidden = fs.CausalGraph([("a", "c")], confounded=[("a", "b")], **settings)
    assert hidden.check(data).missing_edges.empty
    good, bad = (
        fs.CausalGraph(undirected=pairs, **settings).check(data)
        for pairs in ([("a", "b"), ("a", "c")], [("a", "c")])
    )
    assert good.missing_edges.empty and good.n_tested == 1 and len(bad.missing_edges)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"tiers": "ab"}, "Give `tiers` as a list"),
        ({"tiers": [["a"], ["b", "a"]]}, "Duplicate names in `tiers`"),
        ({"tiers": ["a", "b"], "edges": [("b", "a")]}, "goes back a tier"),
        ({"tiers": ["a", "b"], "groups": {"g": ["a", "b"]}}, "two tiers"),
        ({"edges": [("a", "b")], "forbidden": [("a", "b")]}, "is forbidden"),
        ({"edges": [("age", "b")], "forbidden": [("b", "agee")]}, "Did you mean 'age'"),
        ({"undirected": ("a", "b")}, "list of pairs"),
        ({"undirected": [("a", "a")]}, "with itself"),
        ({"undirected": [("a", "b")], "forbidden": [("a", "b"), ("b", "a")]}, "neither may"),
        ({"edges": [("a", "b")], "confounded": [("a", "b")]}, "give 'b' its mechanism"),
        ({"edges": [("a", "b"), ("b", "a")], "undirected": [("b", "c")]}, "cycle"),
        ({"tiers": [["a", "b"]], "mechanisms": {"b": len}}, "its causes must be known"),
        ({"edges": [{"b": "a"}, {"a": "b"}], "tiers": ["a"]}, "to each candidate"),
    ],
)
def test_what_cannot_be_is_refused(arguments, message):
    with pytest.raises(fs.FlowshapError, match=message):
        fs.CausalGraph(**arguments)


def test_independences_of_the_twin_tell_a_collider_from_a_chain():
    chain, fork, collider = (
        independences("abc", edges) for edges in (["ab", "bc"], ["ba", "bc"], ["ab", "cb"])
    )
    assert chain == fork != collider


def test_the_check_of_thinned_tiers_reuses_the_fit_and_blames_no_dropped_edge(monkeypatch, capsys):
    names = list("abcdefghij")
    data = linear_data(4_000, dict.fromkeys(combinations(names, 2), 0.1))
    graph = fs.CausalGraph(tiers=[names[:2], *names[2:]], mechanisms="linear")
    graph = graph.fit(data, refits=0, progress=True)
    assert "Fitting" in capsys.readouterr().err
    monkeypatch.setattr(fs.CausalGraph, "fit", None)
    check = graph.check(data[::-1])
    assert check.dropped and check.missing_edges.empty and "rules out no edge" in repr(check)
    assert f"left out of one or more graphs: {len(check.dropped)}," in repr(check)
    with pytest.raises(TypeError):  # other rows need a fit of their own
        graph.check(data[1:])


def test_a_computed_node_is_not_blamed_for_its_causes_dropped_edges():
    data = linear_data(1_000, {("a", "z"): 0.5, ("b", "z"): 0.5, ("y", "z"): 0.5})
    data["ab"] = data["a"] + data["b"]
    mechanisms = {"ab": lambda causes: causes["a"] + causes["b"], "z": "linear"}
    graph = fs.CausalGraph({"ab": ["a", "b"], "z": ["y"]}, mechanisms=mechanisms).fit(data)
    table = Table(data, "the data")
    read = Schema.read(table, graph.nodes, (), graph.columns)
    dropped = {("a", "z"): 0.1, ("b", "z"): 0.1}
    assert check_graph(graph.model, (), dropped, graph.scores, *read, 0.05, 0).missing_edges.empty

"""Exact flow against the naive walk, and the properties that define it."""

from itertools import permutations, product

import numpy as np
import pandas as pd
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

import flowshap as fs
from tests import naive
from tests.flow.worlds import assert_conserved, curved, outflow, random_world, world_on

seeds = st.integers(0, 10_000)
methods = st.sampled_from([{"method": "exact"}, {"method": "sampled", "tol": 0, "budget": 20_000}])


@given(seeds, st.integers(1, 5))
def test_exact_equals_a_walk_over_all_configurations(seed, n_nodes):
    world = random_world(seed, n_nodes, density=0.6)
    assume(naive.count_configurations(world.parents, world.features) <= 6_000)
    flow = world.flow(method="exact")
    by_edge, by_path = world.naive()
    assert set(by_edge) <= set(flow.edges)
    np.testing.assert_allclose(flow.values[0], [by_edge[e] for e in flow.edges], rtol=0, atol=1e-10)
    assert not flow.error_std.any()

    paths = flow[0].paths(5)
    expected = {" -> ".join(path): credit for path, credit in by_path.items()}
    np.testing.assert_allclose(paths["credit"], [expected[p] for p in paths["path"]], atol=1e-10)
    strongest = sorted(map(abs, by_path.values()), reverse=True)[:5]
    np.testing.assert_allclose(paths["credit"].abs(), strongest, atol=1e-10)


def test_groups_equal_a_walk_in_which_a_node_holds_all_its_members():
    parents = {"a": [], "s": [], "b": ["a"], "c": ["b", "s"], "d": ["a", "c"]}
    world = world_on(parents, np.random.default_rng(0))
    g, (x, base) = world.mechanisms, (world.data.iloc[1], world.data.iloc[0])

    def group(got):
        s, b_noise, c_noise = got["G noise"]
        b = g["b"](got) + b_noise
        return {"s": s, "b": b, "c": g["c"]({"b": b, "s": s}) + c_noise}

    members = {name: (lambda got, name=name: got["G"][name]) for name in "sbc"}
    functions = {"G": group, "d": lambda got: g["d"](got) + got["d noise"], "model": world.model}
    graph = {"a": [], "G noise": [], "d noise": [], "G": ["a", "G noise"], "model": list(parents)}
    graph |= {"d": ["a", "c", "d noise"], **{name: ["G"] for name in members}}
    rows = [
        {
            "a": r["a"],
            "G noise": (r["s"], *(r[n] - g[n](r) for n in "bc")),
            "d noise": r["d"] - g["d"](r),
        }
        for r in (x, base)
    ]
    expected, _ = naive.walk_all_configurations(graph, functions | members, *rows)
    flow = world.flow(groups={"G": ["s", "b", "c"]}, method="exact")
    assert set(flow.edges) == set(expected)
    np.testing.assert_allclose(flow.values[0], [expected[edge] for edge in flow.edges], atol=1e-10)


@given(seeds, methods, st.data())
def test_every_cut_adds_up_and_every_node_conserves_flow(seed, options, data):
    world = random_world(seed, 6)
    flow = world.flow(background=slice(3, 8), **options)
    assert_conserved(flow)
    gain = world.model(world.data[1:3]) - world.model(world.data[3:8]).mean()
    cut = flow.cut(data.draw(st.sets(st.sampled_from(list(world.parents)))))
    for view in (cut, flow.direct(), flow.sources()):
        np.testing.assert_allclose(view.values.sum(axis=1), gain, atol=1e-9)
    for node in world.parents:
        np.testing.assert_allclose(flow.total()[:, node].values, outflow(flow, node), atol=1e-12)


@given(seeds, methods)
def test_credit_is_linear_in_the_model(monkeypatch, seed, options):
    # A stand-in's slope is fitted to each model, which leaves only the mean over seeds linear.
    monkeypatch.setattr("flowshap.flow.stand_in._MOST_EVENTS", 0)
    world = random_world(seed)
    other = curved(np.random.default_rng(seed + 1), world.features)
    both = world.flow(model=lambda X: 2 * world.model(X) - 3 * other(X), **options)
    parts = 2 * world.flow(**options).values - 3 * world.flow(model=other, **options).values
    np.testing.assert_allclose(both.values, parts, atol=1e-9)


@given(seeds, methods)
def test_an_edge_that_never_matters_gets_nothing(seed, options):
    world = random_world(seed, hidden=0)
    first, *_, last = world.parents
    assume(first not in world.parents[last] and world.parents[last])
    world.parents[last] = [*world.parents[last], first]
    flow = world.flow(model=curved(np.random.default_rng(seed), world.features[1:]), **options)
    np.testing.assert_allclose([flow.edge(first, last), flow.edge(first)], 0, atol=1e-12)


@given(seeds)
def test_merging_all_below_a_cut_changes_no_edge_above_it(seed):
    rng = np.random.default_rng(seed)
    above = random_world(seed, 4, hidden=0)
    feeders = list(above.parents)[1:]
    steps = {"p": curved(rng, feeders[:2]), "q": curved(rng, ["p", feeders[2]])}
    ending = curved(rng, ["p", "q"])

    def merged(columns):
        p = steps["p"](columns)
        return ending({"p": p, "q": steps["q"]({"p": p, feeders[2]: columns[feeders[2]]})})

    data = above.data.assign(p=steps["p"], q=steps["q"])
    parents = above.parents | {"p": feeders[:2], "q": ["p", feeders[2]]}
    graph = fs.CausalGraph(parents, mechanisms=above.mechanisms | steps)
    whole = fs.explain_flow(ending, data[1:3], data[:1], graph, features=["p", "q"], method="exact")
    above.features = feeders
    short = above.flow(model=merged, method="exact")
    renamed = {feeders[0]: "p", feeders[1]: "p", feeders[2]: "q"}
    for cause, effect in short.edges:
        twin = whole.edge(cause, renamed[cause] if effect == "model" else effect)
        np.testing.assert_allclose(short.edge(cause, effect), twin, atol=1e-10)


@given(seeds)
def test_a_flat_graph_gives_marginal_shapley_values(seed):
    world = random_world(seed, 4, density=0, hidden=0)
    game = naive.marginal_value(world.model, world.data.iloc[1], world.data[3:6])
    expected = naive.mean_over_orderings(game, permutations(world.features))
    direct = world.flow(background=slice(3, 6), method="exact").direct()
    np.testing.assert_allclose(direct.values[0], [expected[n] for n in world.features], atol=1e-10)
    values = fs.explain(world.model, world.data[1:3], world.data[3:6], approach="marginal")
    np.testing.assert_allclose(direct.values, values.values, atol=1e-10)


@given(seeds)
def test_a_tree_of_groups_gives_owen_values(seed):
    world = random_world(seed, 5, density=0, hidden=0)
    groups = {"outer": ["inner", "n2"], "inner": ["n0", "n1"], "other": ["n3", "n4"]}

    def orderings(names):
        for order in permutations(names):
            parts = [list(orderings(groups[n])) if n in groups else [(n,)] for n in order]
            yield from (sum(choice, ()) for choice in product(*parts))

    game = naive.marginal_value(world.model, world.data.iloc[1], world.data[:1])
    expected = naive.mean_over_orderings(game, orderings(["outer", "other"]))
    direct = world.flow(groups=groups, method="exact").direct()
    np.testing.assert_allclose(direct.values[0], [expected[n] for n in world.features], atol=1e-10)
    owen = fs.explain(
        world.model, world.data[1:3], world.data[:1], approach="marginal", order=fs.Owen(groups)
    )
    np.testing.assert_allclose(direct.values, owen.values, atol=1e-10)


@given(seeds)
def test_the_sources_totals_are_shapley_values_of_the_game_on_the_sources(seed):
    world = random_world(seed, 4, hidden=0)

    def game(known):
        values = {}
        for node, causes in world.parents.items():
            row = world.data.iloc[1 if node in known else 0]
            g = world.mechanisms.get(node)
            values[node] = row[node] + (g(values) - g(row) if causes else 0)
        return world.model(values)

    expected = naive.mean_over_orderings(game, permutations(world.parents))
    sources = world.flow(method="exact").sources()[0]
    np.testing.assert_allclose(
        sources.values, [expected[n] for n in sources.feature_names], atol=1e-10
    )


def test_exact_agrees_with_the_authors_package():
    pytest.importorskip("shapflow.flow")
    from benchmarks.flow_peer import shapflow_credit

    world = random_world(3, 5, density=0.7, hidden=0)

    def on_arrays(function, names):
        return lambda *arrays: function(dict(zip(names, arrays, strict=True)))

    mechanisms = {n: on_arrays(g, world.parents[n]) for n, g in world.mechanisms.items()}
    model = on_arrays(world.model, world.features)
    np.random.seed(0)  # noqa: NPY002 - the package draws from the global state
    runs = pd.DataFrame(
        shapflow_credit(model, world.data[1:2], world.data[:1], world.parents, mechanisms, 100)
        for _ in range(16)
    ).map(lambda credit: credit[0])
    flow = world.flow(method="exact")[0]
    assert set(runs.columns) == set(flow.edges)
    for edge in flow.edges:
        assert abs(runs[edge].mean() - flow.edge(*edge)) <= 4.5 * runs[edge].sem() + 1e-9

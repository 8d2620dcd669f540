"""The mean flow and its range, against explaining every allowed graph by itself."""

import re
from dataclasses import replace
from itertools import combinations, permutations

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression, LogisticRegression

import flowshap as fs
from tests.open.naive import drawings, independences, linear_data
from tests.plots.reading import texts

DATA = linear_data(300, {("a", "b"): 1.2, ("b", "c"): 0.8, ("a", "d"): 0.3, ("c", "d"): -0.5})
ROWS, BACKGROUND = DATA[:3], DATA[3:5]
CHAIN = [("a", "b"), ("b", "c"), ("c", "d")]


def model(rows):
    return np.tanh(rows["a"] * rows["c"]) + rows["b"] * (1 + rows["d"] / 2)


def flow_on(graph, rows=ROWS, **options):
    return fs.explain_flow(model, rows, BACKGROUND, graph, **options)


def fitted(*edges, data=DATA, refits=0, **statement):
    return fs.CausalGraph(*edges, mechanisms="linear", **statement).fit(data, refits=refits)


@pytest.fixture(scope="module")
def graph():
    return fitted(tiers=[["a", "b", "c"], "d"], refits=4)


@pytest.fixture(scope="module")
def flow(graph):
    return flow_on(graph)


def assert_mean_and_range(result, each):
    """`each` has a table for every graph. A term that a graph lacks has no credit there."""
    own = result.to_frame(wide=True)
    stacked = np.array([table.reindex(columns=own.columns, fill_value=0) for table in each])
    expected = stacked.mean(axis=0), stacked.min(axis=0), stacked.max(axis=0)
    np.testing.assert_allclose([own, *result.graph_range()], expected, atol=1e-10)


def with_noise_edges(flow):
    """A source's outflow, as that of its noise."""
    table = flow.to_frame(wide=True)
    for name, credit in flow.sources().to_frame(wide=True).items():
        table[f"{name} noise -> {name}"] = credit
    return table


LINKS = [(a, "--", b) for a, b in CHAIN]
EVERY_WAY = [edges for edges, _ in drawings("abcd", LINKS)]


@pytest.mark.parametrize(
    ("statement", "complete"),
    [
        ({"undirected": CHAIN}, EVERY_WAY),
        (
            {"undirected": CHAIN, "equivalent": True},
            [e for e in EVERY_WAY if independences("abcd", e) == independences("abcd", CHAIN)],
        ),
        (
            {"tiers": ["a", ["b", "c", "d"]]},
            [combinations(("a", *order), 2) for order in permutations("bcd")],
        ),
        ({"edges": [CHAIN, CHAIN[:1], [("d", "a")]]}, [CHAIN, CHAIN[:1], [("d", "a")]]),
    ],
)
def test_mean_and_range_equal_brute_force(statement, complete):
    flow = flow_on(fitted(**statement), method="exact")
    each = [flow_on(fitted(list(edges)), method="exact") for edges in complete]
    assert flow.method.startswith(f"exact (mean of {len(each)} graphs") and not flow.error.any()
    assert {edge for own in each for edge in own.edges} <= set(flow.edges)
    assert_mean_and_range(flow, map(with_noise_edges, each))
    views = [lambda f: f.direct(), lambda f: f.total(), lambda f: f.sources()]
    views += [lambda f: f.through("b"), lambda f: f.through("a", by="edge")]
    for view in views:
        assert_mean_and_range(view(flow), [view(own).to_frame(wide=True) for own in each])
    assert_mean_and_range(flow.cut(["b"]), map(with_noise_edges, each))
    np.testing.assert_allclose(flow.cut(["b"]).values.sum(axis=1), model(ROWS) - flow.base)
    table = flow.to_frame()
    into, out = (table.groupby([end, "row"])["credit"].sum() for end in ("effect", "cause"))
    assert np.nanmax(np.abs(into - out.rename_axis(into.index.names))) < 1e-10


def test_open_choices_are_ranked_by_the_credit_that_they_move():
    data = linear_data(300, {("a", "b"): 0.1, ("c", "d"): 2})
    flow = flow_on(fitted(undirected=[("a", "b"), ("c", "d")], data=data))
    table = flow.open_choices()
    assert table[["first", "second", "first_causes"]].values.tolist() == [
        ["c", "d", 0.5],
        ["a", "b", 0.5],
    ]
    names = flow.sources().feature_names
    one, other = (
        flow_on(fitted([edge], undirected=[("a", "b")], data=data)).sources()[:, names].values
        for edge in (("c", "d"), ("d", "c"))
    )
    assert table.credit_moved[0] == pytest.approx(np.abs(one - other).sum(axis=1).mean() / 2)
    assert "c -> d or d -> c" in repr(flow) and "(graphs: " in repr(flow[0].sources())


def test_drawn_graphs_rank_the_choices_as_all_of_them_do():
    pairs = {("a", "b"): 0.2, ("c", "d"): 2, ("e", "f"): 0.7}
    data = linear_data(200, pairs)
    linear = LinearRegression().fit(data, data.sum(axis=1))
    graph = fs.CausalGraph(undirected=list(pairs), mechanisms="linear")
    listed, drawn = (
        fs.explain_flow(linear, data[:5], data, graph.fit(data, refits=0, graphs=n)).open_choices()
        for n in (8, 4)
    )
    pd.testing.assert_frame_equal(listed, drawn)
    assert listed["first"].tolist() == ["c", "e", "a"]


def test_intervals_cover_the_drawing_of_graphs(monkeypatch):
    linear = LinearRegression().fit(DATA, DATA @ [1, -2, 0.5, 1])
    graph = fs.CausalGraph(tiers=[list("abcd")], mechanisms="linear")

    def sources(**settings):
        own = graph.fit(DATA[:60], refits=0, **settings)
        return fs.explain_flow(linear, ROWS, BACKGROUND, own).sources()[:, list("abcd")]

    truth = sources()
    # Spread evenly, 12 orders give each node its causes as often as all 24 do.
    np.testing.assert_allclose(sources(graphs=12).values, truth.values, atol=1e-12)
    monkeypatch.setattr("flowshap.graph.open.orders._CANDIDATES", 1)
    drawn = [sources(graphs=12, seed=seed) for seed in range(12)]
    assert drawn[0].method.startswith("sampled (mean of 12 graphs drawn from 24")
    gaps = np.array([own.values - truth.values for own in drawn])
    errors = np.array([own.error_std for own in drawn])
    assert (np.abs(gaps) < 1.96 * errors).mean() > 0.88
    assert 0.5 < np.sqrt(np.mean(gaps**2) / np.mean(errors**2)) < 1.2
    low, high = truth.graph_range()
    assert all((low - 1e-9 <= o.graph_range()[0]).all() for o in drawn)
    assert all((o.graph_range()[1] <= high + 1e-9).all() for o in drawn)


def test_sampling_shares_one_budget_and_does_not_pass_for_a_range(graph, flow):
    sampled = flow_on(graph, method="sampled", budget=60_000, tol=0)
    assert (sampled.model_rows <= 60_000).all() and sampled.error.any()
    assert (np.abs(sampled.values - flow.values) <= 4 * sampled.error_std + 1e-9).all()
    np.testing.assert_allclose(sampled.graph_range(), flow.graph_range(), atol=0.1)
    with pytest.raises(fs.FlowshapError, match=r"shared by 6 graphs.*too small"):
        flow_on(graph, method="sampled", budget=100)


def test_the_error_of_the_fit_is_the_graphs_mean(graph, flow):
    each = [flow_on(own).sources()[:, list("abcd")].fit_std for own in graph.graphs]
    assert np.min(each, axis=0).any()
    np.testing.assert_allclose(flow.sources()[:, list("abcd")].fit_std, np.mean(each, axis=0))


def test_a_hidden_cause_is_credited_as_its_effects_noise():
    """The truth is the flow on the graph that shows the cause, with the true mechanisms."""
    weights = {("u", "a"): 1, ("p", "a"): 0.5, ("u", "b"): -1, ("q", "b"): 1, ("a", "c"): 1}
    data = linear_data(20_000, weights)
    seen = data.drop(columns="u")

    def quadratic(rows):
        return rows["a"] * rows["b"] + rows["c"] - rows["b"] ** 2 / 4

    def line(effect):
        return lambda own: sum(w * own[a] for (a, b), w in weights.items() if b == effect)

    whole = fs.CausalGraph(list(weights), mechanisms={node: line(node) for node in "abc"})
    truth = fs.explain_flow(quadratic, data[:4], data[4:6], whole, features=list("abc"))
    known = [edge for edge in weights if "u" not in edge]
    graph = fitted(known, confounded=[("a", "b")], data=seen)
    flow = fs.explain_flow(quadratic, seen[:4], seen[4:6], graph, features=list("abc"))
    for cause, effect in flow.edges:
        expected = truth.edge(cause, effect)
        if cause in ("a noise", "b noise"):
            expected = expected + truth.edge("u", effect)
        np.testing.assert_allclose(flow.edge(cause, effect), expected, atol=0.06)
    assert np.abs(truth.edge("u", "a")).max() > 1


def test_what_if_is_the_mean_of_the_graphs_own(graph):
    table = fs.FlowExplainer(model, BACKGROUND, graph).what_if(ROWS, [("a", "b")])
    each = [
        fs.FlowExplainer(model, BACKGROUND, own).what_if(ROWS, [("a", "b")])["change"]
        if ("a", "b") in own.edges
        else np.zeros(3)
        for own in graph.graphs
    ]
    expected = [summary(each, axis=0) for summary in (np.mean, np.min, np.max)]
    np.testing.assert_allclose(table[["change", "graph_low", "graph_high"]].T, expected, atol=1e-10)
    assert (table["fit_std"] > 0).all()


def test_rows_alone_joined_saved_and_renamed_keep_everything(tmp_path, graph, flow):
    graph.save(tmp_path / "graph.flowshap")
    flow.save(tmp_path / "flow.flowshap")
    for other in (
        fs.concat([flow_on(graph, ROWS[:1]), flow[1:]]),
        fs.load(tmp_path / "flow.flowshap"),
        flow_on(fs.load(tmp_path / "graph.flowshap")),
        flow.rename({"a": "z"}).rename({"z": "a"}),
    ):
        pd.testing.assert_frame_equal(other.to_frame(), flow.to_frame())
        pd.testing.assert_frame_equal(other.through("a").to_frame(), flow.through("a").to_frame())
        pd.testing.assert_frame_equal(other.open_choices(), flow.open_choices())
    assert flow[1].sources()["b"].graph_range()[0] == flow.sources()[1, "b"].graph_range()[0]
    assert flow[:0].open_choices()["credit_moved"].tolist() == [0, 0, 0]


def test_classes_labels_gaps_and_groups():
    data = DATA.assign(b=np.where(DATA.b > 0, "high", "low"), c=DATA.c.mask(DATA.index % 9 == 0))

    def encoded(rows):
        return np.c_[rows["a"], rows["b"] == "high", rows["c"].fillna(0), rows["d"]]

    classifier = LogisticRegression().fit(encoded(data), np.digitize(DATA.d + DATA.a, [-1, 1]))
    graph = fitted(tiers=[["a", "b", "pair"]], groups={"pair": ["c", "d"]}, data=data)
    flow = fs.explain_flow(
        lambda rows: classifier.predict_proba(encoded(rows)), data[:2], data[2:6], graph, tol=0.1
    )
    assert ("pair", "c") in flow.edges and {("a", "pair"), ("d", "a")} <= set(flow.edges)
    np.testing.assert_allclose(flow.sources().values.sum(axis=1), flow.output - flow.base)
    low, high = flow[..., 2].sources().graph_range()
    assert low.shape == (2, 3) and (high > low).all()


def test_what_needs_one_graph_says_so(graph, flow):
    with pytest.raises(fs.FlowshapError, match=r"\.through\(node\)"):
        flow.paths()
    with pytest.raises(fs.FlowshapError, match=r"graph\.graphs\[0\]"):
        graph.plot_mechanism("b", DATA)
    with pytest.raises(fs.FlowshapError, match="4 graphs drawn from 6"):
        flow_on(graph.fit(DATA, graphs=4, refits=0), method="exact")


def test_pictures_and_the_report_take_edges_both_ways(tmp_path, graph, flow):
    view = fs.plots.flow_view(flow[0], None)
    assert {("a", "b"), ("b", "a")} <= {(edge.cause, edge.effect) for edge in view.edges}
    heads = [
        p
        for p in flow[0].plot(tmp_path / "a.svg", max_edges=None).patches
        if type(p).__name__ == "Polygon"
    ]
    upwards = [head for head in heads if head.xy[1, 1] < head.xy[[0, 2], 1].min()]
    assert len(heads) == len(view.edges) + len(view.noises) and len(upwards) == 3
    assert any("either way" in text.get_text() for text in graph.plot(tmp_path / "b.svg").texts)
    fs.report(flow, tmp_path / "report.html")
    assert "mean of 6 graphs" in (tmp_path / "report.html").read_text("utf-8")


def test_the_intervals_of_thinned_tiers_hold_the_flow_with_every_edge():
    names = list("abcdefghi")
    data = linear_data(4_000, dict.fromkeys(combinations(names, 2), 0.06))
    line = LinearRegression().fit(data, data.sum(axis=1))
    graph = fs.CausalGraph(tiers=names, mechanisms="linear")
    thin, whole = graph.fit(data), graph.fit(data, refits=0, thin=False)
    assert len(thin.edges) < len(whole.edges) == 36
    flow, truth = (fs.explain_flow(line, data[:30], data[30:90], g) for g in (thin, whole))
    for view in (lambda own: own.sources()[:, names], lambda own: own.total()[:, names]):
        low, high = view(flow).interval()
        assert (
            np.mean((low - 1e-9 <= view(truth).values) & (view(truth).values <= high + 1e-9)) > 0.9
        )
    assert flow.direct().fit_std.max() < 1e-9
    with pytest.raises(fs.FlowshapError, match="thin=False"):
        fs.explain_gap(line, data[:50], data[50:100], thin, keep_fit=True)


@pytest.mark.parametrize(("options", "more_graphs_help"), [({}, False), ({"tol": 0.001}, True)])
def test_more_graphs_are_advised_only_where_tol_covers_their_drawing(options, more_graphs_help):
    def erratic(rows):
        return np.sin(1e3 * rows.sum(axis=1))

    drawn = fitted(tiers=[["a", "b", "c", "d"]]).fit(DATA, graphs=20, refits=0)
    with pytest.warns(fs.FlowshapWarning, match="used up budget") as caught:
        fs.explain_flow(erratic, DATA[:20], DATA, drawn, budget=20_000, **options)
    assert ("graphs=" in str(caught[-1].message)) == more_graphs_help


def test_a_drawn_range_has_no_digits_that_its_interval_makes_idle(flow):
    row = flow[0]
    wide = np.full_like(row.credit, np.abs(row.credit).max() / 4)
    from_near_zero = replace(row, error=wide, below=row.credit - 4e-9, above=wide)
    ranges = [text for text in texts(from_near_zero.plot()) if "[" in text]
    assert ranges and all(re.search(r"\[0\.0+ to ", text) for text in ranges)

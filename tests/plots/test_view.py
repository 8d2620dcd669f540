from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import flowshap as fs
from tests.files.results import refitted
from tests.plots.reading import halves, texts
from tests.plots.results import features, flow, linear_flow, random_flow


@given(st.integers(2, 25), st.integers(1, 4), st.integers(1, 60), st.integers(0, 1000))
def test_inflow_shown_equals_outflow_shown(n_nodes, n_parents, max_edges, seed):
    result = random_flow(n_nodes, n_parents, seed)
    view = fs.plots.flow_view(result, max_edges)
    for node in view.nodes:
        inflow = node.noise + node.other_in
        inflow += sum(edge.credit for edge in view.edges if edge.effect == node.name)
        outflow = node.other_out + sum(e.credit for e in view.edges if e.cause == node.name)
        if node.name == "model":
            assert inflow == pytest.approx(result.output[0, 0] - result.base[0])
        elif node.name in result.diagram.sources:
            assert (inflow, outflow) == (0, pytest.approx(result.total()[0, node.name].values))
        else:
            assert inflow == pytest.approx(outflow)


@given(st.integers(3, 20), st.integers(6, 30), st.integers(1, 3), st.integers(0, 1000))
def test_the_strongest_edges_are_shown_on_whole_routes_and_the_rest_counted(n, most, n_rows, seed):
    result = random_flow(n, 2, seed, n_rows=n_rows)
    sizes = dict(zip(result.edges, np.abs(result.values).mean(axis=0), strict=True))
    view = fs.plots.flow_view(result, most)
    drawn = {(edge.cause, edge.effect) for edge in (*view.edges, *view.noises)}
    left_out = [size for edge, size in sizes.items() if edge not in drawn]
    assert view.strongest_left_out == pytest.approx(max(left_out, default=0), abs=1e-8)
    assert max(sizes.values()) > view.strongest_left_out
    assert len(view.edges) <= most
    between = [edge for edge in sizes if edge[0] not in result.diagram.noise]
    assert view.edges_left_out + len(view.edges) == len(between)
    assert len(fs.plots.flow_view(result, None).edges) == len(between)
    if len(view.edges) < most:  # only a first route that is too long is cut short
        assert {b for _, b in drawn} - {a for a, _ in drawn} == {"model"}


def test_mediation_shows_where_each_direct_edge_is_stronger_than_any_cause():
    names = [f"x{i}" for i in range(14)]
    result = flow(["age", *names], [("age", name) for name in names], n_rows=2)
    size = {"model": 1.0}
    credit = [size.get(b, 0.3 if a == "age" else 0.7) for a, b in result.edges]
    view = fs.plots.flow_view(replace(result, credit=np.tile(credit, (2, 1))[..., None]))
    assert sum(edge.effect != "model" for edge in view.edges) == 5


@pytest.fixture(scope="module")
def real():
    return linear_flow()


@pytest.mark.parametrize("node", "abcde")
def test_a_focus_shows_the_nodes_own_credit_and_balances(real, node):
    for result in (real[2], real):
        shares = result.through(node, by="edge")
        sizes = shares.values if result.single_row else np.abs(shares.values).mean(axis=0)
        expected = dict(zip(shares.feature_names, zip(sizes, halves(shares)), strict=True))  # noqa: B905
        view = fs.plots.flow_view(result, None, focus=node)
        shown = {f"{e.cause} -> {e.effect}": e for e in view.edges if e.effect != node}
        assert shown.keys() == expected.keys()
        for name, edge in shown.items():
            assert (edge.credit, edge.half_width) == pytest.approx(expected[name])
    view = fs.plots.flow_view(real[2], 2, focus=node)
    arriving = sum(e.credit for e in view.edges if e.effect == "model") + view.nodes[-1].other_in
    assert arriving == pytest.approx(real[2].total()[node].values)


def test_a_focus_takes_the_edges_into_the_node_whole(real):
    view = fs.plots.flow_view(real[0], focus="b")
    into = {e.cause: e.credit for e in (*view.edges, *view.noises) if e.effect == "b"}
    assert into == pytest.approx({cause: real[0].edge(cause, "b") for cause in ("a", "b noise")})
    assert [edge.effect for edge in view.noises] == ["b"]


def test_without_shares_a_focus_stops_at_the_next_nodes():
    result = flow(list("abc"), [("a", "b"), ("b", "c")])
    assert {e.cause for e in fs.plots.flow_view(result, focus="a").edges} == {"a"}
    assert "beyond the next nodes" in " ".join(texts(result.plot(focus="a")))


def test_indirect_edges_leave_out_noise_and_the_model(real):
    view = fs.plots.flow_view(real, indirect=True)
    assert {e.cause + e.effect for e in view.edges} == {"ab", "ac", "bc", "ad"}
    assert not view.noises


def test_a_cut_is_that_of_the_result(real):
    view = fs.plots.flow_view(real[0], None, cut=["b"])
    before, cut = view.before_cut, real[0].cut(["b"])
    edges = (e for e in (*view.edges, *view.noises) if e.cause in before and e.effect not in before)
    crossing = {f"{edge.cause} -> {edge.effect}": edge.credit for edge in edges}
    assert crossing == pytest.approx(dict(zip(cut.feature_names, cut.values, strict=True)))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"focus": "x11"}, "Did you mean 'x1'"),
        ({"focus": "model"}, "not a node"),
        ({"cut": ["y"]}, "a cut can follow"),
        ({"cut": ["x2"], "indirect": True}, "two pictures"),
    ],
)
def test_unknown_nodes_and_clashing_settings_are_refused(settings, message):
    with pytest.raises(fs.FlowshapError, match=message):
        fs.plots.flow_view(random_flow(), **settings)


def test_rounding_is_neither_noise_nor_an_edge():
    result = flow(["a", "b"], [("a", "b")])
    credit = {("b noise", "b"): 1e-17, ("a", "b"): 2, ("a", "model"): 0, ("b", "model"): 2}
    result = replace(result, credit=np.array([[[credit[edge]] for edge in result.edges]]))
    view = fs.plots.flow_view(result)
    assert [(e.cause, e.effect) for e in view.edges] == [("b", "model"), ("a", "b")]
    assert [node.noise for node in view.nodes] == [0, 0, 0]
    assert view.edges_left_out == 0


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("max_edges", [1, 6, 14])
def test_no_interval_is_narrower_than_the_spread_of_its_amount(seed, max_edges):
    """The rows of a conserved flow stand for the refits of one row."""
    refits = random_flow(8, seed=seed, n_rows=200)
    into_model = refits.direct().values.sum(axis=1)
    kept_still = refits.credit[..., 0] - np.outer(into_model, refits.values[0] / into_model[0])
    refits = replace(refits, credit=kept_still[..., None])
    spread = {name: kept_still[:, i].std() for i, name in enumerate(refits.edges)}
    nodes = refits.diagram.nodes[:-1]
    outflows = [kept_still[:, [a == n for a, _ in refits.edges]].sum(axis=1).std() for n in nodes]
    result = replace(
        random_flow(8, seed=seed, n_rows=200)[0],
        fit_error=np.reshape([*spread.values()], (1, -1, 1)),
        node_fit_error=np.reshape(outflows, (1, -1, 1)),
    )
    view = fs.plots.flow_view(result, max_edges)
    shown = {(edge.cause, edge.effect): edge.half_width for edge in view.edges}
    assert shown == pytest.approx({edge: 1.96 * spread[edge] for edge in shown}, rel=1e-4)
    hidden = np.array([e not in shown and e[0] not in result.diagram.noise for e in result.edges])
    for node in view.nodes:
        for end, half in enumerate((node.other_out_half_width, node.other_in_half_width)):
            summed = kept_still[:, hidden & [edge[end] == node.name for edge in result.edges]]
            assert (
                1.959 * summed.sum(axis=1).std() - 1e-9 <= half <= 1.96 * summed.std(axis=0).sum()
            )


def test_the_models_other_inflow_is_as_certain_as_what_is_drawn_into_it():
    result = refitted(flow(list("abcdefgh"), []))
    view = fs.plots.flow_view(result, 1)
    assert view.nodes[-1].other_in_half_width == view.edges[0].half_width


def test_the_errors_of_several_rows_do_not_average_out():
    result = refitted(flow(list("abcdefgh"), [], n_rows=9, error=0.1))
    view = fs.plots.flow_view(result, 1)
    assert view.edges[0].half_width + view.nodes[-1].other_in_half_width == pytest.approx(
        halves(result).sum()
    )


def test_an_edge_with_no_credit_but_an_error_is_not_lost():
    result = refitted(flow(["a", "b"], [("a", "b")]))
    result = replace(result, credit=0 * result.credit)
    assert len(fs.plots.flow_view(result).edges) == 3
    assert fs.plots.flow_view(result, 1).edges_left_out == 2
    result.plot()


def test_several_rows_show_mean_absolute_credit():
    result = random_flow(n_rows=7)
    for edge in fs.plots.flow_view(result).edges:
        assert edge.credit == pytest.approx(np.abs(result.edge(edge.cause, edge.effect)).mean())
    view = fs.plots.flow_view(result := flow(list("abcd"), [], n_rows=7), 1)
    others = result.values.sum(axis=1) - result.edge(view.edges[0].cause)
    assert view.nodes[-1].other_in == pytest.approx(np.abs(others).mean())


@pytest.mark.parametrize(
    ("result", "max_edges", "message"),
    [
        (random_flow(classes=("a", "b", "c")), 5, r"for_class\('a'\)"),
        (features(), 5, "plots.waterfall"),
        (random_flow(), 0, "max_edges"),
        (random_flow(), 2.5, "max_edges"),
        (random_flow()[:0], 5, "empty"),
        (np.ones(3), 5, "got a ndarray"),
    ],
)
def test_errors_show_the_way_out(result, max_edges, message):
    with pytest.raises(fs.FlowshapError, match=message):
        fs.plots.flow_view(result, max_edges)

"""The report's flow picture, drawn into an element of its own and held against the figure."""

from dataclasses import asdict, replace

import numpy as np
import pytest

import flowshap as fs
from flowshap.plots import words
from flowshap.plots.layout import lay_out
from tests.files.results import refitted
from tests.plots.reading import as_float
from tests.plots.results import awkward_flow, linear_flow, random_flow
from tests.plots.test_layout import random_diagram

pytestmark = pytest.mark.filterwarnings("ignore:Glyph .* missing")

DRAW = """given => {
  const element = document.body.appendChild(document.createElement("div"));
  for (const other of document.body.children) other.hidden = other !== element;
  element.id = "own";
  window.own = { row: 0, output: 0, ...given };
  const draw = () => drawFlow(element, data, own, (changes) => draw(Object.assign(own, changes)));
  document.querySelectorAll("#own").forEach((old) => old === element || old.remove());
  draw();
}"""
LABELS = """() => Object.fromEntries([...document.querySelectorAll("#own .edge")].map(
  (edge) => [edge.ariaLabel, edge.querySelector("tspan:not(.muted)").textContent.trim()]))"""


@pytest.fixture(scope="module")
def real():
    return linear_flow()


def labels_of(view, signed):
    edges = [*view.edges, *view.noises]
    largest = max((abs(edge.credit) for edge in edges), default=0)
    return {
        f"{edge.cause} {words.ARROW} {edge.effect}": words.aligned(
            edge.credit, largest, signed, edge.half_width
        )
        for edge in edges
    }


@pytest.mark.parametrize("kind", ["real", "open", "large"])
def test_it_shows_what_the_figure_shows(opened, real, kind):
    result = {
        "real": lambda: real,
        "open": lambda: linear_flow(edges=[("a", "b")], undirected=[("b", "c"), ("c", "d")]),
        "large": lambda: refitted(random_flow(25, 3, n_rows=5, error=0.001), 0.005),
    }[kind]()
    page, nodes = opened(result), result.diagram.nodes
    named = [name for name in nodes[:-1] if name not in result.diagram.noise]
    for case in range(16):
        row, detail, indirect = case % 5 - 1, (12, 3, 20, 1)[case % 4], case % 7 == 3
        focus = named[case // 3] if case % 3 == 1 else None
        node = None if focus is None else nodes.index(focus)
        mode = "indirect" if indirect else "all"
        page.evaluate(DRAW, {"row": row, "detail": detail, "node": node, "mode": mode})
        shown = result[row] if row >= 0 else result
        view = fs.plots.flow_view(shown, detail, focus=focus, indirect=indirect)
        assert page.evaluate(LABELS) == labels_of(view, row >= 0)

        table = page.evaluate("flowEdges(data, own)")
        assert {edge["name"] for edge in table if edge["drawn"]} == set(labels_of(view, True))
        sizes = [abs(edge["credit"]) for edge in table]
        assert sizes == sorted(sizes, reverse=True)
        left_out = [abs(edge["credit"]) for edge in table if not edge["drawn"]]
        assert max(left_out, default=0) == pytest.approx(view.strongest_left_out, rel=1e-6)
        stubs = [
            text.split(": ")[1] for text in page.locator("#own .rest title").all_text_contents()
        ]
        sums = [x for node in view.nodes for x in (node.other_in, node.other_out) if x]
        expected = sorted(sums) * (row >= 0 and not indirect)
        allowed = 0.006 * max(sizes, default=0)
        assert sorted(map(as_float, stubs)) == pytest.approx(expected, abs=allowed)


def test_it_is_laid_out_as_the_figure_is(opened):
    page = opened(random_flow(3))
    for seed in range(12):
        nodes, links = random_diagram(2 + seed, 0.3, seed)
        room = (0, 500, 5000)[seed % 3]
        given = [{**asdict(link), "labelWidth": link.label_width} for link in links]
        arguments = [[*map(asdict, nodes)], given, room, True]
        theirs = page.evaluate("all => flowLayout.layOut(...all)", arguments)
        ours = lay_out(nodes, links, room, model=True)
        for one, other in zip(
            [*ours.boxes, ours.bar], [*theirs["boxes"], theirs["bar"]], strict=True
        ):
            assert asdict(one) == pytest.approx(other)
        for one, other in zip(ours.routes, theirs["routes"], strict=True):
            np.testing.assert_allclose([*one.points, one.label], [*other["points"], other["label"]])
            assert (one.align, one.radius) == (
                other["align"],
                pytest.approx(other.get("radius", 0)),
            )


def test_a_chosen_node_shows_its_own_credit_whatever_else_changes(opened, real):
    page = opened(real)
    page.evaluate(DRAW, {})
    edge = f"c {words.ARROW} model"
    assert as_float(page.evaluate(LABELS)[edge]) == pytest.approx(real[0].edge("c"), abs=0.01)
    page.click("#own .card[aria-label=a]")
    for button in ("More edges", "Zoom in", "Zoom out"):
        own = real[0].through("a")["via c"].values
        assert as_float(page.evaluate(LABELS)[edge]) == pytest.approx(own, abs=0.005)
        page.locator("#own").get_by_label(button).click(force=True)
    total = page.text_content("#own .model .strong").split()[3]
    assert as_float(total) == pytest.approx(real[0].total()["a"].values, abs=0.005)
    page.locator("#own").get_by_label("Indirect edges only").check()
    assert len(page.evaluate(LABELS)) == 4
    page.locator("#own").get_by_label("Follow one node").select_option(label="d")
    assert list(page.evaluate(LABELS)) == [f"a {words.ARROW} d"]


@pytest.mark.parametrize("key", ["Space", "Enter"])
def test_the_keyboard_selects_an_edge_and_keeps_its_place(opened, real, key):
    page = opened(real)
    page.evaluate(DRAW, {})
    name = f"a {words.ARROW} b"
    page.focus(f"#own .edge[aria-label='{name}']")
    for pressed, chosen in [(key, True), (key, False), (key, True), ("Escape", False)]:
        page.keyboard.press(pressed)
        assert page.evaluate("own.edge") == (real.edges.index(("a", "b")) if chosen else None)
        assert page.locator("#own .edge.chosen").count() == chosen
        assert page.evaluate("document.activeElement.ariaLabel") == name


def test_a_selected_edge_is_drawn_however_weak_and_a_senseless_state_is_passed_over(opened):
    result = random_flow(20)
    page, weakest = opened(result), int(np.abs(result.values[0]).argmin())
    page.evaluate(DRAW, {"edge": weakest, "detail": 2})
    assert page.get_attribute("#own .chosen", "aria-label").split()[0] == result.edges[weakest][0]
    page.evaluate(DRAW, {"edge": 999, "node": 0, "detail": -3, "zoom": "x", "mode": "?"})
    assert page.evaluate(LABELS) == labels_of(fs.plots.flow_view(result), True)


def test_a_phone_keeps_the_text_large_and_a_zoomed_picture_can_be_dragged(opened):
    result = awkward_flow(error=0.01)
    page = opened(replace(result, baseline=result.cells))
    for width in (1200, 390):
        page.set_viewport_size({"width": width, "height": 700})
        page.evaluate(DRAW, {})
        measure = """all => all.map((text) => {
          const { left, right } = text.getBoundingClientRect();
          return [text.getScreenCTM().a * parseFloat(getComputedStyle(text).fontSize), left, right];
        })"""
        texts = page.locator("#own svg text:not(.name, :empty)").evaluate_all(measure)
        sizes, lefts, rights = np.transpose(texts)
        assert sizes.min() > 10.5 and lefts.min() >= 0 and rights.max() <= width
    page.evaluate(DRAW, {"zoom": 2})
    page.locator("#own .card").first.hover()
    page.mouse.down()
    page.mouse.move(5, 200, steps=4)
    page.mouse.up()
    assert page.evaluate("document.querySelector('#own .flow-pane').scrollLeft") > 20
    assert page.evaluate("own.node") is None

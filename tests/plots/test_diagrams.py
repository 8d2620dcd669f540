import re
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
from matplotlib import pyplot
from matplotlib.colors import to_hex
from matplotlib.patches import PathPatch

import flowshap as fs
from examples import nhanes
from flowshap.plots import look, words
from flowshap.results.diagram import Diagram, Line
from tests.files.results import refitted
from tests.plots.reading import (
    as_float,
    drawn_texts,
    outside_the_canvas,
    overlapping,
    svg_text,
    texts,
)
from tests.plots.results import LEARNT, awkward_flow, flow, linear_flow, random_flow


@pytest.mark.parametrize(
    ("name", "start"), [("a.svg", b"<?xml"), ("a.PNG", b"\x89PNG"), ("a.pdf", b"%PDF")]
)
def test_files_by_extension_quietly_and_repeatably(tmp_path, capfd, monkeypatch, name, start):
    monkeypatch.setenv("PATH", "")  # no system Graphviz
    path, result = tmp_path / name, random_flow(4)
    result.plot(path)
    first = path.read_bytes()
    result.plot(str(path))
    assert first.startswith(start)
    assert path.read_bytes() == first
    assert list(tmp_path.iterdir()) == [path]
    assert not pyplot.get_fignums()
    assert capfd.readouterr() == ("", "")


def test_without_a_path_the_figure_is_pyplots_so_that_a_notebook_shows_it():
    assert random_flow(4).plot().figure is pyplot.gcf()


def test_the_picture_holds_every_amount_of_its_view_without_collisions():
    result = refitted(random_flow(10, error=0.01), 0.05)
    view, ax = fs.plots.flow_view(result), result.plot()
    drawn = texts(ax)
    edges = [*view.edges, *view.noises]
    largest = max(abs(edge.credit) for edge in edges)
    for edge in edges:
        assert words.aligned(edge.credit, largest, True) in drawn
        assert f"± {words.aligned(edge.half_width, largest)}" in drawn
    base, prediction = words.levels(result.base[0], result.output[0, 0])
    assert {f"base {base}", f"prediction {prediction}"} <= set(drawn)
    assert words.aligned(view.nodes[-1].other_in, largest, True) in drawn
    assert not overlapping(ax)


def test_over_many_rows_nothing_is_summed():
    drawn = " ".join(texts(random_flow(12, n_rows=5).plot()))
    assert "do not add up" in drawn
    assert not any(word in drawn for word in ("other +", "other 0", "base", "stubs"))


def nhanes_graph():
    members = [name for own in nhanes.GROUPS.values() for name in own]
    others = ["BMI", "Red blood cells", "Serum Cholesterol", "Serum Magnesium"]
    return fs.CausalGraph(nhanes.causes([*members, *others]), nhanes.GROUPS)


@pytest.mark.filterwarnings("ignore:Glyph .* missing")
@pytest.mark.parametrize(
    ("subject", "size", "inches"),
    [
        (lambda: random_flow(12, error=0.01), "column", 3.4),
        (lambda: awkward_flow(error=0.01), 3, 3),
        (lambda: random_flow(12, n_rows=3), "page", 7),
        (nhanes_graph, "column", 3.4),
    ],
)
def test_a_print_size_has_its_width_and_text_of_seven_points(subject, size, inches):
    ax = subject().plot(size=size)
    assert ax.figure.get_figwidth() == pytest.approx(inches)
    assert {round(text.get_fontsize(), 6) for text in drawn_texts(ax)} == {7}
    assert not overlapping(ax) and not outside_the_canvas(ax)


def test_what_cannot_fit_is_refused_with_a_size_that_does():
    names = list("abcdefghij")
    chain = flow(names, list(pairwise(names)))
    with pytest.raises(fs.FlowshapError, match="Pass size=") as refusal:
        chain.plot(size="column", max_edges=None)
    chain.plot(size=float(re.search(r"size=([\d.]+)", str(refusal.value))[1]), max_edges=None)
    assert "more edges" in " ".join(texts(chain.plot(size="column")))
    for settings in ({"size": "A4"}, {"size": 0.1}, {"size": 4, "ax": pyplot.gca()}):
        with pytest.raises(fs.FlowshapError, match="`size` is"):
            chain.plot(**settings)


@pytest.mark.parametrize(("cut", "after"), [("", "bcd"), ("b", "cd"), ("cd", "")])
def test_a_cut_has_its_nodes_on_either_side_and_adds_up(cut, after):
    result = linear_flow(1)
    ax = result.plot(cut=list(cut))
    (border,) = (p for p in ax.findobj(PathPatch) if p.get_linestyle() == "dashed")
    x, y = border.get_path().vertices[1]
    place = {text.get_text(): text.get_position() for text in ax.texts}
    assert all(place[name][0] < x and place[name][1] < y for name in {*"abcde"} - {*after})
    assert all(place[name][1] > y for name in after)
    whole = re.search(r"add up to (\S+\d)", " ".join(texts(ax)))[1]
    assert as_float(whole) == pytest.approx(result.output[0, 0] - result.base[0], abs=0.01)


def test_the_caption_says_once_what_the_intervals_cover():
    def caption(result):
        return " ".join(texts(replace(result, info=LEARNT).plot()))

    fitted = caption(refitted(replace(random_flow(3), method="exact"), 0.05))
    assert fitted.count("95%") == 1 and "error from fitting the mechanisms." in fitted
    unmeasured = caption(random_flow(3, error=0.01))
    assert "sampling alone" in unmeasured and "was not measured" in unmeasured


def test_colour_is_sign_and_width_is_size():
    result = flow(list("abcdef"), [])
    ax = result.plot(max_edges=4, caption=False)
    lines = [
        (to_hex(patch.get_edgecolor()), patch.get_linewidth())
        for patch in ax.findobj(PathPatch)
        if to_hex(patch.get_edgecolor()) in (look.POSITIVE, look.NEGATIVE)
    ]
    signed = np.array([width if color == look.POSITIVE else -width for color, width in lines])
    credit = np.array([edge.credit for edge in fs.plots.flow_view(result, 4).edges])
    assert (credit > 0).any() and (credit < 0).any()
    assert np.sort(signed) / abs(signed).max() == pytest.approx(np.sort(credit) / abs(credit[0]))


def test_nodes_show_labels_missing_values_and_a_lone_background_row():
    result = random_flow(4, n_rows=2)
    drawn = texts(replace(result[0], baseline=result[1].cells).plot(max_edges=None))
    assert f"welder {words.ARROW} nurse" in drawn
    assert any(text.endswith(f"{words.ARROW} missing") for text in drawn)


def test_the_scale_and_class_are_named(tmp_path):
    random_flow(4, n_rows=3, classes=("a", "b", "c")).for_class("b").plot(tmp_path / "a.svg")
    assert "probability of class b" in svg_text(tmp_path / "a.svg")
    assert "Mean absolute credit by route, over 3 rows" in svg_text(tmp_path / "a.svg")


def test_text_shrinks_with_small_axes():
    result = random_flow(10)
    ax = result.plot(ax=pyplot.subplots(figsize=(5, 3))[1])
    assert max(text.get_fontsize() for text in drawn_texts(ax)) < look.SMALL_SIZE
    assert not outside_the_canvas(ax)


def test_a_row_equal_to_its_background_shows_the_model_alone():
    result = random_flow(4)
    nothing = replace(result, credit=0 * result.credit, output=result.base[None])
    assert texts(nothing.plot(caption=False)) == ["model", "base 2.00", "prediction 2.00"]


def test_two_hundred_nodes_and_the_limit():
    result = random_flow(200, 6)
    assert not overlapping(result.plot())
    with pytest.raises(fs.FlowshapError, match="max_edges"):
        result.plot(max_edges=None)


def test_a_graph_is_drawn_without_noise_and_with_or_without_the_model():
    edges = (("a", "g"), ("g noise", "g"), ("g", 1), (1, "model"), ("lone", "model"))
    diagram = Diagram(
        ("a", "lone", "g noise", "g", 1, "model"), edges, {"g noise": "g"}, {"g": (1,)}
    )
    assert texts(fs.plots.graph(diagram, sink=False)) == ["a", "lone", "g", "group", "1"]
    assert "model" in texts(fs.plots.graph(diagram))


@pytest.mark.parametrize(("kind", "n_upwards"), [("either", 0), ("perhaps", 1)])
def test_no_arrow_of_an_open_graph_looks_like_a_hidden_cause(kind, n_upwards):
    """One that runs upwards shares no stretch with another, whose head it would seem to have."""
    lines = [Line("a", "b", "perhaps"), Line("b", "c", kind), Line("c", "b", "perhaps")]
    ax = fs.plots.graph(Diagram(("a", "b", "c", "model"), (), {}, {}), sink=False, lines=lines)
    heads = [patch.xy for patch in ax.patches if type(patch).__name__ == "Polygon"]
    upwards = [tuple(head[1]) for head in heads if head[1, 1] < head[[0, 2], 1].min()]
    assert len(upwards) == n_upwards
    strokes = [p for p in ax.patches if isinstance(p, PathPatch) and p.get_linestyle() == "dashed"]
    starts, ends = np.array([p.get_path().vertices[[0, -1]] for p in strokes]).swapaxes(0, 1)
    # A line leaves at one x and arrives at one y, whichever way it runs.
    for x, _ in upwards:
        assert np.isclose(np.minimum(starts[:, 0], ends[:, 0]), x).sum() == 1


def test_a_bad_path_is_refused_and_harms_nothing(tmp_path):
    (tmp_path / "data.csv").write_text("kept")
    with pytest.raises(fs.FlowshapError, match=r"\.svg, \.png or \.pdf"):
        random_flow().plot(tmp_path / "data.csv")
    assert (tmp_path / "data.csv").read_text() == "kept"
    with pytest.raises(fs.FlowshapError, match="ax="):
        random_flow().plot(pyplot.gca())

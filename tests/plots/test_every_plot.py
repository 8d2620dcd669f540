"""What all plots promise alike."""

import pickle
import subprocess
import sys
from dataclasses import replace
from functools import partial

import pandas as pd
import pytest
from matplotlib import pyplot

import flowshap as fs
from tests.plots.reading import outside_the_canvas, svg_text, texts
from tests.plots.results import AWKWARD, awkward_flow, features, random_flow

plots = fs.plots
ONE_ROW = [plots.waterfall, plots.force]
MANY_ROWS = [plots.bar, plots.beeswarm, plots.heatmap, plots.scatter]

# Where no installed font has the glyphs, the text is still there in SVG.
pytestmark = pytest.mark.filterwarnings("ignore:Glyph .* missing")


def result_for(plot, **settings):
    return features(1 if plot in ONE_ROW else 30, **settings)


def comparison(names):
    columns = {"error_std": 0.02, "difference": 0.1, "difference_std": 0.01, "seconds": 1.5}
    return pd.DataFrame({"approach": names, "msev": range(len(names), 0, -1), **columns})


AWKWARD_PICTURES = {
    "waterfall": lambda path: plots.waterfall(features(1, AWKWARD, 0.01), path),
    "force": lambda path: plots.force(features(1, AWKWARD, 0.01), path),
    "bar": lambda path: plots.bar(features(9, AWKWARD, 0.01), path),
    "beeswarm": lambda path: plots.beeswarm(features(9, AWKWARD), path),
    "heatmap": lambda path: plots.heatmap(features(9, AWKWARD), path),
    "flow": lambda path: awkward_flow(error=0.01).plot(path, max_edges=None),
    "graph": lambda path: plots.graph(awkward_flow().diagram, path),
    "msev": lambda path: plots.msev(comparison(AWKWARD), path),
    "side_by_side": lambda path: plots.side_by_side(
        dict.fromkeys(AWKWARD[1:3], features(1, AWKWARD)), path
    )[0],
}


@pytest.mark.parametrize("name", AWKWARD_PICTURES)
def test_awkward_names_are_whole_inside_the_canvas_and_still_text(tmp_path, name):
    ax = AWKWARD_PICTURES[name](tmp_path / "a.svg")
    written = svg_text(tmp_path / "a.svg")
    assert [name for name in AWKWARD if name not in written] == []
    assert not outside_the_canvas(ax)


@pytest.mark.parametrize(("feature", "color"), [(0, 1), (1, 3), (2, 0)])
def test_awkward_names_in_a_scatter(tmp_path, feature, color):
    result = awkward_flow(n_rows=9).direct()
    ax = plots.scatter(result, tmp_path / "a.svg", feature=AWKWARD[feature], color=AWKWARD[color])
    expected = [AWKWARD[feature], AWKWARD[color], *(["$a$"] if 1 in (feature, color) else [])]
    assert all(text in svg_text(tmp_path / "a.svg") for text in expected)
    assert not outside_the_canvas(ax)


@pytest.mark.parametrize("plot", ONE_ROW + MANY_ROWS)
def test_long_names_stay_inside_a_figure_with_no_layout_engine(plot):
    ax = plot(result_for(plot, names=AWKWARD, error=0.01), ax=pyplot.subplots(figsize=(9, 5))[1])
    assert not outside_the_canvas(ax)


@pytest.mark.parametrize("plot", [*ONE_ROW, *MANY_ROWS, plots.flow])
def test_given_axes_are_used_and_nothing_else_changes(plot):
    result = random_flow(4) if plot is plots.flow else result_for(plot, error=0.01)
    before, settings = (
        pickle.dumps((result.credit, result.error, result.cells)),
        dict(pyplot.rcParams),
    )
    figure, axes = pyplot.subplots(1, 2)
    assert [plot(result, ax=ax) for ax in axes] == list(axes)
    assert pyplot.get_fignums() == [figure.number]
    assert figure.axes == list(axes)
    assert pickle.dumps((result.credit, result.error, result.cells)) == before
    assert dict(pyplot.rcParams) == settings


@pytest.mark.parametrize("plot", ONE_ROW + MANY_ROWS)
def test_several_classes_need_a_choice_which_the_axis_names(plot):
    result = result_for(plot, classes=("low", "mid", "high"))
    if plot is not plots.bar:
        with pytest.raises(fs.FlowshapError, match=r"for_class\('low'\)"):
            plot(result)
    labels = " ".join(texts(plot(result.for_class("mid")))).replace("\n", " ")
    assert "probability of class mid" in labels.lower()


@pytest.mark.parametrize("plot", ONE_ROW + MANY_ROWS)
def test_one_row_of_one_feature_without_credit(plot):
    assert not outside_the_canvas(plot(features(1, ["only"], size=0.0)))


@pytest.mark.parametrize("plot", [*ONE_ROW, plots.heatmap])
def test_a_flow_is_pointed_to_its_views(plot):
    with pytest.raises(fs.FlowshapError, match=r"flow.direct\(\)"):
        plot(random_flow())


@pytest.mark.parametrize(
    ("result", "expected"),
    [
        (random_flow(4), "raises the prediction"),
        (features(1), "base"),
        (random_flow(4).total(), "Total credit"),
        (features(3), "Mean absolute credit"),
        (features(30), "Feature value"),
        (comparison(["a", "b"]), "MSEv"),
    ],
)
def test_the_default_picture(tmp_path, result, expected):
    plots.save_picture(result, tmp_path / "a.svg")
    assert expected in svg_text(tmp_path / "a.svg")


def test_the_default_picture_takes_the_likeliest_class(tmp_path):
    result = features(1, classes=("a", "b", "c"))
    plots.save_picture(replace(result, output=result.output + [0, 99, 0]), tmp_path / "a.svg")  # noqa: RUF005
    assert "class b" in svg_text(tmp_path / "a.svg")


def test_matplotlib_loads_only_on_use():
    script = (
        "import sys, flowshap as fs; fs.report; assert 'matplotlib' not in sys.modules; "
        "assert callable(fs.plots.waterfall) and callable(fs.plots.flow) and callable(fs.report)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize(
    "plot", [*ONE_ROW, *MANY_ROWS, partial(plots.scatter, feature="age", color="job")]
)
def test_long_class_and_category_labels_stay_inside_the_canvas(plot):
    long = "a label of sixty characters, with spaces and commas in it too"
    result = result_for(plot, error=0.01, classes=(long,))
    cells = replace(result.cells, labels=(None, (long, AWKWARD[0], long.upper()), None, None))
    assert not outside_the_canvas(plot(replace(result, cells=cells)))

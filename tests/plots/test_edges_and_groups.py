"""Edges, classes and cohorts in the plots that otherwise show one class's features."""

import numpy as np
import pandas as pd
import pytest

import flowshap as fs
from flowshap.plots import dots, words
from tests.plots.reading import outside_the_canvas, overlapping, texts
from tests.plots.results import JOBS, features, flow

FLOW = flow(list("abcd"), [("a", "d"), ("b", "d")], n_rows=30, error=0.01)


def bars(ax):
    """For each series, its bars by name."""
    names = [label.get_text() for label in ax.get_yticklabels()]
    groups = (c for c in ax.containers if hasattr(c, "datavalues"))
    return [dict(zip(names, group.datavalues, strict=True)) for group in groups]


def sizes(result):
    names = [str(name).replace("->", words.ARROW) for name in result.term_labels]
    return dict(zip(names, np.abs(result.values).mean(axis=0), strict=True))


def test_bars_of_edges_are_the_strongest_and_never_summed():
    ax = fs.plots.bar(FLOW, max_display=3)
    strongest = sorted(sizes(FLOW).items(), key=lambda pair: -pair[1])[:3]
    assert bars(ax) == [pytest.approx(dict(strongest))]
    assert "3 strongest of 7" in ax.get_xlabel().replace("\n", " ")
    (one,) = bars(fs.plots.bar(FLOW[4]))
    assert one[f"a {words.ARROW} d"] == FLOW[4].edge("a", "d")


def test_a_swarm_of_edges_is_coloured_by_the_cause():
    ax = fs.plots.beeswarm(FLOW)
    row = [label.get_text() for label in ax.get_yticklabels()].index(f"a {words.ARROW} d")
    swarm, colors = ax.collections[row], dots.value_colors(FLOW.cells.codes[:, 0])[0]
    expected = dict(zip(FLOW.edge("a", "d"), map(tuple, colors), strict=True))
    assert [expected[x] for x, _ in swarm.get_offsets()] == [*map(tuple, swarm.get_facecolors())]


@pytest.mark.parametrize(
    ("settings", "edge", "column"),
    [
        ({"edge": ("a", "d"), "color": "b"}, ("a", "d"), 0),
        ({"edge": "d noise -> d", "color": "auto"}, ("d noise", "d"), 3),
        ({"feature": "d"}, ("d", "model"), 3),
    ],
)
def test_an_edge_is_scattered_against_its_cause(settings, edge, column):
    ax = fs.plots.scatter(FLOW, **settings)
    expected = zip(FLOW.cells.codes[:, column], FLOW.edge(*edge), strict=True)
    assert {*map(tuple, ax.collections[-1].get_offsets())} == {*expected}
    assert f" {words.ARROW} ".join(edge) in ax.get_ylabel().replace("\n", " ")


def test_all_classes_at_once():
    result = features(classes=("low", "mid", "high"), error=0.01)
    ax = fs.plots.bar(result)
    assert bars(ax) == [pytest.approx(sizes(result.for_class(c))) for c in result.classes]
    assert {*result.classes} <= {*texts(ax)} and "class low" not in ax.get_xlabel()
    assert not overlapping(ax) and not outside_the_canvas(ax)
    assert min(min(own.values()) for own in bars(fs.plots.bar(result[0]))) < 0


def test_cohorts_by_feature_by_labels_and_by_name():
    result = features()
    job, age = result.cells.codes[:, 1], result.cells.codes[:, 0]
    by_job = [pytest.approx(sizes(result[job == code])) for code in range(3)]
    labels = pd.Series(np.array(JOBS)[job.astype(int)])
    for cohorts in ("job", list(labels), labels[::-1]):
        assert bars(ax := fs.plots.bar(result, cohorts=cohorts)) == by_job
    assert "nurse (10 rows)" in texts(ax)
    young = age <= np.median(age)
    halves = [pytest.approx(sizes(result[side])) for side in (young, ~young)]
    assert bars(fs.plots.bar(result, cohorts="age")) == halves
    assert bars(fs.plots.bar({"young": result[young], "old": result[~young, ::-1]})) == halves
    assert "pay missing (1 row)" in texts(fs.plots.bar(result, cohorts="pay"))
    assert len(bars(fs.plots.bar(FLOW, cohorts="b"))) == 3


@pytest.mark.parametrize(
    ("draw", "message"),
    [
        (lambda: fs.plots.bar(features(), cohorts=[1, 2]), "each of the 30 rows"),
        (lambda: fs.plots.bar(features(), cohorts=range(30)), "1 to 20"),
        (lambda: fs.plots.bar(features(), cohorts=pd.Series(1, range(5, 35))), "by its index"),
        (lambda: fs.plots.bar(features(classes=("a", "b")), cohorts="job"), "for_class"),
        (lambda: fs.plots.bar({"a": features(), "b": FLOW}), "same terms"),
        (lambda: fs.plots.scatter(FLOW, edge=("a", "b")), "no edge from 'a' to 'b'"),
        (lambda: fs.plots.scatter(features(), edge=("a", "b")), "is for a flow"),
    ],
)
def test_refusals(draw, message):
    with pytest.raises(fs.FlowshapError, match=message):
        draw()

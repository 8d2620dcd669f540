"""That each plot draws the result's own numbers."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from matplotlib.collections import LineCollection, PathCollection, QuadMesh
from matplotlib.container import ErrorbarContainer

import flowshap as fs
from tests.files.results import refitted
from tests.plots.reading import as_float, halves, overlapping, texts
from tests.plots.results import JOBS, LEARNT, features, random_flow

plots = fs.plots
MANY = [f"x{i}" for i in range(20)]


def row_labels(ax):
    return [label.get_text() for label in ax.get_yticklabels()]


def half_intervals(ax):
    drawn = [each for each in ax.containers if isinstance(each, ErrorbarContainer)]
    return [(b[0] - a[0]) / 2 for each in drawn for a, b in each.lines[2][0].get_segments()]


def dots(ax):
    return [np.asarray(c.get_offsets()) for c in ax.collections if isinstance(c, PathCollection)]


@pytest.mark.parametrize("columns", [slice(None), [0, 3]])
def test_a_waterfall_leads_from_the_base_to_the_prediction(columns):
    result = features(1, MANY)[0, columns]
    bars = plots.waterfall(result, max_display=6).containers[0]
    starts, widths = np.array([(bar.get_x(), bar.get_width()) for bar in bars]).T
    assert starts == pytest.approx([result.base[0], *(starts + widths)[:-1]])
    assert starts[-1] + widths[-1] == pytest.approx(result.predictions)
    assert widths[:-1] == pytest.approx(sorted(result.values, key=abs, reverse=True)[:5])


def test_forces_meet_at_the_prediction():
    result = features(1, MANY)[0]
    ax = plots.force(result, max_display=None)
    ends = np.concatenate([patch.get_xy()[:, 0] for patch in ax.patches])
    up, down = result.values[result.values > 0].sum(), result.values[result.values < 0].sum()
    assert (ends.min(), ends.max()) == pytest.approx(result.predictions - np.array([up, down]))
    assert not overlapping(ax)


@pytest.mark.parametrize("plot", [plots.waterfall, plots.force])
def test_plots_of_one_row_refuse_many_and_credit_that_does_not_add_up(plot):
    with pytest.raises(fs.FlowshapError, match=r"result\[0\]"):
        plot(features(2))
    with pytest.raises(fs.FlowshapError, match="does not add up"):
        plot(random_flow().total())


@pytest.mark.parametrize("plot", [plots.waterfall, plots.bar])
def test_error_bars_are_95_percent_intervals_and_absent_when_exact(plot):
    result = features(1, error=0.02)
    assert half_intervals(plot(result)) == pytest.approx(1.96 * result.error.ravel(), rel=1e-4)
    assert half_intervals(plot(features(1))) == []


def one_panel(result, **settings):
    return plots.side_by_side({"one": result}, **settings)[0]


@pytest.mark.parametrize("plot", [plots.waterfall, plots.bar, one_panel])
def test_whiskers_cover_the_fit_and_the_sum_of_the_rest(plot):
    result = refitted(features(1, MANY, error=0.02))
    ranked = halves(result)[np.argsort(-np.abs(result.values[0]))]
    # The credits add up, so the rest errs by no more than the few that are shown.
    for n_shown, rest in [(2, ranked[:2].sum()), (18, ranked[18:].sum())]:
        drawn = half_intervals(plot(result, max_display=n_shown + 1))
        assert sorted(drawn) == pytest.approx(sorted([*ranked[:n_shown], rest]))


@pytest.mark.parametrize(
    "result", [features(9, MANY), features(1, MANY)[:, 1:], random_flow(20).total()]
)
def test_a_rest_that_completes_no_known_sum_takes_all_its_terms_errors(result):
    result = refitted(result)
    drawn = half_intervals(plots.bar(result, max_display=3))
    assert len(drawn) == 3 and sum(drawn) == pytest.approx(halves(result).sum())


def test_features_left_out_of_a_waterfall_have_an_interval():
    result = refitted(features(1))[:, :2]
    assert half_intervals(plots.waterfall(result))[-1] == pytest.approx(halves(result).sum())


@pytest.mark.parametrize(
    "plot", [plots.waterfall, plots.force, plots.bar, plots.scatter, one_panel]
)
def test_an_axis_names_the_intervals_and_claims_no_fit_that_was_not_measured(plot):
    def labels(result):
        ax = plot(replace(result, info=LEARNT))
        return " ".join(f"{ax.get_xlabel()} {ax.get_ylabel()}".split())

    assert labels(refitted(features(1))).endswith("with 95% intervals")
    assert labels(features(1, error=0.1)).endswith("with 95% intervals for sampling alone")


@pytest.mark.parametrize("plot", [plots.waterfall, plots.force, plots.bar])
def test_rows_show_labels_and_missing_values(plot):
    drawn = " ".join(texts(plot(features(1))))
    assert "job = nurse" in drawn
    assert "pay = missing" in drawn


@pytest.mark.parametrize(("size", "base"), [(1e-5, 0), (1e9, 0), (1, 1e9)])
def test_labels_keep_their_digits_at_any_size(size, base):
    result = features(1, size=size, base=base)[0]
    first, *steps, last = (as_float(t.get_text()) for t in _by_row(plots.waterfall(result).texts))
    assert steps == pytest.approx(sorted(result.values, key=abs, reverse=True), rel=5e-3)
    assert last - first == pytest.approx(result.values.sum(), rel=2e-2)


def _by_row(annotations):
    return sorted(annotations, key=lambda annotation: annotation.xy[1])


def test_bars_of_many_rows_are_mean_absolute_credit_with_the_rest_summed():
    result = features(30, MANY)
    sizes = np.sort(np.abs(result.values).mean(axis=0))[::-1]
    ax = plots.bar(result, max_display=5)
    assert [bar.get_width() for bar in ax.patches] == pytest.approx([*sizes[:4], sizes[4:].sum()])
    assert row_labels(ax)[-1] == "sum of 16 others"


def test_a_beeswarm_has_each_rows_credit_and_names_the_extreme_levels():
    result = features(30)
    ax = plots.beeswarm(result)
    for row, (name, swarm) in enumerate(zip(row_labels(ax), dots(ax), strict=True)):
        assert np.sort(swarm[:, 0]) == pytest.approx(np.sort(result[:, name].values))
        assert np.abs(swarm[:, 1] - row).max() < 0.5
    assert set(JOBS) & set(texts(ax)) == {"clerk", "welder"}  # credit is linear in the code


@pytest.mark.parametrize(("n_rows", "meaning"), [(30, "missing, or another label"), (2, "missing")])
def test_a_beeswarm_s_key_says_all_that_is_grey(n_rows, meaning):
    (key,) = plots.beeswarm(features(n_rows)).child_axes
    assert " ".join(key.get_ylabel().split()) == f"Feature value (grey: {meaning})"


def test_a_crowded_beeswarm_skips_hidden_dots_but_no_outlier():
    result = features(50_000, ["a"])
    (swarm,) = dots(plots.beeswarm(result))
    assert len(swarm) < 10_000
    drawn, credit = np.sort(swarm[:, 0]), result.values.ravel()
    distance = np.abs(drawn[np.searchsorted(drawn, credit).clip(max=len(drawn) - 1)] - credit)
    before = np.abs(drawn[np.searchsorted(drawn, credit) - 1] - credit)
    assert np.minimum(distance, before).max() <= np.ptp(credit) / 500


def test_a_scatter_has_values_intervals_and_a_place_for_missing_ones():
    result = refitted(features(12, error=0.02))
    ax = plots.scatter(result, feature="pay")
    points = dots(ax)[0][np.argsort(dots(ax)[0][:, 0])]
    order = np.argsort(np.nan_to_num(result.cells.codes[:, 2], nan=-np.inf))
    assert points[:, 1] == pytest.approx(result.values[order, 2])
    assert points[1:, 0] == pytest.approx(result.cells.codes[order[1:], 2])
    assert ax.get_xticklabels()[0].get_text() == "missing"
    (bars,) = (c for c in ax.collections if isinstance(c, LineCollection))
    lengths = [b[1] - a[1] for a, b in bars.get_segments()]
    low, high = result[:, "pay"].interval()
    assert sorted(lengths) == pytest.approx(sorted(high - low))


def test_a_scatter_of_categories_has_a_row_per_label():
    result = refitted(features(12))
    ax = plots.scatter(result, feature="job")
    lines = [c for c in ax.collections if isinstance(c, LineCollection)]
    starts = [start[0] for each in lines for start, _ in each.get_segments()]
    assert sorted(starts) == pytest.approx(sorted(result[:, "job"].interval()[0]))
    assert sorted(row_labels(ax)) == sorted(JOBS)
    for label, swarm in zip(row_labels(ax), dots(ax), strict=True):
        assert swarm[:, 0] == pytest.approx(result.values[result.data[:, 1] == label, 1])


def test_a_scatter_suggests_names_and_refuses_groups():
    result = features()
    with pytest.raises(fs.FlowshapError, match="Did you mean 'debt'"):
        plots.scatter(result, feature="dept")
    with pytest.raises(fs.FlowshapError, match="no values"):
        plots.scatter(replace(result, cells=result.cells.select(list("wxyz"))))


@pytest.mark.parametrize("n_rows", [30, 1200])
def test_a_heatmaps_columns_sum_to_the_sorted_predictions(n_rows):
    result = features(n_rows, MANY)
    grid = np.asarray(plots.heatmap(result).findobj(QuadMesh)[0].get_array())
    expected = np.sort(result.predictions).reshape(grid.shape[1], -1).mean(axis=1)
    assert result.base[0] + grid.sum(axis=0) == pytest.approx(expected)


def test_methods_side_by_side_share_their_rows_and_scale():
    first, second = features(1, ["a", "b"]), features(1, ["c", "a"], size=5)
    _, given = pyplot.subplots(1, 2)
    axes = plots.side_by_side({"first": first, "second": second}, axes=given)
    assert axes == list(given)
    assert [ax.get_title() for ax in axes] == ["first", "second"]
    assert axes[0].get_xlim() == axes[1].get_xlim()
    names = [label.split(" = ")[0] for label in row_labels(axes[0])]
    for ax, result in zip(axes, (first, second), strict=True):
        drawn = {names[round(bar.get_center()[1])]: bar.get_width() for bar in ax.patches}
        assert drawn == pytest.approx(
            dict(zip(result.feature_names, result.values[0], strict=True))
        )
    with pytest.raises(fs.FlowshapError, match="a title for each"):
        plots.side_by_side([first, second])


def test_msev_puts_the_best_first_with_paired_intervals():
    table = pd.DataFrame(
        [("worse", 0.6, 0.05, 0.2, 0.01, 1.0), ("best", 0.4, 0.04, 0.0, 0.0, 2.0)],
        columns=["approach", "msev", "error_std", "difference", "difference_std", "seconds"],
    )
    ax = plots.msev(table)
    assert row_labels(ax) == ["best", "worse"]
    assert dots(ax)[0][:, 0] == pytest.approx([0.4, 0.6])
    assert half_intervals(ax) == pytest.approx([0.0196], rel=1e-4)
    with pytest.raises(fs.FlowshapError, match="lacks 'seconds'"):
        plots.msev(table.drop(columns="seconds"))


def test_importance_shows_the_table_with_the_rest_summed():
    table = pd.DataFrame({"feature": list("abcd"), "importance": [1, 4, 2, -0.5], "error_std": 0.1})
    ax = plots.importance(table, max_display=3)
    assert row_labels(ax) == ["b", "c", "sum of 2 others"]
    assert [bar.get_width() for bar in ax.patches] == [4, 2, 0.5]
    assert half_intervals(ax) == pytest.approx([0.196, 0.196, 0.392], rel=1e-4)

"""That the plot of a mechanism shows the data's own figures, and a misfit where there is one."""

import numpy as np
import pandas as pd
import pytest

import flowshap as fs
from tests.plots.reading import outside_the_canvas, svg_text

rng, N = np.random.default_rng(0), 3_000
DATA = pd.DataFrame({"$x$ <b>": rng.normal(size=N), "plan": rng.choice(["a", "b", "c"], N)})
DATA["cost"] = np.exp(1.0 * (DATA["plan"] == "c") + DATA["$x$ <b>"] / 9 + rng.normal(size=N) / 2)
DATA["claim"] = DATA["cost"].where(rng.random(N) < np.where(DATA["plan"] == "a", 0.1, 0.5), 0)
DATA["day"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(np.round(40 * DATA["cost"]), "D")
DATA["late"] = DATA["cost"] + rng.normal(size=N) > 2
CAUSES = {"cost": ["$x$ <b>", "plan"], "claim": ["plan"], "day": ["cost"], "late": ["day"]}


def dots_and_bars(ax):
    bars = [[ends[0, 1] for ends in each.get_segments()] for each in ax.collections]
    return np.array([line.get_ydata() for line in ax.lines]), np.array(bars)


@pytest.mark.parametrize(("kind", "fits"), [("auto", True), ("linear", False)])
def test_dots_are_the_datas_percentiles_and_lines_meet_them_if_the_mechanism_fits(
    kind, fits, tmp_path
):
    graph = fs.CausalGraph({"cost": CAUSES["cost"]}, mechanisms=kind)
    ax = graph.plot_mechanism("cost", DATA, tmp_path / "plot.svg")
    dots, bars = dots_and_bars(ax)
    assert ax.get_xlabel() == "plan"
    assert np.allclose(dots.T, DATA.groupby("plan")["cost"].quantile([0.9, 0.5, 0.1]).unstack())
    assert np.allclose(bars, dots, rtol=0.08) == fits


def test_a_point_mass_has_a_strip_of_its_own(tmp_path):
    ax = fs.CausalGraph({"claim": ["plan"]}).plot_mechanism("claim", DATA, tmp_path / "plot.png")
    dots, bars = dots_and_bars(ax.child_axes[0])
    assert np.allclose(dots, (DATA["claim"] == 0).groupby(DATA["plan"]).mean())
    assert np.allclose(bars, dots, atol=0.03) and dots_and_bars(ax)[0].min() > 0
    assert not outside_the_canvas(ax) and ax.get_tightbbox().y1 <= ax.figure.bbox.y1


def test_dates_flags_gaps_and_awkward_names(tmp_path):
    data = DATA[:600].assign(cost=DATA["cost"].mask(DATA.index % 7 == 0))
    graph, path = fs.CausalGraph(CAUSES).fit(data, refits=0), tmp_path / "plot.svg"
    for node, cause, word in (
        ("cost", "$x$ <b>", "$x$ <b>"),
        ("day", None, "2024"),
        ("late", None, "True"),
    ):
        assert not outside_the_canvas(graph.plot_mechanism(node, data, path, cause=cause))
        assert word in svg_text(path)
    with pytest.raises(fs.FlowshapError, match="no mechanism to draw"):
        graph.plot_mechanism("plan", data, path)
    with pytest.raises(fs.FlowshapError, match="a cause of 'claim'"):
        graph.plot_mechanism("claim", data, path, cause="cost")

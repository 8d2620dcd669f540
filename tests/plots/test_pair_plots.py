import numpy as np
import pandas as pd
import pytest

import flowshap as fs
from tests.plots.reading import outside_the_canvas, svg_text, texts
from tests.plots.results import AWKWARD


def explained(n_rows, **settings):
    """`x` interacts with `level`. Its `twin` follows it closely, and `other` is stronger."""
    random = np.random.default_rng(0)
    x, other, noise = random.normal(size=(3, 300))
    rows = pd.DataFrame({"x": x, "twin": x + 0.1 * noise, "other": other})
    rows["level"] = random.choice(["low", "high"], 300)

    def model(frame):
        return frame["x"] * (2 + (frame["level"] == "high")) + frame["twin"] + 3 * frame["other"]

    return fs.explain(model, rows[:n_rows], rows[:20], approach="marginal", **settings)


@pytest.mark.parametrize("interactions", [False, True])
def test_auto_colours_by_the_feature_that_interacts(interactions):
    ax = fs.plots.scatter(explained(300, interactions=interactions), feature="x", color="auto")
    assert ax.get_legend().get_title().get_text() == "level"


def test_auto_copes_with_one_row_and_one_feature():
    fs.plots.scatter(explained(1), color="auto")
    assert fs.plots.scatter(explained(9)[:, ["x"]], color="auto").get_legend() is None


def test_the_strongest_pair_comes_first_with_its_whole_interaction():
    result = explained(1, interactions=True)
    ax = fs.plots.interactions(result, max_display=2)
    assert {label.get_text() for label in ax.get_yticklabels()} == {"x", "level"}
    assert fs.plots.words.number(2 * result.interactions[0, 0, 3], 2) in texts(ax)
    with pytest.raises(fs.FlowshapError, match="interactions=True"):
        fs.plots.interactions(explained(1))


@pytest.mark.filterwarnings("ignore:Glyph .* missing")
def test_awkward_names_are_whole_inside_the_canvas(tmp_path):
    result = explained(9, interactions=True)
    renamed = result.rename(dict(zip(result.feature_names, AWKWARD, strict=False)))
    ax = fs.plots.interactions(renamed, tmp_path / "a.svg")
    assert all(name in svg_text(tmp_path / "a.svg") for name in AWKWARD[:4])
    assert not outside_the_canvas(ax)

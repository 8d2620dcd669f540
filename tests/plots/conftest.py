import warnings

import matplotlib as mpl
import pytest
from matplotlib import pyplot

mpl.use("agg")


@pytest.fixture(autouse=True)
def no_figure_is_shown_collapsed_or_left_open(monkeypatch):
    monkeypatch.setattr(pyplot, "show", lambda *_, **__: pytest.fail("a plot showed itself"))
    warnings.filterwarnings("error", "constrained_layout not applied")
    pyplot.close("all")  # those of the tests in other folders
    yield
    pyplot.close("all")

"""Results written out by hand. The files in version_*/ hold exactly these: never remake them."""

import dataclasses
import datetime as dt
from decimal import Decimal

import numpy as np
import pandas as pd

import flowshap as fs
from flowshap.results.cells import Cells
from flowshap.results.diagram import Diagram

LABELS = (
    *("=1+1", "Zürich", "1", 2, 2.5, 3.0, True, 2**70, float("inf"), b"\xff", (1, ("a", None))),
    *(dt.date(2024, 2, 29), dt.time(9, 30), dt.datetime(2024, 1, 2, 3, 4), Decimal("1.10")),
    pd.Timestamp("2024-03-31 03:00:00.000000001", tz="Europe/Oslo"),
    pd.Timedelta(days=1, nanoseconds=1),
    pd.Period("2024Q1"),
    pd.Interval(0, 1.5, "left"),
    pd.Interval(pd.Timestamp("2024-01-01"), pd.Timestamp("2024-02-01")),
)


def counting(*shape):
    return np.arange(np.prod(shape)).reshape(shape) / 8


def common(n_terms, n_outputs):
    return {
        "credit": counting(2, n_terms, n_outputs) - 1,
        "error": counting(2, n_terms, n_outputs) / 64,
        "base": counting(n_outputs) + 2,
        "output": counting(2, n_outputs) + 3,
        "row_converged": np.array([True, False]),
        "row_cost": np.array([64, 2**40]),
        "method": "sampled (by hand)",
        "info": {"seed": 7, "tol": 0.01, "versions": {"flowshap": "0.1.0"}},
    }


def features():
    codes = np.array([[0.5, 0, np.nan], [np.nan, 19, np.nan]])
    return fs.Explanation(
        **common(3, 3),
        index=np.array(["</script>", "ü"]),
        cells=Cells((0, "0", "group"), codes, (None, LABELS, None), valueless=("group",)),
        scale="probability",
        classes=("no", 1, dt.date(2024, 1, 1)),
    )


def flow():
    nodes = ("a", "g noise", "g", 1, "model")
    edges = (("a", "g"), ("g noise", "g"), ("g", 1), ("a", "model"), (1, "model"))
    cells = Cells((1, "a"), np.array([[1.5, 0], [2.5, 1]]), (None, (False, True)))
    return fs.FlowExplanation(
        **common(5, 1),
        index=np.array([38, 0]),
        cells=cells,
        scale="raw",
        classes=None,
        diagram=Diagram(nodes, edges, {"g noise": "g"}, {"g": (1,)}),
        baseline=cells.take(slice(1)),
        node_error=counting(2, 4, 1),
        path_numbers=np.array([[[2], [0], [1]], [[0], [1], [2]]]),
        path_credit=counting(2, 3, 1),
        path_error=counting(2, 3, 1) / 4,
    )


def refitted(result, size=1.0):
    """With made-up errors of the fit, no two of them alike. Version 1 holds none."""
    rng = np.random.default_rng(0)
    shapes = {name: getattr(result, name).shape for name in result.FIT_ERRORS}
    errors = {name: size * rng.uniform(0.1, 1, shape) for name, shape in shapes.items()}
    return dataclasses.replace(result, **errors)


def assert_same(one, other):
    """Every field, types included, so that a field which is added but not saved is noticed."""
    assert type(one) is type(other)
    if dataclasses.is_dataclass(one):
        for field in dataclasses.fields(one):
            assert_same(getattr(one, field.name), getattr(other, field.name))
    elif isinstance(one, np.ndarray):
        np.testing.assert_array_equal(one, other, strict=True)
    else:
        assert one == other
        assert repr(one) == repr(other), (one, other)

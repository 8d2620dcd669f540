"""The default mechanism on codes, slips and copied columns."""

import numpy as np
import pandas as pd
import pytest

import flowshap as fs

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def line(n):
    x, noise = np.random.default_rng(0).normal(size=(2, n))
    return pd.DataFrame({"x": x, "y": 50 + 5 * x + 5 * noise})


@pytest.mark.parametrize(
    ("n", "count", "code"),
    [(40, 6, -999), (300, 1, -999), (300, 3, 9999), (1000, 12, -999), (300, 1, 1e30)],
)
def test_the_model_gets_nothing_between_a_code_and_the_real_values(n, count, code):
    data, seen = line(n), []
    data.loc[: count - 1, "y"] = code

    def model(rows):
        seen.extend(rows["y"])
        return rows["y"].clip(0, 100)

    fs.explain_flow(model, data[count - 1 : count + 4], data, [("x", "y")], budget=20_000, tol=0)
    assert all(value == code or 0 < value < 100 for value in set(seen))


@pytest.mark.parametrize(
    ("column", "count", "code"), [("x", 1, 1e5), ("x", 200, -999), ("y", 1, 1e6)]
)
def test_far_out_values_leave_the_other_rows_their_credit(column, count, code):
    data = line(2000)
    data.loc[: count - 1, column] = code
    rows, background = data[-3:].assign(x=[-2.5, 1, 2.5]), data[-40:]
    graph = fs.CausalGraph([("x", "y")]).fit(data, refits=0)
    flow = fs.explain_flow(lambda rows: rows["y"], rows, background, graph)
    assert np.allclose(flow.edge("x", "y"), 5 * (rows["x"] - background["x"].mean()), rtol=0.06)


def test_a_rare_level_gets_the_credit_for_the_far_out_values_that_it_causes():
    data = line(300).assign(transplant=np.arange(300) < 4)
    data.loc[:3, "y"] += 1e5
    flow = fs.explain_flow(lambda rows: rows["y"], data[:1], data[4:], fitted_on(data))
    assert flow.edge("transplant", "y")[0] > 0.9e5


def fitted_on(data):
    return fs.CausalGraph({"y": list(data.drop(columns="y"))}).fit(data, refits=0)


def test_copies_of_a_flag_may_be_causes():
    flag = np.random.default_rng(0).random(300) < 0.5
    data = pd.DataFrame({"a": flag, "b": flag, "y": flag})
    assert fitted_on(data).scores.loc[0, "score"] > 0.9


def test_a_copy_of_an_amount_is_never_a_trace_below_zero():
    data, seen = line(300), []
    data["amount"] = data["y"] = np.exp(data["y"] / 7) * (data["x"] > 0)

    def model(rows):
        seen.extend(rows["y"])
        return rows["y"]

    fs.explain_flow(model, data[:5], data, fitted_on(data))
    assert set(seen) <= set(data["y"])

"""What walks cost, and that their credit is the same however they are cut into batches."""

import numpy as np
import pandas as pd
import pytest

import flowshap as fs


def test_walks_that_outgrow_their_room_are_taken_in_halves(monkeypatch):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(rng.normal(size=(300, 4)).cumsum(axis=1), columns=list("abcd"))
    rows["c"] = rows["c"].round()
    graph = fs.CausalGraph({"b": ["a"], "c": ["a", "b"], "d": ["a", "b", "c"]}).fit(rows, refits=4)

    def flow():
        model, options = lambda x: np.tanh(x["a"] * x["d"]) + x["c"], {"tol": 0, "budget": 6_000}
        return fs.explain_flow(model, rows[:3], rows, graph, method="sampled", **options)

    whole = flow()
    monkeypatch.setattr("flowshap.flow.walks._MOST_CELLS", 400)
    halves = flow()
    for name in ("values", "error_std", "fit_std", "model_rows"):
        np.testing.assert_allclose(getattr(halves, name), getattr(whole, name), atol=1e-12)
    assert whole.fit_std.any()


def test_a_black_box_is_spared_the_rows_that_come_again():
    rng, seen = np.random.default_rng(0), []
    rows = pd.DataFrame(rng.integers(2, size=(200, 3)), columns=list("abc")).astype(bool)

    def model(x):
        seen.append(len(x))
        return 1.0 * (x["a"] & x["b"] | x["c"])

    explainer = fs.FlowExplainer(model, rows, {"b": ["a"], "c": ["a", "b"]}, method="sampled")
    seen.clear()
    flow = explainer(rows[:1])
    assert max(seen) <= 8 < 100 < flow.model_rows[0]


def test_steps_that_change_nothing_leave_their_budget_to_more_samples():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(rng.normal(size=(2_000, 6)), columns=list("abcdef"))
    causes = {node: list(rows)[:place] for place, node in enumerate(rows) if place}
    graph = fs.CausalGraph(causes, mechanisms=dict.fromkeys(causes, lambda x: 0.0 * x["a"]))
    # A sample has 126 steps, of which 12 change a value.
    options = {"budget": 100_000, "tol": 1e-6, "method": "sampled"}
    with pytest.warns(fs.FlowshapWarning, match="used up"):
        flow = fs.explain_flow(lambda x: np.tanh(x.prod(axis=1)), rows[:1], rows, graph, **options)
    assert 60_000 < flow.model_rows[0] <= 100_000

import numpy as np
import pandas as pd
import pytest

import flowshap as fs


def test_interactions_reach_every_kind_of_file(rows, flowshap):
    run = flowshap(
        "explain --model scorer:predict --data rows.csv --background train.csv --approach marginal "
        "--interactions --chunk-rows 60 -o a.csv -o a.flowshap -o a.svg -o a.html"
    )
    table, pair = pd.read_csv("a.csv"), "a \N{MULTIPLICATION SIGN} b"
    x, others = rows[["a", "b"]][:100], rows[["a", "b"]][100:]
    expected = (x - others.mean()).prod(axis=1) + others.cov(ddof=0).loc["a", "b"]
    np.testing.assert_allclose(table[pair], expected)
    np.testing.assert_allclose(table.iloc[:, 3:].sum(axis=1) + table["base"], table["prediction"])
    np.testing.assert_allclose(fs.load("a.flowshap").interactions[:, 0, 1], expected / 2)
    assert pair in run.out and pair in flowshap("report a.flowshap -o b.csv").out


def test_tree_path_takes_no_background(rows, flowshap):
    model = pytest.importorskip("xgboost").XGBRegressor(n_estimators=3, n_jobs=1)
    model.fit(rows[["a", "b"]], rows["a"] * rows["b"]).save_model("model.json")
    command = "explain --model model.json --data rows.csv --approach tree_path"
    assert "background" not in flowshap(f"{command} -o a.csv -o a.html").out
    expected = fs.explain(model, rows[:100], approach="tree_path").values
    np.testing.assert_allclose(pd.read_csv("a.csv")[["a", "b"]], expected)
    assert "Leave --background out" in flowshap(f"{command} --background train.csv", 1).err

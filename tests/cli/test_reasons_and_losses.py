from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import flowshap as fs

FILES = "--model scorer:predict --data rows.csv --background train.csv"


@pytest.mark.filterwarnings("always:.* rows have no reason")
def test_reasons_equal_pythons_and_stay_text(rows, flowshap):
    done = flowshap(f"reasons {FILES} --id key --adverse higher -k 2 --label a==SUM(1) -o r.csv")
    flowshap(f"reasons {FILES} --adverse higher -k 2 --layout long -o long.csv")
    from scorer import predict

    truth = fs.explain(predict, rows[:100], rows[100:], approach="marginal").reasons(
        2, adverse="higher"
    )
    long, wide = pd.read_csv("long.csv"), pd.read_csv("r.csv", dtype={"row": str})
    np.testing.assert_allclose(long.points, truth.points)
    assert "'=1+1" in set(long.value) and "'=SUM(1)" in set(wide["reason 1"])
    assert wide.row.tolist() == [f"{i:03}" for i in range(100)]
    second = truth[truth["rank"] == 2].set_index("row").points.reindex(range(100))
    np.testing.assert_allclose(wide["points 2"], second)
    assert "have no reason" in done.err


def test_reasons_need_a_reference(rows, flowshap):
    assert "--background" in flowshap("reasons --model scorer:predict --data rows.csv", 1).err
    same = "reasons --model scorer:predict --data rows.csv --background rows.csv --adverse higher"
    assert "the same table as --data" in flowshap(same, 1).err


def test_a_loss_is_explained_in_chunks_and_by_a_saved_explainer(rows, flowshap):
    rows[:100].assign(y=np.arange(100) % 3).to_csv("rows.csv", index=False)
    loss = "--approach marginal --loss absolute"
    done = flowshap(f"explain {FILES} {loss} --target y --chunk-rows 40 -o l.csv -o l.flowshap")
    flowshap(f"fit explain --model scorer:predict --data train.csv {loss} -o saved.flowshap")
    apply = "apply saved.flowshap --model scorer:predict --data rows.csv"
    flowshap(f"{apply} --target y -o applied.csv")
    from scorer import predict

    table, y = pd.read_csv("l.csv"), np.arange(100) % 3
    np.testing.assert_allclose(table.base, abs(y - predict(rows[100:]).mean()))
    np.testing.assert_allclose(table.loss, abs(y - predict(rows[:100])))
    np.testing.assert_allclose(fs.load("l.flowshap").base_values, table.base)
    pd.testing.assert_frame_equal(pd.read_csv("applied.csv"), table)
    assert "absolute loss" in done.out and "mean base" in done.out
    assert "--target" in flowshap(apply, 1).err


def test_a_forecast_from_a_file_that_runs_backwards_in_time(rows, flowshap):
    Path("lagged.py").write_text("def f(r):\n    return r.a_lag_1 / 2 + r.b_horizon_1\n")
    days = pd.date_range("2024-01-01", periods=160).strftime("%d/%m/%Y")
    rows.assign(a=rows.a[:158], day=days)[::-1].to_csv("days.csv", index=False)
    flowshap(
        "forecast --model lagged:f --data days.csv --series a --exog b --time day --lags 1 "
        "--horizon 2 --approach marginal -o f.csv"
    )
    table, first = pd.read_csv("f.csv"), rows.a[157] / 2 + rows.b[158]
    np.testing.assert_allclose(table.prediction, [first, first / 2 + rows.b[159]])
    assert table.row.tolist() == ["2024-06-06"] * 2
    unordered = flowshap("forecast --model lagged:f --data days.csv --series a --lags 1", 1)
    assert "--time 'day'" in unordered.err

"""The options that choose a model's output."""

from pathlib import Path

import numpy as np
import pytest

import flowshap as fs

EXPLAIN = "explain --approach marginal --rows :4 --data rows.csv -o a.flowshap"


def test_an_offset_from_a_column_or_of_zero(rows, flowshap):
    from xgboost import XGBRegressor

    a, offset = rows[["a"]].to_numpy(), rows["b"].to_numpy() / 3
    model = XGBRegressor(n_estimators=4, objective="count:poisson", n_jobs=1)
    model.fit(a, np.exp(rows["a"] + offset), base_margin=offset).save_model("m.json")
    rows[["a"]].assign(Years=np.exp(offset)).to_csv("rows.csv", index=False)
    flowshap(f"{EXPLAIN} --model m.json --exposure years")
    truth = model.predict(a[:4], base_margin=offset[:4])
    np.testing.assert_allclose(fs.load("a.flowshap").predictions, truth, rtol=1e-5)
    rows[["a"]].assign(log=offset).to_csv("rows.csv", index=False)
    flowshap(f"{EXPLAIN} --model m.json --offset log")
    np.testing.assert_allclose(fs.load("a.flowshap").predictions, truth, rtol=1e-5)
    flowshap(f"{EXPLAIN} --model m.json --offset 0 --features a")
    rate = truth / np.exp(offset[:4])
    np.testing.assert_allclose(fs.load("a.flowshap").predictions, rate, rtol=1e-5)
    assert (
        "Did you mean 'log'"
        in flowshap(f"{EXPLAIN} --model m.json --offset lg --features a", 1).err
    )


def test_survival_times_and_a_formulas_own_exposure(rows, flowshap):
    rows.assign(days=np.exp(rows["b"]), n=np.arange(160) % 3).to_csv("rows.csv", index=False)
    Path("scorer.py").write_text(
        "import lifelines, pandas, statsmodels.formula.api as smf\n"
        "data = pandas.read_csv('rows.csv')\n"
        "curve = lifelines.WeibullAFTFitter().fit(data[['a', 'days']], 'days')\n"
        "counts = smf.poisson('n ~ a', data, exposure=data.days).fit(disp=0)\n"
    )
    assert "surviving past 2.5" in flowshap(f"{EXPLAIN} --model scorer:curve --times 1,2.5").out
    assert fs.load("a.flowshap").classes == (1, 2.5)
    assert "takes numbers" in flowshap(f"{EXPLAIN} --model scorer:curve --times soon", 1).err
    flowshap(f"{EXPLAIN} --model scorer:counts")
    assert list(fs.load("a.flowshap").feature_names) == ["a", "days"]


def test_a_catboost_file_of_several_labels_or_of_a_sum(rows, flowshap):
    catboost = pytest.importorskip("catboost")
    X, quiet = rows[["a", "b"]], {"verbose": 0, "allow_writing_files": False, "thread_count": 1}
    labels = catboost.CatBoostClassifier(2, loss_function="MultiLogloss", **quiet).fit(
        X, 1 * (X > 0)
    )
    summed = catboost.sum_models([catboost.CatBoostRegressor(2, **quiet).fit(X, X["a"])] * 2)
    for model, truth in ((labels, labels.predict_proba(X)), (summed, summed.predict(X))):
        model.save_model("m.cbm")
        flowshap(f"{EXPLAIN} --model m.cbm")
        np.testing.assert_allclose(fs.load("a.flowshap").predictions, truth[:4])

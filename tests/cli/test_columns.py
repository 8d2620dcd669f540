"""What reaches the model, and the output, of a file's columns."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import flowshap as fs
from tests.models.trees import models

EXPLAIN = "explain --approach marginal --rows :6 -o a.flowshap"


def predictions():
    return fs.load("a.flowshap").predictions


def test_a_nameless_model_gets_the_background_s_column_order(rows, flowshap):
    Path("scorer.py").write_text("def predict(rows): return rows.to_numpy() @ [1, 10]")
    rows[["b", "a"]].assign(key=range(160)).to_csv("rows.csv", index=False)
    rows[["job", "a", "b"]].to_csv("train.csv", index=False)
    flowshap(f"{EXPLAIN} --model scorer:predict --data rows.csv --background train.csv --id key")
    np.testing.assert_allclose(predictions(), (rows["a"] + 10 * rows["b"])[:6])


def test_xgboost_s_number_for_missing_is_asked_for_and_obeyed(rows, flowshap):
    from xgboost import XGBRegressor

    gaps = rows[["a", "b"]].mask(np.arange(320).reshape(-1, 2) % 3 == 0)
    coded, target = gaps.fillna(-999), gaps["a"].fillna(3) + gaps["b"].fillna(-3)
    coded.to_csv("rows.csv", index=False)
    command = f"{EXPLAIN} --model m.json --data rows.csv"
    for missing, option in [(np.nan, ""), (-999, "--missing -999")]:
        model = XGBRegressor(n_estimators=8, missing=missing, n_jobs=1).fit(coded, target)
        model.save_model("m.json")
        flowshap(f"{command} {option}")
        np.testing.assert_allclose(predictions(), model.predict(coded[:6]), rtol=1e-5)
    assert "add --missing -999" in flowshap(command, 1).err
    flowshap(f"{command} --missing nan")
    assert np.abs(predictions() - model.predict(coded[:6])).max() > 1


@pytest.mark.parametrize(
    ("formula", "options", "truth"),
    [
        ("rows.day.dt.month", "--dates day-first", [2, 4, 6]),
        ("rows.day.dt.month", "--dates month-first", [1, 3, 5]),
        ("rows.day.str[:2].astype(int)", "", [1, 3, 5]),
        ("rows.day.astype(str).str[:2].astype(int)", "--text day", [1, 3, 5]),
        ("rows.zip.astype(str).str.len()", "--text day", [3, 3, 3]),
        ("rows.zip.astype(str).str.len()", "--text day --numeric ZIP", [1, 2, 3]),
        ("rows.day.dt.day * (rows.zip + 1)", "--dates day-first", [8, 33, 505]),
    ],
)
def test_dates_and_codes_reach_a_function(rows, flowshap, formula, options, truth):
    Path("scorer.py").write_text(f"def predict(rows): return {formula}")
    Path("rows.csv").write_text("day,zip\n01/02/2024,007\n03/04/2024,010\n05/06/2024,100\n")
    flowshap(f"{EXPLAIN} --model scorer:predict --data rows.csv {options} -o a.xlsx --layout long")
    assert predictions().tolist() == truth


def test_long_ids_keep_every_digit_in_every_output(rows, flowshap):
    ids = pd.RangeIndex(2**60, 2**60 + 160, name="key")
    rows.set_axis(ids).to_parquet("rows.parquet")
    flowshap(f"{EXPLAIN} --model scorer:predict --data rows.parquet --id key -o a.csv -o a.xlsx")
    assert fs.load("a.flowshap").index.tolist() == list(ids[:6])
    for table in (pd.read_csv("a.csv", dtype=str), pd.read_excel("a.xlsx", dtype=object)):
        assert table["row"].tolist() == [str(key) for key in ids[:6]]


@pytest.mark.parametrize(
    ("dash", "options", "truth"),
    [
        (" -   ", "", 0),
        ("-", "--dashes zero", 0),
        ("-", "--dashes missing", -1),
        (" -   ", "--missing -", -1),
    ],
)
def test_a_dash_reaches_the_model_as_what_it_means(rows, flowshap, dash, options, truth):
    Path("scorer.py").write_text("def predict(rows): return rows.debt.fillna(-1)")
    Path("rows.csv").write_text(f'age,debt\n30," 1,200.50 "\n40,{dash}\n')
    flowshap(f"{EXPLAIN} --model scorer:predict --data rows.csv {options}")
    assert predictions().tolist() == [1200.5, truth]


def catboost_on(labels, **settings):
    frame = pd.DataFrame({"zip": labels * 30})
    model = models.catboost(cat_features=["zip"], **settings)
    model.fit(frame, np.tile(np.arange(len(labels)) ** 2, 30)).save_model("m.cbm")
    return model.predict(frame[: len(labels)])


@pytest.mark.parametrize("settings", [{}, {"one_hot_max_size": 9}], ids=["statistics", "one-hot"])
@pytest.mark.parametrize(
    ("trained", "written"),
    [
        (["01234", "00020", "75001"], [1234, 20, 75001]),
        ([1234, 20, 75001], ["01234", "00020", "75001.0"]),
        (["New York", "NA", "leeds"], ["NEW YORK", "NA", "Leeds"]),
        (["01", "1", "002"], ["01", "1", "2"]),
        ([False, True], ["FALSE", "TRUE"]),
    ],
)
def test_catboost_gets_its_own_spelling_of_labels(rows, flowshap, trained, written, settings):
    truth = catboost_on(trained, **settings)
    pd.DataFrame({"zip": written * 2}).to_csv("rows.csv", index=False)
    pd.DataFrame({"zip": written * 2}).to_parquet("rows.parquet")
    for file in ("rows.csv", "rows.parquet"):
        flowshap(f"explain --approach marginal -o a.flowshap --model m.cbm --data {file}")
        np.testing.assert_allclose(predictions(), np.tile(truth, 2))


def test_a_saved_explainer_respells_a_code_that_only_catboost_knows(rows, flowshap):
    truth = catboost_on(["01234", "02000", "75001"])
    Path("train.csv").write_text("zip\n1234\n75001\n")
    Path("rows.csv").write_text("zip\n1234\n2000\n75001\n")
    flowshap("fit explain --approach marginal --model m.cbm --data train.csv -o saved.flowshap")
    flowshap("apply saved.flowshap --model m.cbm --data rows.csv -o a.flowshap")
    np.testing.assert_allclose(predictions(), truth)


def test_a_code_that_catboost_knows_in_two_widths_is_not_guessed(rows, flowshap):
    catboost_on(["012", "0012", "7"])
    Path("rows.csv").write_text("zip\n12\n7\n")
    stopped = flowshap("explain --model m.cbm --data rows.csv", 1)
    assert "'zip' has '12', where the model knows '012', '0012'" in stopped.err

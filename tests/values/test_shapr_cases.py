"""Against values computed by the R package shapr, on R's airquality data."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import xgboost

import flowshap as fs

DETERMINISTIC = ["independence", "empirical", "ctree_numeric", "ctree_factor", "categorical"]
GAUSSIAN = ["", "_grouped", "_asymmetric", "_causal", "_causal_confounded"]
every = pytest.mark.parametrize(
    "name", [*DETERMINISTIC, "copula", *(f"gaussian{kind}" for kind in GAUSSIAN)]
)


def load(folder):
    case = json.loads((folder / "case.json").read_text())
    dtypes = dict.fromkeys(case["features"], float)
    dtypes |= {name: pd.CategoricalDtype(levels) for name, levels in case["factor_levels"].items()}
    rows, train = (pd.read_csv(folder / f"{f}.csv", dtype=dtypes) for f in ("explain", "train"))
    approach = case["approach"].replace("independence", "marginal")
    if case["confounding"]:
        approach = fs.Causal(case["causal_ordering"], case["confounding"], approach)
    order = fs.Asymmetric(case["causal_ordering"]) if case["asymmetric"] else None
    settings = {"order": order, "groups": case["groups"]}
    return case, (read_model(folder / case["model"]), rows, train), approach, settings


def read_model(path):
    if path.suffix == ".json":
        return xgboost.Booster(model_file=path)
    terms = pd.read_csv(path, keep_default_na=False).to_numpy()

    def predict(frame):
        return terms[0, 2] + sum(
            weight * (frame[name] == level if level else frame[name])
            for name, level, weight in terms[1:]
        )

    return predict


def like_shaprs_table(model, rows, train, **settings):
    """shapr lets each explained row that is new join every other row's table, which moves values
    by 3e-4. Here those rows join the background; the base that they shift is put back."""
    new = rows.merge(train.drop_duplicates(), how="left", indicator=True)._merge == "left_only"
    weights = [1] * len(train) + [0.001] * new.sum()
    result = fs.explain(model, rows, pd.concat([train, rows[new]]), weights=weights, **settings)
    shift = result.base - model(train).mean()
    return replace(result, credit=result.credit + shift / rows.shape[1], base=result.base - shift)


@every
def test_values(shared, name):
    folder = shared / "shapr_cases" / name
    case, arguments, approach, settings = load(folder)
    if not case["deterministic"]:
        settings["tol"] = 0.002
    explain = like_shaprs_table if name == "categorical" else fs.explain
    result = explain(*arguments, approach=approach, **settings)
    assert result.method.startswith("exact") == case["deterministic"]
    file = "expected_orderings.csv" if case["asymmetric"] else "expected.csv"
    tolerance = case.get("orderings_tolerance", case["tolerance"])
    if name == "empirical":  # shapr cuts ties by row order
        tolerance = 0.015 * case["max_abs_value"]
    expected = pd.read_csv(folder / file)[result.feature_names]
    np.testing.assert_allclose(result.values, expected, atol=tolerance, rtol=0)
    assert result.base_values[0] == pytest.approx(case["phi0"], rel=1e-6)


@every
def test_msev(shared, name):
    case, arguments, approach, settings = load(shared / "shapr_cases" / name)
    found = fs.compare(*arguments, [approach], budget=60_000, **settings).iloc[0]
    expected = case["msev"]
    tolerance = 0.015 * expected["value"] if name == "empirical" else expected["tolerance"]
    assert found.msev == pytest.approx(expected["value"], abs=tolerance)
    assert found.error_std == pytest.approx(expected["sd"], abs=tolerance)

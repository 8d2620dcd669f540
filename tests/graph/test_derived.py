"""Columns that were computed from their causes, under the default mechanism."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import flowshap as fs

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
RATES = {"car": 0.01, "home": 0.004, "card": 0.03}


def people(n, seed=0):
    rng = np.random.default_rng(seed)
    wealth = rng.normal(size=n)
    return pd.DataFrame(
        {
            "amount": np.exp(7 + 0.3 * wealth + 1.3 * rng.normal(size=n)).round(2),
            "income": np.exp(10 + 0.5 * wealth + 0.3 * rng.normal(size=n)).round(),
            "a": wealth + rng.normal(size=n),
            "b": wealth + rng.normal(size=n),
            "loan": rng.choice(list(RATES), n),
            "day": pd.Timestamp("2022-01-01", tz="Asia/Tokyo")
            + pd.to_timedelta(rng.integers(0, 900, n), "D"),
        }
    )


def read_y(rows):
    return rows["y"].map(len) if pd.api.types.is_string_dtype(rows["y"]) else 1.0 * rows["y"]


def credit_by_definition(formula, row, background, cause, other):
    """The mean change in y as `cause` takes the row's value, before and after `other` does."""

    def mean(*changed):
        mixed = background.assign(**{name: row[name] for name in changed})
        return read_y(mixed.assign(y=formula(mixed))).mean()

    return (mean(cause) - mean() + mean(cause, other) - mean(other)) / 2


CASES = {
    "capped fee": ("formula", "amount a", lambda x: (0.015 * x.amount).clip(5, 100).round(2)),
    "three tiers": (
        "formula",
        "amount a",
        lambda x: np.interp(x.amount, [0, 1e3, 5e3, 1e7], [0, 30, 110, 1e5]).round(2),
    ),
    "limit": ("formula", "amount income", lambda x: np.minimum(x.amount, x.income / 5).round()),
    "signed ratio": ("formula", "a income", lambda x: x.a / x.income),
    "growth": ("formula", "amount income", lambda x: (100 * (x.amount / x.income - 1)).round(2)),
    "single precision": ("formula", "a b", lambda x: (x.a * x.b**2).astype("float32")),
    "distance": ("formula", "a b", lambda x: (x.a - x.b).abs()),
    "rate by label": ("formula", "amount loan", lambda x: (x.amount * x.loan.map(RATES)).round(2)),
    "rate by band": (
        "formula",
        "amount a",
        lambda x: (x.amount * np.select([x.a < -1, x.a < 1], [0.05, 0.02], 0.035)).round(2),
    ),
    "rate by band, with a floor and a cap": (
        "formula",
        "amount a",
        lambda x: (x.amount * np.where(x.a < 0, 0.05, 0.02)).clip(10, 400).round(2),
    ),
    "lower rate for all of a large amount": (
        "formula",
        "amount a",
        lambda x: (x.amount * np.where(x.amount < 2000, 0.03, 0.01)).round(2),
    ),
    "paid or not": ("formula", "amount a", lambda x: x.amount.where(x.a > 0, 0)),
    "flat for one label": (
        "formula",
        "amount loan",
        lambda x: (0.1 * x.amount).round(2).mask(x.loan == "car", 200),
    ),
    "ratio by band": (
        "formula",
        "amount income",
        lambda x: x.amount / x.income * np.where(x.income < 30_000, 1.5, 1),
    ),
    "month": ("formula", "day a", lambda x: x.day.dt.month),
    "weekend": ("rule", "day a", lambda x: x.day.dt.day_of_week > 4),
    "out of range": ("rule", "a b", lambda x: np.where((x.a < -1) | (x.a > 1.5), "abnormal", "ok")),
    "either": ("rule", "a b", lambda x: (x.a > 1) | (x.b >= 0.5)),
    "both": ("rule", "a loan", lambda x: (x.a > 0) & (x.loan != "card")),
}


@pytest.mark.parametrize(("kind", "causes", "formula"), CASES.values(), ids=CASES)
def test_credit_is_that_of_the_formula_and_other_causes_get_none(kind, causes, formula):
    data = people(1006)
    data["y"] = formula(data)
    rows, background, (first, second) = data[:6], data[6:66], causes.split()
    graph = fs.CausalGraph({"y": list(data.drop(columns="y"))}).fit(data[6:])
    assert graph.scores.loc[0, ["kind", "calibrated"]].tolist() == [kind, True]
    flow = fs.explain_flow(read_y, rows, background, graph, features=["y"], method="exact")
    tolerance = 2e-3 * read_y(background).std()
    for cause, other in ((first, second), (second, first)):
        truth = [
            credit_by_definition(formula, row, background, cause, other)
            for _, row in rows.iterrows()
        ]
        np.testing.assert_allclose(flow.edge(cause, "y"), truth, atol=tolerance)
    for cause in data.columns.difference([first, second, "y"]):
        np.testing.assert_allclose(flow.edge(cause, "y"), 0, atol=1e-9 * tolerance)


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.integers(0, 999), st.floats(0.01, 0.2), st.floats(0.6, 0.99), st.integers(0, 2))
def test_the_model_gets_only_fees_that_the_tariff_could_charge(seed, rate, uncapped, decimals):
    data, seen = people(300, seed)[["amount"]], []
    cap = round(rate * data.amount.quantile(uncapped)) + 50
    data["y"] = (100 + rate * data.amount).clip(upper=100 + cap).round(decimals)

    def model(rows):
        seen.append(rows["y"].to_numpy())
        return rows["y"]

    fs.explain_flow(model, data[:10], data, [("amount", "y")], features=["y"])
    fees = np.concatenate(seen)
    assert fees.max() <= 100 + cap
    np.testing.assert_array_equal(fees, fees.round(decimals))


@pytest.mark.parametrize(
    "noisy",
    [
        lambda x, e: x.a + 0.1 * e > 0,
        lambda x, e: x.a > x.b,
        lambda x, e: e > 2,
        lambda x, e: x.a * np.where(x.b > 3.1, 2, 1),
        lambda x, e: (x.a + 0.2 * e).round(),
        lambda x, e: (x.a + x.b + 0.1 * e).round(1),
        lambda x, e: (x.a * x.b * np.exp(0.01 * e)).round(3),
        lambda x, e: (x.a + e - 2).clip(0),
        lambda x, e: (100 * x.a).round() + (e > 0),
        lambda x, e: pd.to_datetime((1.7e9 + 1e7 * x.a + 10 * np.exp(e)).round(), unit="s"),
    ],
)
def test_slight_noise_a_slanting_border_or_a_rare_branch_is_no_formula(noisy):
    data = people(1000)[["a", "b"]]
    data["y"] = noisy(data, np.random.default_rng(1).normal(size=1000))
    graph = fs.CausalGraph({"y": ["a", "b"]}).fit(data, refits=0)
    assert graph.scores.loc[0, "kind"] in ("smooth", "linear")


def test_a_branch_that_no_cause_decides_is_no_formula():
    data = people(1000)[["amount", "a"]]
    lucky = np.random.default_rng(1).random(1000) < 0.3
    data["y"] = (data.amount * np.where(lucky, 0.01, 0.03)).round(2)
    graph = fs.CausalGraph({"y": ["amount", "a"]}).fit(data, refits=0)
    assert graph.scores.loc[0, "kind"] == "smooth"


@pytest.mark.parametrize("seed", range(4))
def test_a_tariff_with_two_bands_survives_overrides_and_saving(seed, tmp_path):
    def tariff(x):
        rate = np.where(x.a < -1, 0.05, 0.02) * np.where(x.amount < 3000, 1, 0.9)
        return (x.amount * rate).round(2)

    data = people(3000, seed)[["amount", "a"]].assign(y=tariff)
    data.loc[2850:, "y"] = data["y"].to_numpy()[100:250]
    fs.CausalGraph({"y": ["amount", "a"]}).fit(data).save(tmp_path / "graph.flowshap")
    rows, background, graph = data[:6], data[6:66], fs.load(tmp_path / "graph.flowshap")
    flow = fs.explain_flow(read_y, rows, background, graph, features=["y"], method="exact")
    truth = [credit_by_definition(tariff, r, background, "a", "amount") for _, r in rows.iterrows()]
    np.testing.assert_allclose(flow.edge("a", "y"), truth, atol=2e-3 * background["y"].std())


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize(
    "formula", [lambda x: np.log10(x.income).round(3), lambda x: x.income / (1 + x.children)]
)
def test_the_smooth_model_follows_a_curve_that_has_no_noise(formula, seed):
    children = np.random.default_rng(seed + 9).poisson(1.2, 2020)
    data = people(2020, seed)[["income"]].assign(children=children, y=formula)
    rows, background = data[:20], data[20:220]
    graph = fs.CausalGraph({"y": ["income", "children"]}).fit(data[20:], refits=0)
    found = fs.explain_flow(read_y, rows, background, graph, features=["y"]).edge("income", "y")
    truth = [
        credit_by_definition(formula, row, background, "income", "children")
        for _, row in rows.iterrows()
    ]
    assert np.linalg.norm(found - truth) < 0.02 * np.linalg.norm(truth)


def test_a_part_payment_never_becomes_a_negative_one():
    data, seen = people(1000)[["amount"]].sort_values("amount", ignore_index=True), []
    data["y"] = data.amount
    data.loc[90::90, "y"] = (data.amount / 2).round(2)
    graph = fs.CausalGraph({"y": "amount"}).fit(data)
    assert graph.scores.loc[0, "kind"] == "formula"

    def model(rows):
        seen.append(rows["y"].min())
        return rows["y"]

    fs.explain_flow(model, data[540::90], data[1:90], graph, features=["y"])
    assert min(seen) == data["y"].min()


def test_a_waived_fee_is_the_rows_own_doing():
    data = people(1000)[["amount"]]
    data["y"] = tariff = (0.015 * data.amount).clip(5, 100).round(2)
    data.loc[:7, "y"] = 0
    graph = fs.CausalGraph({"y": "amount"}).fit(data)
    flow = fs.explain_flow(read_y, data[:8], data[8:], graph, features=["y"])
    # The amount matters only in the orderings in which the waiver comes after it.
    half = (tariff[:8] - tariff[8:].mean()) / 2
    np.testing.assert_allclose(flow.edge("amount", "y"), half, atol=0.01)


def test_a_division_by_zero_may_have_a_code():
    data = people(3000)[["amount", "income"]]
    data.loc[:44, "income"] = 0
    data["y"] = (data.amount / data.income).round(3).where(data.income > 0, 9.99)
    graph = fs.CausalGraph({"y": ["amount", "income"]}).fit(data, refits=0)
    flow = fs.explain_flow(read_y, data[:1], data[-50:], graph, features=["y"])
    assert flow.edge("income", "y")[0] == pytest.approx(9.99 - data.y[-50:].mean(), rel=0.01)


@pytest.mark.parametrize("formula", [lambda x: x.a * x.b, lambda x: x.a**2])
def test_arithmetic_on_small_counts_holds_past_the_largest(formula):
    data = pd.DataFrame(np.random.default_rng(0).poisson([0.7, 0.3], (2000, 2)), columns=["a", "b"])
    row = pd.DataFrame({"a": [9], "b": [3]}).assign(y=formula)
    data["y"] = formula(data)
    flow = fs.explain_flow(read_y, row, data, {"y": ["a", "b"]}, features=["y"])
    truth = credit_by_definition(formula, row.iloc[0], data, "a", "b")
    assert flow.edge("a", "y")[0] == pytest.approx(truth)


def test_a_period_has_a_weekday():
    data = pd.DataFrame({"day": pd.period_range("2024-01-01", periods=350, freq="D")})
    data["y"] = data.day.dt.day_of_week > 4
    flow = fs.explain_flow(read_y, data[5:6], data, {"y": "day"}, features=["y"])
    assert flow.edge("day", "y")[0] == pytest.approx(5 / 7)


@pytest.mark.parametrize("share", [0.15, 0.8])
@pytest.mark.parametrize(
    "formula",
    [
        lambda x: x.a.isna(),
        lambda x: np.where(x.a.isna(), "unknown", np.where(x.a > 0, "high", "low")),
        lambda x: x.a.fillna(3),
        lambda x: x.a.fillna(x.b).fillna(0),
        lambda x: x.a.isna() & x.b.isna(),
        lambda x: x[["a", "b"]].mean(axis=1).fillna(0),
        lambda x: x[["a", "b"]].sum(axis=1),
    ],
)
def test_a_column_may_be_computed_from_a_gap(formula, share):
    data = people(600)[["a", "b"]]
    data.loc[: 600 * share, "a"] = np.nan
    data.loc[::7, "b"] = np.nan
    data["y"] = formula(data)
    rows, background = data.iloc[[0, 1, -1]], data[::10]
    graph = fs.CausalGraph({"y": ["a", "b"]}).fit(data)
    flow = fs.explain_flow(read_y, rows, background, graph, features=["y"])
    truth = [credit_by_definition(formula, row, background, "a", "b") for _, row in rows.iterrows()]
    np.testing.assert_allclose(flow.edge("a", "y"), truth, atol=1e-9)


def test_a_check_finds_no_link_between_two_ratios():
    data = people(1000)[["amount", "income", "a"]].assign(a=lambda x: 1e3 * np.exp(x.a / 2))
    data = data.assign(y=data.amount / data.income, z=(data.amount + data.a) / data.income)
    causes = {"y": ["amount", "income"], "z": ["amount", "income", "a"]}
    assert ("y", "z") in fs.CausalGraph(causes).check(data).untested


def test_a_missing_cause_is_imputed_from_the_formula():
    data = people(600)[["a", "b"]]
    data["y"] = (data.a * data.b).round(2)
    graph = fs.CausalGraph({"y": ["a", "b"]}).fit(data)
    rows = data[(data.b.abs() > 1) & (data.a.abs() < 2)][:5]
    whole, gappy = (
        fs.explain_flow(read_y, own, data[-50:], graph, features=["y"], tol=0.005).edge("a", "y")
        for own in (rows, rows.assign(a=np.nan))
    )
    np.testing.assert_allclose(gappy, whole, atol=0.05)

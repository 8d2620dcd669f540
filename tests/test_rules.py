"""The rules that every method keeps, over each kind of solver."""

import os
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.impute import SimpleImputer
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import flowshap as fs
from flowshap.engine.explainer import check_sum

ROOT = Path(__file__).parents[1]
CAUSES = {"income": ["age", "job"], "debt": ["income", "age"]}
SAMPLED = {"method": "sampled", "tol": 0.05}


@cache
def people():
    rng, n = np.random.default_rng(0), 300
    age, job = rng.uniform(20, 70, n), rng.choice(["clerk", "nurse", "pilot"], n)
    income = age / 10 + 2 * (job == "pilot") + rng.normal(size=n)
    data = pd.DataFrame({"income": income, "job": pd.Categorical(job), "age": age})
    return data.assign(debt=(income * rng.random(n)).round(2), score=rng.normal(size=n))


def risk(X):
    income, age, debt, score = (np.asarray(X[name]) for name in ("income", "age", "debt", "score"))
    return np.tanh(debt * score - income / 9) * age / 40 + (
        np.asarray(X["job"].to_numpy()) == "nurse"
    )


@cache
def trees():
    return HistGradientBoostingRegressor(max_iter=15).fit(people(), risk(people()))


@cache
def graph(categorical=False):
    causes = CAUSES | ({"job": ["age"]} if categorical else {})
    return fs.CausalGraph(causes, mechanisms="linear").fit(people())


def flow(model, background, categorical=False, **options):
    return fs.FlowExplainer(model, background, graph(categorical), **options)


METHODS = {
    "flow by enumeration": lambda rows, **o: flow(risk, rows[:6], method="exact", **o),
    "flow by orderings": lambda rows, **o: flow(risk, rows, **SAMPLED, **o),
    "flow with drawn noise": lambda rows, **o: flow(risk, rows[:6], True, **SAMPLED, **o),
    "flow for trees": lambda rows, **o: flow(trees(), rows[:6], method="exact", **o),
    "marginal, sampled": lambda rows, **o: fs.Explainer(
        risk, rows, approach="marginal", **SAMPLED, **o
    ),
    "marginal for trees": lambda rows, **o: fs.Explainer(trees(), rows, approach="marginal", **o),
    "ctree": lambda rows, **o: fs.Explainer(trees(), rows, approach="ctree", tol=0.05, **o),
}
each_method = pytest.mark.parametrize("make", METHODS.values(), ids=METHODS)


def assert_alike(result, expected):
    np.testing.assert_allclose(result.values, expected.values, rtol=0, atol=1e-9)
    np.testing.assert_allclose(result.error_std, expected.error_std, rtol=0, atol=1e-9)


def in_small_chunks(explainer):
    """So that a few rows make work for several workers."""
    solver = explainer._solver
    solver.__class__ = type("Chunked", (type(solver),), {"chunk_rows": property(lambda _: 3)})
    return explainer


@each_method
def test_a_row_gets_the_same_values_alone_among_others_and_shuffled(make):
    explainer, rows = make(people()), people()[:50]
    together, order = explainer(rows), np.random.default_rng(0).permutation(50)
    assert_alike(explainer(rows.iloc[order]), together[order])
    assert_alike(make(people())(rows.iloc[7]), together[7:8])


@each_method
def test_columns_match_by_name(make):
    def by_name(result):
        return result.to_frame(wide=True).sort_index(axis=1)

    shuffled = make(people().iloc[:, [3, 0, 4, 2, 1]])(people().iloc[:4, ::-1])
    pd.testing.assert_frame_equal(
        by_name(shuffled), by_name(make(people())(people()[:4])), atol=1e-9
    )


@each_method
@pytest.mark.parametrize("convert", [pl.from_pandas, pa.Table.from_pandas])
def test_the_frame_library_does_not_matter(make, convert):
    rows = convert(people())
    if (
        make in (METHODS[name] for name in METHODS if "tree" in name)
        and convert is not pl.from_pandas
    ):
        rows = people()  # scikit-learn's trees take no pyarrow categories; the rows still may be
    assert_alike(make(rows)(convert(people()[:4])), make(people())(people()[:4]))


@each_method
def test_global_random_state_is_untouched(make):
    trees(), graph(), graph(True)
    before = pickle.dumps(np.random.get_state())  # noqa: NPY002
    make(people())(people()[:2])
    assert pickle.dumps(np.random.get_state()) == before  # noqa: NPY002


@each_method
def test_threads_processes_and_copies_give_the_same_values(make):
    rows = people()[:12]
    expected = make(people(), n_jobs=1)(rows)
    assert_alike(in_small_chunks(make(people(), n_jobs=2))(rows), expected)
    shared = make(people())
    with ThreadPoolExecutor(4) as pool:
        for result in pool.map(shared, [rows] * 4):
            assert_alike(result, expected)
    assert_alike(pickle.loads(pickle.dumps(shared))(rows), expected)


def test_another_process_with_another_hash_seed_gives_identical_output():
    code = (
        "from tests.test_rules import *\n"
        "for make in METHODS.values(): print(make(people())(people()[:2]).values.tobytes().hex())"
    )
    outputs = {
        subprocess.run(
            [sys.executable, "-c", code],
            env=os.environ | {"PYTHONHASHSEED": seed},
            cwd=ROOT,
            capture_output=True,
            check=True,
        ).stdout
        for seed in "12"
    }
    assert len(outputs) == 1 and outputs.pop().count(b"\n") == len(METHODS)


def explainers(model, background, **options):
    causes = fs.CausalGraph(CAUSES, mechanisms="linear").fit(background)
    yield fs.FlowExplainer(model, background[:20], causes, **options)
    yield fs.Explainer(model, background[:20], approach="marginal", **options)


def test_row_order_and_repeated_rows_do_not_matter():
    rows, weights = people()[:3], [2] * 5 + [1] * 15
    repeated = pd.concat([people()[:20], people()[:5]]).sample(frac=1, random_state=0)
    for make in (METHODS["flow by orderings"], METHODS["marginal, sampled"]):
        assert_alike(make(people()[:20], weights=weights)(rows), make(repeated)(rows))


def test_a_pipeline_gets_one_value_per_raw_column_and_none_for_a_dropped_one():
    data = people().assign(
        debt=lambda d: d.debt.where(d.index % 5 > 0), job=lambda d: d.job.astype(str)
    )
    steps = make_column_transformer(
        (OneHotEncoder(), ["job"]), (SimpleImputer(), ["debt", "age", "income"])
    )
    model = make_pipeline(steps, Ridge()).fit(data, risk(people()))
    for explainer in explainers(model, data):
        result = explainer(data[:6])
        result = result.direct() if hasattr(result, "direct") else result
        assert result.feature_names == list(data)
        np.testing.assert_allclose(result[:, "score"].values, 0, atol=1e-12)
        np.testing.assert_allclose(
            result.base_values + result.values.sum(axis=1), model.predict(data[:6])
        )


def test_the_model_always_gets_the_callers_dtypes():
    data = people().assign(
        name=lambda d: d.job.astype(str),
        grade=pd.Categorical(["low", "high"] * 150, ["low", "unused", "high"], ordered=True),
        owner=lambda d: d.age > 40,
        children=pd.array([1, None, 3] * 100, "Int64"),
    )

    def strict(X):
        pd.testing.assert_series_equal(X.dtypes, data.dtypes)
        assert X.grade.cat.categories.tolist() == ["low", "unused", "high"]
        return risk(X) + X.owner * X.children.fillna(0).astype(float)

    causes = CAUSES | {"grade": ["income"], "owner": ["age"], "name": ["age"]}
    result = fs.explain_flow(strict, data[:2], data, causes, tol=0.1)
    assert result.edge("age", "owner").any()
    for approach in ("marginal", "empirical", "ctree"):
        values = fs.explain(strict, data[:1], data[:60], approach=approach, tol=0.5)
        assert values[:, "children"].values.any()


@pytest.mark.parametrize("scale", [1e-10, 1e10])
def test_the_sum_check_is_relative(scale):
    for explainer in explainers(lambda X: scale * risk(X), people()):
        result = explainer(people()[:5])
        result = result.direct() if hasattr(result, "direct") else result
        with pytest.raises(fs.FlowshapError, match="miss the model's prediction"):
            check_sum(1.01 * result.credit, slice(None), result.output, explainer._problem)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (lambda X: np.where(X.age > 50, np.nan, 1), r"NaN for the row: age=[5-7]\d\."),
        (lambda X: np.where(X.age > 50, np.inf, 1), r"infinity for the row: age=[5-7]\d\."),
        (lambda X: np.ones((2, len(X))), r"shape \(2, (\d+)\) for \1 rows.*age="),
        (lambda X: 1.0, r"shape \(\) for \d+ rows"),
        (lambda X: X.job, "must return numbers"),
        (lambda X: np.random.default_rng().random(len(X)), "deterministic"),
        (lambda X: X.age - X.age.mean(), "treat rows independently"),
        ("a model", "must be a function or have `predict`"),
    ],
)
def test_a_broken_model_is_refused_before_any_row_is_explained(model, message):
    with pytest.raises(fs.FlowshapError, match=message):
        flow(model, people())
    with pytest.raises(fs.FlowshapError, match=message):
        fs.Explainer(model, people(), approach="marginal")


def test_a_model_that_changes_its_input_does_no_harm():
    def vandal(X):
        result = X[:, 0] * X[:, 1]
        X[:] = 0
        return result

    data = np.random.default_rng(0).normal(size=(20, 2))
    copy = data.copy()
    result = fs.explain_flow(vandal, data, data, [(0, 1)])
    np.testing.assert_array_equal(data, copy)
    assert_alike(result, fs.explain_flow(lambda X: X[:, 0] * X[:, 1], data, data, [(0, 1)]))


def test_survey_weights_are_not_taken_for_counts():
    def explain(weights):
        return fs.explain(risk, people()[:3], people(), approach="ctree", weights=weights, tol=0.05)

    assert_alike(explain(np.full(300, 100)), explain(None))


@pytest.mark.parametrize("budget", range(10, 130, 10))
def test_a_tiny_budget_is_refused_or_owns_up_to_its_error(budget):
    rows, background = people()[:5], people()[10:30]
    try:
        result = flow(risk, background, method="sampled", tol=0, budget=budget)(rows)
    except fs.FlowshapError as error:
        assert "too small" in str(error) and budget < 120
    else:
        assert (result.error_std.max(axis=1) > 1e-6).all()

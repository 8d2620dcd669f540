"""The rules that every method keeps, on the ways in and out of `explain`."""

import os
import subprocess
import sys
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import LogisticRegression

import flowshap as fs
from flowshap.limits import BATCH_CELLS
from tests.values.twins import assert_adds_up, bumpy, correlated

both = pytest.mark.parametrize("approach", ["marginal", "gaussian"])
DATA = correlated(120, 4)
FRAME = pd.DataFrame(DATA, columns=["wind", "temp", "day", "hum"])


@st.composite
def problems(draw):
    n_columns, seed = draw(st.integers(1, 12)), draw(st.integers(0, 999))
    rng, data = np.random.default_rng(seed), correlated(draw(st.integers(30, 80)), n_columns, seed)
    for column in data.T:
        kind = draw(st.sampled_from(["plain", "binary", "constant", "gappy"]))
        gappy = np.where(rng.random(len(column)) < 0.2, np.nan, column)
        column[:] = {"plain": column, "binary": column > 0, "constant": 2, "gappy": gappy}[kind]
    some = rng.permutation(n_columns)[: draw(st.integers(1, n_columns))].tolist()
    structure = [{}, {"groups": {"g": some}}, {"order": fs.Owen({"g": some})}]
    settings = draw(st.sampled_from([*structure, {"order": fs.Asymmetric(some)}]))
    approach = draw(st.sampled_from(["marginal", "gaussian", "copula", "empirical", "ctree"]))
    budget = draw(st.integers(200, 1500))
    return data, settings | {"approach": approach, "seed": seed, "tol": 0, "budget": budget}


@given(problems())
def test_any_problem_adds_up_within_budget_repeats_and_is_linear_in_the_model(problem):
    data, settings = problem

    def model(rows):
        return bumpy(np.nan_to_num(rows, nan=0.5))

    state = np.random.get_state()[1].copy()  # noqa: NPY002
    result = fs.explain(model, data[:4], data, **settings)
    assert_adds_up(result, model(data[:4]))
    assert result.model_rows.max() <= settings["budget"]
    assert np.isfinite(result.error_std).all()
    assert result.method.startswith("sampled") or not result.error_std.any()
    scaled = fs.explain(lambda rows: 4 * model(rows), data[2], data[::-1], **settings)
    np.testing.assert_allclose(scaled.values[0], 4 * result.values[2], atol=1e-8)
    np.testing.assert_allclose(scaled.error_std[0], 4 * result.error_std[2], atol=1e-6)
    assert (np.random.get_state()[1] == state).all()  # noqa: NPY002


@both
@pytest.mark.parametrize("n_features", [1, 2, 13, 32, 70, 300])
def test_the_budget_holds_at_any_width_and_running_out_is_reported(approach, n_features):
    data = correlated(400, n_features)
    explainer = fs.Explainer(bumpy, data, approach=approach, tol=1e-9, budget=6000)
    if n_features <= (2 if approach == "marginal" else 1):
        result = explainer(data[:2])
        assert result.method.startswith("exact")
        assert result.converged.all()
    else:
        with pytest.warns(fs.FlowshapWarning, match="2 of 2 rows used up budget"):
            result = explainer(data[:2])
        assert not result.converged.any()
        assert result.model_rows.min() > 3000
    assert result.model_rows.max() <= 6000
    assert_adds_up(result, bumpy(data[:2]))


@both
def test_each_row_stops_at_its_own_tolerance(approach):
    data = correlated(500, 7)
    result = fs.explain(bumpy, data[:20], data, approach=approach, tol=0.01)
    assert (result.error_std.max(axis=1) <= 0.01 * np.abs(result.values).max(axis=1)).all()
    assert len(set(result.model_rows)) > 1


@both
def test_batches_and_memory_stay_bounded_on_a_large_background(approach):
    data, largest = correlated(20_000, 40), [0]

    def model(rows):
        largest[0] = max(largest[0], rows.size)
        return rows.sum(axis=1)

    tracemalloc.start()
    fs.explain(model, data[:30], data, approach=approach, tol=0, budget=20_000)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert largest[0] <= BATCH_CELLS
    assert peak < 150e6  # the 600,000 rows at once would take 192 MB


@both
@pytest.mark.parametrize("convert", [pl.from_pandas, pa.Table.from_pandas])
def test_the_model_gets_the_callers_kind_of_frame(approach, convert):
    table = convert(FRAME)

    def model(rows):
        assert isinstance(rows, type(table))
        return bumpy(rows.to_pandas())

    expected = fs.explain(bumpy, FRAME[:2], FRAME, approach=approach)
    result = fs.explain(model, table[:2], table, approach=approach)
    np.testing.assert_allclose(result.values, expected.values)


@both
@pytest.mark.parametrize("scale", [1e-100, 1e-10, 1e10, 1e100])
def test_the_outputs_scale_changes_nothing_else(approach, scale):
    settings = {"approach": approach, "method": "sampled"}
    plain = fs.explain(bumpy, DATA[:2], DATA, **settings)
    scaled = fs.explain(lambda rows: scale * bumpy(rows), DATA[:2], DATA, **settings)
    np.testing.assert_allclose(scaled.values / scale, plain.values)
    np.testing.assert_allclose(scaled.error_std / scale, plain.error_std)


@both
def test_three_classes_are_chosen_by_label_and_their_credits_cancel(approach):
    labels = np.array(["low", "mid", "high"])[np.digitize(bumpy(DATA), [-1, 1])]
    model = LogisticRegression().fit(FRAME, labels)
    result = fs.explain(model, FRAME[:3], FRAME, approach=approach, method="sampled")
    np.testing.assert_allclose(result.values.sum(axis=2), 0, atol=1e-12)
    assert_adds_up(result[..., "mid"], model.predict_proba(FRAME[:3])[:, 2])


@both
def test_a_nan_for_a_mixed_row_is_an_error_that_shows_the_row(approach):
    def model(frame):
        return np.where((frame.wind == 99) & (frame.temp != 99), np.nan, 1.0)

    with pytest.raises(fs.FlowshapError, match=r"NaN for the row.*wind=99"):
        fs.explain(model, FRAME[:1].assign(wind=99.0, temp=99.0), FRAME, approach=approach)


def test_two_threads_give_the_values_of_one():
    model = LogisticRegression().fit(DATA, bumpy(DATA) > 0)
    rows, settings = np.tile(DATA, (3, 1)), {"approach": "copula", "output": "raw"}
    one, two = (fs.explain(model, rows, DATA, n_jobs=n, **settings) for n in (1, 2))
    np.testing.assert_allclose(one.values, two.values, atol=1e-12)


def test_another_process_gives_identical_output():
    script = (
        "import flowshap as fs; from tests.approaches.test_contract import MIXED, model\n"
        "order = fs.Owen({'g': {'job', 'age', 'owner'}})\n"
        "print(fs.explain(model, MIXED[:2], MIXED, order=order, method='sampled').values.tolist())"
    )
    root = Path(__file__).parents[2]
    outputs = {
        subprocess.check_output(
            [sys.executable, "-c", script], cwd=root, env=os.environ | {"PYTHONHASHSEED": seed}
        )
        for seed in "12"
    }
    assert len(outputs) == 1


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"approach": "gausian"}, "Did you mean 'gaussian'"),
        ({"approach": fs.Gaussian}, "An approach is a name"),
        ({"approach": "marginal", "method": "exact", "tol": 0.1}, "does not apply"),
        ({"approach": "ctree", "method": "exact", "tol": 0.1}, "does not apply"),
        ({"approach": "marginal", "method": "exact", "budget": 100}, "out of reach"),
        ({"approach": "ctree", "method": "exact", "budget": 100}, "out of reach"),
        ({"approach": "gaussian", "budget": 5}, "too small.*takes 28"),
        ({"sigma": 0.2}, "not an option"),
        ({"groups": [["wind"]]}, "dict from each name"),
        ({"groups": {"g": ["wnd"]}}, "Did you mean 'wind'"),
        ({"groups": {"g": ["wind"], "h": ["wind"]}}, "Duplicate"),
        ({"groups": {"day": ["wind"]}}, "name of a feature"),
        ({"groups": {"g": []}}, "empty"),
        ({"groups": {"g": ["wind", "h"], "h": ["hum", "g"]}}, "holds itself"),
        ({"groups": {"g": 1.5}}, "strings or integers"),
        (
            {"groups": {"g": ["wind", "hum"]}, "order": fs.Asymmetric(["wind", "day", "hum"])},
            "No ordering is allowed",
        ),
    ],
)
def test_refusals(settings, message):
    with pytest.raises(fs.FlowshapError, match=message):
        fs.explain(bumpy, FRAME[:1], FRAME, **settings)

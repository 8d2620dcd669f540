import pickle
from dataclasses import replace

import cloudpickle
import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeRegressor

import flowshap as fs
from flowshap.models.trees.evaluator import Evaluator
from flowshap.models.trees.lone_rows import add_lone_credit
from flowshap.models.trees.terms import Terms
from flowshap.values import tree_marginal
from flowshap.values.pairs import NO_PAIRS
from flowshap.values.tree_marginal import TreeMarginal
from tests.models.trees import models, naive
from tests.models.trees.models import CASES, beside_thresholds, encoded, fitted, problem_of, scales
from tests.models.trees.test_pipelines import FOLDED, raw_frame


def credit_of(ensemble, rows, background, weights, players):
    terms, credit = Terms.of(ensemble, players), np.zeros((2, max(players) + 1, len(rows)))
    terms.add_credit(terms.tally(background.T.copy(), weights), rows.T.copy(), NO_PAIRS, credit)
    unplanned = np.zeros_like(credit)
    add_lone_credit(ensemble, players, background.T.copy(), weights, rows.T, unplanned)
    np.testing.assert_array_equal(unplanned, credit)
    return credit.T


@settings(max_examples=30)
@given(st.integers(0, 2**32), st.sampled_from([2, 9, 400]), st.sampled_from([1, 64, 300]))
@example(579, 2, 1)  # thresholds that overflow the grid of bins
def test_random_trees_against_enumeration(seed, leaves, n_background):
    rng = np.random.default_rng(seed)
    ensemble = naive.random_ensemble(rng, [1, leaves, 3, leaves], 9, n_outputs=2)
    players = np.unique(rng.integers(20, size=9), return_inverse=True)[1]
    rows, background = naive.random_rows(rng, 3, 9), naive.random_rows(rng, n_background, 9)
    game = (rows, background, rng.dirichlet(np.ones(n_background)), players)
    expected = naive.marginal_values(Evaluator.of(ensemble), *game)
    np.testing.assert_allclose(credit_of(ensemble, *game), expected, rtol=0, atol=1e-11)


@pytest.mark.parametrize("depth", [16, 17, 21, 64])
def test_a_long_conjunction_is_shared_equally_by_the_features_that_it_lacks(depth):
    chain = naive.random_ensemble(np.random.default_rng(0), [depth + 1], 1, 1, 2, lopsided=True)
    value = np.zeros_like(chain.value)
    value[-1] = 1
    chain = replace(
        chain,
        feature=np.where(chain.left < 0, -1, np.arange(len(value)) // 2),
        threshold=np.zeros(len(value)),
        level_start=np.full(len(value), -1),
        value=value,
    )
    lacking = np.arange(depth) >= np.array([[0], [depth - 3]])
    credit = credit_of(chain, np.ones((1, depth)), 1.0 - lacking, np.full(2, 0.5), np.arange(depth))
    np.testing.assert_allclose(credit[0, :, 0], (lacking[0] / depth + lacking[1] / 3) / 2)


@pytest.mark.parametrize("name", CASES)
def test_every_library_against_enumeration_of_the_model_itself(name):
    model, frame = fitted(name)
    weights = np.linspace(1, 3, 20)
    problem = problem_of(model, frame[:20], output=scales(name)[-1], weights=weights)
    rows, players = encoded(problem, frame[:20]), np.arange(frame.shape[1])
    rows = np.concatenate([rows[::4], beside_thresholds(problem, rows)[len(rows) :: 60]])
    background = problem.background
    expected = naive.marginal_values(
        problem.model.predict, rows, background.rows, background.weights, players
    )
    rounding = (1e-6 if "xgboost" in name else 1e-12) * np.abs(problem.predictions).max()
    found = TreeMarginal(problem, players).solve(rows).values
    np.testing.assert_allclose(found, expected, rtol=0, atol=rounding)


@pytest.mark.parametrize("name", ["xgboost array", "lightgbm three", "catboost missing high"])
def test_agreement_with_shap(name):
    shap = pytest.importorskip("shap")
    model, frame = fitted(name)
    frame = frame[~np.isnan(frame).any(axis=1)]
    peer = shap.TreeExplainer(model, frame[:100], feature_perturbation="interventional")
    ours = fs.explain(model, frame[100:130], frame[:100], approach="marginal", output="raw")
    assert ours.method == "exact (trees)"
    np.testing.assert_allclose(ours.values, peer.shap_values(frame[100:130]), rtol=0, atol=1e-6)


@pytest.mark.parametrize("steps", ["usual", "sparse"])
def test_a_pipeline_gets_one_exact_value_per_raw_column(steps):
    frame = raw_frame()
    pipeline = make_pipeline(FOLDED[steps](), models.xgboost())
    pipeline.fit(frame, models.data()[1]["number"])
    rows, background = frame[50:53], frame[:8]
    fast = fs.explain(pipeline, rows, background, approach="marginal")
    general = fs.explain(pipeline.predict, rows, background, approach="marginal", method="exact")
    assert fast.method == "exact (trees)"
    np.testing.assert_allclose(fast.values, general.values, atol=1e-5)
    assert not fast.values[:, list(fast.feature_names).index("size")].any()


def test_bits_do_not_depend_on_the_batch_or_on_what_is_kept(monkeypatch):
    model, frame = fitted("forest three")
    problem = problem_of(model, frame)
    rows, players = encoded(problem, frame), np.arange(4)
    together = TreeMarginal(problem, players).solve(rows).values
    monkeypatch.setattr(tree_marginal, "_PATTERNS_PER_PART", 500)
    monkeypatch.setattr(tree_marginal, "_PATTERNS_KEPT", 1000)
    solver = pickle.loads(cloudpickle.dumps(TreeMarginal(problem, players)))
    assert {counts is None for _, counts in solver._parts} == {False, True}
    assert np.array_equal(solver.solve(rows[7:8]).values[0], together[7])
    assert np.array_equal(solver.solve(rows[::-1]).values, together[::-1])


def test_a_costly_plan_waits_for_enough_rows_and_changes_no_bit(monkeypatch):
    monkeypatch.setattr(tree_marginal, "_PLANNED_AT_ONCE_NANOSECONDS", 0)
    model, frame = fitted("forest three")
    problem = problem_of(model, frame)
    rows, solver = encoded(problem, frame), TreeMarginal(problem, np.arange(4))
    alone = [solver.solve(rows[:1]).values]
    assert solver._parts is None
    alone += [solver.solve(rows[row : row + 1]).values for row in range(1, 100)]
    assert solver._parts is not None
    assert np.array_equal(np.concatenate(alone), solver.solve(rows[:100]).values)


def test_a_path_of_too_many_features_is_sampled_instead():
    rows = np.eye(70)
    model = DecisionTreeRegressor(random_state=0).fit(rows, 1.5 ** (np.arange(70) / 4 + 1) ** 1.3)
    assert model.get_depth() > 64
    result = fs.explain(model, rows[:1], rows[1:2], approach="marginal")
    assert "compiled trees" in result.method

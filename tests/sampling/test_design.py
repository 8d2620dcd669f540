import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import qmc

from flowshap.data.background import Background
from flowshap.data.schema import Schema
from flowshap.data.table import Table
from flowshap.options import Options
from flowshap.sampling.design import Design
from flowshap.sampling.rare_rows import RareRows
from flowshap.sampling.sobol import SobolStreams, _directions, _reverse_bits

ONE_TERM = np.ones((1, 1), dtype=bool)


def rare_rows(background):
    table = Table(background.rows, "the background")
    return RareRows.of(background, Schema.read(table, table.names, (), ())[0].columns)


def test_scrambled_points_fill_the_same_boxes_as_sobols():
    ours = SobolStreams(1, 12, seed=0).points(np.zeros(64, int), np.arange(64))
    theirs = qmc.Sobol(12, scramble=False).random(64)

    def same_box(points, digits):
        boxes = np.floor(points * 2**digits)
        return boxes[:, None] == boxes

    for digits in range(1, 8):
        np.testing.assert_array_equal(same_box(ours, digits), same_box(theirs, digits))


def test_each_point_is_uniform_over_scrambles():
    points = SobolStreams(20_000, 3, seed=0).points(np.arange(20_000), np.full(20_000, 5))
    counts = np.histogramdd(points, bins=4, range=[(0, 1)] * 3)[0]
    assert np.abs(counts - 312.5).max() < 4.5 * 312.5**0.5


@given(st.integers(1, 3_000), st.integers(8, 5_000), st.integers(1, 3), st.booleans())
def test_a_design_keeps_its_budget_and_the_backgrounds_mean(n_rows, budget, n_outputs, weighted):
    rng = np.random.default_rng(n_rows)
    background = Background.of(
        rng.normal(size=(n_rows, 3)), rng.random(n_rows) if weighted else None
    )
    predictions = np.exp(background.rows[:, :n_outputs])
    design = Design(
        background, predictions, rare_rows(background), 1, 1, Options(tol=0, budget=budget)
    )

    def measure(number, samples, active):
        return (samples.weights @ predictions[samples.background])[None, :, None], len(samples)

    estimate = design.estimate(measure, ONE_TERM)
    assert budget / 3 <= estimate.model_rows[0] <= budget
    np.testing.assert_allclose(estimate.values[0, 0], background.weights @ predictions, rtol=1e-8)


@pytest.mark.parametrize("n_rows", [1, 5, 100, 3_000])
def test_a_designs_intervals_hold_a_known_mean(n_rows):
    background = Background.of(np.random.default_rng(0).normal(size=(n_rows, 3)))
    effects, rare, hits = np.tanh(background.rows[:, 1]), rare_rows(background), 0

    def measure(number, samples, active):
        u = samples.points()
        values = np.sin(3 * u[:, 0]) * (u[:, 1] > 0.3) + effects[samples.background]
        return (samples.weights @ values)[None, :, None, None], len(samples)

    for seed in range(300):
        options = Options(tol=0, budget=900, seed=seed)
        design = Design(background, background.rows[:, :1] ** 2, rare, 2, 1, options)
        estimate = design.estimate(measure, ONE_TERM)
        miss = estimate.values.item() - 0.7 * (1 - np.cos(3)) / 3 - effects.mean()
        hits += abs(miss) <= 1.96 * estimate.error.item()
    assert 0.91 <= hits / 300 <= 0.985


def test_columns_that_differ_in_few_rows_do_not_throw_a_sample_off():
    """As a degree and its years of schooling may. A sample often misses those rows."""
    rng = np.random.default_rng(0)
    rows = rng.integers(6, size=(4_000, 3)).astype(float)
    rows[:, 1] = np.where(rng.random(4_000) < 0.01, 6, rows[:, 0])
    background = Background.of(np.c_[rows, rng.normal(size=4_000)])
    predictions = np.sin(background.rows) @ [[1], [1], [0.1], [0.1]]
    unrelated, rare, scores = rng.normal(size=len(background)), rare_rows(background), []

    def measure(number, samples, active):
        return (samples.weights @ unrelated[samples.background])[None, :, None, None], len(samples)

    for seed in range(150):
        options = Options(tol=0, budget=129, seed=seed)
        estimate = Design(background, predictions, rare, 0, 1, options).estimate(measure, ONE_TERM)
        miss = estimate.values.item() - background.weights @ unrelated
        scores.append(miss / estimate.error.item())
    assert 0.75 < np.sqrt(np.mean(np.square(scores))) < 1.15
    assert np.abs(scores).max() < 4


@pytest.mark.parametrize("n_outputs", [1, 24])
def test_a_columns_own_effect_is_known_far_better_than_by_chance(n_outputs):
    background = Background.of(np.random.default_rng(0).random((6_000, 4)))
    predictions = np.outer(background.rows.sum(axis=1), 1 + np.arange(n_outputs))
    rare, effect, misses = rare_rows(background), background.rows[:, 0], []

    def measure(number, samples, active):
        return (samples.weights @ effect[samples.background])[None, :, None, None], len(samples)

    for seed in range(10):
        options = Options(tol=0, budget=512 + n_outputs, seed=seed)
        estimate = Design(background, predictions, rare, 0, 1, options).estimate(measure, ONE_TERM)
        misses.append(estimate.values.item() - effect.mean())
    assert np.sqrt(np.mean(np.square(misses))) < 0.15 * effect.std() / 512**0.5


def test_rows_with_far_out_predictions_are_drawn_more_often_without_bias():
    """The credit is 0 on average, and varies only against the 1 row in 20 that has an event."""
    background = Background.of(np.random.default_rng(0).random((6_000, 1)))
    events, rare = 1.0 * (abs(background.rows - 0.5) < 0.025), rare_rows(background)
    signs, n, misses = np.random.default_rng(1).choice([-1, 1], len(background)), 256, []
    credit = events[:, 0] * signs

    def measure(number, samples, active):
        return (samples.weights @ credit[samples.background])[None, :, None, None], len(samples)

    for seed in range(300):
        design = Design(background, events, rare, 0, 1, Options(tol=0, budget=n + 1, seed=seed))
        misses.append(design.estimate(measure, ONE_TERM).values.item() - credit.mean())
    assert abs(np.mean(misses)) < 3 * np.std(misses) / 300**0.5
    assert np.std(misses) < 0.7 * credit.std() / n**0.5


def test_direction_numbers_are_scipys():
    theirs = qmc.Sobol(3000, scramble=False, bits=32)._sv.T
    np.testing.assert_array_equal(_reverse_bits(_directions(3000)), theirs)


def test_dimensions_past_the_table_are_independent_of_their_twins():
    points = SobolStreams(400, qmc.Sobol.MAXDIM + 5, seed=0).points(np.arange(400), np.full(400, 3))
    assert abs(np.corrcoef(points[:, 4], points[:, -1])[0, 1]) < 0.15

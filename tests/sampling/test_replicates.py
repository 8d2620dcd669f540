import numpy as np
import pytest
from scipy import stats

from flowshap.sampling.replicates import batch_contrasts, combine, contrasts_of, standard_error


def test_squared_contrasts_sum_to_the_variance_of_each_runs_mean():
    counts = np.array([2, 1, 5, 3])
    replicates = np.random.default_rng(0).normal(size=(11, 2, 3))
    runs = np.split(replicates, np.cumsum(counts)[:-1])
    contrasts = np.split(contrasts_of(replicates, counts), np.cumsum(counts - 1)[:-1])
    for run, own in zip(runs, contrasts, strict=True):
        expected = stats.sem(run) ** 2 if len(run) > 1 else 0
        np.testing.assert_allclose((own**2).sum(axis=0), expected)


def test_equal_replicates_have_no_contrast_whatever_came_before():
    replicates = np.array([1e9, -0.3, 0.1, 0.1, 0.1])
    assert not contrasts_of(replicates, np.array([2, 3]))[1:].any()


def test_an_error_is_students_interval_and_wider_if_one_contrast_rules():
    assert 1.96 * standard_error(np.ones(9)) == pytest.approx(3 * stats.t.ppf(0.975, 9), rel=1e-4)
    assert standard_error(np.r_[3.0, np.zeros(8)]) > 1.5 * standard_error(np.ones(9))
    assert standard_error(np.empty((0, 2))).tolist() == [0, 0]


@pytest.mark.parametrize("n_samples", [10, 24, 1_000])
def test_intervals_of_a_mean_and_of_a_sum_of_means_hold(n_samples):
    samples = np.random.default_rng(0).normal(size=(n_samples, 2_000, 2)) @ [[1, -0.9], [0, 0.3]]
    means, contrasts = samples.mean(axis=0), batch_contrasts(samples, 24)
    for view in ([1, 0], [1, 1]):
        held = np.abs(means @ view) <= 1.96 * standard_error(contrasts @ view)
        assert 0.94 <= held.mean() <= 0.975


def test_parts_that_share_a_contrast_keep_their_variance():
    rng = np.random.default_rng(0)
    coefficients = rng.normal(size=(700, 3))
    combined = combine(coefficients, rng.normal(size=(700, 1_000)))
    assert len(combined) < 700
    variances = (combined**2).sum(axis=0).mean(axis=1)
    np.testing.assert_allclose(variances, (coefficients**2).sum(axis=0), rtol=0.02)

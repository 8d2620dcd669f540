"""Small versions of the calibration benchmark."""

from dataclasses import replace

import numpy as np
import pytest

import flowshap as fs
from benchmarks.calibration_values import CASES

SEEDS = {
    "marginal, one pass and a part": 15,
    "marginal, sampled background": 25,
    "gaussian": 25,
    "mixture": 25,
    "gaussian, asymmetric": 25,
    "ctree": 20,
}


@pytest.mark.parametrize("label", SEEDS)
def test_intervals_hold_the_truth_with_and_without_stopping(label):
    case = next(case for case in CASES if case.label == label)
    for share in replace(case, n_seeds=SEEDS[label], tol=max(case.tol, 0.01)).coverage():
        assert 0.91 <= share <= 0.985


@pytest.mark.parametrize(("n_times", "dtype"), [(5, "f8"), (8, "f8"), (60, "f4")])
def test_intervals_hold_for_survival_at_many_times(n_times, dtype):
    """The outputs all but follow from each other, and each has to add up."""
    data = np.random.default_rng(0).standard_t(6, size=(3000, 5))

    def survival(rows):
        hazards = np.exp(rows @ [1, 0.5, 0.3, 0.1, -0.2] - 3)
        return np.exp(-np.outer(hazards, np.linspace(0.2, 2, n_times))).astype(dtype)

    job = {"model": survival, "X": data[:6], "background": data, "approach": "marginal"}
    truth = fs.explain(**job, method="exact").values
    runs = [fs.explain(**job, method="sampled", seed=seed) for seed in range(12)]
    misses = np.abs([run.values - truth for run in runs])
    assert np.mean(misses <= [1.96 * run.error_std for run in runs]) > 0.9
    assert misses.max() < 0.05 * np.abs(truth).max()

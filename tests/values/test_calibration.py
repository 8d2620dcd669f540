"""Small versions of the calibration benchmark."""

from dataclasses import replace

import pytest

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

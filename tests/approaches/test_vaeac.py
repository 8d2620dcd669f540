import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import flowshap as fs
from tests.approaches.fitting import Fitted

SETTINGS = fs.VAEAC(width=32, max_epochs=300, patience=6)


@pytest.fixture(scope="module")
def frame():
    """`b` is mostly missing for one label, and `c` is mostly exactly 0."""
    random = np.random.default_rng(0)
    codes, (noise, other) = random.integers(3, size=3000), random.normal(size=(2, 3000))
    gaps = random.random(3000) < np.where(codes == 2, 0.8, 0.05)
    return pd.DataFrame(
        {
            "a": np.array(list("xyz"))[codes],
            "b": np.where(gaps, np.nan, 3.0 * (codes == 1) + noise / 2),
            "c": np.maximum(other - 0.5, 0),
        }
    )


@pytest.fixture(scope="module")
def fitted(frame):
    return Fitted(SETTINGS, frame)


ROWS = pd.DataFrame({"a": list("xyz"), "b": [0, 3, np.nan], "c": 0.0})


def test_numbers_and_their_gaps_follow_a_label(fitted):
    drawn = fitted.draws(["a"], ROWS)["b"]
    np.testing.assert_allclose(np.nanmean(drawn, axis=1), [0, 3, 0], atol=0.2)
    np.testing.assert_allclose(np.isnan(drawn).mean(axis=1), [0.05, 0.05, 0.8], atol=0.05)


@pytest.mark.parametrize("seed", range(1, 4))
def test_with_any_seed_hidden_cells_go_together_and_keep_to_their_cluster(frame, seed):
    fitted = Fitted(SETTINGS, frame, seed=seed)
    drawn = fitted.draws([], ROWS[:1])
    present = ~np.isnan(drawn["b"])
    assert np.mean(((drawn["a"] == 1) == (drawn["b"] > 1.5))[present]) > 0.8  # 0.5 if independent
    assert np.nanstd(fitted.draws(["a"], ROWS)["b"], axis=1).mean() < 0.7  # 0.5 in the data


def test_a_label_follows_a_number_or_its_absence(fitted, frame):
    rows = frame[:600]
    likeliest = np.select([rows.b.isna(), rows.b > 1.5], [2, 1], 0)
    right = fitted.draws(["b"], rows, 50)["a"] == likeliest[:, None]
    shares = [right[chosen].mean() for chosen in (rows.b < 1, rows.b > 2, rows.b.isna())]
    np.testing.assert_allclose(shares, [0.95 / 1.15, 1, 0.8 / 0.9], atol=0.06)


def test_a_point_mass_is_kept(fitted, frame):
    drawn = fitted.draws([], ROWS[:1])["c"]
    assert np.mean(drawn == 0) == pytest.approx(np.mean(frame.c == 0), abs=0.04)
    assert np.isin(drawn, frame.c).all()


def test_training_stops_early_and_its_curve_is_in_the_result(frame):
    result = fs.explain(lambda rows: rows.c, ROWS, frame, approach=SETTINGS)
    curve = pd.DataFrame(result.info["training_curve"])
    assert curve.epoch.tolist() == list(range(1, len(curve) + 1))
    assert SETTINGS.patience < len(curve) < SETTINGS.max_epochs
    assert curve.validation.min() < curve.validation[0]
    assert curve.training.iloc[-1] < curve.training[0]


def test_the_seed_alone_decides_the_fit(frame):
    short = fs.VAEAC(width=32, max_epochs=2, starts=1)
    first, shuffled, other = (
        Fitted(short, rows, seed=seed).draws(["a"], ROWS)["c"]
        for rows, seed in ((frame, 0), (frame[::-1], 0), (frame, 1))
    )
    np.testing.assert_array_equal(first, shuffled)
    assert (first != other).any()


def test_drawing_needs_no_jax(fitted):
    script = (
        "import pickle, sys; sampler, *arguments = pickle.load(sys.stdin.buffer);"
        "sampler.draw(*arguments); assert 'jax' not in sys.modules"
    )
    uniforms = np.full((1, 2, fitted.conditionals.n_uniforms), 0.5)
    parcel = pickle.dumps((fitted.given(["a"]), fitted.encode(ROWS), uniforms))
    subprocess.run([sys.executable, "-c", script], input=parcel, check=True)

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import flowshap as fs
from tests.approaches.fitting import Fitted


def numbers(seed, n_rows=150):
    random = np.random.default_rng(seed)
    a, b, c = random.normal(size=n_rows) + random.normal(size=(3, n_rows))
    return pd.DataFrame({"a": a, "b": (2 * b).round(), "c": 1e6 * c, "id": np.arange(n_rows) * 1.0})


def squared_distances(frame, row, known):
    total, columns = 0, [n for n in known if frame[n].dtype == float and not np.isnan(row[n])]
    if columns:
        filled = frame[columns].fillna(frame[columns].mean())
        gaps = (filled - row[columns].astype(float)).to_numpy()
        total = (gaps @ np.linalg.inv(filled.cov()) * gaps).sum(axis=1)
    for name in known:
        numeric = frame[name].dtype == float
        classes, own = (
            (frame[name].isna(), np.isnan(row[name])) if numeric else (frame[name], row[name])
        )
        if classes.nunique() > 1:
            total += 2 * (classes != own) / (1 - (classes.value_counts(normalize=True) ** 2).sum())
    return np.asarray(total) / len(known) ** 2


def naive_shares(frame, row, known, settings):
    """shapr's cut of the sorted weights, averaged over the ways to break its ties."""
    distances = squared_distances(frame, row, known)
    weights = np.exp(-(distances - distances.min()) / (2 * settings.sigma**2))
    order = np.argsort(weights)
    kept = order[weights[order].cumsum() / weights.sum() > 1 - settings.eta]
    kept = kept[-(settings.max_neighbours or len(frame)) :]
    tied = np.isclose(weights, weights[kept[0]], rtol=1e-8, atol=0)
    chance = np.isin(np.arange(len(frame)), kept) * 1.0
    chance[tied] = chance[tied].mean()
    return pd.Series(weights * chance / (weights @ chance)).groupby(frame.id.to_numpy()).sum()


@given(
    seed=st.integers(0, 1000),
    known=st.lists(st.sampled_from(["a", "b", "c", "label", "gappy"]), min_size=1, unique=True),
    sigma=st.sampled_from([0.02, 0.1, 1.0]),
    eta=st.sampled_from([0.51, 0.951, 0.9999]),
    most=st.sampled_from([1, 12, None]),
)
def test_weights_equal_those_from_the_definition(seed, known, sigma, eta, most):
    frame, settings = numbers(seed), fs.Empirical(sigma, eta, most)
    frame["label"] = np.array(list("xyz"))[np.digitize(frame.a, [-1, 0.5])]
    frame["gappy"] = (frame.a**2).where(frame.id % 4 > 0)
    rows, frame = frame[:5], pd.concat([frame[5:], frame[5:40]], ignore_index=True)
    fitted = Fitted(settings, frame)
    for found, (_, row) in zip(fitted.shares(known, rows), rows.iterrows(), strict=True):
        expected = naive_shares(frame, row, known, settings)[fitted.column("id")]
        np.testing.assert_allclose(found[:-1], expected, atol=1e-8)


def test_rows_equally_far_on_both_sides_share_the_cut():
    frame = pd.DataFrame({"a": np.arange(9) * 0.1, "b": np.arange(9.0)})
    shares = Fitted(fs.Empirical(1, max_neighbours=2), frame).shares(["a"], frame[4:5])[0]
    assert np.count_nonzero(shares) == 3
    assert shares[3] == pytest.approx(shares[5])


def test_a_far_row_still_has_neighbours():
    frame = numbers(0)
    fitted = Fitted(fs.Empirical(), frame)
    shares = fitted.shares(["a"], frame[:1].assign(a=1e9))[0]
    assert shares[fitted.column("a").argmax()] == 1


def test_the_chosen_bandwidth_follows_the_scale_of_the_dependence():
    a, b, c = np.random.default_rng(0).normal(size=(3, 1500))

    def chosen(data):
        result = fs.explain(lambda x: x.sum(axis=1), data[:1], data, approach=fs.Empirical("auto"))
        return result.info["sigmas"]

    assert chosen(np.c_[a, np.sin(20 * a)])[0] < 0.1
    assert chosen(np.c_[a, b, c][:100])[1] > 0.1

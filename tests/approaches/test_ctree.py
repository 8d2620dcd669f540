import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import chi2

import flowshap as fs
from flowshap.approaches.ctree.kernels import log_chi2_tail
from tests.approaches.fitting import Fitted


def encoded(column):
    if column.dtype == float:
        gaps = column.isna()
        cells = np.c_[column.fillna(column.mean()).fillna(0), gaps]
    else:
        cells = pd.get_dummies(column, dummy_na=True).to_numpy(float)
    return cells - cells.mean(axis=0)


def log_p_value(g, h):
    """Strasser and Weber's quadratic statistic, with its whole covariance written out."""
    m = len(h)
    statistic = (h[:, :, None] * g[:, None]).sum(axis=0).ravel()
    covariance = m / (m - 1) * np.kron(h.T @ h / m, g.T @ g)
    rank = np.linalg.matrix_rank(covariance, tol=1e-8)
    squared = statistic @ np.linalg.pinv(covariance, rcond=1e-11, hermitian=True) @ statistic
    return chi2.logsf(squared, rank) if rank else 0


def candidate_cuts(column, h):
    if column.dtype == float:
        cuts = [column <= value for value in np.r_[-np.inf, np.unique(column.dropna())]]
        return [cut | column.isna() for cut in cuts] + cuts
    g = pd.get_dummies(column).astype(float)
    scores = (g.T @ h).div(np.sqrt(g.var()), axis=0).fillna(0)
    orders = [scores[k].sort_values(kind="stable").index for k in scores if h[:, k].var() > 1e-10]
    return [column.isin(order[:n]) for order in orders for n in range(1, len(order))]


def best_cut(column, h, settings):
    m, varying = len(h), h[:, h.var(axis=0) > 1e-10]
    fewest, best, found = max(settings.min_bucket, 0.01 * m + 1), 0, None
    for left in candidate_cuts(column, h):
        n = left.sum()
        if fewest <= n <= m - fewest:
            spread = np.sqrt(varying.var(axis=0) * n * (m - n) / (m - 1))
            score = np.abs(varying[left].sum(axis=0) / spread).max()
            if score > best * (1 + 1e-9):
                best, found = score, left
    return found


def naive_leaves(frame, known, settings):
    h = np.hstack([encoded(frame[name]) for name in frame if name not in known])
    if len(frame) >= settings.min_split:
        log_p = {name: log_p_value(encoded(frame[name]), h) for name in known}
        for name in sorted(known, key=log_p.get)[:2]:
            if (1 - np.exp(log_p[name])) ** len(known) > settings.min_criterion:
                left = best_cut(frame[name], h, settings)
                if left is not None:
                    sides = frame[left], frame[~left]
                    return [leaf for s in sides for leaf in naive_leaves(s, known, settings)]
    return [frame.index]


def mixed(seed, n_rows=120):
    random = np.random.default_rng(seed)
    a, b, c, d = random.normal(size=n_rows) + random.normal(size=(4, n_rows))
    labels = np.array(list("wxyz"))[np.digitize(c, [-1, 0, 1])]
    d[random.random(n_rows) < 0.1 + 0.3 * (a > 0)] = np.nan
    return pd.DataFrame({"a": a, "b": b.round(), "c": labels, "d": d})


@given(
    seed=st.integers(0, 1000),
    known=st.lists(st.sampled_from("abcd"), min_size=1, max_size=3, unique=True),
    settings=st.builds(
        fs.CTree, st.sampled_from([0.5, 0.95]), st.integers(10, 50), st.integers(4, 15)
    ),
)
def test_leaves_equal_those_of_a_tree_grown_from_the_definition(seed, known, settings):
    distinct = mixed(seed)
    frame = pd.concat([distinct, distinct[:30]], ignore_index=True)
    fitted = Fitted(settings, frame)
    shares = fitted.shares(known, frame)[:, :-1]
    for leaf in naive_leaves(frame, known, settings):
        counts = frame.a[leaf].value_counts().reindex(fitted.column("a"), fill_value=0)
        np.testing.assert_allclose(shares[leaf], np.tile(counts / len(leaf), (len(leaf), 1)))


@pytest.mark.parametrize("freedom", [1, 2, 3, 8, 51, 900])
def test_the_chi_squared_tail(freedom):
    for statistic in (0.01, 1.0, float(freedom), 300.0, 1300.0):
        expected = chi2.logsf(statistic, freedom)
        assert log_chi2_tail(statistic, freedom) == pytest.approx(expected, rel=1e-5, abs=1e-11)
    assert -np.inf < log_chi2_tail(2e5, freedom) < log_chi2_tail(1e5, freedom)


def test_independent_columns_split_at_the_tests_level_however_many_levels_they_have():
    splits = 0
    for seed in range(200):
        random = np.random.default_rng(seed)
        frame = pd.DataFrame(random.normal(size=(200, 2)), columns=["a", "b"])
        frame["c"] = random.integers(20, size=200).astype(str)
        splits += not Fitted(fs.CTree(), frame).shares(["a", "c"], frame[:1])[0, :-1].all()
    assert 3 <= splits <= 18


def test_a_tree_is_the_same_whichever_rows_grew_it():
    frame = mixed(0, 3000)
    at_once = Fitted(fs.CTree(), frame).shares(["a", "c"], frame[:40])
    fitted = Fitted(fs.CTree(), frame)
    for row in reversed(range(40)):
        np.testing.assert_array_equal(fitted.shares(["a", "c"], frame[row:][:1])[0], at_once[row])
    assert len(np.unique(at_once, axis=0)) > 10


def test_what_the_background_never_shows_is_not_conditioned_on():
    frame = mixed(1, 400)
    fitted, strange = Fitted(fs.CTree(), frame), frame[:3].assign(a=np.nan, c="new")
    np.testing.assert_array_equal(
        fitted.shares(["a", "b", "c"], strange), fitted.shares(["b"], frame[:3])
    )


def test_too_many_levels_are_refused():
    frame = mixed(0, 1200).assign(code=np.arange(1200).astype(str).astype("U3"))
    with pytest.raises(fs.FlowshapError, match=r"'code'.*limit is 500.*'empirical'"):
        Fitted(fs.CTree(), frame)

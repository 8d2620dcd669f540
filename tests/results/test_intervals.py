"""The errors from sampling and from the fit, and their one interval, through every view."""

import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import norm

import flowshap as fs
from flowshap.results.intervals import half_width_of_sum
from tests.files.results import features, flow, refitted
from tests.plots import results as drawn

LEARNT = {"mechanisms": [{"node": "g", "kind": "linear", "metric": "held-out R²"}]}
GIVEN = {"mechanisms": [{"node": "g", "kind": "function", "metric": None}]}


def assert_interval(ends, values, error, fit_error):
    expected = norm.interval(0.95, values, np.sqrt(error**2 + fit_error**2))
    np.testing.assert_allclose(ends, expected, strict=True)


@pytest.mark.parametrize(
    "key", [np.s_[:], 1, np.s_[:, 2], np.s_[..., 0], np.s_[1, 1:], np.s_[0, 1, 2], np.s_[:0]]
)
def test_an_index_picks_the_same_from_the_fit_error_and_the_interval(key):
    whole = refitted(features())
    part = whole[key]
    np.testing.assert_array_equal(part.fit_std, whole.fit_error[key], strict=True)
    assert_interval(part.interval(), whole.credit[key], whole.error[key], whole.fit_error[key])
    np.testing.assert_array_equal(features()[key].fit_std, 0 * part.values, strict=True)


@pytest.mark.parametrize(
    ("view", "source", "places"),
    [
        (lambda f: f.direct(), "fit_error", [3, 4]),
        (lambda f: f.cut(["g"]), "fit_error", [2, 3]),
        (lambda f: f.total(), "node_fit_error", [0, 2, 3]),
        (lambda f: f.sources(), "node_fit_error", [0, 1]),
    ],
)
def test_a_view_has_the_fit_error_of_its_own_edges_or_nodes(view, source, places):
    whole = refitted(flow())
    expected, shown = getattr(whole, source)[:, places, 0], view(whole)
    np.testing.assert_array_equal(shown.fit_std, expected)
    np.testing.assert_array_equal(view(whole[1]).fit_std, expected[1])
    assert_interval(shown.interval(), shown.values, shown.error_std, expected)
    np.testing.assert_array_equal(view(flow()).fit_std, 0 * expected, strict=True)


def test_a_node_with_no_fit_error_does_not_borrow_its_edges():
    whole = replace(flow(), fit_error=refitted(flow()).fit_error)
    np.testing.assert_array_equal(whole.total().fit_std, np.zeros((2, 3)), strict=True)


def test_tables_end_in_both_errors_and_the_interval():
    whole, classes = refitted(flow()), refitted(features())
    for table, fit_error in [
        (whole.to_frame(), whole.fit_error),
        (whole.paths(3), whole.path_fit_error),
        (classes.to_frame(), classes.fit_error),
        (features()[1:].to_frame(), np.zeros(9)),
    ]:
        assert list(table)[-5:] == ["credit", "error_std", "fit_std", "low", "high"]
        assert table["fit_std"].tolist() == fit_error.ravel().tolist()
        assert_interval([table.low, table.high], table.credit, table.error_std, table.fit_std)
        table.loc[0, "fit_std"] = 1.0  # the table is the caller's own


def test_rows_with_and_without_a_fit_error_join():
    whole = refitted(flow())
    joined = fs.concat([flow()[0], whole[1]])
    for name in ("fit_error", "node_fit_error", "path_fit_error"):
        assert not getattr(joined, name)[0].any()
        np.testing.assert_array_equal(getattr(joined, name)[1], getattr(whole, name)[1])


@pytest.mark.parametrize(
    "use", [lambda r: r[1:], lambda r: fs.concat([r[:10], r]), lambda r: r.for_class(0)]
)
def test_a_fit_error_of_zero_takes_no_memory_even_in_passing(use):
    def peak(result):
        tracemalloc.start()
        try:
            use(result)
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    plain = drawn.features(5000, range(20))
    assert peak(plain) < peak(refitted(plain)) - 0.9 * plain.credit.nbytes
    assert not any(use(replace(plain, fit_error=0 * plain.credit)).fit_error.strides)


def test_the_half_width_of_a_sum_holds_for_any_correlation_and_can_be_reached():
    rng = np.random.default_rng(0)
    for n_causes in (1, 2, 6):
        for _ in range(50):
            loadings = rng.normal(size=(6, n_causes))  # each error mixes independent causes
            own, whole = np.linalg.norm(loadings, axis=1), np.linalg.norm(loadings.sum(axis=0))
            true = np.linalg.norm(loadings[:4].sum(axis=0))
            assert half_width_of_sum(own[:4], own[4:], whole) >= true - 1e-12
    assert half_width_of_sum([1, 2]) == 3
    assert half_width_of_sum([1, 2], [0.5], whole=0.25) == 0.75


def test_a_printed_plus_or_minus_is_half_the_interval():
    whole = refitted(flow())
    for result in (whole[1], whole, whole[1].total()):
        low, high = np.atleast_2d(*result.interval())
        lines = [line.strip() for line in repr(result).splitlines()]
        for label, half in zip(result.term_labels, (high - low).mean(axis=0) / 2, strict=True):
            assert any(s.startswith(f"{label} ") and s.endswith(f"± {half:.2g}") for s in lines)
        assert repr(result).count("95%") == 1


EXACT = replace(flow(), method="exact (linear)", error=np.zeros((2, 5, 1)))


@pytest.mark.parametrize(
    ("result", "info", "said", "unsaid"),
    [
        (refitted(flow()), LEARNT | {"refits": 8}, ["sampling and from fitting"], ["not measured"]),
        (refitted(EXACT), LEARNT | {"refits": 8}, ["±", "given the fitted"], ["sampling"]),
        (flow(), LEARNT, ["sampling alone", "not measured"], []),
        (flow(), LEARNT | {"refits": 0}, ["sampling alone", "not measured"], []),
        (flow(), GIVEN | {"refits": 0}, ["sampling alone"], ["fit"]),
        (EXACT, LEARNT, ["given the fitted", "not measured"], ["±"]),
        (EXACT, GIVEN | {"refits": 0}, ["exact (linear)\n"], ["±", "fit"]),
    ],
)
def test_a_printed_result_says_what_its_interval_covers(result, info, said, unsaid):
    result = replace(result, info=info)
    for text in (repr(result), repr(result[1].direct())):
        assert [words for words in said + unsaid if words in text] == said

"""A gap as users call it, and as a result like any other."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import softmax

import flowshap as fs
from flowshap.gaps.pairing import PeoplePairs
from flowshap.gaps.populations import Populations
from tests.files.results import assert_same
from tests.flow.worlds import assert_conserved
from tests.gaps.test_truths import CURVED, groups, line

GRAPH = fs.CausalGraph(CURVED.parents, mechanisms="linear")
FIRST, SECOND = groups(sizes=(40, 70))


def gap_of(first=FIRST, second=SECOND, model=CURVED.model, graph=GRAPH, **options):
    return fs.explain_gap(model, first, second, graph, **{"refits": 4} | options)


@settings(max_examples=25)
@given(*[st.lists(st.sampled_from([1, 1, 0.3, 1e-4, 50]), min_size=1, max_size=9)] * 2)
def test_each_round_gives_everyone_exactly_their_weight(first, second):
    weights = np.concatenate([np.divide(own, sum(own)) for own in (first, second)])
    side = np.arange(len(weights)) < len(first)
    people = Populations(weights[:, None], weights[:, None], side, weights, side * 1, side, side)
    pairs = PeoplePairs.in_rounds(people, 1, np.random.default_rng(0))
    totals = np.bincount(pairs.people.ravel(), pairs.weights.repeat(2), len(weights))
    np.testing.assert_allclose(totals, weights, atol=1e-12)


def test_the_form_and_order_of_the_rows_and_the_weights_unit_change_nothing():
    weights = FIRST.a.abs(), None
    gap = gap_of(weights=weights)
    shuffled = FIRST[::-1], SECOND.sample(frac=1, random_state=0)[["c", "a", "b"]]
    for other in (
        gap_of(*shuffled, weights=(4 * weights[0], np.full(70, 2))),
        gap_of(*map(pl.from_pandas, (FIRST, SECOND)), weights=weights),
    ):
        for name in ("values", "error_std", "fit_std"):
            np.testing.assert_allclose(getattr(other.sources(), name), getattr(gap.sources(), name))


def untidy(rng, n, g):
    age = rng.uniform(20, 70, n)
    job = np.where(rng.random(n) < 0.3 + 0.3 * g, "clerk", rng.choice(["nurse", "secret"], n))
    job[:3] = "pilot" if g else "clerk"
    rows = pd.DataFrame({"age": age, "job": pd.Categorical(job), "years": rng.uniform(0.5, 1, n)})
    rows["pay"] = np.where(rng.random(n) < 0.1, np.nan, age + 9 * g + rng.normal(0, 5, n))
    kind = rng.integers(3, size=n)
    return rows.assign(**{f"is{k}": kind == k for k in range(3)})


def three_classes(x):
    assert isinstance(x.job.dtype, pd.CategoricalDtype) and (x.is0 * 1 + x.is1 + x.is2 == 1).all()
    margins = np.c_[x.age / 30, x.pay.fillna(0) / 40 + x.is1, 2 * (x.job == "clerk")]
    return softmax(margins, axis=1)


@pytest.mark.parametrize("loss", [None, "log"])
def test_untidy_groups_add_up_and_leave_nothing_of_their_people(loss, tmp_path):
    rng = np.random.default_rng(0)
    people = [untidy(rng, 60, 1), untidy(rng, 90, 0)]
    edges = {"job": ["age"], "pay": ["age", "job"], "kind": ["age"]}
    graph = fs.CausalGraph(edges, {"kind": ["is0", "is1", "is2"]})
    y = loss and [rng.integers(3, size=len(rows)) for rows in people]
    gap = gap_of(*people, three_classes, graph, y=y, loss=loss, tol=1)
    chances = [three_classes(rows) for rows in people]
    if loss:
        chances = [-np.log(p[range(len(p)), own]) for p, own in zip(chances, y, strict=True)]
    np.testing.assert_allclose(gap.predictions, chances[0].mean(axis=0))
    np.testing.assert_allclose(gap.base_values, chances[1].mean(axis=0))
    one = gap if loss else gap.for_class(2)
    assert_conserved(one)
    assert loss or one.gap_interval()[0] == gap.gap_interval()[0][2]
    assert b"secret" not in pickle.dumps(gap) and np.isnan(gap.cells.codes).all()
    gap.save(tmp_path / "gap")
    assert_same(fs.load(tmp_path / "gap"), gap)


def test_an_exposure_is_credited_and_arrays_are_taken():
    from sklearn.linear_model import PoissonRegressor

    first, second = (
        rows.assign(years=np.exp(rows.c)).drop(columns="c") for rows in (FIRST, SECOND)
    )
    model = PoissonRegressor().fit(second[["a", "b"]], np.exp(second.a))
    gap = fs.explain_gap(model, first, second, exposure="years", output="raw")
    np.testing.assert_allclose(gap.values, (FIRST.mean() - SECOND.mean()) * [*model.coef_, 1])
    arrays = fs.explain_gap(lambda x: x[:, 1], FIRST.to_numpy(), SECOND.to_numpy())
    np.testing.assert_allclose(arrays.values, [0, FIRST.b.mean() - SECOND.b.mean(), 0], atol=1e-12)


def test_the_groups_are_named_wherever_a_gap_is_shown(tmp_path):
    gap = gap_of(names=("<b>new", "$old$"))
    assert f"<b>new: {gap.predictions:.6g}, a gap of" in repr(gap)
    assert gap.to_frame().row[0] == "<b>new - $old$"
    for number, view in enumerate((gap, gap.sources(), gap.rename({"a": "A"}).through("A"))):
        fs.plots.save_picture(view, path := tmp_path / f"{number}.svg")
        assert "&lt;b&gt;new" in path.read_text("utf-8") and "$old$" in path.read_text("utf-8")
    page = fs.report(gap, tmp_path / "gap.html").read_text("utf-8")
    assert (
        "mean prediction of $old$" in page
        and "&lt;b&gt;new" in page
        and "<b>new" not in page
        and "holds the data" not in page
    )
    joined = fs.concat([gap, gap_of(FIRST[:20])])
    assert "2 gaps" in repr(joined) and joined.index[1] == "first group - second group"


def test_a_sum_of_others_keeps_the_gaps_own_error():
    gap = fs.explain_gap(lambda x: x.a + x.b + x.c, FIRST, SECOND)
    _, half = fs.plots.amounts.sum_of(gap, np.arange(3))
    assert half == pytest.approx(np.ptp(gap.gap_interval()) / 2) and half > 0


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"weights": np.ones(40)}, r"weights=\(of_first, of_second\)"),
        ({"first": FIRST[:4]}, "the first group has 4"),
        ({"ids": (np.zeros(40), np.arange(70))}, "the first group has 1"),
        ({"ids": (np.arange(40), None)}, "each of the 70 rows of the second group"),
        ({"first": FIRST[["a", "b"]]}, "'c' is not a column of the first group"),
        ({"second": SECOND[:0]}, "no rows in the second group"),
        ({"names": ("a", "a")}, "tell the groups apart"),
        ({"loss": "squared"}, "Pass them as `y`"),
        ({"loss": "squared", "y": (FIRST.a, FIRST.a.to_numpy())}, "In the second group: `y` needs"),
        ({"method": "exact"}, "always sampled"),
        ({"budget": 10}, "`budget` leaves 10"),
        ({"graph": None}, "none here"),
        ({"weigths": None}, "not an option"),
    ],
)
def test_bad_calls_name_the_cause(options, message):
    with pytest.raises(fs.FlowshapError, match=message):
        gap_of(**options)


def test_the_budget_holds_and_says_so():
    with pytest.warns(fs.FlowshapWarning, match="Raise `budget`"):
        gap = gap_of(tol=1e-6, budget=1500)
    assert not gap.converged and 750 * 110 < gap.model_rows <= 1500 * 110


def test_threads_give_the_same_gap():
    model = line(FIRST, [1, 2, 3])
    assert_same(*(gap_of(*groups(), model, n_jobs=n) for n in (1, 2)))

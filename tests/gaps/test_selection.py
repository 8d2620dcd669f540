"""Chosen groups against one fit on everyone, and two populations against their true shifts."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import flowshap as fs

CAUSES = {"income": ["age"], "debt": ["income"], "savings": ["income", "debt"]}
GRAPH = fs.CausalGraph(CAUSES, mechanisms="linear")


def applicants(n=3000, seed=0, older=0, richer=0, owing=0):
    rng = np.random.default_rng(seed)
    age = rng.normal(40 + older, 10, n)
    income = 0.6 * age + rng.normal(richer, 8, n)
    debt = 0.5 * income + rng.normal(owing, 5, n)
    savings = 0.4 * income - 0.5 * debt + rng.normal(0, 4, n)
    return pd.DataFrame({"age": age, "income": income, "debt": debt, "savings": savings})


def score(x):
    return 0.1 * x.income - 0.2 * x.debt + 0.15 * x.savings


def chance(x):
    return expit(score(x))


def assert_shared(model, first, second, everyone):
    """The credits of edges between nodes follow from least squares on everyone."""
    gap = fs.explain_gap(model, first, second, GRAPH, refits=0, tol=1)
    truth = fs.explain_gap(
        model, first, second, GRAPH.fit(everyone, refits=0), keep_fit=True, tol=1
    )
    np.testing.assert_allclose(gap.values, truth.values, atol=1e-8)


def overridden(values, share, n_overrides, reach=np.inf):
    """Overrides fall on the rows whose rank is within `reach` of the limit's."""
    ranks = values.rank(pct=True).to_numpy()
    approved, near = ranks > share, np.flatnonzero(abs(ranks - share) < reach)
    approved[np.random.default_rng(1).choice(near, n_overrides, replace=False)] ^= True
    return approved


@pytest.mark.parametrize("by", [chance, lambda x: x.savings])
@pytest.mark.parametrize(
    "overrides", [(0.35, 1), (0.35, 150), (0.5, 90, 0.06), (0.15, 60, 0.05), (0.97, 3)]
)
def test_overrides_leave_chosen_groups_their_shared_mechanisms(by, overrides):
    everyone = applicants()
    approved = overridden(by(everyone), *overrides)
    assert_shared(chance, everyone[approved], everyone[~approved], everyone)


def test_the_decision_and_the_score_may_stay_in_the_frames():
    everyone = applicants().assign(score=score, decision=lambda x: x.score > 0)
    assert_shared(chance, everyone[everyone.decision], everyone[~everyone.decision], everyone)


def test_a_model_with_steps_chooses_groups_too():
    def stepped(x):
        return 10 * (score(x) > 0) + x.age / 100

    everyone = applicants()
    approved = overridden(stepped(everyone), np.mean(score(everyone) <= 0), 3)
    assert_shared(stepped, everyone[approved], everyone[~approved], everyone)


def test_a_chosen_subgroup_against_everyone_and_the_two_extremes():
    everyone = applicants()
    high, low = everyone[score(everyone) > 1], everyone[score(everyone) < -1]
    assert_shared(score, high, everyone, everyone)
    assert_shared(score, high.reset_index(drop=True), everyone, everyone)
    assert_shared(score, everyone, high.reset_index(drop=True), everyone)
    with pytest.warns(fs.FlowshapWarning, match="rows between them are left out"):
        assert_shared(score, high, low, pd.concat([high, low]))


def test_a_recoded_effect_is_not_taken_for_the_choice_in_silence():
    years = [
        rows.assign(band=np.where(rows.debt > 12, *labels))
        for rows, labels in ((applicants(300), "HL"), (applicants(300, 1), ["High", "Low"]))
    ]
    with pytest.warns(fs.FlowshapWarning, match="hardly overlap in 'band'"):
        fs.explain_gap(score, *years, CAUSES | {"band": ["debt"]}, refits=0, tol=1)


def test_a_choice_by_another_score_is_assumed_aloud():
    everyone = applicants()
    approved = everyone.income - 2 * everyone.savings + everyone.debt > 30
    with pytest.warns(fs.FlowshapWarning, match="assume that they were chosen"):
        assert_shared(score, everyone[approved], everyone[~approved], everyone)


@pytest.mark.parametrize("richer", [40, 60, 150])
def test_populations_far_apart_keep_their_shifts(richer):
    later = applicants(1000, 1, older=5, richer=richer, owing=6)
    gap = fs.explain_gap(lambda x: x.income + x.debt, later, applicants(1000), GRAPH)
    sources = gap.sources()[["age", "income", "debt"]]
    errors = abs(sources.values - [1.5 * 0.6 * 5, 1.5 * richer, 6])
    assert (errors < 1.5 * sources.half_width.ravel()).all() and errors[0] < 1


def test_a_model_that_reads_the_year_does_not_choose_it():
    years = applicants(1000, 1, older=10, richer=8).assign(year=1), applicants(1000).assign(year=0)
    gap = fs.explain_gap(lambda x: x.income + 500 * x.year, *years, GRAPH)
    assert gap.sources()["income"].values == pytest.approx(8, abs=1)


def workers(n=1500):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"female": rng.random(n) < 0.5, "race": rng.choice(["a", "b", "w"], n)})
    rows["age"] = rng.uniform(20, 65, n)
    rows["hours"] = 40 - 4 * rows.female - 2 * (rows.race == "b") + rng.normal(0, 5, n)
    return rows


@pytest.mark.parametrize("other", [lambda x: x.race == "b", lambda x: x.age.between(30, 50)])
def test_an_intersection_has_the_intervals_of_a_plain_regression(other):
    rows = workers()
    inside = rows.female & other(rows)
    causes = {"hours": ["female", "race"], "age": []}
    gap = fs.explain_gap(lambda x: x.hours, rows[inside], rows[~inside], causes)
    difference = 1 - rows.female[~inside].mean()
    edge = gap.edges.index(("female", "hours"))
    half = gap.half_width.ravel()[edge]
    assert abs(gap.values[edge] + 4 * difference) < 1.5 * half
    assert half < 2 * 1.96 * difference * 5 * np.sqrt(4 / len(rows))


def test_causes_that_always_go_together_are_named():
    rows, graph = workers(), fs.CausalGraph({"hours": ["female", "race"]})
    groups = rows[rows.female & (rows.race == "b")], rows[~rows.female & (rows.race == "w")]
    with pytest.warns(fs.FlowshapWarning, match="Each of 'female', 'race' tells"):
        fs.explain_gap(lambda x: x.hours, *groups, graph)
    gap = fs.explain_gap(lambda x: x.hours, *groups, graph.fit(rows), keep_fit=True)
    assert gap.edge("female", "hours") == pytest.approx(-4, abs=0.6)

"""Missing values: they have causes, and neither invent an effect nor dilute one."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import flowshap as fs
from tests.flow.worlds import assert_conserved

N = 3_000
CHAIN = {"m": ["a"], "c": ["m"]}


def normals(names, seed=0, n=N):
    return np.random.default_rng(seed).standard_normal((len(names), n))


def with_gaps(column, share, seed=1):
    return np.where(np.random.default_rng(seed).random(len(column)) < share, np.nan, column)


def slope(credit, change):
    return credit @ change / (change @ change)


@pytest.mark.parametrize("mechanisms", ["auto", "linear"])
def test_a_missing_mediator_passes_on_what_its_causes_imply(mechanisms):
    a, m, c = normals("amc")
    m += 2 * a
    data = pd.DataFrame({"a": a, "m": with_gaps(m, 0.5), "c": 3 * m + c})
    rows = data[data.m.isna()][:12]
    graph = fs.CausalGraph(CHAIN, mechanisms=mechanisms).fit(data, refits=0)
    flow = fs.explain_flow(lambda r: r.c, rows, data[:40], graph, tol=0.02)
    assert_conserved(flow)
    assert slope(flow.edge("a", "m"), rows.a - a[:40].mean()) == pytest.approx(6, rel=0.03)
    # The effect tells what the mediator was: c's noise gets only a tenth of what is left over.
    hidden = (m - 2 * a)[rows.index] - (m - 2 * a)[:40].mean()
    assert slope(flow.edge("m noise", "m"), 3 * hidden) == pytest.approx(0.9, abs=0.15)


def test_a_missing_mediator_between_given_functions_is_exact():
    graph = fs.CausalGraph(CHAIN, mechanisms={"m": lambda p: 2 * p["a"], "c": lambda p: 3 * p["m"]})
    row, origin = {"a": 1.0, "m": np.nan, "c": 7.0}, {"a": 0.0, "m": 0.0, "c": 0.0}
    flow = fs.explain_flow(lambda r: r.c, row, origin, graph)
    assert flow.method.startswith("exact")
    assert [*flow.edge("a", "m"), *flow.edge("c noise", "c")] == pytest.approx([6, 1])


def test_a_function_may_give_a_gap_a_meaning_of_its_own():
    tested = {"tested": lambda p: 1.0 * ~np.isnan(p["lab"])}
    data = pd.DataFrame({"lab": with_gaps(normals("l", n=60)[0], 0.5)})
    graph = fs.CausalGraph([("lab", "tested")], mechanisms=tested)
    data["tested"] = 1.0 * data.lab.notna()
    rows, others = data[data.tested == 0][:2], data[data.tested == 1][:3]
    flow = fs.explain_flow(lambda r: r.tested, rows, others, graph.fit(data))
    assert flow.edge("lab", "tested") == pytest.approx([-1, -1])


def test_a_missing_label_passes_on_its_causes_effect():
    a, u, c = normals("auc")
    high = a + u > 0
    whole = pd.DataFrame(
        {"a": 1.0 * (a > 0), "m": np.where(high, "high", "low"), "c": 2 * high + c}
    )
    data = whole.assign(m=whole.m.mask(np.isnan(with_gaps(a, 0.5))))
    gap = data[data.m.isna()]
    flow = fs.explain_flow(
        lambda r: r.c,
        gap[gap.a == 1][:60],
        gap[gap.a == 0][:60],
        fs.CausalGraph(CHAIN).fit(data, refits=0),
        tol=0.05,
    )
    assert flow.edge("a", "m").mean() == pytest.approx(2 * (0.75 - 0.25), abs=0.12)


def test_a_missing_confounder_keeps_its_credit_and_lends_none():
    z, x, c = normals("zxc")
    data = pd.DataFrame({"z": with_gaps(z, 0.4), "x": z + x / 3, "c": 2 * z + c / 3})
    graph = fs.CausalGraph({"x": ["z"], "c": ["z", "x"]}).fit(data, refits=0)
    rows = data[data.z.isna()][:20]
    flow = fs.explain_flow(lambda r: r.c, rows, data[:40], graph, tol=0.02)
    assert np.abs(flow.edge("x", "c")).mean() < 0.06
    assert slope(flow.edge("z", "c"), z[rows.index] - z[:40].mean()) == pytest.approx(2, rel=0.1)


def test_causes_that_are_seldom_present_together_are_imputed():
    *causes, noise = normals(range(7), n=600)
    data = pd.DataFrame({f"x{i}": with_gaps(x, 0.4, seed=i + 1) for i, x in enumerate(causes)})
    assert data.notna().all(axis=1).mean() < 0.08
    data["y"] = 3 * causes[0] + sum(causes[1:]) / 2 + noise
    graph = fs.CausalGraph({"y": list(data)[:-1]}, mechanisms="linear").fit(data, refits=0)
    origin = dict.fromkeys(data, 0.0)
    flow = fs.explain_flow(lambda r: r.y, origin | {"x0": 1.0}, origin, graph)
    assert flow.edge("x0", "y") == pytest.approx(3, rel=0.1)


@pytest.fixture(scope="module")
def labs():
    age, lab, other = normals("alo")
    ordered = np.random.default_rng(1).random(N) < expit(2 * age)
    return pd.DataFrame(
        {"age": age, "lab": np.where(ordered, age + lab, np.nan), "other": with_gaps(other, 0.3, 2)}
    )


@pytest.mark.parametrize("mechanisms", ["auto", "linear"])
def test_being_missing_has_causes(labs, mechanisms):
    graph = fs.CausalGraph({"lab": ["age"], "other": ["age"]}, mechanisms=mechanisms).fit(labs)
    old, young = labs[labs.age > 0][:100], labs[labs.age < 0][:100]

    def model(rows):
        return 1.0 * rows.lab.notna() + rows.other.notna()

    flow = fs.explain_flow(model, old, young, graph, tol=0.1)
    truth = expit(2 * old.age).mean() - expit(2 * young.age).mean()
    assert flow.edge("age", "lab").mean() == pytest.approx(truth, abs=0.06)
    assert not flow.edge("age", "other").any()


def test_a_model_that_met_no_gap_is_given_none(labs):
    graph = fs.CausalGraph([("age", "lab")]).fit(labs)
    whole = labs[["age", "lab"]].dropna()
    flow = fs.explain_flow(lambda r: r.lab, whole[:5], whole[5:25], graph)
    assert flow.method.startswith("exact")
    assert slope(flow.edge("age", "lab"), whole.age[:5] - whole.age[5:25].mean()) == pytest.approx(
        1, rel=0.1
    )


def test_a_row_with_gaps_gets_the_same_credit_in_any_batch(labs):
    graph = fs.CausalGraph({"lab": ["age"], "other": ["lab"]}).fit(labs[:400], refits=4)
    explainer = fs.FlowExplainer(lambda r: r.sum(axis=1), labs.dropna()[:3], graph, tol=0.1)
    together = explainer(labs[:8])
    assert labs[:8].isna().sum(axis=1).nunique() == 3
    for row in range(8):
        alone = explainer(labs[row : row + 1])
        np.testing.assert_allclose(alone.values[0], together.values[row], atol=1e-12)
        np.testing.assert_allclose(alone.fit_std[0], together.fit_std[row], atol=1e-12)


def test_check_names_an_absent_cause_of_being_missing(labs):
    found = fs.CausalGraph(nodes=["age", "lab", "other"]).check(
        labs.assign(lab=labs.lab - labs.age)
    )
    assert found.missing_edges[["cause", "effect", "acts_on"]].values.tolist() == [
        ["age", "lab", "being missing"]
    ]

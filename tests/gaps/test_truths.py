"""A gap against closed forms and the naive walk."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy.special import ndtri
from scipy.stats import ttest_ind
from sklearn.linear_model import LinearRegression

import flowshap as fs
from tests.gaps.worlds import LABEL, GapWorld

CURVED = GapWorld(
    {"b": ["a"], "c": ["a", "b"]},
    {
        "a": lambda x, u, g: ndtri(u) + 0.7 * g,
        "b": lambda x, u, g: 0.8 * x["a"] + ndtri(u) + g,
        "c": lambda x, u, g: 0.5 * x["b"] - 0.6 * x["a"] + ndtri(u),
    },
    lambda x: np.tanh(x["a"] * x["b"] / 2) + np.sin(x["c"]) + x["b"] / 4,
)


def groups(world=CURVED, sizes=(300, 500), seed=0):
    rng = np.random.default_rng(seed)
    return [world.people(rng, n, g) for n, g in zip(sizes, (1, 0), strict=True)]


def line(rows, weights):
    return LinearRegression().fit(rows, rows @ weights)


def test_a_linear_gap_is_the_oaxaca_blinder_decomposition():
    first, second = groups()
    rng = np.random.default_rng(1)
    weights = [rng.uniform(0.5, 2, len(rows)) for rows in (first, second)]
    means = [np.average(r, 0, w) for r, w in zip((first, second), weights, strict=True)]
    shift, model = pd.Series(means[0] - means[1], first.columns), line(first, [1, 2, 3])
    on_features = fs.explain_gap(model, first, second, weights=weights)
    np.testing.assert_allclose(on_features.values, shift * [1, 2, 3])

    # Of c, with the pooled coefficients and an indicator of the group.
    both = pd.concat([first.assign(g=1), second.assign(g=0)])
    fit = smf.wls(
        "c ~ a + b + g", both, weights=np.concatenate([w / w.mean() for w in weights])
    ).fit()
    graph = fs.CausalGraph({"c": ["a", "b"]}, mechanisms="linear")
    gap = fs.explain_gap(model, first, second, graph, weights=weights)
    for cause in "ab":
        assert gap.edge(cause, "c") == pytest.approx(3 * fit.params[cause] * shift[cause])
    assert gap.edge("c noise", "c") == pytest.approx(3 * fit.params.g)

    # With the second group's coefficients, from a graph that was fitted on it.
    own = smf.wls("c ~ a + b", second, weights=weights[1]).fit().params
    fitted = graph.fit(second, weights=weights[1])
    gap = fs.explain_gap(model, first, second, fitted, weights=weights, keep_fit=True)
    assert gap.edge("b", "c") == pytest.approx(3 * own.b * shift.b)


def trial(n=400):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"arm": rng.choice(["drug", "placebo"], n, p=[0.3, 0.7])})
    rows["m"] = 1.5 * (rows.arm == "drug") + rng.normal(size=n)
    rows["k"] = 0.5 * rows.m - (rows.arm == "drug") + rng.normal(size=n)
    return rows, rows[rows.arm == "drug"], rows[rows.arm == "placebo"]


def test_routes_are_products_of_coefficients():
    rows, drug, placebo = trial()
    graph = fs.CausalGraph({"m": ["arm"], "k": ["arm", "m"]}, mechanisms="linear")
    gap = fs.explain_gap(lambda x: 4 * (x.arm == "drug") + 2 * x.m + 3 * x.k, drug, placebo, graph)
    rows["t"] = 1 * (rows.arm == "drug")
    m, k = (smf.ols(formula, rows).fit().params for formula in ("m ~ t", "k ~ t + m"))
    routes = {"direct": 4, "via m": 2 * m.t, "via k": 3 * (k.t + m.t * k.m)}
    found = gap.through("arm")
    assert dict(zip(found.feature_names, found.values, strict=True)) == pytest.approx(
        routes | {"total": sum(routes.values())}
    )
    assert gap.compared == ("drug", "placebo")


def test_a_randomised_only_cause_gets_the_whole_gap_and_the_noise_none():
    rows, drug, placebo = trial()
    graph = fs.CausalGraph([("arm", "m")], mechanisms="linear")
    gap = fs.explain_gap(line(rows[["m"]], [2]), drug, placebo, graph, refits=64)
    whole, test = (
        2 * (drug.m.mean() - placebo.m.mean()),
        ttest_ind(drug.m, placebo.m, equal_var=False),
    )
    sources = gap.sources()
    assert sources.feature_names == ["arm", "m"]
    np.testing.assert_allclose(sources.values, [whole, 0], atol=1e-9)
    welch = 2 * np.array(test.confidence_interval())
    np.testing.assert_allclose(gap.gap_interval(), welch, atol=0.1 * np.ptp(welch) / 2)
    # Resampled people and the refit cancel on the noise, so it does not get the arm's error too.
    arm, noise = sources.half_width.ravel()
    assert arm == pytest.approx(np.ptp(welch) / 2, rel=0.25) and noise < 0.1 * arm


@pytest.mark.parametrize("whole", [True, False])
def test_a_shift_lands_on_its_own_node_though_a_cause_shifts_too(whole, monkeypatch):
    monkeypatch.setattr("flowshap.gaps.pair_flows._WORTH_OF_A_WALK", 4 * whole)
    by_edge, by_path = CURVED.truth(1 << 10)
    gap = fs.explain_gap(CURVED.model, *groups(sizes=(1000, 2000)), CURVED.parents, refits=8)
    assert ("partial" in gap.method) != whole
    half = gap.half_width.ravel()
    assert (np.abs(gap.values - [by_edge[edge] for edge in gap.edges]) < 1.5 * half).all()
    assert half.max() < 0.2 * by_edge["b noise", "b"]
    routed = gap.through("b noise")[["via c"]]
    truth = by_path["b noise", "b", "c", "model"]
    assert abs(routed.values[0] - truth) < 1.5 * routed.half_width.item() < 0.3 * truth
    assert gap.direct().values.sum() == pytest.approx(gap.predictions - gap.base_values)


@pytest.mark.parametrize(("moved", "offset"), [(1, 0), (0, 1)])
def test_a_loss_tells_a_shift_in_the_features_from_one_in_the_labels(moved, offset):
    world = GapWorld(
        {},
        {"a": lambda x, u, g: ndtri(u) + moved * g, "b": lambda x, u, g: ndtri(u) * (1 + g)},
        lambda x: x["a"] + x["b"],
        lambda x, u, g: 2 * x["a"] + x["b"] + ndtri(u) / 2 + offset * g,
        lambda y, prediction: (y - prediction) ** 2,
    )
    rng, people = np.random.default_rng(1), groups(world, (1000, 1000))
    y = [world.labels(rng, rows, g) for rows, g in zip(people, (1, 0), strict=True)]
    gap = fs.explain_gap(world.model, *people, y=y, loss="squared", refits=8)
    assert gap.feature_names == ["a", "b", LABEL]
    assert (np.abs(gap.values - [moved, 0, offset]) < 1.5 * gap.half_width.ravel()).all()
    assert gap.half_width.max() < 0.35
    losses = [
        world.loss(labels, world.model(x)).mean() for labels, x in zip(y, people, strict=True)
    ]
    assert gap.values.sum() == pytest.approx(losses[0] - losses[1])


def test_people_in_both_groups_or_in_several_rows_count_once():
    _, everyone = groups(sizes=(5, 200))
    part, model = everyone[:150], line(everyone, [1, 0, 0])
    variance = everyone.a.var()

    def error(*people, **options):
        return fs.explain_gap(model, *people, **options).error_std[0]

    assert error(part, everyone) == pytest.approx(np.sqrt(variance * (1 / 150 - 1 / 200)), rel=0.1)
    strangers = error(part, everyone, ids=(range(200, 350), range(200)))
    assert strangers == pytest.approx(np.sqrt(variance * (1 / 150 + 1 / 200)), rel=0.1)
    halves = everyone[:100], everyone[100:]
    copies = [rows.loc[rows.index.repeat(9)] for rows in halves]
    assert error(*copies, ids=[rows.index for rows in copies]) == pytest.approx(error(*halves))


def test_groups_chosen_by_a_node_leave_its_causes_their_effect():
    _, everyone = groups(sizes=(5, 2000))
    high = everyone.b > 0
    graph = fs.CausalGraph([("a", "b")], mechanisms="linear")
    gap = fs.explain_gap(
        line(everyone[["b"]], [1]), everyone[high], everyone[~high], graph, refits=0
    )
    shift = everyone.a[high].mean() - everyone.a[~high].mean()
    assert gap.edge("a", "b") == pytest.approx(shift * np.polyfit(everyone.a, everyone.b, 1)[0])


def test_groups_chosen_by_the_model_leave_the_causes_their_effect():
    _, everyone = groups(sizes=(5, 2000))
    model, high = line(everyone[["b", "c"]], [1, 1]), everyone.b + everyone.c > 0
    graph = fs.CausalGraph([("a", "b")], mechanisms="linear")
    gap = fs.explain_gap(model, everyone[high], everyone[~high], graph, refits=0)
    shift = everyone.a[high].mean() - everyone.a[~high].mean()
    assert gap.edge("a", "b") == pytest.approx(shift * np.polyfit(everyone.a, everyone.b, 1)[0])


def test_a_fit_on_the_pooled_rows_does_not_pass_a_shift_off_as_an_effect():
    people = groups()
    model, graph = line(people[0], [0, 1, 0]), fs.CausalGraph([("a", "b")], mechanisms="linear")
    gap = fs.explain_gap(model, *people, graph.fit(pd.concat(people)))
    unfitted = fs.explain_gap(model, *people, graph)
    np.testing.assert_allclose(gap.interval(), unfitted.interval())
    low, high = gap.sources()["b"].interval()
    assert low < 1 < high
    with pytest.raises(fs.FlowshapError, match="`keep_fit` is for"):
        fs.explain_gap(model, *people, graph, keep_fit=True)


def test_an_open_graph_gives_the_mean_and_range_of_its_graphs_gaps():
    people = groups(sizes=(60, 90))
    model = line(people[0], [1, 2, 3])
    graph = fs.CausalGraph([("a", "b"), ("a", "c")], mechanisms="linear", undirected=[("b", "c")])
    gap = fs.explain_gap(model, *people, graph, refits=4)
    each = [fs.explain_gap(model, *people, own, refits=4) for own in graph.graphs]
    for view in (lambda flow: flow.through("a"), lambda flow: flow.sources()[["a", "b", "c"]]):
        values = [view(own).to_frame(wide=True).iloc[0] for own in each]
        values = pd.DataFrame(values)[view(gap).feature_names]
        np.testing.assert_allclose(view(gap).values, values.mean())
        np.testing.assert_allclose(view(gap).graph_range(), [values.min(), values.max()], 1e-6)
    np.testing.assert_allclose(gap.direct().error_std, each[0].direct().error_std, 1e-6)
    assert gap.sources().graph_range()[0][1] < gap.sources().values[1] - 0.1

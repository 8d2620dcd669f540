"""The default mechanism against known counterfactuals, and the intervals of its fit."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit, softmax
from sklearn.linear_model import LinearRegression

import flowshap as fs
from benchmarks.causal_worlds import TUNING
from benchmarks.harness import rmse
from tests.flow.worlds import assert_conserved

WORLDS = {world.kind: world for world in TUNING}


def truth_of(world, n_rows=10):
    rows, background = world.sample(n_rows, 1), world.sample(8, 2)
    return rows, background, world.true_credit(rows, background)


@pytest.mark.parametrize("kind", [kind for kind in WORLDS if kind not in ("many causes", "chain")])
def test_credits_are_near_the_true_ones(kind):
    world = WORLDS[kind]
    rows, background, truth = truth_of(world)
    graph = world.graph(world.sample(5_000, 0), refits=0)
    flow = fs.explain_flow(world.model, rows, background, graph)
    assert rmse(world.credit(flow), truth) < 0.2 * rmse(truth)
    assert graph.scores["calibrated"].all()
    assert flow.method.startswith("exact") != world.discrete


def test_intervals_hold_the_truth_and_are_not_much_wider_than_they_must_be():
    misses = []
    for number, kind in enumerate(["linear, normal", "skewed", "growing spread", "two levels"]):
        world = WORLDS[kind]
        rows, background, truth = truth_of(world)
        for seed in range(10 * number + 10, 10 * number + 20):
            graph = world.graph(world.sample(1_000, seed), seed=seed)
            flow = fs.explain_flow(world.model, rows, background, graph, tol=0.03)
            low, high = (world.credit(flow, end) for end in flow.interval())
            misses.append(np.abs(truth - (low + high) / 2) / ((high - low) / 2))
    assert np.mean(np.less_equal(misses, 1)) >= 0.9
    assert np.quantile(misses, 0.95) > 1 / 1.5


@pytest.mark.parametrize("how", ["closed form", "enumeration", "orderings", "partial orderings"])
def test_a_lines_fit_error_is_that_of_least_squares(how, monkeypatch):
    monkeypatch.setattr("flowshap.flow.choice._can_walk", lambda _: how == "orderings")
    a, noise = np.random.default_rng(0).standard_normal((2, 500))
    data = pd.DataFrame({"a": a, "b": a + 2 * noise})
    graph = fs.CausalGraph([("a", "b")], mechanisms="linear").fit(data, refits=100)
    model = LinearRegression().fit(data, 3 * data.b)
    flow = fs.explain_flow(
        model if how == "closed form" else lambda rows: model.predict(rows),
        data[:4],
        data[4:5],
        graph,
        method="sampled" if "orderings" in how else "exact",
    )
    assert f"({how}" in flow.method and flow.info["refits"] == 100
    expected = 3 * np.abs(a[:4] - a[4]) * 2 / np.sqrt(500)
    for edge in [("a", "b"), ("b noise", "b")]:
        np.testing.assert_allclose(flow.fit_std[:, flow.edges.index(edge)], expected, rtol=0.2)
    # What b passes on is the same whoever gets the credit for it.
    assert not flow.direct().fit_std.any()
    np.testing.assert_allclose(flow.sources().fit_std, np.c_[expected, expected], rtol=0.2)


def test_given_and_exact_mechanisms_have_no_fit_error():
    a = np.random.default_rng(0).integers(0, 50, 200)
    data = pd.DataFrame({"a": a, "b": 2 * a + 1, "c": np.sqrt(a) + a % 3})
    graph = fs.CausalGraph({"b": ["a"], "c": ["a"]}, mechanisms={"c": lambda p: np.sqrt(p["a"])})

    def model(rows):
        assert rows.b.dtype == data.b.dtype
        return rows.b * rows.c

    far = pd.DataFrame({"a": [500], "b": [1_001], "c": [20.0]})
    flow = fs.explain_flow(model, far, data[:3], graph.fit(data))
    assert not flow.fit_std.any() and not flow.edge("b noise", "b").any()
    assert flow.method.startswith("exact")


def test_the_budget_and_the_model_rows_include_the_refits(repeated_rows):
    world, seen = WORLDS["count"], []
    data = world.sample(500, 0)

    def model(rows):
        seen.append(len(rows))
        return np.sqrt(rows.y) * rows.a

    explainer = fs.FlowExplainer(model, data[:20], world.graph(data), tol=0, budget=30_000)
    seen.clear()
    flow = explainer(data[20:21])
    assert flow.fit_std.any() and sum(seen) - 1 == flow.model_rows[0] <= 30_000


def test_what_if_has_the_fits_error():
    a, noise = np.random.default_rng(0).standard_normal((2, 400))
    data = pd.DataFrame({"a": a, "b": a + noise})
    graph = fs.CausalGraph([("a", "b")], mechanisms="linear").fit(data, refits=100)
    table = fs.FlowExplainer(lambda r: r.b, data[:1], graph).what_if(data[1:4], [("a", "b")])
    np.testing.assert_allclose(table["fit_std"], np.abs(a[1:4] - a[0]) / 20, rtol=0.2)
    np.testing.assert_allclose(table["high"] - table["change"], 1.96 * table["fit_std"], rtol=1e-3)


def test_another_seed_moves_no_credit():
    world = WORLDS["skewed"]
    data = world.sample(500, 0)
    one, other = (
        fs.explain_flow(world.model, data[:5], data[5:9], world.graph(data, seed=s)) for s in (0, 1)
    )
    np.testing.assert_array_equal(one.values, other.values)


COLUMNS = {
    "count": lambda z: np.floor(np.exp(z)).astype("int16"),
    "large whole numbers": lambda z: 1_000 * np.rint(np.exp(5 + z)).astype("int64"),
    "share": lambda z: expit(3 * z),
    "single precision": lambda z: np.exp(z).astype("float32"),
    "mostly zero": lambda z: np.maximum(z - 1, 0) ** 2,
    "top-coded": lambda z: np.minimum(np.rint(60 + 20 * z), 70),
    "a mass in the middle": lambda z: np.where(np.abs(z) < 0.7, 40.0, 40 + 5 * z),
    "half stars": lambda z: np.clip(np.rint(6 + 2 * z), 2, 10) / 2,
    "wild": lambda z: np.sinh(3 * z) * 1e12,
    "one odd row": lambda z: np.where(z == z.max(), 5.5, np.where(z == z.min(), -3, 0)),
}


@settings(max_examples=40)
@given(
    cause=st.sampled_from(list(COLUMNS)),
    effect=st.sampled_from(list(COLUMNS)),
    n_rows=st.sampled_from([12, 60, 400]),
    noise=st.sampled_from([0, 0.3, 10]),
    seed=st.integers(0, 1_000),
)
def test_the_model_sees_only_values_that_could_occur(cause, effect, n_rows, noise, seed):
    a, b, own = np.random.default_rng(seed).standard_normal((3, n_rows))
    latent = (a + b / 2 + noise * own) / np.hypot(1.1, noise)
    data = pd.DataFrame({"a": COLUMNS[cause](a), "b": b, "y": COLUMNS[effect](latent)})
    low, high = data.y.min(), data.y.max()

    def model(rows):
        assert rows.y.dtype == data.y.dtype
        assert low < 0 or (rows.y >= 0).all()
        assert effect != "share" or (rows.y <= 1).all()
        assert (
            effect != "top-coded" or ((rows.y % 1 == 0) & (rows.y <= max(70, 2 * high - low))).all()
        )
        return np.arcsinh(rows.y.astype(float))

    graph = fs.CausalGraph({"y": ["a", "b"]}).fit(data, refits=4)
    flow = fs.explain_flow(model, data[:4], data[3:12], graph, tol=0, budget=20_000)
    assert_conserved(flow, atol=1e-7)
    assert np.isfinite(flow.fit_std).all()


@pytest.mark.parametrize("kind", ["skewed", "count", "mostly zero", "bounded"])
def test_a_row_beyond_the_data_is_reproduced_where_its_causes_stay(kind):
    world = WORLDS[kind]
    data = world.sample(500, 0)
    row = data[:1].assign(y=10 * data.y.max())
    flow = fs.explain_flow(lambda r: r.y, row, data[:1], world.graph(data, refits=0))
    assert flow.edge("y noise", "y") == pytest.approx(row.y[0] - data.y[0], rel=1e-12)


def test_causes_beyond_the_data_carry_a_value_beyond_it():
    a, noise = np.random.default_rng(0).standard_normal((2, 500))
    data = pd.DataFrame({"a": a, "b": np.abs(a) + noise / 10})
    flow = fs.explain_flow(
        lambda r: r.b, {"a": 10.0, "b": 10.0}, data[:9], fs.CausalGraph([("a", "b")]).fit(data)
    )
    assert flow.edge("a", "b") == pytest.approx(10 - np.abs(a[:9]).mean(), rel=0.15)


def test_the_chances_of_many_levels_follow_their_causes():
    random = np.random.default_rng(0)
    group, slopes = random.random(8_000) < 0.5, random.normal(size=12)
    level = (np.outer(group, slopes) + random.gumbel(size=(8_000, 12))).argmax(axis=1)
    data = pd.DataFrame({"group": group, "job": [f"j{k}" for k in level]})
    worth = dict(zip((f"j{k}" for k in range(12)), random.normal(size=12) + slopes, strict=True))
    graph = fs.CausalGraph([("group", "job")]).fit(data, refits=0)
    flow = fs.explain_flow(lambda r: r.job.map(worth), data[group], data[~group], graph, tol=0.2)
    truth = (softmax(slopes) - 1 / 12) @ list(worth.values())
    assert flow.edge("group", "job").mean() == pytest.approx(truth, rel=0.1)


@pytest.mark.parametrize(
    "mechanism", ["linear", "trees", lambda p: np.exp(p["a"] / 2 + p["flag"] / 2)]
)
def test_any_mechanism_can_keep_ranks(mechanism):
    world = WORLDS["skewed"]
    rows, background, truth = truth_of(world)

    def error(**settings):
        graph = fs.CausalGraph(world.causes, mechanisms={"y": mechanism}, **settings)
        flow = fs.explain_flow(
            world.model, rows, background, graph.fit(world.sample(3_000, 0), refits=4)
        )
        return rmse(world.credit(flow), truth) / rmse(truth), flow.info["mechanisms"][0]

    (additive, plain), (ranked, with_ranks) = error(), error(ranks=True)
    assert ranked < 0.7 * additive
    assert not plain["calibrated"] and with_ranks["calibrated"]
    assert with_ranks["kind"] == f"{plain['kind']} with ranks"


def test_a_mechanism_that_explains_nothing_may_be_calibrated():
    a, noise = np.random.default_rng(0).standard_normal((2, 2_000))
    scores = fs.CausalGraph([("a", "b")]).fit(pd.DataFrame({"a": a, "b": np.exp(noise)})).scores
    assert abs(scores["score"][0]) < 0.02 and scores["calibrated"][0]


def test_a_cause_with_many_levels_takes_little_memory():
    random = np.random.default_rng(0)
    level, effects = random.integers(0, 600, 20_000), random.normal(size=600)
    data = pd.DataFrame(
        {"zip": level, "y": np.exp(effects[level] + random.normal(size=20_000) / 2)}
    )
    tracemalloc.start()
    graph = fs.CausalGraph([("zip", "y")]).fit(data, categorical=["zip"], refits=0)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * 600 * 20_000
    flow = fs.explain_flow(lambda r: np.log(r.y), data[:50], data[50:51], graph)
    assert rmse(flow.edge("zip", "y"), effects[level[:50]] - effects[level[50]]) < 0.2


def test_a_model_that_takes_logs_of_real_lab_values_can_be_explained(shared):
    from sklearn.impute import SimpleImputer
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import FunctionTransformer, StandardScaler

    from examples import nhanes

    features, survival = (part[:2_000] for part in nhanes.load(shared / "data"))
    features = features[["Age", "Sex", "Sedimentation rate", "Serum Iron", "White blood cells"]]
    log = FunctionTransformer(np.errstate(all="raise")(lambda rows: np.log(rows)))
    steps = log, SimpleImputer(), StandardScaler(), LogisticRegression()
    model = make_pipeline(*steps).fit(features, survival > 0)
    causes = {lab: ["Age", "Sex"] for lab in features.columns[2:]}
    flow = fs.explain_flow(model, features[:10], features, causes)
    assert flow.converged.all() and np.isfinite(flow.interval()).all()
    with pytest.raises(FloatingPointError):
        fs.explain_flow(model, features[:10], features, fs.CausalGraph(causes, None, "linear"))


def test_the_fit_runs_on_one_blas_thread_and_restores_the_limit(monkeypatch):
    """With two pools of threads at once, it took eight times as long."""
    from threadpoolctl import threadpool_info, threadpool_limits

    from flowshap.learn.smooth import penalised

    def threads():
        return {pool["num_threads"] for pool in threadpool_info() if "scipy" in pool["filepath"]}

    seen, fit = [], penalised.fit
    monkeypatch.setattr(penalised, "fit", lambda *given: seen.append(threads()) or fit(*given))
    data = pd.DataFrame(np.random.default_rng(0).normal(size=(60, 2)), columns=["a", "b"])
    fs.CausalGraph([("a", "b")]).fit(data)  # loads the libraries
    with threadpool_limits(2, "blas"):
        fs.CausalGraph([("a", "b")]).fit(data)
        assert seen[-1] == {1} and threads() == {2}


def test_no_refit_of_a_mostly_zero_column_loses_its_zeros(shared):
    """Some refits take the zeros for a cut-off tail, whose likelihood has a long ridge."""
    names = {0: "age", 3: "education", 5: "married", 11: "loss"}
    people = pd.read_csv(shared / "data/adult.data", header=None)[26_000:].rename(columns=names)
    graph = fs.CausalGraph({"loss": ["age", "education", "married"]})
    sides = (people[people[9] == sex][[*names.values()]] for sex in (" Female", " Male"))
    gap = fs.explain_gap(lambda rows: 1.0 * (rows["loss"] > 0), *sides, graph)
    # The gap itself has a standard error of 0.005, and no part of it can be much less sure.
    assert gap.fit_std.max() < 0.01


@pytest.mark.parametrize("seed", [16, 32])
def test_a_logit_that_overshoots_finds_its_way_back(shared, monkeypatch, seed):
    """In these samples, Newton's step is still far too long at a five-hundredth of its length."""
    from flowshap.learn.smooth import penalised

    by_row, fit = [], penalised.fit

    def watched(likelihood, *given):
        posterior = fit(likelihood, *given)
        by_row.append(posterior.evidence / len(likelihood.rows))
        return posterior

    monkeypatch.setattr(penalised, "fit", watched)
    names = {0: "age", 5: "marital", 7: "relationship", 9: "sex"}
    people = pd.read_csv(shared / "data/adult.data", header=None).rename(columns=names)
    people = people.iloc[np.random.default_rng(seed).permutation(len(people))[::4]]
    fs.CausalGraph({"relationship": ["sex", "marital", "age"]}).fit(people, seed=seed, refits=0)
    assert min(by_row) > np.log(0.5)  # no split of the labels does worse than a coin

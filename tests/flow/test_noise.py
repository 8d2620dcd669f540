"""Residuals, missing values, levels and computed nodes."""

import numpy as np
import pandas as pd
import pytest

import flowshap as fs
from flowshap.graph.noise import GumbelMaxNoise, OrdinalNoise
from tests.flow.worlds import assert_conserved, assert_within_error

DOUBLING = fs.CausalGraph([("a", "b")], mechanisms={"b": lambda p: 2 * p["a"]})


def test_what_the_mechanism_leaves_out_goes_to_noise():
    flow = fs.explain_flow(lambda X: X.a + X.b, {"a": 1, "b": 5}, {"a": 0, "b": 0}, DOUBLING)
    credit = dict(zip(flow.edges, flow.values[0], strict=True))
    assert credit == {("a", "b"): 2, ("b noise", "b"): 3, ("a", "model"): 1, ("b", "model"): 5}
    assert flow.sources()[0, "b"].values == 3


def test_rows_with_and_without_noise_can_share_a_batch():
    rows = pd.DataFrame({"a": [1.0, 1.0, 2.0], "b": [2.0, 5.0, 4.0]})
    flow = fs.explain_flow(lambda X: X.a * X.b, rows, {"a": 0.0, "b": 0.0}, DOUBLING)
    assert flow.edge("b noise", "b").tolist() == [0, 1.5, 0]
    assert flow.model_rows[0] < flow.model_rows[1]


def test_a_good_default_mechanism_leaves_noise_little():
    rng = np.random.default_rng(0)
    a = rng.normal(size=500)
    data = pd.DataFrame({"a": a, "b": 2 * a + 0.01 * rng.normal(size=500)})
    flow = fs.explain_flow(lambda X: X.b, data[:100], data, [("a", "b")])
    assert np.abs(flow.edge("b noise", "b")).sum() < 0.02 * np.abs(flow.edge("b")).sum()


def test_missingness_travels_with_the_noise():
    flow = fs.explain_flow(
        lambda X: 10.0 * X.b.isna(), {"a": 1, "b": np.nan}, {"a": 0, "b": 0}, DOUBLING
    )
    assert (flow.edge("b noise", "b"), flow.edge("a", "b")) == (10, 0)


def test_an_unmoved_node_keeps_its_value_to_the_last_bit():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"a": 0.7, "c": rng.normal(size=50), "b": rng.normal(size=50)})
    graph = fs.CausalGraph({"b": ["a"]}, mechanisms={"b": lambda p: 1e3 * p["a"] / 3})
    flow = fs.explain_flow(lambda X: X.c * X.b.isin(data.b), data[1:], data[:1], graph)
    assert not flow.edge("b").any()


def test_computed_nodes_and_nodes_that_the_model_does_not_read():
    graph = fs.CausalGraph(
        {"ratio": ["sex", "size"], "score": ["ratio"], "outcome": ["score"]},
        mechanisms={
            "ratio": lambda p: np.where(p["sex"] == "f", 2, 1) * p["size"],
            "score": lambda p: p["ratio"] + 1,
            "outcome": lambda p: p["score"],
        },
    )
    rows = pd.DataFrame({"sex": ["m", "f"], "size": [1.0, 3.0], "score": [2.0, 7.0]})
    flow = fs.explain_flow(lambda X: X.score, rows[1:], rows[:1], graph, features=["score"])[0]
    assert flow.edge("sex", "ratio") == pytest.approx((1 + 3) / 2)
    assert flow.edge("size", "ratio") == pytest.approx((2 + 4) / 2)
    assert flow.edge("score", "outcome") == 0
    assert flow.total()["ratio"].data == 6
    assert flow.direct().feature_names == ["score"]


def test_a_rule_may_give_labels():
    graph = fs.CausalGraph(
        {"band": ["age"]}, mechanisms={"band": lambda p: np.where(p["age"] > 65, "old", "young")}
    )
    rows = pd.DataFrame({"age": [30, 70, 70, 40], "band": ["young", "old", "young", "old"]})
    graph = graph.fit(rows)
    flow = fs.explain_flow(lambda X: 1.0 * (X.band == "old"), rows[1:], rows[:1], graph)
    assert flow.edge("age", "band").tolist() == [1, 0.5, 0]
    assert flow.edge("band noise", "band").tolist() == [0, -0.5, 1]


def jobs(n=600):
    rng = np.random.default_rng(0)
    age = rng.uniform(20, 70, n)
    score = np.c_[(45 - age) / 10, np.zeros(n), (age - 45) / 10] + rng.gumbel(size=(n, 3))
    data = pd.DataFrame({"age": age, "job": np.array(["intern", "clerk", "boss"])[score.argmax(1)]})
    data.loc[3, "job"], data.loc[4:30:5, "job"] = "pilot", None
    return data


def test_only_real_levels_reach_the_model_and_their_names_do_not_matter():
    pay = {"intern": 1.0, "clerk": 2.0, "boss": 5.0, "pilot": 9.0}

    def explain(names):
        data = jobs().assign(job=lambda frame: frame.job.map(names))
        wage = {names[job]: amount for job, amount in pay.items()}

        def model(X):
            assert set(X.job.dropna()) <= set(wage)
            return X.job.map(wage).fillna(-1) * X.age / 40

        graph = fs.CausalGraph([("age", "job")], mechanisms="linear").fit(data)
        return fs.explain_flow(model, data[:8], data[10:30], graph, tol=0, budget=20_000)

    flow = explain({job: job for job in pay})
    renamed = explain({"intern": "a", "clerk": "z", "boss": "m", "pilot": "b"})
    assert_conserved(flow)
    assert flow.error_std.any() and flow.method.startswith(("mixed", "sampled"))
    assert (
        np.abs(flow.values - renamed.values)
        <= 5 * np.hypot(flow.error_std, renamed.error_std) + 1e-9
    ).all()


@pytest.mark.filterwarnings("ignore:Column .* which the background does not")
def test_a_level_first_met_in_an_explained_row_belongs_to_its_noise():
    graph = fs.CausalGraph([("age", "job")]).fit(jobs())
    explainer = fs.FlowExplainer(lambda X: 1.0 * (X.job == "poet"), jobs()[:3], graph)
    rows = pd.DataFrame({"age": [30.0, 60.0], "job": ["poet", "actor"]})
    assert explainer(rows).edge("job noise", "job") == pytest.approx([1, 0])
    np.testing.assert_array_equal(explainer(rows).values[0], explainer(rows[:1]).values[0])


@pytest.mark.parametrize("method", ["exact", "sampled"])
def test_a_two_level_node_matches_its_closed_form(method):
    class Chance:
        classes_ = np.array([0, 1])

        def predict_proba(self, X):
            return np.c_[1 - X[:, 0], X[:, 0]]

        def predict(self, X):
            raise NotImplementedError

    graph = fs.CausalGraph([("p", "b")], mechanisms={"b": Chance()})
    rows = {"p": [0.2, 0.8], "b": [0, 1]}
    frame = pd.DataFrame(rows)
    flow = fs.explain_flow(lambda X: X.b, frame[1:], frame[:1], graph, method=method, tol=0.002)
    # The background's noise gives 1 under p = 0.8 with chance 0.6 / 0.8; the row's gives 0 under
    # p = 0.2 with the same chance.
    assert abs(flow.edge("p", "b")[0] - 0.75) <= 4 * flow.error_std.max() < 0.01


@pytest.mark.parametrize("law", [OrdinalNoise, GumbelMaxNoise])
def test_inferred_noise_reproduces_its_row_and_has_the_right_distribution(law):
    rng, n = np.random.default_rng(0), 40_000
    law = law(np.arange(3.0))
    before, after = np.tile([0.6, 0.3, 0.1], (n, 1)), np.tile([0.2, 0.3, 0.5], (n, 1))
    observed = rng.choice(3, n, p=before[0]).astype(float)
    noise = law.estimate_noise(observed, before, rng.random((n, law.n_uniforms)))
    np.testing.assert_array_equal(law.apply(before, noise), observed)
    moved = law.apply(after, noise).astype(int)
    np.testing.assert_allclose(np.bincount(moved) / n, after[0], atol=0.01)


def test_sampled_orderings_agree_with_exact_ones_under_drawn_noise():
    data = jobs().assign(
        hours=lambda frame: frame.age / 2 + 9 * (frame.job == "boss") + np.sin(frame.age)
    )
    graph = fs.CausalGraph({"job": ["age"], "hours": ["age", "job"]}).fit(data)

    def explain(**options):
        model = lambda X: np.sqrt(np.abs(X.hours)) * (X.job == "clerk") + X.age / 50  # noqa: E731
        return fs.explain_flow(model, data[:3], data[40:44], graph, tol=0, **options)

    precise = explain(method="exact", budget=1_000_000)
    sampled = explain(method="sampled", budget=8_000)
    assert_within_error(sampled, precise, slack=4 * precise.error_std + 1e-9)

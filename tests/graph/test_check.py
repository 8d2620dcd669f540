import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression

import flowshap as fs

CHAIN = fs.CausalGraph([("a", "b"), ("b", "c"), ("c", "d")], mechanisms="linear")


def chain(kind, seed, n=1000, direct=0.0):
    """Data from a -> b -> c -> d, with an edge a -> d of the given strength."""
    random = np.random.default_rng(seed)
    a, *noise = random.standard_normal((4, n))
    if kind == "curved":
        b = a**2 + 0.3 * noise[0]
        c = np.sin(2 * b) + 0.3 * noise[1] * (1 + b.clip(0, 3))
        d = np.exp(np.abs(c).clip(0, 3) + direct * np.cos(2 * a) + 0.5 * noise[2])
        return pd.DataFrame({"a": a, "b": b, "c": c, "d": d})
    if kind == "labels":
        b = np.digitize(a + 0.5 * noise[0], [-1, 0, 1, 2.8])
        c = (b % 2 + 0.7 * noise[1]) > 0.5
        d = np.digitize(c + direct * a + noise[2], [0, 1])
        return pd.DataFrame(
            {"a": a, "b": np.array([*"vwxyz"])[b], "c": c, "d": np.array([*"pqr"])[d]}
        )
    b = a + noise[0]
    c = b + noise[1]
    frame = pd.DataFrame({"a": a, "b": b, "c": c, "d": c + direct * a + noise[2]})
    if kind == "incomplete":
        frame = frame.mask(random.random(frame.shape) < 0.15)
        frame["d"] = frame["d"].mask(c > 2)  # missing for a reason, which is its own cause
    return frame


def pairs(found):
    return list(zip(found.missing_edges["cause"], found.missing_edges["effect"], strict=True))


KINDS = ["linear", "curved", "labels", "incomplete"]


@pytest.mark.parametrize("kind", KINDS)
def test_a_true_chain_is_rarely_flagged(kind):
    checks = [CHAIN.check(chain(kind, seed)) for seed in range(20)]
    assert {found.n_tested for found in checks} == {3}
    assert sum(bool(pairs(found)) for found in checks) <= 2


@pytest.mark.parametrize("kind", KINDS)
def test_a_dropped_edge_is_named_first(kind):
    for seed in range(3):
        found = CHAIN.check(chain(kind, seed, direct=0.8))
        assert pairs(found)[0] == ("a", "d")
        assert not found.missing_edges["reversible"][0]


def test_strength_is_a_partial_correlation():
    found = CHAIN.check(chain("linear", 0, n=20_000, direct=0.5))
    given_c = 0.5 * np.sqrt(2 / 3)  # the standard deviation of a given c is sqrt(2/3)
    assert found.missing_edges["strength"][0] == pytest.approx(
        given_c / np.hypot(given_c, 1), abs=0.04
    )


def test_interacting_parents_raise_no_alarm_on_many_rows():
    random = np.random.default_rng(0)
    a, b, *noise = random.standard_normal((4, 20_000))
    both = np.tanh(a * b)
    data = pd.DataFrame({"a": a, "b": b, "c": both + 0.3 * noise[0], "d": both + 0.3 * noise[1]})
    graph = fs.CausalGraph({"c": ["a", "b"], "d": ["a", "b"]}, mechanisms="linear")
    assert pairs(graph.check(data)) == []


def test_an_effect_on_the_spread_alone_is_found():
    a, noise = np.random.default_rng(0).standard_normal((2, 1000))
    found = fs.CausalGraph(nodes=["a", "b"]).check(pd.DataFrame({"a": a, "b": a * noise}))
    assert pairs(found) == [("a", "b")]
    assert found.missing_edges["reversible"][0]
    assert "contradict 1 of 1" in repr(found)
    assert "name them as confounded" in repr(found) and "may be chance" in repr(found)


def test_members_of_a_group_may_share_noise():
    a, shared, own = np.random.default_rng(0).standard_normal((3, 500))
    data = pd.DataFrame({"a": a, "b": a + shared, "c": a + shared + own})
    edges = [("a", "b"), ("a", "c")]
    assert pairs(fs.CausalGraph(edges, mechanisms="linear").check(data)) == [("b", "c")]
    assert pairs(fs.CausalGraph(edges, {"g": ["b", "c"]}, "linear").check(data)) == []


def test_learnt_given_and_computed_mechanisms():
    a, b, noise = np.random.default_rng(0).standard_normal((3, 20_000))
    data = pd.DataFrame({"a": a, "b": b, "gap": a - b, "c": a * b + noise, "d": a + noise**2})
    data["sign"] = np.where(a > 0, "plus", "minus")
    mechanisms = {
        "product": lambda p: p["a"] * p["b"],
        "c": lambda p: p["product"],
        "sign": LogisticRegression().fit(data[["a"]], data["sign"]),
    }
    causes = {"gap": ["a", "b"], "product": ["a", "b"], "c": ["product"], "d": ["a"], "sign": ["a"]}
    found = fs.CausalGraph(causes, mechanisms=mechanisms).check(data)
    scores = found.mechanisms.set_index("node")["score"]
    assert scores["c"] == pytest.approx(1 - np.mean(noise**2) / data["c"].var(ddof=0))
    assert scores[["gap", "sign"]].tolist() == pytest.approx([1, 1], abs=0.01)
    assert scores["d"] == pytest.approx(1 / 3, abs=0.1)
    assert np.isnan(scores["product"])
    assert pairs(found) == [("d", "c")]
    assert ("d", "gap") in found.untested


def test_row_order_and_units_do_not_matter():
    data = chain("curved", 0, direct=0.8)
    other = data.sample(frac=1, random_state=0).assign(c=lambda rows: rows["c"] * 1e-9)
    pd.testing.assert_frame_equal(CHAIN.check(data).missing_edges, CHAIN.check(other).missing_edges)


def test_what_cannot_be_tested_is_said():
    found = CHAIN.check(chain("linear", 0, n=20))
    assert (found.n_tested, len(found.untested)) == (0, 3)
    assert "Not tested" in repr(found)
    assert CHAIN.check(chain("linear", 0).assign(a=1.0)).untested == (("a", "c"), ("a", "d"))
    with pytest.raises(fs.FlowshapError, match="alpha"):
        CHAIN.check(chain("linear", 0), alpha=5)
    with pytest.raises(fs.FlowshapError, match="'d' is not a column"):
        CHAIN.check(chain("linear", 0).drop(columns="d"))


def test_an_empty_graph_is_refused():
    with pytest.raises(fs.FlowshapError, match="no nodes to check"):
        fs.CausalGraph().check(pd.DataFrame({"a": [1.0, 2.0]}))

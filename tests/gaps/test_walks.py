"""The walk that follows only changes, against the naive one that follows every path."""

from itertools import permutations, product

import numpy as np
import pandas as pd
import pytest

import flowshap as fs
from flowshap.gaps.pair_flows import PairFlows
from tests import naive
from tests.flow.worlds import curved

PARENTS = {"a": [], "b": ["a"], "c": ["a", "b"]}


class EveryConfiguration:
    """In place of random numbers, each pair gets another order of the nodes' children."""

    def __init__(self, network):
        causes = np.array(network.edges)[:, 0]
        orders = (permutations(range(n)) for n in np.unique(causes, return_counts=True)[1])
        self.keys = np.array([np.concatenate(own) for own in product(*orders)]) / len(causes)

    def random(self, shape):
        numbers = np.full(shape, 0.5)
        if numbers.ndim == 2 and len(numbers) == len(self.keys):
            numbers[:, : self.keys.shape[1]] = self.keys
        return numbers


def pair_flows_of(monkeypatch, *arguments):
    made, make = [], PairFlows.of
    monkeypatch.setattr(PairFlows, "of", lambda *given: made.append(make(*given)) or made[-1])
    fs.explain_gap(*arguments)
    return made[0]


@pytest.mark.parametrize("seed", range(6))
def test_each_path_gets_its_shapley_flow(seed, monkeypatch):
    rng = np.random.default_rng(seed)
    smooth = {node: curved(rng, causes) for node, causes in PARENTS.items() if causes}
    stepped = {node: lambda x, own=own: np.round(own(x)) for node, own in smooth.items()}
    mechanisms, model = (smooth, stepped)[seed > 1], curved(rng, list(PARENTS))
    rows = pd.DataFrame(rng.normal(size=(10, 3)), columns=list(PARENTS))
    graph = fs.CausalGraph(PARENTS, mechanisms=mechanisms)
    flows = pair_flows_of(monkeypatch, model, rows[:5], rows[5:], graph)
    if seed % 2:  # so that the walks are split on their way
        monkeypatch.setattr("flowshap.flow.walks._MOST_CELLS", 100)

    orders = EveryConfiguration(flows.network)
    credit, _ = next(flows.credits(np.tile([0, 5], (len(orders.keys), 1)), orders, [None]))
    people = pd.DataFrame(flows.completions.values[:3].T, columns=list(PARENTS))
    _, truth = naive.flow_with_residuals(
        PARENTS, mechanisms, model, list(PARENTS), people.iloc[0], people.iloc[5]
    )
    names = flows.network.diagram.nodes
    expected = [truth[tuple(names[node] for node in path[1:])] for path in flows.network.paths()]
    np.testing.assert_allclose(credit.mean(axis=0)[:, 0], expected, atol=1e-12)


def test_paths_through_a_node_that_stays_put_cost_nothing():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(rng.integers(2, size=(40, 10)), columns=list("abcdefghij"))
    causes = {node: list(rows)[:place] for place, node in enumerate(rows) if place}
    graph = fs.CausalGraph(causes, mechanisms=dict.fromkeys(causes, lambda x: 0.0 * x["a"]))
    gap = fs.explain_gap(lambda x: x.sum(axis=1), rows[:20], rows[20:], graph)
    assert "partial" not in gap.method
    np.testing.assert_allclose(gap.direct().values, rows[:20].mean() - rows[20:].mean(), atol=1e-12)
    assert gap.model_rows < 20 * 2_048  # each of the pairs has 1,023 paths each way

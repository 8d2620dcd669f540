"""Random graphs, mechanisms and models for the flow tests."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

import flowshap as fs
from tests import naive


def curved(rng, names):
    """A random function of named columns, with interactions of every order."""
    weights = dict(zip(names, rng.normal(size=len(names)), strict=True))

    def function(columns):
        total = sum(weight * columns[name] for name, weight in weights.items())
        return np.sin(total) + 0.4 * total + 0.3 * np.tanh(columns[names[0]] * columns[names[-1]])

    return function


@dataclass
class World:
    parents: dict
    mechanisms: dict
    features: list
    model: object
    data: pd.DataFrame

    def graph(self, groups=None):
        return fs.CausalGraph(self.parents, groups, self.mechanisms)

    def flow(self, rows=slice(1, 3), background=slice(0, 1), model=None, groups=None, **options):
        return fs.explain_flow(
            model or self.model,
            self.data[rows],
            self.data[background],
            self.graph(groups),
            features=self.features,
            **options,
        )

    def naive(self, row=1, background=0):
        rows = (self.data.iloc[row], self.data.iloc[background])
        return naive.flow_with_residuals(
            self.parents, self.mechanisms, self.model, self.features, *rows
        )


def world_on(parents, rng, features=None, n_rows=60):
    mechanisms = {node: curved(rng, causes) for node, causes in parents.items() if causes}
    data = {}
    for node, causes in parents.items():
        data[node] = rng.normal(size=n_rows) + (mechanisms[node](data) if causes else 0)
    features = features or list(parents)
    return World(parents, mechanisms, features, curved(rng, features), pd.DataFrame(data))


def random_world(seed, n_nodes=5, density=0.5, n_rows=60, hidden=0.2):
    """The model does not read a share `hidden` of the nodes."""
    rng = np.random.default_rng(seed)
    names = [f"n{i}" for i in rng.permutation(n_nodes)]
    parents = {n: [c for c in names[:i] if rng.random() < density] for i, n in enumerate(names)}
    features = [name for name in names[:-1] if rng.random() >= hidden] + names[-1:]
    return world_on(parents, rng, features, n_rows)


def outflow(flow, node):
    return flow.values[..., [cause == node for cause, _ in flow.edges]].sum(axis=-1)


def inflow(flow, node):
    return flow.values[..., [effect == node for _, effect in flow.edges]].sum(axis=-1)


def assert_conserved(flow, atol=1e-9):
    for node in set(flow.diagram.nodes[:-1]) - set(flow.diagram.sources):
        np.testing.assert_allclose(inflow(flow, node), outflow(flow, node), atol=atol)
    gain = flow.predictions - flow.base_values
    np.testing.assert_allclose(inflow(flow, flow.diagram.sink), gain, atol=atol)


def assert_within_error(sampled, exact, slack=1e-9):
    assert sampled.edges == exact.edges
    assert (np.abs(sampled.values - exact.values) <= 5 * sampled.error_std + slack).all()


class QuadraticTruth:
    """Flow by hand for linear mechanisms under f = s + s^2 / 2, where s is a weighted sum. An
    ordering and its reverse see s, on average, halfway; so f acts as its slope at the midpoint."""

    def __init__(self, slopes, weights, data):
        self.slopes, self.weights, self.data = slopes, weights, data.to_numpy()
        self.effects = np.linalg.solve(np.eye(len(weights)) - slopes, weights)

    def model(self, X):
        total = X.to_numpy() @ self.weights
        return total + total**2 / 2

    def credit(self, edge, row):
        change = self.data[row] - self.data[0]
        slope = 1 + (self.data[row] + self.data[0]) @ self.weights / 2
        cause = int(edge[0].split()[0][1:])
        if edge[0].endswith("noise"):
            return slope * (change[cause] - change @ self.slopes[:, cause]) * self.effects[cause]
        if edge[1] == "model":
            return slope * change[cause] * self.weights[cause]
        effect = int(edge[1][1:])
        return slope * change[cause] * self.slopes[cause, effect] * self.effects[effect]


def linear_complete_world(n_nodes, seed, scale=0.3):
    """Every earlier node is a parent, with normal weights and unit noise."""
    rng = np.random.default_rng(seed)
    names = [f"x{i}" for i in range(n_nodes)]
    slopes = np.triu(rng.normal(0, scale, (n_nodes, n_nodes)), 1)
    values = rng.normal(size=(200, n_nodes)) @ np.linalg.inv(np.eye(n_nodes) - slopes)
    data = pd.DataFrame(values, columns=names)
    mechanisms = {
        names[j]: lambda p, j=j: sum(slopes[i, j] * p[names[i]] for i in range(j))
        for j in range(1, n_nodes)
    }
    weights = rng.normal(size=n_nodes)
    weights /= (values @ weights).std()

    def model(X):
        return np.tanh(X.to_numpy() @ weights) + 0.3 * np.tanh(
            X["x1"] * X[names[-1]] / values[:, -1].std()
        )

    parents = {name: names[:j] for j, name in enumerate(names)}
    return World(parents, mechanisms, names, model, data), QuadraticTruth(slopes, weights, data)

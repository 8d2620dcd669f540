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

"""Two populations with known equations, and the true gap from the naive walk."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.stats import qmc

from tests import naive

LABEL = "y given features"


@dataclass
class GapWorld:
    """Each equation takes the causes by name, a uniform `u`, and `g`: 1 in the first group and 0 in
    the second. `label` is such an equation for y, and `loss` takes y and the prediction."""

    parents: dict
    equations: dict
    model: Callable
    label: Callable | None = None
    loss: Callable | None = None

    def people(self, rng, n, g):
        rows = {}
        for node, equation in self.equations.items():
            rows[node] = equation(rows, rng.random(n), g)
        return pd.DataFrame(rows)

    def labels(self, rng, rows, g):
        return self.label(rows, rng.random(len(rows)), g)

    def truth(self, n=1 << 14):
        """Each edge's and each path's credit, over `n` pairs of the two populations."""
        points = iter(qmc.Sobol(2 * len(self.equations) + 2, seed=0).random(n).T)
        graph, functions = {naive.SINK: list(self.equations)}, {naive.SINK: self.model}
        ends = {1: {}, 0: {}}
        for node, equation in self.equations.items():
            causes, noise = self.parents.get(node, []), f"{node} noise"
            graph[node] = [*causes, noise] if causes else []
            for g, end in ends.items():
                u = next(points)
                end |= {noise: (u, g)} if causes else {node: equation({}, u, g)}
            if causes:
                graph[noise] = []
                functions[node] = lambda got, f=equation, noise=noise: f(got, *got[noise])
        if self.label:
            graph[LABEL], graph[naive.SINK] = [], [*self.equations, LABEL]
            functions[naive.SINK] = lambda x: self.loss(self.label(x, *x[LABEL]), self.model(x))
            for g, end in ends.items():
                end[LABEL] = next(points), g
        by_edge, by_path = naive.walk_all_configurations(graph, functions, ends[1], ends[0])
        return [{key: np.mean(c) for key, c in credit.items()} for credit in (by_edge, by_path)]

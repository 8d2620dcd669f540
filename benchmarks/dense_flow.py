"""Shapley Flow on graphs with too many paths for one whole ordering."""

import warnings
from pathlib import Path

import numpy as np

import flowshap as fs
from benchmarks.harness import Table, timed
from tests.flow.worlds import linear_complete_world, random_world


def run(data: Path) -> list[Table]:
    table = Table(
        "Flow on dense and large graphs",
        "3 rows against one background row, with default settings and a plain function as the "
        "model. The complete graphs have 26 nodes (67 million paths), linear mechanisms, "
        "unit noise and normal weights of the given spread. Errors are the worst row's, as a share "
        "of its largest credit; the quadratic model's true flow is known in closed form.",
        ["graph", "model", "seconds", "model rows per row", "largest error_std", "largest error"],
    )
    warnings.simplefilter("ignore", fs.FlowshapWarning)

    def add(label, name, model, world, graph, truth=None):
        rows, background = world.data[1:4], world.data[:1]
        seconds, flow = timed(lambda: fs.explain_flow(model, rows, background, graph))
        size, error = np.abs(flow.values).max(axis=1), None
        if truth:
            exact = [[truth.credit(edge, row) for edge in flow.edges] for row in (1, 2, 3)]
            error = f"{(np.abs(flow.values - exact).max(axis=1) / size).max():.1%}"
        claimed = f"{(flow.error_std.max(axis=1) / size).max():.1%}"
        table.add(label, name, seconds, int(flow.model_rows.mean()), claimed, error)

    for spread in (0.1, 0.3, 0.6):
        world, truth = linear_complete_world(26, seed=0, scale=spread)
        graph = world.graph()
        add(f"complete, spread {spread}", "quadratic", truth.model, world, graph, truth)
        add(f"complete, spread {spread}", "tanh", world.model, world, graph)
    world = random_world(0, 200, density=0.015, hidden=0)
    add(f"200 nodes, {len(world.graph().edges)} edges", "sine", world.model, world, world.graph())
    return [table]

"""Results made by hand, so that tests of pictures wait for no solver."""

from dataclasses import replace

import numpy as np
import pandas as pd
from sklearn.linear_model import LinearRegression

from flowshap import CausalGraph, Explanation, FlowExplanation, explain_flow
from flowshap.results.cells import Cells
from flowshap.results.diagram import Diagram

AWKWARD = [
    "a_name_of_sixty_characters_that_has_no_space_in_it_anywhere_",
    "cost in $ and $ again",
    "<5 & >2>",
    "C:\\new\\N \\$",
    "年齢 Возраст",
    "</script><b id=x>",
    "=1+1 &amp; _x",
]
LEARNT = {"mechanisms": [{"node": "x2", "kind": "trees", "score": 0.5, "metric": "held-out R²"}]}
JOBS = ("clerk", "nurse", "welder")


def common(credit, error, base, cells, classes=None):
    n_rows = len(credit)
    return {
        "credit": credit,
        "error": error * np.abs(credit).max() * np.ones_like(credit),
        "base": np.full(credit.shape[2], float(base)),
        "row_converged": np.ones(n_rows, bool),
        "row_cost": np.ones(n_rows, int),
        "index": np.arange(n_rows),
        "cells": cells,
        "method": "by hand",
        "scale": "probability" if classes else "prediction",
        "classes": classes,
        "info": {"seed": 0, "background_rows": 50},
    }


def cells_of(names, n_rows, rng):
    """The second column holds jobs, and the third a missing value in its first row."""
    codes = rng.normal(size=(n_rows, len(names)))
    labels = [None] * len(names)
    if len(names) > 2:
        codes[:, 1], labels[1] = (np.arange(n_rows) + 1) % 3, JOBS
        codes[0, 2] = np.nan
    return Cells(tuple(names), codes, tuple(labels))


def features(
    n_rows=30, names=("age", "job", "pay", "debt"), error=0.0, size=1.0, base=2.0, classes=None
):
    rng = np.random.default_rng(0)
    cells = cells_of(names, n_rows, rng)
    slopes = rng.normal(size=(len(names), len(classes or [0])))
    credit = size * (np.nan_to_num(cells.codes)[..., None] - 0.4) * slopes
    fields = common(credit, error, base, cells, classes)
    return Explanation(**fields, output=base + credit.sum(axis=1))


def flow(names, edges, n_rows=1, error=0.0, classes=None, seed=0):
    """A flow that is conserved: each node shares its inflow out at random, with both signs."""
    rng = np.random.default_rng(seed)
    noise = {f"{effect} noise": effect for _, effect in edges}
    all_edges = (*noise.items(), *edges, *((name, "model") for name in names))
    diagram = Diagram((*noise, *names, "model"), all_edges, noise, {})
    n_outputs = len(classes or [0])
    credit = np.zeros((n_rows, len(all_edges), n_outputs))
    inflow = {node: np.zeros((n_rows, n_outputs)) for node in diagram.nodes}
    for node in diagram.nodes[:-1]:
        if node in diagram.sources:
            inflow[node] += rng.normal(size=(n_rows, n_outputs))
        shares = rng.normal(scale=0.4, size=len(diagram.children[node]))
        for child, share in zip(diagram.children[node], shares - shares.mean(), strict=True):
            passed = inflow[node] * (share + 1 / len(shares))
            credit[:, diagram.edge_positions[node, child]] = passed
            inflow[child] += passed
    no_paths = np.zeros((n_rows, 0, n_outputs))
    fields = common(credit, error, 2.0, cells_of(names, n_rows, rng), classes)
    return FlowExplanation(
        **fields,
        output=2.0 + inflow["model"],
        diagram=diagram,
        baseline=None,
        node_error=np.full((n_rows, len(diagram.nodes) - 1, n_outputs), fields["error"].max()),
        path_numbers=no_paths.astype(int),
        path_credit=no_paths,
        path_error=no_paths,
    )


def linear_flow(n_rows=6, **graph):
    """A real flow, with its nodes' shares: a -> b -> c, a -> c, a -> d, and a lone e."""
    a, e, *noise = np.random.default_rng(0).normal(size=(5, 80))
    b = 2 * a + noise[0]
    data = pd.DataFrame({"a": a, "b": b, "c": b - a + noise[1], "d": a + noise[2], "e": e})
    graph = graph or {"edges": {"b": ["a"], "c": ["a", "b"], "d": ["a"]}}
    fitted = CausalGraph(**graph, mechanisms="linear").fit(data, refits=4)
    model = LinearRegression().fit(data, data @ [0.7, 1.0, -3.0, 0.4, 1.3])
    return explain_flow(model, data[:n_rows], data[20:], fitted)


def random_flow(n_nodes=8, n_parents=2, seed=0, **settings):
    rng = np.random.default_rng(seed)
    names = [f"x{i}" for i in range(n_nodes)]
    edges = [
        (names[parent], names[child])
        for child in range(2, n_nodes)
        for parent in rng.choice(child, min(n_parents, child), replace=False)
    ]
    return flow(names, edges, seed=seed, **settings)


def awkward_flow(**settings):
    result = flow(AWKWARD, [(AWKWARD[0], name) for name in AWKWARD[1:4]], **settings)
    labels = (None, ("$a$", "<i>b</i>", "c\x00"), *result.cells.labels[2:])
    return replace(result, cells=replace(result.cells, labels=labels))

"""Slow, obvious twins, written from the definitions and sharing no code with flowshap."""

from collections import defaultdict
from itertools import permutations, product
from math import factorial, prod

import numpy as np

ROOT, SINK = object(), "model"


def walk_all_configurations(parents, functions, explained, background):
    """Shapley Flow: the mean credit of each edge and path over every choice of an order of
    children at each node. `functions[node]` takes a dict of what the node has received, and the
    two rows are dicts of the sources' values."""
    children = defaultdict(list)
    for node, causes in parents.items():
        for cause in causes or [ROOT]:
            children[cause].append(node)

    start = {}

    def settle(node):
        if node not in start:
            inputs = {cause: settle(cause) for cause in parents[node]}
            start[node] = functions[node](inputs) if inputs else background[node]
        return start[node]

    for node in parents:
        settle(node)

    by_path = defaultdict(float)
    share = 1 / prod(factorial(len(c)) for c in children.values())

    def visit(path, order, value, received):
        node = path[-1]
        for child in order.get(node, ()):
            before = value[child]
            if node is ROOT:
                value[child] = explained[child]
            else:
                received[child][node] = value[node]
                value[child] = functions[child](received[child])
            if child == SINK:
                by_path[(*path[1:], SINK)] += share * (value[SINK] - before)
            visit((*path, child), order, value, received)

    for orders in product(*(permutations(c) for c in children.values())):
        received = {node: {c: start[c] for c in causes} for node, causes in parents.items()}
        visit((ROOT,), dict(zip(children, orders, strict=True)), dict(start), received)

    by_edge = defaultdict(float)
    for path, credit in by_path.items():
        for position in range(len(path) - 1):
            by_edge[path[position], path[position + 1]] += credit
    return by_edge, by_path


def count_configurations(parents, features):
    """For a graph in which every node with parents also has noise."""
    n_children = [
        sum(node in causes for causes in parents.values()) + (node in features) for node in parents
    ]
    return factorial(len(parents)) * prod(map(factorial, n_children))


def flow_with_residuals(parents, mechanisms, model, features, explained, background):
    """The same, after giving each node that has parents its residual as a noise source."""
    graph, functions = {SINK: list(features)}, {SINK: model}
    rows = [dict(explained), dict(background)]
    for node, causes in parents.items():
        graph[node] = list(causes)
        if causes:
            noise, mechanism = f"{node} noise", mechanisms[node]
            graph[noise], graph[node] = [], [*causes, noise]
            functions[node] = lambda got, g=mechanism, noise=noise: g(got) + got[noise]
            for row in rows:
                row[noise] = row[node] - mechanism(row)
    return walk_all_configurations(graph, functions, *rows)


def mean_over_orderings(value, orderings):
    """Each player's mean marginal contribution; `value` takes a frozenset."""
    orderings = list(orderings)
    shares = defaultdict(float)
    for ordering in orderings:
        for position, player in enumerate(ordering):
            before = frozenset(ordering[:position])
            shares[player] += (value(before | {player}) - value(before)) / len(orderings)
    return shares


def marginal_value(model, row, background):
    """The game in which absent columns of a pandas row take each background row's values."""

    def value(known):
        return float(np.mean(model(background.assign(**{name: row[name] for name in known}))))

    return value

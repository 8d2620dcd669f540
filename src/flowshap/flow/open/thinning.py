"""The error from the weak edges that were left out of large tiers.

An edge a -> b of partial correlation r would carry about r times the credit of b's noise, and so
move that much between the two nodes.
"""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from flowshap.flow.incidence import FlowEstimate
from flowshap.graph.shape import leaves
from flowshap.results.diagram import Diagram
from flowshap.types import Edge, FloatArray, IntArray

_OF_THE_MEAN = 1 / 8
"""A row's noise may be near 0 by chance, so its squared credit gains this much of the mean one."""
_ALIKE = 1 / 4
"""The correlation between what a node's dropped edges carry, as they often have one sign."""
_ON_OTHER_EDGES = 1 / 4
"""A node's other edges stand in for its dropped ones, and share this much of their variance."""


def with_thinning_error(
    estimate: FlowEstimate, diagram: Diagram, dropped: Mapping[Edge, float]
) -> FlowEstimate:
    """With that error as a part of the fit's. The edges into the model keep their credit."""
    number = {node: place for place, node in enumerate(diagram.nodes)}
    causes, effects = np.array([[number[end] for end in edge] for edge in diagram.edges]).T
    sources = np.isin(range(len(number)), [number[source] for source in diagram.sources])
    fed = np.array([number[diagram.noise.get(node, node)] for node in diagram.nodes])
    strength = _strengths(diagram, dropped)
    # All arrays below are rows x outputs x terms.
    credit = estimate.values.swapaxes(1, 2)
    noise = (credit @ (np.eye(len(number))[fed[causes]] * sources[causes, None])) ** 2
    noise += _OF_THE_MEAN * noise.sum(axis=2, keepdims=True) / sources.sum()
    sent = (1 - _ALIKE) * noise @ strength.T + _ALIKE * (np.sqrt(noise) @ np.sqrt(strength.T)) ** 2
    moved = sent + noise * strength.sum(axis=0)

    def on_edges(starts: IntArray, ends: IntArray, owners: IntArray) -> FloatArray:
        spread = _ON_OTHER_EDGES / np.bincount(owners)[owners]
        return np.asarray(
            strength[starts, ends] * noise[..., ends] + spread * moved[..., fed[owners]]
        )

    is_noise = fed[causes] != causes
    edges = np.where(is_noise, moved[..., effects], on_edges(causes, effects, effects))
    nodes = np.where(sources, moved[..., fed], sent)[..., :-1]
    sharers, shared, _ = np.array(diagram.own_shares, np.intp).reshape(-1, 3).T
    shares = np.where(
        fed[sharers] == causes[shared],
        moved[..., fed[sharers]],
        on_edges(fed[sharers], causes[shared], sharers),
    )
    return replace(
        estimate,
        fit_error=_widened(estimate.fit_error, edges),
        node_fit_error=_widened(estimate.node_fit_error, nodes),
        share_fit_error=_widened(estimate.share_fit_error, shares),
    )


def _strengths(diagram: Diagram, dropped: Mapping[Edge, float]) -> FloatArray:
    """Causes x effects: the squared correlations. A group takes those of its members."""
    place = {node: number for number, node in enumerate(diagram.nodes)}
    for group in reversed([node for node in diagram.nodes if node in diagram.groups]):
        place |= dict.fromkeys(leaves(group, diagram.groups), place[group])
    strength = np.zeros((len(diagram.nodes),) * 2)
    for (cause, effect), correlation in dropped.items():
        if cause in place and effect in place:
            strength[place[cause], place[effect]] += correlation**2
    return strength


def _widened(error: FloatArray, variance: FloatArray) -> FloatArray:
    return np.asarray(np.sqrt(error**2 + variance.swapaxes(1, 2)))

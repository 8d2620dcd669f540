"""The mean of any estimate over an open graph's members, with its errors and its range.

Arrays come with the graphs on their first axis. Each graph is sampled independently.
"""

from typing import Any, NamedTuple

import numpy as np

from flowshap.graph.open.members import MemberGraphs
from flowshap.graph.open.statement import BACKWARD, FORWARD, HIDDEN
from flowshap.sampling.replicates import contrasts_of, standard_error
from flowshap.types import BoolArray, FloatArray


class GraphMean(NamedTuple):
    values: FloatArray
    error: FloatArray
    """From all sampling, that of the graphs included."""
    inner_error: FloatArray
    """From the sampling within each graph."""
    below: FloatArray
    above: FloatArray
    """How far the graphs' own values reach to each side."""


def mean_over(members: MemberGraphs[Any], values: FloatArray, errors: FloatArray) -> GraphMean:
    weights = members.weights
    mean = values[0] + np.tensordot(weights, values - values[0], 1)  # exact where all agree
    error = inner = np.sqrt(np.tensordot(weights**2, errors**2, 1))
    if members.drawn:
        error = np.maximum(inner, standard_error(contrasts_of((values[::2] + values[1::2]) / 2)))
    # Sampling alone would spread the graphs' values, so each is drawn in by its share of noise.
    gaps = values - mean
    noise = np.tensordot(weights * (1 - weights), errors**2, 1)
    between = np.maximum(np.tensordot(weights, gaps**2, 1) - noise, 0)
    gaps *= np.sqrt(np.divide(between, between + errors**2, np.ones(gaps.shape), where=errors > 0))
    return GraphMean(mean, error, inner, -gaps.min(axis=0, initial=0), gaps.max(axis=0, initial=0))


def mean_fit_error(
    members: MemberGraphs[Any], errors: FloatArray, measured: BoolArray, present: BoolArray
) -> FloatArray:
    """From graphs x rows x terms x outputs, of which only the `measured` graphs have any. `present`
    is graphs x terms.

    All graphs are fitted on the same rows and so err together: their errors are averaged, which is
    an upper bound. A term that no measured graph has is taken to err as a typical one does.
    """
    known = members.weights[:, None] * present * measured[:, None]
    share = known.sum(axis=0)
    own = np.einsum("gt,grto->rto", known / np.where(share > 0, share, 1), errors)
    own[:, share == 0] = np.median(own[:, share > 0], axis=1, keepdims=True) if share.any() else 0
    return np.asarray(own * (members.weights @ present)[:, None])


def credit_moved(members: MemberGraphs[Any], sources: FloatArray, errors: FloatArray) -> FloatArray:
    """Rows x choices x outputs: how much of the credit of the `sources` changes hands between the
    graphs that settle a choice in one way and the rest, for the way that moves most."""
    moved = np.zeros((sources.shape[1], len(members.choices), sources.shape[3]))
    for number, ways in enumerate(map(np.array, members.choices.values())):
        for way in np.unique(ways):
            contrast = _among(members, ways == way) - _among(members, ways != way)
            shift = np.tensordot(contrast, sources, 1)
            noise = np.tensordot(contrast**2, errors**2, 1)
            size = np.sqrt(np.maximum(shift**2 - noise, 0)).sum(axis=1) / 2
            moved[:, number] = np.maximum(moved[:, number], size)
    return moved


def credit_rerouted(members: MemberGraphs[Any], carried: FloatArray) -> FloatArray:
    """What stands in for `credit_moved` among drawn graphs, where every other choice also differs
    between the two sides, by chance. `carried` is the credit on each choice's own edge.

    If a -> b is turned, a loses what it sent to b, and owes b what b now sends to it.
    """
    moved = np.zeros(carried.shape[1:])
    for number, ways in enumerate(map(np.array, members.choices.values())):
        forward, backward = (
            np.tensordot(_among(members, ways == way), carried[:, :, number], 1)
            for way in (FORWARD, BACKWARD)
        )
        dropped = [forward, backward] if HIDDEN in ways else []
        moved[:, number] = np.abs([forward + backward, *dropped]).max(axis=0)
    return moved


def _among(members: MemberGraphs[Any], chosen: BoolArray) -> FloatArray:
    """The weights of a mean over some of the graphs."""
    return np.asarray(members.weights * chosen / (members.weights @ chosen or 1))

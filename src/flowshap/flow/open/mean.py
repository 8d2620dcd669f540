"""The mean of any estimate over an open graph's members, with its errors and its range.

Arrays come with the graphs on their first axis. Each graph is sampled independently.
"""

from typing import Any, NamedTuple

import numpy as np

from flowshap.graph.open.members import MemberGraphs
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
        for way in np.unique(ways)[: 1 if len(np.unique(ways)) == 2 else None]:
            sides = members.weights * np.array([ways == way, ways != way])
            contrast = np.subtract(*(sides / sides.sum(axis=1, keepdims=True)))
            shift = np.tensordot(contrast, sources, 1)
            noise = np.tensordot(contrast**2, errors**2, 1)
            if members.drawn:  # other choices differ between the two sides by chance
                means = np.tensordot(sides / sides.sum(axis=1, keepdims=True), sources, 1)
                parts = (contrast * (sources - means[1 * (ways != way)]).T).T
                pairs = parts[::2] + parts[1::2]
                noise = np.maximum(noise, (pairs**2).sum(axis=0) * len(pairs) / (len(pairs) - 1))
            size = np.sqrt(np.maximum(shift**2 - noise, 0)).sum(axis=1) / 2
            moved[:, number] = np.maximum(moved[:, number], size)
    return moved

"""VAEAC's networks, written once for JAX, which trains them, and NumPy, which runs them."""

from itertools import pairwise
from typing import Any

import numpy as np

Array = Any
Layer = tuple[Array, Array]
Network = list[Layer]

PARAMETERS = 4
"""Of a number's distribution: location, scale, skew and lightness of the tails."""
_LEAST_SCALE = 1e-3


def initial(n_in: int, width: int, depth: int, n_out: int, random: np.random.Generator) -> Network:
    """An input layer, `depth` - 1 residual layers and an output layer."""
    sizes = [n_in, *[width] * depth, n_out]
    gains = [1.0, *[0.5] * (depth - 1), 0.1]
    return [
        (np.float32(gain / rows**0.5) * random.standard_normal((rows, columns), np.float32),
         np.zeros(columns, np.float32))
        for gain, (rows, columns) in zip(gains, pairwise(sizes), strict=True)
    ]  # fmt: skip


def activations(xp: Any, network: Network, inputs: Array, skip: Array = 0.0) -> Array:
    """The last hidden layer. `skip` is added to the first."""
    weights, bias = network[0]
    hidden = xp.maximum(inputs @ weights + (bias + skip), 0)
    for weights, bias in network[1:-1]:
        hidden = hidden + xp.maximum(hidden @ weights + bias, 0)
    return hidden


def affine(layer: Layer, inputs: Array) -> Array:
    return inputs @ layer[0] + layer[1]


def positive(xp: Any, raw: Array) -> Array:
    """Like softplus, with a floor, but with no exponential."""
    return (raw + xp.sqrt(raw * raw + 1)) ** 2 / 2 + _LEAST_SCALE


def sinh_arcsinh(xp: Any, raw: Array) -> tuple[Array, Array, Array, Array]:
    """A number's distribution: with t = (score - location) / scale, the standard logistic is
    sinh(lightness * asinh(t) - skew). Clusters that lie far apart are neighbours on the normal
    scale, so it must be able to end sharply on either side or both. Unlike a mixture's, its
    quantiles have a closed form, which keeps a draw smooth in its Sobol number."""
    location, scale, skew, tails = raw
    return location, positive(xp, scale), 4 * xp.tanh(skew / 4), xp.exp(xp.tanh(tails) + 0.2)


def latent(xp: Any, outputs: Array) -> tuple[Array, Array]:
    """An encoder's outputs as means and scales."""
    mean, raw = xp.split(outputs, 2, axis=-1)
    return mean, positive(xp, raw)


def encode_masked(
    xp: Any, networks: dict[str, Network], inputs: Array
) -> tuple[Array, Array, Array, Array]:
    """The latent's mean and scale, and what the decoder is told of the known cells: a term for its
    first layer, and one for its outputs, which carries linear dependence straight through."""
    hidden = activations(xp, networks["masked"], inputs)
    mean, scale = latent(xp, affine(networks["masked"][-1], hidden))
    into_hidden, into_outputs = networks["skips"]
    both = xp.concatenate([hidden, inputs], axis=-1)
    return mean, scale, affine(into_hidden, both), affine(into_outputs, both)


def decode(xp: Any, network: Network, latents: Array, skip: Array, direct: Array) -> Array:
    """Each of the `PARAMETERS` for each column, then a logit for each indicator."""
    return affine(network[-1], activations(xp, network, latents, skip)) + direct

"""Exactly uniform orderings of a partial order, by coupling from the past.

Give each player a time in (0, 1), later than its causes'. Uniform times make a uniform ordering.
Redrawing one time between its neighbours' is monotone, so chains started at all 0 and at all 1
enclose every other chain. Once they agree on the ordering, it is the stationary chain's too.
"""

import numpy as np

from flowshap.jit import kernel
from flowshap.types import BoolArray, FloatArray, IntArray
from flowshap.values.orderings import ranks

_SWEEPS_PER_BLOCK = 32


def draw_extensions(before: BoolArray, uniforms: FloatArray) -> IntArray:
    """Each player's place in one ordering per row of `uniforms`, which seed the draws."""
    paths = before.astype(np.float32)
    direct = before & (paths @ paths == 0)
    causes, effects = _adjacency(direct.T), _adjacency(direct)
    times = np.empty(uniforms.shape)
    n_blocks = 1
    for sample, entropy in enumerate((uniforms[:, :4] * 2**32).astype(np.int64).tolist()):
        # Any start that is early enough gives the same draw, so begin near the last one.
        n_blocks = max(1, n_blocks // 2)
        while (found := _run(entropy, n_blocks, causes, effects)) is None:
            n_blocks *= 2
        times[sample] = found
    return ranks(times)


def _adjacency(linked: BoolArray) -> tuple[IntArray, IntArray]:
    starts = np.r_[0, np.cumsum(linked.sum(axis=1))]
    return starts, np.ascontiguousarray(np.nonzero(linked)[1])


def _run(
    entropy: list[int],
    n_blocks: int,
    causes: tuple[IntArray, IntArray],
    effects: tuple[IntArray, IntArray],
) -> FloatArray | None:
    n_players = len(causes[0]) - 1
    bounds = np.array([np.zeros(n_players), np.ones(n_players)])
    for block in reversed(range(n_blocks)):
        noise = np.random.default_rng([block, *entropy]).random((_SWEEPS_PER_BLOCK, n_players))
        _sweep(bounds, noise, *causes, *effects)
    earliest, latest = bounds[:, np.argsort(bounds[0])]
    return bounds[0] if (latest[:-1] < earliest[1:]).all() else None


@kernel
def _sweep(
    chains: FloatArray,
    noise: FloatArray,
    cause_starts: IntArray,
    causes: IntArray,
    effect_starts: IntArray,
    effects: IntArray,
) -> None:
    for chain in range(len(chains)):
        for sweep in range(len(noise)):
            for player in range(chains.shape[1]):
                low, high = 0.0, 1.0
                for link in range(cause_starts[player], cause_starts[player + 1]):
                    low = max(low, chains[chain, causes[link]])
                for link in range(effect_starts[player], effect_starts[player + 1]):
                    high = min(high, chains[chain, effects[link]])
                chains[chain, player] = low + noise[sweep, player] * (high - low)

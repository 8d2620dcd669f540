"""The one source of random numbers, so that global random state is never touched."""

import numpy as np


def generator(seed: int, *purpose: int) -> np.random.Generator:
    """A random stream that depends only on the seed and what it is for."""
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=purpose))

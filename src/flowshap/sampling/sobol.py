"""Many independently scrambled Sobol sequences at once.

Nested (Owen) scrambling is done by hashing, after Burley, "Practical Hash-based Owen Scrambling"
(2020). It is vectorised over sequences, and its errors are closer to normal than those of the
linear scrambling in SciPy, which matters for error bars.
"""

from collections.abc import Sequence
from functools import cache, lru_cache
from importlib.resources import files

import numpy as np

from flowshap.seeds import generator
from flowshap.types import FloatArray, IntArray

_BITS = 32
_REVERSED_BYTES = np.array([int(f"{byte:08b}"[::-1], 2) for byte in range(256)], dtype=np.uint8)


class SobolStreams:
    def __init__(self, n_streams: int, n_dimensions: int, seed: int, purpose: Sequence[int] = ()):
        self.n_dimensions = n_dimensions
        shape = (2, n_streams, n_dimensions)
        self._keys = generator(seed, *purpose).integers(1 << _BITS, size=shape, dtype=np.uint32)

    def points(self, streams: IntArray, indices: IntArray, first: int | None = None) -> FloatArray:
        """Point `indices[i]` of sequence `streams[i]` for each i, inside the open unit cube;
        or just its `first` coordinates."""
        from flowshap.sampling.sobol_kernel import scrambled_points

        streams, indices = (np.array(part, dtype=np.intp) for part in (streams, indices))
        width = len(range(self.n_dimensions)[:first])
        return scrambled_points(_directions(self.n_dimensions), self._keys, streams, indices, width)


@lru_cache(maxsize=16)
def _directions(n_dimensions: int) -> IntArray:
    """Sobol's direction numbers, bits by dimensions, with the first digit in the lowest bit.
    Past the table's end they repeat, which their own scrambles make harmless."""
    dimensions = np.arange(n_dimensions)
    polynomials, initial = (table[dimensions % len(table)] for table in _joe_and_kuo())
    degrees = np.log2(polynomials).astype(int)
    numbers = np.ones((_BITS, n_dimensions), dtype=np.int64)
    for degree in np.unique(degrees[degrees > 0]):
        these, back = np.flatnonzero(degrees == degree), np.arange(1, degree + 1)[:, None]
        coefficients = (polynomials[these] >> (degree - back)) & 1
        numbers[:degree, these] = initial[these, :degree].T
        for bit in range(degree, _BITS):
            terms = coefficients * (numbers[bit - back, these] << back)
            numbers[bit, these] = numbers[bit - degree, these] ^ np.bitwise_xor.reduce(terms)
    return _reverse_bits((numbers << np.arange(_BITS)[::-1, None]).astype(np.uint32))


@cache
def _joe_and_kuo() -> tuple[IntArray, IntArray]:
    """Each dimension's polynomial and first numbers. They are read from SciPy's own file, as
    importing `scipy.stats` takes most of a second; a test compares our points with SciPy's."""
    path = files("scipy") / "stats" / "_sobol_direction_numbers.npz"
    with path.open("rb") as file, np.load(file) as tables:
        return tables["poly"], tables["vinit"]


def _reverse_bits(values: IntArray) -> IntArray:
    as_bytes = np.ascontiguousarray(values).view(np.uint8)
    return _REVERSED_BYTES.take(as_bytes).view(np.uint32).byteswap()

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
        directions = _directions(self.n_dimensions)[:, :first]
        distinct, inverse = np.unique(indices, return_inverse=True)
        plain = np.zeros((len(distinct), directions.shape[1]), dtype=np.uint32)
        gray_codes = distinct ^ (distinct >> 1)
        for bit, direction in enumerate(directions):
            if distinct[-1] >> bit:
                plain[(gray_codes >> bit) & 1 == 1] ^= direction
        digits = plain[inverse]
        offset, multiplier = self._keys[:, streams, :first]
        # Each step lets a bit change only those above it, which are the later digits.
        digits ^= digits * np.uint32(0x3D20ADEA)
        digits += offset
        digits *= multiplier | np.uint32(1)
        digits ^= digits * np.uint32(0x05526C56)
        digits ^= digits * np.uint32(0x53A22864)
        return (_reverse_bits(digits) + 0.5) / 2.0**_BITS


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

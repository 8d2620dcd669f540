"""Many draws of the noise of a few rows."""

from typing import NamedTuple

from flowshap.types import FloatArray, IntArray


class NoiseDraws(NamedTuple):
    """Each pairs one of some rows with a line of random numbers."""

    rows: IntArray
    uniforms: FloatArray
    lines: IntArray

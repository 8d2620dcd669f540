"""The loop of `SobolStreams.points`."""

import numpy as np
from numpy import uint32

from flowshap.jit import kernel
from flowshap.types import AnyArray, FloatArray, IntArray


@kernel
def scrambled_points(
    directions: AnyArray, keys: AnyArray, streams: IntArray, indices: IntArray, width: int
) -> FloatArray:
    points, plain, last = np.empty((len(streams), width)), np.zeros(width, dtype=uint32), 0
    for i, stream in enumerate(streams):
        gray_code = indices[i] ^ (indices[i] >> 1)
        changed, last, bit = gray_code ^ last, gray_code, 0
        while changed:
            if changed & 1:
                for j in range(width):
                    plain[j] ^= directions[bit, j]
            changed, bit = changed >> 1, bit + 1
        for j in range(width):
            # Each step lets a bit change only those above it, which are the later digits.
            x = uint32(plain[j] ^ plain[j] * uint32(0x3D20ADEA))
            x = uint32(uint32(x + keys[0, stream, j]) * (keys[1, stream, j] | uint32(1)))
            x = uint32(x ^ x * uint32(0x05526C56))
            x = uint32(x ^ x * uint32(0x53A22864))
            points[i, j] = (_reversed(x) + 0.5) / 2.0**32
    return points


@kernel
def _reversed(x: uint32) -> uint32:
    x = uint32((x >> uint32(1)) & uint32(0x55555555) | (x & uint32(0x55555555)) << uint32(1))
    x = uint32((x >> uint32(2)) & uint32(0x33333333) | (x & uint32(0x33333333)) << uint32(2))
    x = uint32((x >> uint32(4)) & uint32(0x0F0F0F0F) | (x & uint32(0x0F0F0F0F)) << uint32(4))
    x = uint32((x >> uint32(8)) & uint32(0x00FF00FF) | (x & uint32(0x00FF00FF)) << uint32(8))
    return uint32(x >> uint32(16) | (x & uint32(0xFFFF)) << uint32(16))

"""The kernel that draws donors, the rare ones more often than their weights say."""

import numpy as np

from flowshap.jit import kernel
from flowshap.types import FloatArray, IntArray


@kernel
def draw_donors(
    index: IntArray,
    weights: FloatArray,
    start: IntArray,
    stop: IntArray,
    boost: FloatArray,
    wanted: FloatArray,
    uniforms: FloatArray,
) -> tuple[IntArray, FloatArray]:
    """Rows x draws: the donors, and each one's weight over its chance. A donor's chance is raised
    to `wanted`, but at most by the factor `boost`."""
    donors = np.empty((len(start), len(uniforms)), dtype=np.intp)
    ratios = np.empty(donors.shape)
    running, factors = np.empty(len(weights)), np.empty(len(weights))
    for row in range(len(start)):
        if not row or start[row] != start[row - 1] or stop[row] != stop[row - 1]:
            total, mass = weights[start[row] : stop[row]].sum(), 0.0
            for entry in range(start[row], stop[row]):
                donor, factors[entry] = index[entry], 1.0
                if donor >= 0 and weights[entry] < wanted[donor] * total:
                    factors[entry] = min(wanted[donor] * total / weights[entry], boost[donor])
                mass += factors[entry] * weights[entry]
                running[entry] = mass
        for draw in range(len(uniforms)):
            passed = np.searchsorted(running[start[row] : stop[row] - 1], uniforms[draw] * mass)
            entry = start[row] + passed
            donors[row, draw], ratios[row, draw] = index[entry], mass / total / factors[entry]
    return donors, ratios

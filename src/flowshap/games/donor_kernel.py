"""The kernels that turn donors into rows for the model, and its predictions into worths.

A *pair* is a coalition and an explained row. Its donors are either all summed, or drawn, the rare
ones more often than their weights say. The pairs' model rows follow one another, and each call
takes those from `low` to `high`.
"""

import numpy as np

from flowshap.jit import strict_kernel
from flowshap.types import AnyArray, BoolArray, FloatArray, IntArray

PAIR = np.dtype(
    [
        ("row", "i8"),
        ("coalition", "i8"),
        ("start", "i8"),  # of its donors
        ("stop", "i8"),
        ("begin", "i8"),  # of its model rows
        ("end", "i8"),
        ("point", "i8"),  # its first uniform number, or -1 if it is summed
        ("replicate", "i8"),  # its first, among all coalitions'
        ("n_replicates", "i8"),
        ("earlier", "f8"),  # draws in each replicate, before this round and after it
        ("draws", "f8"),
        ("known", "f8"),  # the share of columns
    ]
)


@strict_kernel
def mix_donors(
    pairs: AnyArray,
    low: int,
    high: int,
    known: BoolArray,
    rows: FloatArray,
    table: FloatArray,
    index: IntArray,
    weights: FloatArray,
    boost: FloatArray,
    wanted: FloatArray,
    uniforms: FloatArray,
) -> tuple[FloatArray, FloatArray]:
    """The cells, columns x model rows, and each one's share of a sum or its weight over its chance.
    A donor's chance is raised to `wanted`, but at most by the factor `boost`."""
    cells, ratios = np.empty((rows.shape[1], high - low)), np.empty(high - low)
    most = (pairs["stop"] - pairs["start"]).max()
    running, factors, donors = np.empty(most), np.empty(most), np.empty(high - low, np.int64)
    ready, total, mass = (-1, -1, False), 0.0, 0.0
    for pair in pairs:
        start, size, summed = pair["start"], pair["stop"] - pair["start"], pair["point"] < 0
        first, last = max(pair["begin"], low) - low, min(pair["end"], high) - low
        if (start, size, summed) != ready:
            ready, total, mass = (start, size, summed), weights[start : start + size].sum(), 0.0
            for entry in range(0 if summed else size):
                donor, weight, factors[entry] = index[start + entry], weights[start + entry], 1.0
                if donor >= 0 and weight < wanted[donor] * total:
                    factors[entry] = min(wanted[donor] * total / weight, boost[donor])
                mass += factors[entry] * weight
                running[entry] = mass
        for at in range(first, last):
            entry = low + at - pair["begin"]
            if summed:
                ratios[at] = weights[start + entry] / total
            else:
                target, entry, span = uniforms[pair["point"] + entry] * mass, 0, size
                while span > 1:  # a binary search with no branch to guess
                    entry += (running[entry + (span >> 1) - 1] < target) * (span >> 1)
                    span -= span >> 1
                ratios[at] = mass / total / factors[entry]
            donors[at] = index[start + entry]
        for column in range(len(cells)):
            line, own = cells[column][first:last], rows[pair["row"], column]
            if known[pair["coalition"], column]:
                line[:] = own
                continue
            lenders, lent = donors[first:last], table[column]
            for at in range(len(line)):
                line[at] = lent[np.uint64(lenders[at])] if lenders[at] >= 0 else own
    return cells, ratios


@strict_kernel
def add_worths(
    pairs: AnyArray,
    low: int,
    ratios: FloatArray,
    totals: FloatArray,
    means: FloatArray,
    centred: FloatArray,
) -> None:
    """Update `means`, replicates x rows x outputs. The ratios' mean is 1, so no guess at a worth
    adds bias, and a close one adds least noise. It is the row's total times the share known."""
    for pair in pairs:
        first, last = max(pair["begin"], low) - low, min(pair["end"] - low, len(ratios))
        summed, steps = pair["point"] < 0, np.int64(pair["draws"] - pair["earlier"])
        for output in range(means.shape[2]):
            own = means[pair["replicate"] :, pair["row"], output][: pair["n_replicates"]]
            if pair["begin"] >= low:
                own *= 0.0 if summed else pair["earlier"] / pair["draws"]
            if summed:
                worth = own[0]
                for at in range(first, last):
                    worth += ratios[at] * centred[at, output]
                own[:] = worth
                continue
            guess, scale = totals[pair["row"], output] * pair["known"], 1 / pair["draws"]
            replicate, step = divmod(low + first - pair["begin"], steps)
            for at in range(first, last):
                own[replicate] += (guess + ratios[at] * (centred[at, output] - guess)) * scale
                step += 1
                if step == steps:
                    replicate, step = replicate + 1, 0

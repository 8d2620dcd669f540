"""Finding the two-valued columns that are one label in one-hot form."""

import numpy as np

from flowshap.data.background import Background
from flowshap.data.one_hot import EXPECTED_CLASHES, is_one_label
from flowshap.types import FloatArray


def find_one_hot(background: Background) -> list[list[int]]:
    """Each flag joins the latest block that it never clashes with. One too rare for that to mean
    much joins only the block of the column before it, as encoders put a label's columns together.
    A block's flags are missing in the same rows.
    """
    rows, counts = background.rows, background.counts
    low, high = np.fmin.reduce(rows), np.fmax.reduce(rows)
    on, gaps = rows == high, np.isnan(rows)
    runs: list[list[int]] = []
    taken: list[FloatArray] = []
    for column in np.flatnonzero((low < high) & (on | gaps | (rows == low)).all(axis=0)).tolist():
        own = counts * on[:, column]
        for run, covered in zip(runs[::-1], taken[::-1], strict=True):
            telling = own.sum() * (background.weights @ covered) >= EXPECTED_CLASHES
            joins = (telling or run[-1] == column - 1) and not own @ covered
            if joins and np.array_equal(gaps[:, column], gaps[:, run[0]]):
                run.append(column)
                covered += on[:, column]
                break
        else:
            runs.append([column])
            taken.append(on[:, column].astype(float))
    return [
        run
        for run, covered in zip(runs, taken, strict=True)
        if is_one_label(counts @ on[:, run], background.size, all(covered + gaps[:, run[0]]))
    ]

"""Finding the two-valued columns that are one label in one-hot form."""

from dataclasses import dataclass

import numpy as np

from flowshap.data.background import Background
from flowshap.types import FloatArray, IntArray

_EXPECTED_CLASHES = 5
"""Flags that are never on together belong together, if chance would have set so many at once."""


@dataclass(frozen=True, eq=False)
class OneHot:
    members: IntArray
    flags: FloatArray
    """Members x 2: each one's cell when off, and when on."""

    def label(self, rows: FloatArray) -> FloatArray:
        """The member that is on, or one past the last for none. NaN if the label is missing."""
        on = rows[:, self.members] == self.flags[:, 1]
        none = np.where(np.isnan(rows[:, self.members]).all(axis=1), np.nan, len(self.members))
        return np.where(on.any(axis=1), on.argmax(axis=1), none)

    def information(self, background: Background) -> float:
        """The log likelihood that a row gains by the block, over independent flags."""
        label = self.label(background.rows)
        present = ~np.isnan(label)
        weights = background.weights[present]
        shares = np.bincount(label[present].astype(np.intp), weights / weights.sum())
        off = np.maximum(1 - shares[: len(self.members)], 1e-300)
        none = shares[len(self.members) :]
        return float(weights.sum() * (none @ np.log(none) - off @ np.log(off)))


def find_one_hot(background: Background) -> list[OneHot]:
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
            telling = own.sum() * (background.weights @ covered) >= _EXPECTED_CLASHES
            joins = (telling or run[-1] == column - 1) and not own @ covered
            if joins and np.array_equal(gaps[:, column], gaps[:, run[0]]):
                run.append(column)
                covered += on[:, column]
                break
        else:
            runs.append([column])
            taken.append(on[:, column].astype(float))
    blocks = []
    for run, covered in zip(runs, taken, strict=True):
        sizes = counts @ on[:, run]
        clashes = (sizes.sum() ** 2 - sizes @ sizes) / 2 / background.size
        if (len(run) > 1 and (covered + gaps[:, run[0]]).all()) or clashes >= _EXPECTED_CLASHES:
            blocks.append(OneHot(np.array(run), np.c_[low[run], high[run]]))
    return blocks

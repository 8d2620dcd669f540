"""Cells as normal scores and states: the form in which a `NormalMixture` models them."""

from dataclasses import astuple, dataclass, field
from functools import cached_property

import numpy as np

from flowshap.approaches.shared.layout import Columns
from flowshap.approaches.shared.one_hot import OneHot
from flowshap.approaches.shared.transforms import ColumnTransforms
from flowshap.data.encoding import Encoder
from flowshap.data.lattice import Lattice
from flowshap.types import FloatArray, IntArray


@dataclass(frozen=True, eq=False)
class ScoreCoding:
    """A *state* is a cell with a chance of its own: a label, a point mass or a gap. A column with
    both states and scores has one more state, its last, for all the cells that have a score."""

    encoder: Encoder
    scored: IntArray
    """The columns that have scores."""
    transforms: ColumnTransforms
    """Beside `scored`."""
    states: dict[int, FloatArray]
    """By column: ascending, and NaN last."""
    lattices: dict[int, Lattice]
    """By column, where draws are rounded so that counts stay counts."""
    blocks: list[OneHot] = field(default_factory=list)
    """Each is one label, whose states stand under its first column."""

    @cached_property
    def columns(self) -> Columns:
        n = len(self.encoder.mean)
        score = np.full(n, -1)
        score[self.scored] = np.arange(len(self.scored))
        cells: list[FloatArray] = [np.empty(0)] * n
        for column, states in self.states.items():
            cells[column] = np.append(states, 0) if score[column] >= 0 else states
        lattices = np.zeros((len(self.scored), 3))
        for column, lattice in self.lattices.items():
            lattices[score[column]] = astuple(lattice)
        first_state = np.cumsum([0, *map(len, cells)])
        members, flags = np.empty(0, dtype=np.intp), np.zeros((n, 2))
        for block in self.blocks:
            members, flags[block.members] = np.r_[members, block.members], block.flags
        blocks = members, np.cumsum([0, *(len(block.members) for block in self.blocks)]), flags
        return Columns(np.arange(n), score, first_state, np.concatenate(cells), lattices, *blocks)

    @property
    def n_states(self) -> int:
        return len(self.columns.state_cells)

    def encode(self, rows: FloatArray) -> tuple[FloatArray, IntArray]:
        """Rows x scores, and rows x columns of states. They are NaN and -1 where a cell has none,
        and a cell unlike any in the fit has neither."""
        has_score = self.encoder.seen(rows) & (self.columns.score >= 0)
        states, first = np.full(rows.shape, -1), self.columns.first_state
        labels = {block.members[0]: block.label(rows) for block in self.blocks}
        for column, values in self.states.items():
            cells = labels.get(column, rows[:, column])
            place = values.searchsorted(cells)
            found = values.searchsorted(cells, "right") > place
            has_score[:, column] &= ~found
            states[:, column] = np.where(found, first[column] + place, -1)
            states[has_score[:, column], column] = first[column + 1] - 1
        scores = self.transforms.scores(rows[:, self.scored], np.arange(len(self.scored))).T
        return np.ascontiguousarray(np.where(has_score[:, self.scored], scores, np.nan)), states

    def cells(self, scores: FloatArray, places: IntArray) -> FloatArray:
        """From some of the scores x any number of values, to the cells that they stand for."""
        from flowshap.approaches.shared.kernels import to_cells

        cells = np.array(scores, order="C")
        for own, place in zip(cells, places, strict=True):
            to_cells(own, place, self.transforms.packed, self.columns.lattices)
        return cells

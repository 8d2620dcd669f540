"""Cells as normal scores and states: the form in which a `NormalMixture` models them."""

from dataclasses import astuple, dataclass, field
from functools import cached_property

import numpy as np

from flowshap.approaches.shared.blocks import TiedBlock, packed
from flowshap.approaches.shared.identities import Identities
from flowshap.approaches.shared.layout import FAR, Blocks, Columns
from flowshap.approaches.shared.transforms import ColumnTransforms
from flowshap.data.encoding import Encoder
from flowshap.data.lattice import Lattice
from flowshap.types import FloatArray, IntArray

_LEAST_MASS = 1e-12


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
    """By column, for those in no block: ascending, and NaN last."""
    lattices: dict[int, Lattice]
    """By column, where draws are rounded so that counts stay counts."""
    blocks: list[TiedBlock] = field(default_factory=list)
    """Each is one label, which counts as a column after the real ones."""
    identities: Identities | None = None

    @cached_property
    def columns(self) -> Columns:
        n = len(self.encoder.mean)
        score = np.full(n + len(self.blocks), -1)
        score[self.scored] = np.arange(len(self.scored))
        cells: list[FloatArray] = [np.empty(0)] * n
        cells += [np.zeros(len(block.classes)) for block in self.blocks]
        for column, states in self.states.items():
            cells[column] = np.append(states, 0) if score[column] >= 0 else states
        lattices = np.zeros((len(self.scored), 3))
        for column, lattice in self.lattices.items():
            lattices[score[column]] = astuple(lattice)
        first_state = np.cumsum([0, *map(len, cells)])
        return Columns(np.arange(n), score, first_state, np.concatenate(cells), lattices)

    @cached_property
    def packed_blocks(self) -> Blocks:
        return packed(self.blocks, dict(zip(self.scored, self.transforms.each, strict=True)))

    @cached_property
    def stated(self) -> IntArray:
        """The columns and blocks that have states."""
        return np.flatnonzero(np.diff(self.columns.first_state))

    @cached_property
    def leads(self) -> tuple[IntArray, FloatArray]:
        """For each state, the place of the lead's score and the ends that it must lie between."""
        blocks, first = self.packed_blocks, self.columns.first_state[len(self.encoder.mean) :]
        places, ends = np.zeros(self.n_states, np.intp), np.tile([-FAR, FAR], (self.n_states, 1))
        for block in np.flatnonzero(blocks.led):
            lead, own = blocks.first_member[block], slice(*first[block : block + 2])
            places[own] = self.columns.score[blocks.columns[lead]]
            ends[own] = blocks.scores[blocks.classes[slice(*blocks.first_entry[lead : lead + 2])]]
        return places, ends

    def masses(self, means: FloatArray, covariances: FloatArray) -> FloatArray:
        """States x components: how much of the lead's normal lies in the state's range, or 1.
        A component has its own chance for a state, and its normal is rescaled there to match."""
        from scipy.special import ndtr

        states = np.flatnonzero((np.abs(self.leads[1]) < FAR).any(axis=1))
        places, ends = self.leads[0][states], self.leads[1][states]
        masses = np.ones((self.n_states, means.shape[1]))
        low, high = (ends.T[..., None] - means[places]) / np.sqrt(covariances[places, places])
        masses[states] = np.where(low > 0, ndtr(-low) - ndtr(-high), ndtr(high) - ndtr(low))
        return np.maximum(masses, _LEAST_MASS)

    @property
    def n_states(self) -> int:
        return len(self.columns.state_cells)

    @property
    def n_residuals(self) -> int:
        return int(self.identities.loose.sum()) if self.identities else 0

    def encode(self, rows: FloatArray) -> tuple[FloatArray, IntArray]:
        """Rows x scores, and rows x (columns and blocks) of states. They are NaN and -1 where a
        cell has none, and a cell unlike any in the fit has neither."""
        n, first = rows.shape[1], self.columns.first_state
        has_score = self.encoder.seen(rows) & (self.columns.score[:n] >= 0)
        states = np.full((len(rows), len(first) - 1), -1)
        for column, block in enumerate(self.blocks, n):
            own = block.states(rows)
            states[:, column] = np.where(own < 0, -1, first[column] + own)
            for member in block.members:
                if len(member.ranges):
                    has_score[:, member.column] &= ~np.isin(rows[:, member.column], member.cells)
        for column, values in self.states.items():
            cells = rows[:, column]
            place = values.searchsorted(cells)
            found = values.searchsorted(cells, "right") > place
            has_score[:, column] &= ~found
            states[:, column] = np.where(found, first[column] + place, -1)
            states[has_score[:, column], column] = first[column + 1] - 1
        scores = self.transforms.scores(rows[:, self.scored], np.arange(len(self.scored))).T
        return np.ascontiguousarray(np.where(has_score[:, self.scored], scores, np.nan)), states

    def classes(self, rows: FloatArray) -> IntArray:
        """Rows x the blocks' members, among the classes of all; or -1."""
        seen, first = self.encoder.seen(rows), self.packed_blocks.first_class[:-1]
        each = [member.classes(rows, seen) for block in self.blocks for member in block.members]
        classes = np.array(each, dtype=np.intp).reshape(-1, len(rows)).T
        return np.ascontiguousarray(np.where(classes < 0, -1, first + classes))

    def cells(self, scores: FloatArray, places: IntArray) -> FloatArray:
        """From some of the scores x any number of values, to the cells that they stand for."""
        from flowshap.approaches.shared.kernels import to_cells

        cells = np.array(scores, order="C")
        for own, place in zip(cells, places, strict=True):
            to_cells(own, place, self.transforms.packed, self.columns.lattices)
        return cells

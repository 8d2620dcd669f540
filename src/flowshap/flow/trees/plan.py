"""A factored network as flat arrays for the kernel.

A *slice* is a stage with one setting of the hubs' coins. In each slice a block has one *rest*
entry per setting of its own coins, and one *event* per path out of the stage through it and
setting of that path's coins, with an entry before and one after. A block's entries are laid out as
[rests | befores | afters], each padded to whole words, so that the entries which meet a condition
form one bit vector.
"""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from flowshap.core.types import FloatArray, IntArray
from flowshap.flow.coins import chance, feature_states, served_counts
from flowshap.flow.network import Path
from flowshap.flow.states import Numbering, StateBuilder
from flowshap.flow.trees.factoring import Factoring
from flowshap.flow.trees.quadrature import points_by_grade, weight_table

WORD = 64


class Plan(NamedTuple):
    block_of: IntArray
    """Per schema column; -1 if the plan does not read it."""
    state_span: IntArray
    """Per column, its first and last-plus-one state in the table."""
    entry_at: IntArray
    """Per column, where its entries begin in `entry_state`."""
    entry_state: IntArray
    degree: IntArray
    rest_words: IntArray
    event_words: IntArray
    rest_at: IntArray
    """Blocks x (slices + 1): where each slice's rests begin in `rest_row`."""
    rest_row: IntArray
    """Rows of the slice's weight table."""
    event_at: IntArray
    event_row: IntArray
    event_slice: IntArray
    event_path: IntArray
    event_chance: FloatArray
    """Of the coins below the stage."""
    table_at: IntArray
    """Per slice, where its weight table begins in `weights`."""
    grade_at: IntArray
    """Slices x (grades + 1): where each grade's points begin in a row of that table."""
    weights: FloatArray


@dataclass
class _Entries:
    """One block's entries, as a list of pieces by stage."""

    rests: list[IntArray] = field(default_factory=list)
    befores: list[IntArray] = field(default_factory=list)
    afters: list[IntArray] = field(default_factory=list)
    rest_rows: list[IntArray] = field(default_factory=list)
    events: list[FloatArray] = field(default_factory=list)
    """Rows of (weight row, slice, path, chance)."""
    rest_counts: list[int] = field(default_factory=list)
    event_counts: list[int] = field(default_factory=list)


class Planner:
    """Several planners share one `builder` and one numbering of `paths`."""

    def __init__(
        self, factoring: Factoring, n_grades: int, builder: StateBuilder, paths: dict[Path, int]
    ) -> None:
        self._factoring, self._n_grades = factoring, n_grades
        self._builder, self._paths = builder, paths
        self._entries = [_Entries() for _ in factoring.blocks]
        self._table_at: list[int] = []
        self._grade_at: list[IntArray] = []
        self._tables: list[FloatArray] = []
        for stage in factoring.stages():
            self._add_stage(stage)

    def finish(self, spans: dict[int, slice], n_columns: int) -> Plan:
        """`spans` say where each variable's states lie in the table."""
        block_of, entry_at = np.full(n_columns, -1), np.zeros(n_columns, dtype=np.int64)
        state_span = np.zeros((n_columns, 2), dtype=np.int64)
        states: list[IntArray] = []
        words = []
        for number, (block, entries) in enumerate(
            zip(self._factoring.blocks, self._entries, strict=True)
        ):
            sections = [_padded(s) for s in (entries.rests, entries.befores, entries.afters)]
            words.append([section.shape[1] // WORD for section in sections[:2]])
            for feature, column in zip(block.features, np.hstack(sections), strict=True):
                block_of[feature], entry_at[feature] = number, sum(map(len, states))
                state_span[feature] = spans[feature].start, spans[feature].stop
                states.append(column + spans[feature].start)
        events = np.vstack([piece for entries in self._entries for piece in entries.events])
        event_row, event_slice, event_path = events[:, :3].T.astype(np.int32, order="C")
        rest_words, event_words = np.array(words).T.copy()
        return Plan(
            block_of,
            state_span,
            entry_at,
            np.concatenate(states).astype(np.int32),
            np.array(self._factoring.degrees),
            rest_words,
            event_words,
            _starts([entries.rest_counts for entries in self._entries]),
            np.concatenate([rows for entries in self._entries for rows in entries.rest_rows]),
            _starts([entries.event_counts for entries in self._entries]),
            event_row,
            event_slice,
            event_path,
            events[:, 3].copy(),
            np.array(self._table_at),
            np.array(self._grade_at),
            np.concatenate([table.ravel() for table in self._tables]),
        )

    def _add_stage(self, stage: Path) -> None:
        factoring, network = self._factoring, self._factoring.network
        hubs_served, hubs_total = served_counts(stage, factoring.coins(stage, None))
        powers = Numbering(2 * len(stage), first=1)
        for block in range(len(factoring.blocks)):
            exits = [
                c
                for c in network.children[stage[-1]]
                if factoring.block_of((stage[-1], c)) == block
            ]
            paths = [path for child in exits for path in network.paths((*stage, child))]
            self._add_block(stage, block, paths, powers, len(hubs_served))

        n_coins = np.array([len(network.children[node]) for node in stage]) - hubs_total - 1
        points = points_by_grade(n_coins, self._n_grades)
        settings, setting_of_slice = np.unique(hubs_served, axis=0, return_inverse=True)
        tables = [weight_table(served, hubs_total, powers.rows(), points) for served in settings]
        first = sum(table.size for table in self._tables)
        self._table_at += (first + setting_of_slice.ravel() * tables[0].size).tolist()
        self._grade_at += [np.cumsum([0, *points.prod(axis=1)])] * len(hubs_served)
        self._tables += tables

    def _add_block(
        self, stage: Path, block: int, paths: list[Path], powers: Numbering, n_slices: int
    ) -> None:
        entries = self._entries[block]
        _, rests, rows, _ = self._states(stage, stage, block, powers)
        entries.rests.append(rests.reshape(len(rests), -1))
        entries.rest_rows.append(np.tile(rows, n_slices))
        entries.rest_counts += [len(rows)] * n_slices
        if not paths:
            entries.event_counts += [0] * n_slices
            return
        befores, afters, path_rows, chances = zip(
            *(self._states(stage, path, block, powers) for path in paths), strict=True
        )
        entries.befores.append(np.concatenate(befores, axis=2).reshape(len(rests), -1))
        entries.afters.append(np.concatenate(afters, axis=2).reshape(len(rests), -1))
        numbers = [self._paths.setdefault(path, len(self._paths)) for path in paths]
        columns = np.broadcast_arrays(
            np.concatenate(path_rows),
            len(self._table_at) + np.arange(n_slices)[:, None],
            np.repeat(numbers, [len(rows) for rows in path_rows]),
            np.concatenate(chances),
        )
        entries.events.append(np.stack(columns, axis=-1).reshape(-1, 4))
        entries.event_counts += [columns[0].shape[1]] * n_slices

    def _states(
        self, stage: Path, path: Path, block: int, powers: Numbering
    ) -> tuple[IntArray, IntArray, IntArray, FloatArray]:
        """The block's states before and after (features x slices x settings of its coins), and
        for each setting its row in the weight table and the chance of the coins below the stage."""
        factoring, members = self._factoring, self._factoring.blocks[block]
        own = factoring.coins(path, block)
        coins = [*factoring.coins(stage, None), *own]
        nodes = factoring.hubs | members.nodes
        before, after = feature_states(
            factoring.network, self._builder, path, coins, nodes, members.features
        )
        served, total = served_counts(path, own)
        depth, shape = len(stage), (len(members.features), -1, len(served))
        rows = powers(np.hstack([served[:, :depth], (total - served)[:, :depth]]))
        return (
            before.reshape(shape),
            after.reshape(shape),
            rows,
            chance(served[:, depth:], total[depth:]),
        )


def _padded(pieces: list[IntArray]) -> IntArray:
    """Padding repeats the last entry, so it sets no condition apart that real entries do not."""
    states = np.hstack(pieces)
    return np.hstack([states, np.repeat(states[:, -1:], -states.shape[1] % WORD, axis=1)])


def _starts(counts: list[list[int]]) -> IntArray:
    ends = np.cumsum(counts).reshape(len(counts), -1)
    return np.c_[ends - counts, ends[:, -1]]

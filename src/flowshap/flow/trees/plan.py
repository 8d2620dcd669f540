"""A factored network as flat arrays for the kernel.

A *slice* is a stage with one setting of the hubs' indicators. In each slice a block has one *rest*
entry per setting of its own indicators, and one *event* per path out of the stage through it and
setting of that path's indicators, with an entry before and one after. A block's entries are laid
out as [rests | befores | afters], each padded to whole words, so that the entries which meet a
condition form one bit vector.
"""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from flowshap.flow.indicators import Snapshot, chance, served_counts
from flowshap.flow.network import Path
from flowshap.flow.states import Numbering, StateBuilder
from flowshap.flow.trees.factoring import Factoring
from flowshap.flow.trees.quadrature import grade_starts, points_by_grade, weight_table
from flowshap.types import FloatArray, IntArray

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
    event_path: IntArray
    event_chance: FloatArray
    """Of the indicators below the stage."""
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
    """Rows of (weight row, path, chance)."""
    rest_counts: list[int] = field(default_factory=list)
    event_counts: list[int] = field(default_factory=list)


class _HubPath(NamedTuple):
    path: Path
    hubs: Snapshot
    n_slices: int
    powers: Numbering
    """Numbers the rows of the stage's weight tables."""


class _Settings(NamedTuple):
    """The settings of a block's indicators on one path."""

    before: IntArray
    """Features x slices x settings."""
    after: IntArray
    rows: IntArray
    chances: FloatArray
    """Of the indicators below the stage."""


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
        event_row, event_path = events[:, :2].T.astype(np.int32, order="C")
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
            event_path,
            events[:, 2].copy(),
            np.array(self._table_at),
            np.array(self._grade_at),
            np.concatenate([table.ravel() for table in self._tables]),
        )

    def _add_stage(self, path: Path) -> None:
        factoring, network = self._factoring, self._factoring.network
        indicators = factoring.indicators(path, None)
        hubs = Snapshot(network, self._builder).extended(path, indicators, factoring.hubs)
        stage = _HubPath(path, hubs, 1 << len(indicators), Numbering(2 * len(path), first=1))
        for block in range(len(factoring.blocks)):
            self._add_block(stage, block)

        served, total = served_counts(path, indicators)
        # One child of each node is on an event's path, and so no indicator.
        n_indicators = np.array([len(network.children[node]) for node in path]) - total - 1
        points = points_by_grade(n_indicators, self._n_grades)
        distinct, table_of_slice = np.unique(served, axis=0, return_inverse=True)
        tables = [weight_table(counts, total, stage.powers.rows(), points) for counts in distinct]
        first = sum(table.size for table in self._tables)
        self._table_at += (first + table_of_slice.ravel() * tables[0].size).tolist()
        self._grade_at += [grade_starts(points)] * stage.n_slices
        self._tables += tables

    def _add_block(self, stage: _HubPath, block: int) -> None:
        entries, n_features = self._entries[block], len(self._factoring.blocks[block].features)
        rests = self._states(stage, stage.path, block)
        entries.rests.append(rests.after.reshape(n_features, -1))
        entries.rest_rows.append(np.tile(rests.rows, stage.n_slices))
        entries.rest_counts += [len(rests.rows)] * stage.n_slices

        exits = [c for _, c in self._factoring.indicators(stage.path[-1:], block)]
        paths = [p for c in exits for p in self._factoring.network.paths((*stage.path, c))]
        by_path = [self._states(stage, path, block) for path in paths]
        counts = [len(settings.rows) for settings in by_path]
        entries.event_counts += [sum(counts)] * stage.n_slices
        if paths:
            before, after, rows, chances = (
                np.concatenate(a, -1) for a in zip(*by_path, strict=True)
            )
            entries.befores.append(before.reshape(n_features, -1))
            entries.afters.append(after.reshape(n_features, -1))
            numbers = [self._paths.setdefault(path, len(self._paths)) for path in paths]
            events = np.c_[rows, np.repeat(numbers, counts), chances]
            entries.events.append(np.tile(events, (stage.n_slices, 1)))

    def _states(self, stage: _HubPath, path: Path, block: int) -> _Settings:
        members, indicators = self._factoring.blocks[block], self._factoring.indicators(path, block)
        snapshot = stage.hubs.extended(path, indicators, members.nodes)
        served, total = served_counts(path, indicators)
        depth, shape = len(stage.path), (len(members.features), len(served), stage.n_slices)
        before, after = (
            snapshot.at_sink(members.features, crossed).reshape(shape).transpose(0, 2, 1)
            for crossed in (False, True)
        )
        rows = stage.powers(np.hstack([served[:, :depth], (total - served)[:, :depth]]))
        return _Settings(before, after, rows, chance(served[:, depth:], total[depth:]))


def _padded(pieces: list[IntArray]) -> IntArray:
    """Padding repeats the last entry, so it sets no condition apart that real entries do not."""
    states = np.hstack(pieces)
    return np.hstack([states, np.repeat(states[:, -1:], -states.shape[1] % WORD, axis=1)])


def _starts(counts: list[list[int]]) -> IntArray:
    ends = np.cumsum(counts).reshape(len(counts), -1)
    return np.column_stack([ends - counts, ends[:, -1]])

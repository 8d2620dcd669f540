"""Groups that are one label in one-hot form. Each acts as a single node, which holds that label."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from flowshap.data.one_hot import is_one_label
from flowshap.data.schema import Column
from flowshap.graph.mechanism import Rule, plain_column
from flowshap.graph.noise import LabelOverride
from flowshap.graph.shape import Shape
from flowshap.types import FloatArray, Name

_FEWEST_ROWS = 10


@dataclass(frozen=True, eq=False)
class OneHotBlock:
    name: Name
    members: tuple[Name, ...]
    states: FloatArray
    """Members x 2: each one's cell where it is off, and where it is on."""

    @property
    def column(self) -> Column:
        """Its last level is that of the rows with no member on."""
        return plain_column(self.name, (*map(str, self.members), "(none)"))

    def label(self, cells: FloatArray) -> FloatArray:
        """From members x rows. NaN for a row that is not one-hot."""
        off, on = cells == self.states[:, :1], cells == self.states[:, 1:]
        level = np.where(on.any(axis=0), on.argmax(axis=0), len(self.members))
        return np.where((off | on).all(axis=0) & (on.sum(axis=0) <= 1), level, np.nan)


@dataclass(frozen=True, eq=False)
class BlockMember:
    level: int
    states: FloatArray

    def predict(self, cells: FloatArray) -> FloatArray:
        return np.where(np.isnan(cells), np.nan, self.states[1 * (cells == self.level)])

    def bind(self, node: Column, parents: Sequence[Column], sample: FloatArray) -> Rule:
        return Rule(self.predict, LabelOverride())


def find_blocks(
    shape: Shape, columns: Mapping[Name, Column], values: Mapping[Name, FloatArray]
) -> dict[Name, OneHotBlock]:
    """`columns` are those that may be members: the ones with no mechanism of the caller's."""
    blocks = {}
    for name, members in shape.groups.items():
        if len(members) < 2 or not columns.keys() >= set(members):
            continue
        states = np.array([_states(columns[member]) for member in members])
        block, cells = OneHotBlock(name, members, states), np.array([values[m] for m in members])
        cells = cells[:, ~np.isnan(cells).any(axis=0)]
        linked = any(parent in members for member in members for parent in shape.parents[member])
        if linked or cells.shape[1] < _FEWEST_ROWS or np.isnan(label := block.label(cells)).any():
            continue
        counts = np.bincount(label.astype(int), minlength=len(members) + 1)
        if is_one_label(counts[:-1], len(label), complete=not counts[-1]):
            blocks[name] = block
    return blocks


def collapsed(shape: Shape, blocks: Mapping[Name, OneHotBlock]) -> Shape:
    """The graph with each block as one plain node."""
    if not blocks:
        return shape
    node = {member: block.name for block in blocks.values() for member in block.members}
    edges = [
        (node.get(cause, cause), node.get(effect, effect))
        for effect, causes in shape.parents.items()
        for cause in causes
    ]
    groups = {name: members for name, members in shape.groups.items() if name not in blocks}
    return Shape.of(edges, groups, [node.get(name, name) for name in shape.parents])


def _states(column: Column) -> list[float]:
    if column.labels is None:
        return [0.0, 1.0]
    return [column.labels.index(flag) if flag in column.labels else -1 for flag in (False, True)]

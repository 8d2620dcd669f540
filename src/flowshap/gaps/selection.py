"""Whether the groups were chosen from one population, or are two that differ.

Either way a limit on a node or on the prediction may part them with few exceptions. But a limit
that chose them cuts each off sharply, so that both crowd against it. Two populations thin out.
"""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from flowshap.data.schema import Column, Schema
from flowshap.gaps.populations import Populations
from flowshap.graph.mechanism import plain_column
from flowshap.types import BoolArray, FloatArray, Name

_MOST_EXCEPTIONS, _MOST_BY_LABELS, _RARE = 0.1, 0.06, 0.01
"""Shares of the rows."""
_CROWDED = 0.08
"""Two normal populations reach 0.04 at most, and the halves of one have 0.28."""
_FEWEST_VALUES = 4
"""On each side of a limit, for the sides to have a shape."""
_MOST_CONDITIONS, _FEWEST_BEYOND = 3, 10
_ROWS_PER_TERM = 3
_NEIGHBOURS, _VAST = 10, 15
_PREDICTION = plain_column("prediction")


@dataclass(frozen=True)
class _Split:
    nodes: tuple[Name, ...]
    """Empty for a score: the prediction, or a mix of the nodes."""
    exceptions: float
    """The rows on the other group's side, and a handicap for evidence that is less direct."""
    chosen: bool
    doubtful: bool
    crowded: bool = False
    """Whether the rows show a limit's sharp edge. Labels and a few values cannot."""
    apart: bool = False
    """Whether the rows between the groups were left out."""
    varied: bool = False
    """Whether it is by labels or a few values, and a group has several."""


@dataclass(frozen=True)
class Selection:
    best: tuple[_Split, ...]
    """Those that part the groups best, and agree on why."""

    @classmethod
    def find(
        cls, nodes: Collection[Name], schema: Schema, people: Populations, predictions: FloatArray
    ) -> Self:
        """A column outside the `nodes` says nothing: it may be the decision, or the year."""
        once = people.distinct
        in_first, outputs = people.contrast[once], predictions[once].T
        cells = zip(schema.columns, people.rows[once].T, strict=True)
        columns = [(column, own) for column, own in cells if column.name in nodes]
        found = list(_splits(columns, outputs, in_first))
        ranks = [(s.exceptions, not s.nodes, s.doubtful, not s.chosen) for s in found]
        best = (split for split, rank in zip(found, ranks, strict=True) if rank == min(ranks))
        return cls(tuple(best))

    @property
    def by_score(self) -> bool:
        return any(split.chosen and not split.nodes for split in self.best)

    @property
    def by_nodes(self) -> set[Name]:
        return {node for split in self.best if split.chosen for node in split.nodes}

    @property
    def surely_by_nodes(self) -> set[Name]:
        return set() if any(split.doubtful for split in self.best) else self.by_nodes

    def doubt(self, learnt: Collection[Name]) -> str | None:
        """What was assumed, if the data left it open and it bears on a `learnt` mechanism."""
        for split in self.best:
            if not learnt or (split.nodes and {*split.nodes}.isdisjoint(learnt)):
                continue
            by = repr(split.nodes[0]) if split.nodes else "a score of the features"
            if split.apart:
                return (
                    f"The groups were chosen by {by}, and the rows between them are left out. "
                    "Mechanisms that are learnt from two extremes overstate each cause's effect. "
                    "Pass graph.fit(everyone) with keep_fit=True."
                )
            if split.doubtful or split.varied:
                return f"The groups hardly overlap in {by}, and the data do not show why. " + (
                    "The credits assume that they were chosen by it, and share their mechanisms. "
                    "If they are two populations, add a column for the group to the graph, as a "
                    "cause of each node that may differ."
                    if split.chosen
                    else "The credits assume two populations, whose mechanisms may differ. If "
                    "they were chosen by it, pass graph.fit(everyone) with keep_fit=True."
                )
        return None


def _splits(
    columns: Sequence[tuple[Column, FloatArray]], outputs: FloatArray, in_first: BoolArray
) -> Iterator[_Split]:
    """Each way to part the groups with few exceptions."""
    found = [split for column in columns if (split := _split(*column, in_first))]
    terms = _terms(columns, len(in_first))
    if 2 < terms.shape[1] <= np.bincount(in_first).min() / _ROWS_PER_TERM:
        # Two populations differ most along Fisher's discriminant, and thin out most clearly there.
        mix = terms @ np.linalg.lstsq(terms, 1.0 * in_first)[0]
        split = _split(_PREDICTION, mix, in_first)
        # It was fitted to part the groups, so a faint edge in it is no evidence.
        if split and not (split.chosen and split.doubtful):
            handicapped = split.exceptions + 2 * np.sqrt(split.exceptions) + 1
            found.append(_Split((), handicapped, split.chosen, split.chosen or split.doubtful))
    yield from found
    for cells in outputs:
        if (split := _split(_PREDICTION, cells, in_first)) and split.crowded:
            yield replace(split, nodes=())
        elif split:
            # A model with steps thins out its own outputs, so the nodes must bear that out.
            doubtful = any(not own.chosen for own in found)
            yield _Split((), 1.5 * split.exceptions + 8, True, doubtful)
    rule = _rule([*columns, *((_PREDICTION, cells) for cells in outputs)], in_first)
    if len(rule) > 1:
        by_score = any(column is _PREDICTION for column in rule)
        yield _Split(() if by_score else tuple(column.name for column in rule), 0, True, False)


def _split(column: Column, cells: FloatArray, in_first: BoolArray) -> _Split | None:
    """By the column's labels, or by the limit that leaves the fewest exceptions."""
    present = ~np.isnan(cells)
    cells, in_first = cells[present], in_first[present]
    values, codes, counts = np.unique(cells, return_inverse=True, return_counts=True)
    sizes = np.bincount(in_first, minlength=2)
    if not sizes.all() or len(values) < 2:
        return None
    lead = np.bincount(codes, np.where(in_first, 1, -1))
    if column.categorical:
        side, shaped = (lead > 0)[codes], False
    else:
        last = np.abs(lead.cumsum()[:-1] - lead.sum() / 2).argmax()
        side, shaped = codes > last, _FEWEST_VALUES <= last + 1 <= len(values) - _FEWEST_VALUES
    agree = side == in_first
    agree = agree if agree.mean() > 0.5 else ~agree
    # A label that only one row has would agree with any groups.
    wrong = int((~agree).sum() + column.categorical * (counts == 1).sum())
    share = wrong / len(cells)
    if share > (_MOST_EXCEPTIONS if shaped else _MOST_BY_LABELS) or 3 * wrong > 2 * sizes.min():
        return None
    if not shaped:
        # Several values on a side may as well be a column that was recoded between two periods.
        return _Split((column.name,), wrong, True, share > _RARE, varied=len(values) > 2)
    crowding = _crowding(_unbounded(cells), side, agree)
    margin = min(0.07, 0.02 + np.sqrt(0.1 / sizes.min()))
    doubtful = bool(abs(crowding - _CROWDED) < margin)
    crowded = crowding > _CROWDED
    apart = crowded and _is_empty_after(_unbounded(values), int(last))
    return _Split((column.name,), wrong, crowded, doubtful, crowded, apart)


def _is_empty_after(values: FloatArray, last: int) -> bool:
    """Whether the step to the next of these ascending values is vast beside the steps around it,
    and no trifle beside the range."""
    steps = np.diff(values)
    around = np.delete(steps, last)[max(last - _NEIGHBOURS, 0) : last + _NEIGHBOURS]
    return bool(steps[last] > max(_VAST * around.mean(), np.ptp(values) / 50))


def _crowding(cells: FloatArray, above: BoolArray, agree: BoolArray) -> float:
    """How sharply the groups end at the limit. Each counts its rows within half its interquartile
    range of its side's edge, less twice those as near on the other side."""
    upper, lower = cells[above].min(), cells[~above].max()
    depth, counts = np.where(above, cells - upper, lower - cells), []
    for group in (above == agree, above != agree):
        reach = np.ptp(np.quantile(depth[group & agree], [0.25, 0.75])) / 2
        near = agree[group & (depth <= reach)]
        # Any group has some rows at its own edge. They prove less across an empty stretch.
        inside = near.sum() - (2 if upper - lower < reach / 2 else 8)
        counts.append((group.sum(), inside, inside - 2 * (~near).sum()))
    (smaller, inside, of_smaller), (larger, _, of_larger) = sorted(counts)
    of_both = min(of_smaller, of_larger) / smaller
    if larger < 2 * smaller:
        return float(of_both)
    # A few overrides blur a small group's edge, but not that of a large one.
    return float(max(of_both, min(inside / smaller, of_larger / larger)))


def _rule(columns: Sequence[tuple[Column, FloatArray]], in_first: BoolArray) -> list[Column]:
    """The few columns whose conditions together pick out one group exactly, as sex and race do for
    black women. Empty if there is no such rule."""
    for group in (in_first, ~in_first):
        fails = np.array([_is_unlike(*column, group) for column in columns])
        n_failed, kept = fails.sum(axis=0), []
        for number in np.argsort(fails.sum(axis=1), kind="stable"):
            if (n_failed - fails[number])[~group].all():
                n_failed -= fails[number]
            else:
                kept.append(number)
        if len(kept) > _MOST_CONDITIONS or not n_failed[~group].all():
            continue
        if all(_chose(columns[k][0], columns[k][1], group, n_failed == fails[k]) for k in kept):
            return [columns[k][0] for k in kept]
    return []


def _is_unlike(column: Column, cells: FloatArray, group: BoolArray) -> BoolArray:
    missing = np.isnan(cells)
    own = cells[group & ~missing]
    if column.categorical or not len(own):
        unlike = ~np.isin(cells, own)
    else:
        unlike = (cells < own.min()) | (cells > own.max())
    return np.where(missing, not missing[group].any(), unlike)


def _chose(column: Column, cells: FloatArray, group: BoolArray, rows: BoolArray) -> bool:
    """Whether the column chose the group among the `rows` that meet a rule's other conditions. A
    band, such as ages 30 to 50, is judged at the end that has more rows beyond it."""
    if not column.categorical:
        below = cells < np.where(group & ~np.isnan(cells), cells, np.inf).min()
        rows = max(rows & (group | below), rows & ~below, key=np.count_nonzero)
        if np.count_nonzero(rows & ~group) < _FEWEST_BEYOND:
            return False
    split = _split(column, cells[rows], group[rows])
    return split is not None and split.chosen and not split.doubtful


def _terms(columns: Sequence[tuple[Column, FloatArray]], n_rows: int) -> FloatArray:
    """Rows x terms: a constant, each number in standard units, and a flag for each common label."""
    terms = [np.ones(n_rows)]
    for column, cells in columns:
        present = ~np.isnan(cells)
        values, counts = np.unique(cells[present], return_counts=True)
        if column.categorical:
            terms += [1.0 * (cells == value) for value in values[counts > _RARE * n_rows][1:]]
        elif len(values) > 1:
            own, term = _unbounded(cells[present]), np.zeros(n_rows)
            term[present] = (own - own.mean()) / (own.std() or 1)
            terms.append(term)
    return np.column_stack(terms)


def _unbounded(cells: FloatArray) -> FloatArray:
    """Chances and amounts pile up at their bounds, which would hide a sharp edge or feign one."""
    if cells.min() >= 0 and cells.max() <= 1:
        chances = cells.clip(1e-12, 1 - 1e-12)
        return np.asarray(np.log(chances / (1 - chances)))
    return np.log(cells) if cells.min() > 0 else cells

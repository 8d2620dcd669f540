"""The people of both groups, as one table and then as one set of encoded rows."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from flowshap.data.background import checked_weights
from flowshap.data.schema import Column, Schema, differ
from flowshap.data.table import Table
from flowshap.errors import FlowshapError
from flowshap.sampling.replicates import student_factor
from flowshap.seeds import generator
from flowshap.types import AnyArray, BoolArray, FloatArray, IntArray, Name

N_CLUSTERS = 256
FEWEST_PEOPLE = 5
_FEWEST_COPIES = 10
_CLUSTER_STREAM, _RESAMPLING_STREAM = 40, 41


def pair_of(given: Any, name: str) -> tuple[Any, Any]:
    if given is None:
        return None, None
    if not isinstance(given, tuple | list) or len(given) != 2:
        raise FlowshapError(
            f"`{name}` takes a pair, with one part for each group: {name}=(of_first, of_second)."
        )
    return given[0], given[1]


def pooled(
    tables: Sequence[Table],
    names: Collection[Name],
    categorical: Collection[Name],
    fitted: Iterable[Column],
) -> Table:
    """The first table's rows and then the second's, held as the second holds them. A column that
    is constant in each group shows its kind only there."""
    first, second = tables
    names = [name for name in second.names if name in names or not second.named]
    schema, lower = Schema.read(second, names, categorical, fitted)
    upper, schema = schema.encode(first)
    frame = schema.decode(np.vstack([upper, lower]), [schema.positions[name] for name in names])
    return Table(frame, "the two groups", names)


@dataclass(frozen=True, eq=False)
class Populations:
    """In a fixed order, with the first group first, and without the rows that have no weight."""

    rows: FloatArray
    targets: FloatArray
    """Rows x outputs for a loss, and otherwise rows x 0."""
    in_first: BoolArray
    weights: FloatArray
    """They sum to 1 in each group."""
    cluster: IntArray
    """People are dealt into clusters, which are resampled whole. So the memory for the errors does
    not grow with the rows, and someone who is in both groups counts as one person."""
    distinct: BoolArray
    """All rows, but for a subgroup that is compared with everyone: then only everyone's."""
    contrast: BoolArray
    """The first group, or else such a subgroup, also where its people are among everyone."""

    @classmethod
    def of(
        cls,
        tables: Sequence[Table],
        rows: FloatArray,
        targets: FloatArray,
        weights: Any,
        ids: Any,
        seed: int,
    ) -> Self:
        given = zip(tables, pair_of(weights, "weights"), strict=True)
        parts = [checked_weights(t.aligned(own, "weights"), t.n_rows) for t, own in given]
        shares = np.concatenate([part / part.sum() for part in parts])
        in_first = np.arange(len(rows)) < tables[0].n_rows
        people = _identities(tables, rows, ids)
        repeated = np.where(np.bincount(people)[people] > 1, people, -1)
        order = np.lexsort((repeated, shares, *targets.T, *rows.T[::-1], ~in_first))
        order = order[shares[order] > 0]
        in_first, people = in_first[order], pd.factorize(people[order])[0]
        for table, side in zip(tables, (in_first, ~in_first), strict=True):
            if (n_people := len(np.unique(people[side]))) < FEWEST_PEOPLE:
                raise FlowshapError(
                    f"A gap needs at least {FEWEST_PEOPLE} people in each group, and {table.role} "
                    f"has {n_people}. For single rows, use explain_flow or explain."
                )
        # The first group's own people, then the shared ones, then the second's: each group's are
        # a run, and so spread evenly however few they are.
        run = np.bincount(people, ~in_first) / np.bincount(people)
        turn = np.lexsort(
            (generator(seed, _CLUSTER_STREAM).random(len(run)), np.sign(run), run == 1)
        )
        cluster = np.argsort(turn)[people] % N_CLUSTERS
        nesting = _nesting(rows[order], people, in_first)
        return cls(rows[order], targets[order], in_first, shares[order], cluster, *nesting)

    def __len__(self) -> int:
        return len(self.rows)

    @cached_property
    def sides(self) -> list[IntArray]:
        return [np.flatnonzero(self.in_first), np.flatnonzero(~self.in_first)]

    @cached_property
    def cluster_weights(self) -> FloatArray:
        """Groups x clusters."""
        sums = [np.bincount(self.cluster[own], self.weights[own], N_CLUSTERS) for own in self.sides]
        return np.array(sums, dtype=np.float64)

    @property
    def fitting_weights(self) -> FloatArray:
        """Each group counts by its number of rows, as weights have no unit."""
        return self.weights * np.where(self.in_first, *map(len, self.sides))

    def means(self, values: FloatArray) -> FloatArray:
        """Groups x outputs."""
        return np.array([self.weights[own] @ values[own] for own in self.sides])

    def gap_error(self, values: FloatArray) -> FloatArray:
        """Per output, the standard error of the gap between the means."""
        means, sums = self.means(values), np.zeros((N_CLUSTERS, values.shape[1]))
        signed = np.where(self.in_first[:, None], values - means[0], means[1] - values)
        np.add.at(sums, self.cluster, self.weights[:, None] * signed)
        return np.asarray(np.linalg.norm(sums, axis=0) * self.small_sample_factor)

    @property
    def small_sample_factor(self) -> float:
        """Widens an error for the smaller group's effective number of people."""
        size = max(2, round(1 / (self.cluster_weights**2).sum(axis=1).max()))
        return float(np.sqrt(size / (size - 1)) * student_factor(size - 1))

    def is_split_by(self, column: Column, cells: FloatArray) -> bool:
        """Whether the column tells the groups apart: by its labels, or by a threshold."""
        first, second = (np.unique(cells[own][~np.isnan(cells[own])]) for own in self.sides)
        if not len(first) or not len(second):
            return False
        if column.categorical:
            return not len(np.intersect1d(first, second))
        return bool(first[-1] < second[0] or second[-1] < first[0])


def resamplings(n_refits: int, seed: int) -> FloatArray:
    """Clusters x refits: the factor on each weight, as in the Bayesian bootstrap."""
    return generator(seed, _RESAMPLING_STREAM).standard_exponential((N_CLUSTERS, n_refits))


def _identities(tables: Sequence[Table], rows: FloatArray, ids: Any) -> IntArray:
    """A number for each row's person. Without `ids`, two frames share people if they were cut from
    one: then each index label that both have is on the same row in both, or one frame's rows all
    recur in the other."""
    first, second = tables
    if ids is not None:
        labels = np.concatenate(
            [_ids(*pair) for pair in zip(tables, pair_of(ids, "ids"), strict=True)]
        )
        return np.asarray(pd.factorize(labels, sort=True)[0])
    people = np.arange(len(rows))
    if first.indexed and second.indexed and all(pd.Index(t.index).is_unique for t in tables):
        twin = pd.Index(first.index).get_indexer(second.index)
        shared = first.n_rows + np.flatnonzero(twin >= 0)
        if not differ(rows[twin[twin >= 0]], rows[shared]).any():
            people[shared] = twin[twin >= 0]
    if people[first.n_rows :].min() >= first.n_rows:
        twin = _copies(rows, first.n_rows)
        people[first.n_rows :][twin >= 0] = twin[twin >= 0]
    return people


def _copies(rows: FloatArray, n_first: int) -> IntArray:
    """If one group is a part of the other, the place in the first of each of the second's rows, or
    else -1. Common rows recur by chance, so enough must be ones that the larger group has once."""
    hashes = pd.util.hash_pandas_object(pd.DataFrame(rows), index=False)
    sides = hashes[:n_first], hashes[n_first:]
    first, second = (pd.MultiIndex.from_arrays([s, s.groupby(s).cumcount()]) for s in sides)
    twin, (smaller, larger) = first.get_indexer(second), sorted(sides, key=len)
    n_telling = smaller.isin(larger.drop_duplicates(keep=False)).sum()
    is_part = (twin >= 0).sum() == len(smaller) and n_telling >= _FEWEST_COPIES
    return np.asarray(np.where(is_part, twin, -1))


def _nesting(
    rows: FloatArray, people: IntArray, in_first: BoolArray
) -> tuple[BoolArray, BoolArray]:
    """The `distinct` rows and the `contrast`."""
    for part in (in_first, ~in_first):
        members = np.isin(people, people[part])
        copies = members & ~part
        # Both groups' rows are sorted, so those of a subgroup recur in the same order.
        if (
            copies.sum() == part.sum() < (~part).sum()
            and not differ(rows[part], rows[copies]).any()
        ):
            return ~part, members
    return np.ones(len(rows), dtype=bool), in_first


def _ids(table: Table, given: Any) -> AnyArray:
    labels = np.asarray(table.aligned(given, "ids"), dtype=object)
    if labels.shape != (table.n_rows,) or pd.isna(labels).any():
        raise FlowshapError(
            f"`ids` needs a label for each of the {table.n_rows:,} rows of {table.role}."
        )
    return labels

"""Dividing an ensemble's leaves among plans, pricing those, and running them.

Credit is linear in the model, so each leaf may have a plan of its own, on the network cut down to
its features' ancestors. One plan for all leaves is best where it is small enough.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from flowshap.flow.context import FlowContext
from flowshap.flow.network import ROOT, Network, Path
from flowshap.flow.states import Batch, StateBuilder
from flowshap.flow.trees.factoring import Factoring
from flowshap.flow.trees.leaves import Leaves
from flowshap.flow.trees.plan import Planner
from flowshap.sampling.parallel import stop_if_abandoned
from flowshap.types import BoolArray, FloatArray

MOST_ENTRIES = 4_000_000
_MOST_POINTS = 200_000
_MOST_FEATURE_SETS = 2_000
_MOST_PATHS_PLANNED = 20_000
_SMALL_PLAN = 200_000

# The price list, in nanoseconds per pair of rows, fitted to timings of the kernel.
_PER_PLAN, _PER_ENTRY, _PER_VISIT, _PER_TERM_AND_SLICE, _PER_POINT = 8_000, 4, 30, 8, 0.5
_OPEN_SIDES = 0.72
"""The share of a split's two sides that a pair's states reach, on average."""


@dataclass(frozen=True, eq=False)
class Part:
    """Some leaves, and the factored network that serves them."""

    factoring: Factoring
    leaves: Leaves
    chosen: BoolArray

    @cached_property
    def most_blocks(self) -> int:
        return min(len(self.factoring.blocks), int(self.leaves.n_features[self.chosen].max()))

    @cached_property
    def n_grades(self) -> int:
        return sum(sorted(self.factoring.degrees)[-self.most_blocks :]) // 2 + 1

    @cached_property
    def within_reach(self) -> bool:
        factoring = self.factoring
        return (
            factoring.size <= MOST_ENTRIES
            and self.n_grades ** max(factoring.slices) <= _MOST_POINTS
            and factoring.network.path_counts[ROOT] <= _MOST_PATHS_PLANNED
        )

    @cached_property
    def nanoseconds(self) -> float:
        if not self.within_reach:
            return np.inf
        reached = _OPEN_SIDES ** self.leaves.depth[self.chosen]
        factors = np.minimum(0.6 * self.leaves.n_features[self.chosen], self.most_blocks)
        grade = 1 + factors * np.mean(self.factoring.degrees) / 2
        per_term = sum(
            n_slices * (_PER_TERM_AND_SLICE + _PER_POINT * factors * grade**length)
            for length, n_slices in self.factoring.slices.items()
        )
        return float(
            _PER_PLAN + _PER_ENTRY * self.factoring.size + reached @ (_PER_VISIT + per_term)
        )


def divide(network: Network, leaves: Leaves, ceiling: float = np.inf) -> list[Part]:
    """Parts that hold every leaf once. Some may be out of reach. The search for a division ends
    once its price passes the `ceiling`."""
    everything = np.ones(len(leaves.nodes), dtype=bool)
    if not everything.size:
        return []
    whole = Part(Factoring.best(network.cut_to(leaves.ensemble.splits)), leaves, everything)
    if whole.within_reach and whole.factoring.size <= _SMALL_PLAN:
        return [whole]
    sets, set_of_leaf = leaves.feature_sets
    if len(sets) > _MOST_FEATURE_SETS:
        return [whole]
    parts, unplanned, spent = [], np.ones(len(sets), dtype=bool), 0.0
    for number in np.argsort(-sets.sum(axis=1), kind="stable"):
        if not unplanned[number]:
            continue
        factoring = Factoring.best(network.cut_to(np.flatnonzero(sets[number]).tolist()))
        served = np.arange(len(sets)) == number
        if factoring.size <= _SMALL_PLAN:  # its subsets come along at no cost
            served = unplanned & ~(sets & ~sets[number]).any(axis=1)
        unplanned &= ~served
        parts.append(Part(factoring, leaves, served[set_of_leaf]))
        if (spent := spent + parts[-1].nanoseconds) > ceiling:
            return [whole]
    if price([whole]) <= price(parts) and whole.within_reach:
        return [whole]
    return parts


def price(parts: list[Part]) -> float:
    """Nanoseconds per pair of rows; infinite if the plans would not fit."""
    fits = sum(part.factoring.size for part in parts) <= MOST_ENTRIES
    return sum(part.nanoseconds for part in parts) if fits else np.inf


class TreeWork:
    description = "trees"
    model_rows = 0

    def __init__(self, context: FlowContext, parts: list[Part]) -> None:
        builder, n_columns = StateBuilder(context.network), len(context.problem.schema.columns)
        numbers: dict[Path, int] = {}
        planners = [Planner(part.factoring, part.n_grades, builder, numbers) for part in parts]
        self._states = builder.finish()
        self._jobs = [
            (
                part.leaves.forest(part.chosen),
                planner.finish(self._states.spans, n_columns),
                len(part.leaves.ensemble.layers) + 2,
                part.most_blocks,
            )
            for part, planner in zip(parts, planners, strict=True)
        ]
        self._n_outputs = context.n_outputs
        self.paths = list(numbers)
        self.cells = 4 * self._states.size + len(self.paths) * context.n_outputs
        self.nanoseconds = price(parts)

    def credit(self, batch: Batch) -> FloatArray:
        from flowshap.flow.trees.kernels import add_credit, workspace

        stop_if_abandoned()
        table = np.ascontiguousarray(self._states.table(batch).T)
        credit = np.zeros((len(table), len(self.paths), self._n_outputs))
        for forest, plan, n_stacked, most_blocks in self._jobs:
            add_credit(
                forest, plan, *workspace(forest, plan, n_stacked, most_blocks), table, credit
            )
        return credit

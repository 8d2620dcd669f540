"""Components that each have jointly normal scores and independent states.

Given some cells, each component's weight and its normal are closed forms. The Gaussian and the
copula are the case of one component.
"""

from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any, Self

import numpy as np

from flowshap.approaches.base import BatchSampler, Drawer, Draws, Training, row_by_row
from flowshap.approaches.shared.coding import ScoreCoding
from flowshap.approaches.shared.control import cell_effects, fit_control
from flowshap.approaches.shared.layout import (
    LEAST_TAIL,
    SERIES_DEGREE,
    SERIES_MIDDLE,
    TAIL_END,
    TAIL_STEPS,
    WIDTH,
    Blocks,
    CodedRows,
    Columns,
    Components,
    ComponentTables,
    Control,
    Proposal,
    Transforms,
)
from flowshap.approaches.shared.workspace import Workspace
from flowshap.arrays import by_pattern, plain
from flowshap.types import AnyArray, BoolArray, FloatArray, IntArray

_QUANTILES = 4096
_COST_OF_ONE, _COST_OF_SEVERAL = 27, 54
"""A coalition's worth in model rows, by components. Several are factored together, in vectors."""
_MEETINGS_IF_RARE, _MOST_DRAWS_IF_RARE = 96, 8192
"""How often a row's draws would meet a rare state, if its column were always hidden. It may matter
in only a quarter of them, and be far rarer in this row's components. 32 is too few."""
_HIGHEST_FLOOR, _MOST_EXTRA_SHARE = 1 / 47, 1 / 16
"""Rare chances are raised to a floor. The second bounds what is lost where none of them matters.
At a power of two, replicates would all meet a rare state equally often, and hide its error."""


@dataclass(frozen=True, eq=False)
class NormalMixture(BatchSampler):
    coding: ScoreCoding
    components: Components
    control: Control
    by_influence: IntArray
    """The first columns follow the fewest Sobol coordinates, and so are integrated best."""
    facts: dict[str, Any]
    n_uniforms: int
    coalition_cost: int

    @classmethod
    def of(
        cls, training: Training, coding: ScoreCoding, components: Components, facts: dict[str, Any]
    ) -> Self:
        control = fit_control(training, coding, components)
        several = len(components.shares) > 1
        n_uniforms = several + len(coding.scored) + len(coding.stated) + coding.n_residuals
        sizes = n_uniforms, _COST_OF_SEVERAL if several else _COST_OF_ONE
        components = Components._make(map(np.ascontiguousarray, components))
        return cls(coding, components, control, _by_influence(training, coding), facts, *sizes)

    @property
    def info(self) -> dict[str, Any]:
        return self.facts

    @property
    def fewest_draws(self) -> int:
        tilted = self._proposals[True]
        rare = (tilted.ratios < 0.5).any() or (tilted.boosts > 2).any()
        return min(_MOST_DRAWS_IF_RARE, round(_MEETINGS_IF_RARE / tilted.floor)) * bool(rare)

    def draw_batch(
        self, known: BoolArray, stops: IntArray, rows: FloatArray, uniforms: FloatArray, tilt: bool
    ) -> Draws:
        flat, _ = self._drawer(rows, tilt, share=False)(known, stops, uniforms)
        return Draws._make(part.reshape(*part.shape[:-1], len(rows), stops[-1]) for part in flat)

    def for_rows(self, rows: FloatArray, tilt: bool) -> Drawer:
        return self._drawer(rows, tilt, share=True)

    def _drawer(self, rows: FloatArray, tilt: bool, share: bool) -> Drawer:
        from flowshap.approaches.shared.kernels import draw_rows
        from flowshap.approaches.shared.sharing import cell_keys, share_runs

        coding = self.coding
        scores, states = coding.encode(rows)
        effects = cell_effects(self.control, coding, scores, states)
        gaps = np.packbits(np.isnan(scores), axis=1)
        order = np.lexsort([np.arange(len(rows)), *gaps.T])
        patterns = np.zeros_like(order)
        patterns[order[1:]] = np.diff(gaps[order], axis=0).any(axis=1).cumsum()
        # Always copied, or numba would compile the kernel once for each kind of array.
        coded = CodedRows(
            rows.copy(), scores, states, coding.classes(rows), effects, patterns, order
        )
        columns, blocks, _, tables = self._fitted
        work = Workspace.of(columns, blocks, tables)
        shared, identities = (
            (*self._fitted, self.control, self._proposals[tilt], work),
            coding.identities,
        )
        # Rows that keep the same identities can infer the same hidden cells.
        held = identities.hold(rows[order]) if identities else np.ones((len(rows), 1), dtype=bool)
        parts = [(coded._replace(order=order[at]), own) for at, own in by_pattern(held)]
        keys = cell_keys(coded.cells)

        def draw(known: BoolArray, stops: IntArray, uniforms: FloatArray) -> tuple[Draws, IntArray]:
            masks = [
                identities.implied(known, own) if identities else (known.copy(), known.copy())
                for _, own in parts
            ]
            starts, drawn = row_by_row(stops, len(rows)), np.ones((len(known), len(rows)), bool)
            size = 0 if share else len(rows) * int(stops[-1])
            for (own, _), (implied, _) in zip(parts, masks, strict=True) if share else ():
                size = share_runs(keys, implied, stops, own.order, size, starts, drawn)
            draws = Draws(np.empty((rows.shape[1], size)), np.empty(size), np.empty(size))
            uniforms, spare = np.dsplit(uniforms, [uniforms.shape[2] - coding.n_residuals])
            uniforms, wanted = plain(uniforms), np.where(drawn, starts, -1)
            for (own, _), (implied, informing) in zip(parts, masks, strict=True):
                draw_rows(implied, informing, stops, wanted, uniforms, own, *shared, draws)
                if identities:
                    shares = spare[own.order] if len(spare) > 1 else spare
                    identities.restore(draws.cells, implied, stops, wanted[:, own.order], shares)
            return draws, starts

        return draw

    @cached_property
    def _states_of(self) -> dict[int, slice]:
        first = self.coding.columns.first_state
        return {column: slice(*first[column : column + 2]) for column in self.coding.stated}

    @cached_property
    def _fitted(self) -> tuple[Columns, Blocks, Transforms, ComponentTables]:
        parts, control, coding = self.components, self.control, self.coding
        effects, has_score = np.zeros(control.scales.shape), np.ones(control.scales.shape)
        for column, own in self._states_of.items():
            effects[column] = control.of_state[own] @ parts.chances[own]
            has_score[column] = parts.chances[own][-1]
        n, n_scores = len(parts.shares), len(coding.scored)
        tables = ComponentTables(
            n,
            coding.scored,
            _padded(parts.member == np.unique(parts.member)[:, None], 0),
            _padded(np.log(parts.shares)),
            _padded(parts.means),
            _padded(parts.covariances[: n_scores * (n > 1)]),
            parts.covariances[: n_scores * (n == 1), :, 0].copy(),
            _padded(parts.chances),
            _padded(np.log(parts.chances)),
            _padded(control.scales),
            _padded(control.offsets),
            _padded(effects * control.scales),
            _padded((has_score * control.scales)[coding.scored]),
            *coding.transforms.ranked_grids,
            *_normal_tables(),
            _padded(1 / coding.masses(parts.means, parts.covariances)),
            coding.leads[1],
        )
        columns = coding.columns._replace(by_influence=self.by_influence)
        return columns, coding.packed_blocks, coding.transforms.packed, tables

    @cached_property
    def _proposals(self) -> tuple[Proposal, Proposal]:
        """The true chances, and those that seek out rare states and small components."""
        shares = self.components.shares
        overall, floor = self.components.chances @ shares / shares.sum(), _HIGHEST_FLOOR
        while np.maximum(floor - np.r_[overall, shares], 0).sum() > _MOST_EXTRA_SHARE:
            floor /= 1.5
        return self._proposal(overall, 0.0), self._proposal(overall, floor)

    def _proposal(self, overall: FloatArray, floor: float) -> Proposal:
        true = self.components.chances
        chances = np.maximum(true, floor * np.minimum(true / overall[:, None], 1))
        chances = np.where(overall[:, None] < floor, chances, true)
        running = np.empty(true.shape)
        for own in self._states_of.values():
            chances[own] /= chances[own].sum(axis=0)
            running[own] = chances[own].cumsum(axis=0)
        boosts = np.maximum(floor / self.components.shares, 1)
        tables = (_padded(table) for table in (chances, running, true / chances, boosts))
        return Proposal._make([*tables, floor])


def _padded(table: AnyArray, filler: float | None = None) -> AnyArray:
    """In float32, with whole vectors of components. By default the last is repeated."""
    n = table.shape[-1]
    padded = table.astype(np.float32).take(np.arange(-(-n // WIDTH) * WIDTH), -1, mode="clip")
    if filler is not None:
        padded[..., n:] = filler
    return padded


@cache
def _normal_tables() -> tuple[FloatArray, AnyArray, FloatArray]:
    from scipy.special import ndtr, ndtri

    quantiles = ndtri(np.maximum(np.linspace(0, 1, _QUANTILES) ** 4 / 2, 1e-16))
    roots = np.linspace(np.log(2) ** 0.25, (-np.log(LEAST_TAIL)) ** 0.25, 200)
    series = np.polyfit(roots - SERIES_MIDDLE, -ndtri(np.exp(-(roots**4))), SERIES_DEGREE)
    return (
        quantiles,
        series.astype(np.float32),
        ndtr(np.linspace(-TAIL_END, TAIL_END, 2 * TAIL_END * TAIL_STEPS + 1)),
    )


def _by_influence(training: Training, coding: ScoreCoding) -> IntArray:
    """Columns by how closely their scores go with the prediction; those with none come last."""
    weights, strength = training.background.weights, np.zeros(len(training.columns))
    centred = training.predictions - weights @ training.predictions
    scores = np.nan_to_num(coding.encode(training.background.rows)[0])
    strength[coding.scored] = np.abs((scores.T * weights) @ centred).max(axis=1)
    # Rounding keeps the order of equals, such as duplicates, from depending on their units.
    return np.argsort(-np.round(strength / (strength.max() or 1), 6), kind="stable")

"""What a row's missing values may be, given its causes and the effects that it shows.

Candidates are drawn down the graph, weighted by how likely they make the cells that are present,
and resampled (likelihood weighting). A flow then picks among a row's completions as it samples.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from flowshap.graph.equations import Equations
from flowshap.graph.noise import AdditiveNoise, LabelOverride
from flowshap.limits import BATCH_CELLS
from flowshap.sampling.sobol import SobolStreams
from flowshap.seeds import generator
from flowshap.types import BoolArray, FloatArray, IntArray

CANDIDATES = 256
_FEWEST_CANDIDATES = 32
_MOST_COMPLETIONS = 1 << 17
_STREAM = 22


@dataclass(frozen=True, eq=False)
class Completions:
    values: FloatArray
    """Variables x completions."""
    first: IntArray
    count: IntArray
    """Per row, where its completions start, and how many it has."""

    @classmethod
    def of(cls, equations: Equations, rows: FloatArray, seed: int, most: int | None = None) -> Self:
        """Each row gets up to `most`. Without that limit, they depend on no other row."""
        most = most or CANDIDATES
        values = equations.variables(rows)
        gappy = np.flatnonzero(np.isnan(values[equations.n_shown :]).any(axis=0))
        first, count = np.arange(len(rows)), np.ones(len(rows), dtype=np.intp)
        if not len(gappy):
            return cls(values, first, count)
        uncertain, n_unknowns = is_uncertain(equations, values[:, gappy]), len(equations.shown_of)
        most, n_candidates = (most, max(most, _FEWEST_CANDIDATES)) if uncertain.any() else (1, 1)
        sobol = SobolStreams(1, n_unknowns, seed, (_STREAM,))
        points = sobol.points(np.zeros(n_candidates, dtype=np.intp), np.arange(n_candidates)).T
        # Rows that get few completions must not all err alike.
        shifts = generator(seed, _STREAM).random((1 + n_unknowns, len(gappy), 1)) * (
            most < CANDIDATES
        )
        step, parts = max(1, BATCH_CELLS // (n_candidates * len(values))), [values]
        for part in (slice(start, start + step) for start in range(0, len(gappy), step)):
            ranks = ((points[:, None] + shifts[1:, part]) % 1).clip(1e-9, 1 - 1e-9)
            candidates, weights = _candidates(equations, values[:, gappy[part]], ranks)
            places = (np.arange(most) + (0.5 + shifts[0, part]) % 1) / most
            parts.append(_resampled(candidates, weights, places, equations.n_shown))
        parts[0] = np.delete(values, gappy, axis=1)
        first -= np.searchsorted(gappy, first)
        first[gappy] = parts[0].shape[1] + most * np.arange(len(gappy))
        count[gappy] = np.where(uncertain, most, 1)
        return cls(np.hstack(parts), first, count)

    @classmethod
    def of_many(cls, equations: Equations, rows: FloatArray, seed: int) -> Self:
        """For a background: the more rows have gaps, the fewer completions each one needs."""
        n_gappy = np.isnan(rows[:, list(equations.shown_of.values())]).any(axis=1).sum()
        return cls.of(
            equations, rows, seed, int(np.clip(_MOST_COMPLETIONS // (n_gappy or 1), 1, CANDIDATES))
        )

    def __len__(self) -> int:
        return len(self.first)

    def __getitem__(self, rows: slice | IntArray) -> "Completions":
        return Completions(self.values, self.first[rows], self.count[rows])

    @property
    def typical(self) -> FloatArray:
        """Variables x rows: each row's middle completion."""
        return self.values[:, self.first + self.count // 2]

    def pick(self, uniforms: FloatArray) -> IntArray:
        """Positions in `values`, for uniform numbers with the rows on their last axis."""
        return self.first + (uniforms * self.count).astype(np.intp)


def is_uncertain(equations: Equations, values: FloatArray) -> BoolArray:
    """Per row, whether a missing value has to be drawn, and does not simply follow."""
    drawn = [variable for variable in equations.shown_of if _is_drawn(equations, variable)]
    return np.asarray(np.isnan(values[drawn]).any(axis=0))


def _is_drawn(equations: Equations, variable: int) -> bool:
    if variable not in equations.of:
        return equations.columns[variable].name in equations.model.marginals
    law = equations.of[variable].rule.law
    return not isinstance(law, LabelOverride) and not (
        isinstance(law, AdditiveNoise) and law.is_nil
    )


def _candidates(
    equations: Equations, values: FloatArray, ranks: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """Variables x rows x candidates, and their weights. `ranks` have a line for each unknown."""
    candidates = np.repeat(values[:, :, None], ranks.shape[2], axis=2)
    log_weights, varies = np.zeros(ranks.shape[1:]), np.isnan(values)
    varies[: equations.n_shown] = False
    for variable, own in zip(equations.shown_of, ranks, strict=True):
        marginal = equations.model.marginals.get(equations.columns[variable].name)
        if marginal is not None:
            rows = varies[variable]
            candidates[variable, rows] = marginal[(own[rows] * len(marginal)).astype(np.intp)]
    for variable, equation in equations.of.items():
        unknown, law = varies[variable].copy(), equation.rule.law
        rows = np.flatnonzero(unknown | varies[equation.parents].any(axis=0))
        if not len(rows):
            continue
        parents = candidates[np.array(equation.parents)[:, None], rows].reshape(
            len(equation.parents), -1
        )
        fitted, shape = equation.rule.predict(parents.T), (len(rows), ranks.shape[2])
        if variable in equations.computed:
            candidates[variable, rows], varies[variable, rows] = fitted[:, 0].reshape(shape), True
            continue
        lower, upper = law.ranks(candidates[variable, rows].ravel(), fitted)
        likelihood = np.log(np.fmax(upper - lower, 1e-300)).reshape(shape)
        log_weights[rows] += np.where(unknown[rows, None], 0, likelihood)
        if unknown.any():
            wanted = np.repeat(unknown[rows], shape[1])
            drawn = law.quantile(
                fitted[wanted], ranks[variable - equations.n_shown, unknown].ravel()
            )
            candidates[variable, unknown] = drawn.reshape(-1, shape[1])
    return candidates, np.exp(log_weights - log_weights.max(axis=1, keepdims=True))


def _resampled(
    candidates: FloatArray, weights: FloatArray, places: FloatArray, first_unknown: int
) -> FloatArray:
    """Variables x (rows x places), in order of each row's first unknown, which suits Sobol
    points."""
    rows = np.arange(len(weights))[:, None]
    unknown = first_unknown + (np.ptp(candidates[first_unknown:], axis=2) > 0).argmax(axis=0)
    order = np.argsort(candidates[unknown, rows[:, 0]], axis=1, kind="stable")
    ends = np.cumsum(weights[rows, order], axis=1)
    found = np.array([np.searchsorted(e, at * e[-1]) for e, at in zip(ends, places, strict=True)])
    return candidates[:, rows, order[rows, found]].reshape(len(candidates), -1)

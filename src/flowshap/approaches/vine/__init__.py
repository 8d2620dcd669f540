"""Vine copulas (Aas, Nagler, Jullum and Løland 2021), for dependence of any shape.

No one vine can be conditioned on every coalition, and a cover by D-vines grows exponentially. So
hidden columns are drawn one at a time, each from a C-vine on the columns known or drawn so far.
Its first trees are rooted where the dependence is least Gaussian, and have nonparametric pair
copulas. The later trees are Gaussian, and so amount to one linear regression. The trees depend
only on their roots, so all coalitions share them.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from flowshap import limits
from flowshap.approaches.base import Approach, BatchSampler, Dependence, Draws, Sampler, Training
from flowshap.approaches.copula import Copula
from flowshap.approaches.marginal import Marginal
from flowshap.approaches.shared.checks import refuse_unordered, require_extra
from flowshap.approaches.shared.deduplicated import distinct_columns
from flowshap.approaches.shared.transforms import NormalScoreBins
from flowshap.arrays import by_pattern
from flowshap.data.encoding import Encoder
from flowshap.options import whole_number
from flowshap.seeds import generator
from flowshap.types import BoolArray, FloatArray, IntArray

if TYPE_CHECKING:
    from flowshap.approaches.vine.kernels import ScoreBins
    from flowshap.approaches.vine.trees import Vines

_MOST_PIECES = 4_096


@dataclass(frozen=True)
class Vine(Approach):
    """Curved and tail dependence between numeric, ordered and two-valued columns."""

    depth: int = 2
    """The most trees with nonparametric pair copulas in a column's vine."""

    name: ClassVar[str] = "vine"

    def __post_init__(self) -> None:
        whole_number(self.depth, "depth", least=1)

    def check(self, training: Training) -> None:
        require_extra("vine", "pyvinecopulib")
        refuse_unordered(self, training)
        limits.VINE_FEATURES.check(len(training.columns), "The model")

    def fit(self, training: Training) -> Dependence:
        from flowshap.approaches.vine.trees import VineData, Vines

        if not training.encoder.varies.any():
            return Marginal().fit(training)
        origin, distinct = distinct_columns(training)
        background = distinct.background
        # A row that stands for many observations is split, so that its ties can be spread evenly.
        copies = np.ceil(background.weights * min(background.size, _MOST_PIECES) - 1e-9).clip(1)
        pieces = np.repeat(np.arange(len(background)), copies.astype(np.intp))
        counts = (background.counts / copies)[pieces]
        rows, gaps = _completed(distinct)[pieces], np.isnan(background.rows)[pieces]
        bins = NormalScoreBins.fit(rows, counts)
        vines = Vines(VineData.of(bins, rows, counts, gaps, training.seed))
        columns = training.encoder, origin, training.background.rows[0]
        return _FittedVine(*columns, bins, vines, int(self.depth), rows.shape[1])


@dataclass(frozen=True, eq=False)
class _FittedVine(BatchSampler):
    """A constant column, or a copy of another, is left out of the vines and filled in exactly."""

    encoder: Encoder
    origin: IntArray
    """Each column's place among those of the vines, or -1 for a constant."""
    constants: FloatArray
    bins: NormalScoreBins
    vines: "Vines"
    depth: int
    n_uniforms: int
    coalition_cost = 48

    def draw_batch(
        self, known: BoolArray, stops: IntArray, rows: FloatArray, uniforms: FloatArray, tilt: bool
    ) -> Draws:
        from scipy.special import ndtri

        from flowshap.approaches.vine.kernels import draw_steps

        # Copied, or numba would compile the kernel once for each kind of array.
        known, rows, normals = known.copy(), rows.copy(), np.ascontiguousarray(ndtri(uniforms))
        each = NormalScoreBins(tuple(self.bins.each[place] for place in self.origin))
        middles, shape = np.ascontiguousarray(each.middles(rows)), (len(rows), stops[-1])
        cells = np.repeat(rows.T[..., None], stops[-1], axis=2)
        for column in np.flatnonzero(self.origin < 0):
            cells[column][:, np.repeat(~known[:, column], np.diff(stops, prepend=0))] = (
                self.constants[column]
            )
        copies = self.origin[:, None] == np.arange(self.n_uniforms)
        for alike, usable in by_pattern(self.encoder.familiar(rows) & ~np.isnan(rows)):
            plans, nodes = self.vines.plan((known & usable) @ copies, self.depth)
            masks = self.origin, known, usable.copy(), stops
            draw_steps(plans, nodes, self._score_bins, *masks, alike, rows, middles, normals, cells)
        return Draws(cells, np.zeros(shape), np.ones(shape))

    @cached_property
    def _score_bins(self) -> "ScoreBins":
        from flowshap.approaches.vine.kernels import GUIDE_CELLS, TABLE_END, ScoreBins

        each = self.bins.each
        grid = np.r_[-np.inf, np.linspace(-TABLE_END, TABLE_END, GUIDE_CELLS + 1)[1:-1] - 1e-9]
        first = np.cumsum([0, *(len(own.values) for own in each)])[:-1, None]
        return ScoreBins(
            np.concatenate([np.append(own.inverse, np.inf) for own in each]),
            np.concatenate([own.values for own in each]),
            np.concatenate([own.scores[1::2] for own in each]),
            first + np.array([own.inverse.searchsorted(grid) for own in each]),
        )


def _completed(training: Training) -> FloatArray:
    """The background with its missing cells drawn from the Gaussian copula. Only the Gaussian
    pairs are fitted on those cells."""
    rows, copula = training.background.rows.copy(), Copula().fit(training)
    uniforms = generator(training.seed, 1).uniform(1e-9, 1, (len(rows), 1, rows.shape[1]))
    for chosen, missing in by_pattern(np.isnan(rows)):
        if missing.any():
            sampler = copula.given(~missing)
            assert isinstance(sampler, Sampler)
            rows[np.ix_(chosen, missing)] = sampler.draw(rows[chosen], uniforms[chosen])[:, 0]
    return rows

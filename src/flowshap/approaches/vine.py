"""Vine copulas (Aas, Nagler, Jullum and Løland 2021), for dependence of any shape.

No one vine can be conditioned on every coalition, and a cover by D-vines grows exponentially. So
hidden columns are drawn one at a time, each from a C-vine on the columns known or drawn so far.
Its first trees are rooted where the dependence is least Gaussian, and have nonparametric pair
copulas. The later trees are Gaussian, and so amount to one linear regression. The trees depend
only on their roots, so all coalitions share them.
"""

from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from flowshap.approaches.base import Approach, Dependence, Sampler, Training
from flowshap.approaches.copula import Copula
from flowshap.approaches.essentials import Essentials
from flowshap.approaches.normal import refuse_unordered
from flowshap.approaches.stretches import Stretches
from flowshap.approaches.survey import require_extra
from flowshap.core import limits
from flowshap.core.options import whole_number
from flowshap.core.sobol import generator
from flowshap.core.types import BoolArray, FloatArray, IntArray

if TYPE_CHECKING:
    from flowshap.approaches.vine_trees import Tree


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
        return Essentials(training, partial(_Vines, depth=int(self.depth)), knows_missing=False)


class _Vines(Dependence):
    coalition_cost = 2_048

    def __init__(self, training: Training, depth: int) -> None:
        from flowshap.approaches.vine_trees import Sample, Vines

        background = training.background
        rows, counts = _completed(training), background.weights * background.size
        self.stretches, self.depth = Stretches.of(rows, counts), depth
        self.n_uniforms = max(rows.shape[1], 1)
        present = ~np.isnan(background.rows.T)
        self.vines = Vines(Sample.of(self.stretches, rows, counts, present, training.seed))

    def given(self, known: BoolArray) -> Sampler:
        """Each step draws the hidden column that goes most closely with one at hand."""
        at_hand, steps = known.copy(), []
        while not at_hand.all():
            closeness = np.where(at_hand, self.vines.closeness, 0).max(axis=1)
            column = int(np.where(at_hand, -1, closeness).argmax())
            trees, used, slopes, spread = self.vines.regression(column, at_hand, self.depth)
            steps.append(_Step(column, trees, used, slopes, spread))
            at_hand[column] = True
        return _Chain(self.stretches, known.copy(), steps)


@dataclass(frozen=True, eq=False)
class _Step:
    column: int
    trees: "list[Tree]"
    used: IntArray
    slopes: FloatArray
    spread: float

    def draw(self, scores: dict[int, FloatArray], noise: FloatArray) -> FloatArray:
        """Carry the scores at hand down the trees, regress, and carry the draw back up."""
        roots = []
        for tree in self.trees:
            roots.append(scores[tree.root])
            scores = tree.condition(scores)
        drawn = self.spread * noise
        for column, slope in zip(self.used.tolist(), self.slopes, strict=True):
            drawn = drawn + slope * scores[column]
        for tree, root in zip(self.trees[::-1], roots[::-1], strict=True):
            drawn = tree.pairs[self.column].release(drawn, root)
        return drawn


@dataclass(frozen=True, eq=False)
class _Chain(Sampler):
    stretches: Stretches
    known: BoolArray
    steps: list[_Step]

    @property
    def nbytes(self) -> int:
        return len(self.steps) * (600 + 16 * len(self.known))

    def draw(self, rows: FloatArray, uniforms: FloatArray) -> FloatArray:
        from scipy.special import ndtri

        shown, shape = np.flatnonzero(self.known), (len(rows), uniforms.shape[1])
        known = self.stretches.scores(rows, shown)[:, :, None]
        scores = dict(zip(shown.tolist(), known, strict=True))
        cells = np.empty((len(self.steps), *shape))
        for number, step in enumerate(self.steps):
            margin = self.stretches.margins[step.column]
            place = np.searchsorted(margin.cuts, step.draw(scores, ndtri(uniforms[..., number])))
            scores[step.column] = margin.middles[place]
            cells[np.count_nonzero(~self.known[: step.column])] = margin.levels[place]
        return cells.transpose(1, 2, 0)


def _completed(training: Training) -> FloatArray:
    """The background with its missing cells drawn from the Gaussian copula. Only the Gaussian
    pairs are fitted on those cells."""
    rows, copula = training.background.rows.copy(), Copula().fit(training)
    patterns, pattern_of_row = np.unique(np.isnan(rows), axis=0, return_inverse=True)
    uniforms = generator(training.seed, 1).uniform(1e-9, 1, (len(rows), 1, rows.shape[1]))
    for number, missing in enumerate(patterns):
        if missing.any():
            chosen, sampler = np.flatnonzero(pattern_of_row == number), copula.given(~missing)
            assert isinstance(sampler, Sampler)
            rows[np.ix_(chosen, missing)] = sampler.draw(rows[chosen], uniforms[chosen])[:, 0]
    return rows

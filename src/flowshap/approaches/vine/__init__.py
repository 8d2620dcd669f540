"""Vine copulas (Aas, Nagler, Jullum and Løland 2021), for dependence of any shape.

No one vine can be conditioned on every coalition, and a cover by D-vines grows exponentially. So
hidden columns are drawn one at a time, each from a C-vine on the columns known or drawn so far.
Its first trees are rooted where the dependence is least Gaussian, and have nonparametric pair
copulas. The later trees are Gaussian, and so amount to one linear regression. The trees depend
only on their roots, so all coalitions share them.
"""

from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from flowshap import limits
from flowshap.approaches.base import Approach, Dependence, Sampler, Training
from flowshap.approaches.conditionals import by_pattern
from flowshap.approaches.copula import Copula
from flowshap.approaches.shared.checks import refuse_unordered, require_extra
from flowshap.approaches.shared.deduplicated import fit_deduplicated
from flowshap.approaches.shared.transforms import NormalScoreBins
from flowshap.options import whole_number
from flowshap.seeds import generator
from flowshap.types import BoolArray, FloatArray

if TYPE_CHECKING:
    from flowshap.approaches.vine.trees import ColumnVine, Vines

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
        return fit_deduplicated(training, self._fit, knows_missing=False)

    def _fit(self, training: Training) -> Dependence:
        from flowshap.approaches.vine.trees import VineData, Vines

        background = training.background
        # A row that stands for many observations is split, so that its ties can be spread evenly.
        copies = np.ceil(background.weights * min(background.size, _MOST_PIECES) - 1e-9).clip(1)
        pieces = np.repeat(np.arange(len(background)), copies.astype(np.intp))
        counts = (background.counts / copies)[pieces]
        rows, gaps = _completed(training)[pieces], np.isnan(background.rows)[pieces]
        bins = NormalScoreBins.fit(rows, counts)
        vines = Vines(VineData.of(bins, rows, counts, gaps, training.seed))
        return _FittedVine(bins, vines, int(self.depth), rows.shape[1])


@dataclass(frozen=True, eq=False)
class _FittedVine(Dependence):
    bins: NormalScoreBins
    vines: "Vines"
    depth: int
    n_uniforms: int
    coalition_cost = 2_048

    @property
    def compiled(self) -> bool:
        """Each coalition takes some Python, but a chunk's rows share it."""
        return True

    def given(self, known: BoolArray) -> Sampler:
        """Each step draws the hidden column that goes most closely with one at hand."""
        at_hand, steps = known.copy(), []
        while not at_hand.all():
            closeness = np.where(at_hand, self.vines.closeness, 0).max(axis=1)
            column = int(np.where(at_hand, -1, closeness).argmax())
            steps.append(self.vines.step(column, at_hand, self.depth))
            at_hand[column] = True
        return _VineSampler(self.bins, known.copy(), steps)


@dataclass(frozen=True, eq=False)
class _VineSampler(Sampler):
    bins: NormalScoreBins
    known: BoolArray
    steps: "list[ColumnVine]"

    @property
    def nbytes(self) -> int:
        return len(self.steps) * (600 + 16 * len(self.known))

    def draw(self, rows: FloatArray, uniforms: FloatArray) -> FloatArray:
        from scipy.special import ndtri

        n_steps, shape = len(self.steps), (len(rows), uniforms.shape[1])
        scores = np.repeat(self.bins.middles(rows), shape[1], axis=1)
        noise = ndtri(uniforms[..., :n_steps].transpose(2, 0, 1))
        noise = np.broadcast_to(noise, (n_steps, *shape)).reshape(n_steps, -1)
        cells = np.empty_like(scores)
        for step, own in zip(self.steps, noise, strict=True):
            column = step.column[0]
            cells[column], scores[column] = self.bins.snap(column, step.draw(scores, own))
        return cells[~self.known].reshape(n_steps, *shape).transpose(1, 2, 0)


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

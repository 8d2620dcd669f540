"""One model of dependence for numbers, labels, point masses and gaps: an ensemble of mixtures."""

from dataclasses import dataclass

import numpy as np

from flowshap.approaches.base import Approach, Training
from flowshap.approaches.mixture.em import Members
from flowshap.approaches.mixture.sample import Observations, mixture_coding
from flowshap.approaches.mixture.search import SEARCH_ROWS, best_shrinkage, best_size
from flowshap.approaches.shared.coding import ScoreCoding
from flowshap.approaches.shared.layout import Components
from flowshap.approaches.shared.normal_mixture import NormalMixture
from flowshap.options import whole_number
from flowshap.sampling.parallel import one_blas_thread
from flowshap.seeds import generator

_MIXTURE_STREAM = 31
_ROOM, _USUAL_ROOM, _COVARIANCE_CELLS = (16, 128), 64, 1 << 14
"""The components of all members. Their covariances set the cost of a coalition."""
_MOST_MEMBERS = 8
_MOST_SCORES = 128
"""Past this many there is one component."""
_EARLY_STEPS, _LATE_STEPS = 20, 5


@dataclass(frozen=True)
class Mixture(Approach):
    """Each component has its own normal for the ranks of the numbers, and its own chances for
    labels, point masses and gaps. Draws are values that occur in the background.

    `components` is the size of each mixture, by default the best on held-out rows. `members` is
    how many mixtures are fitted from different starts and averaged.
    """

    name = "mixture"
    components: int | None = None
    members: int | None = None

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if value is not None:
                object.__setattr__(self, name, whole_number(value, name, least=1))

    @one_blas_thread()
    def fit(self, training: Training) -> NormalMixture:
        random = generator(training.seed, _MIXTURE_STREAM)
        coding = mixture_coding(training, few_states=False)
        wide = len(coding.scored) > _MOST_SCORES
        if self.components == 1 or (wide and self.components is None):
            coding = mixture_coding(training, few_states=True)
        data, background = Observations.of(training, coding, random), training.background
        room = int(np.clip(_COVARIANCE_CELLS // max(len(coding.scored), 1) ** 2, *_ROOM))
        shrinkage, gain = best_shrinkage(data)
        gain += sum(
            block.information(background.rows, background.weights) for block in coding.blocks
        )
        size = self.components or 1
        if self.components is None and not wide:
            size, more = best_size(data, coding, shrinkage, room // 2, random)
            gain += more
        n_members = self.members or int(np.clip(min(room, _USUAL_ROOM) // size, 2, _MOST_MEMBERS))
        n_members = 1 if size == 1 else n_members
        components = _fitted([size] * n_members, data, coding, shrinkage, random)
        facts = {"components": size, "members": n_members, "held_out_gain": gain}
        return NormalMixture.of(training, coding, components, facts)


def _fitted(
    sizes: list[int],
    data: Observations,
    coding: ScoreCoding,
    shrinkage: float,
    random: np.random.Generator,
) -> Components:
    """In order of their mean prediction, along which draws are then spread evenly."""
    members = Members(sizes, data, coding, shrinkage)
    if sizes == [1]:
        return members.single(data)
    early = data[:SEARCH_ROWS]
    components = members.improve(members.start(early, random), early, _EARLY_STEPS)
    components = members.improve(components, data, _LATE_STEPS)
    order = np.argsort(members.mean_predictions(components, early), kind="stable")
    return Components._make(array[..., order] for array in components)

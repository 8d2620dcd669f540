"""Each column keeps its own distribution, and a normal links their ranks."""

from dataclasses import dataclass

from flowshap.approaches.base import Approach, Dependence, Training
from flowshap.approaches.shared.checks import refuse_unordered
from flowshap.approaches.shared.normal import fit_normal
from flowshap.approaches.shared.transforms import MarginalTransform


@dataclass(frozen=True)
class Copula(Approach):
    """Monotone dependence between columns of any shape. Draws stay in the background's range."""

    name = "copula"

    def check(self, training: Training) -> None:
        refuse_unordered(self, training)

    def fit(self, training: Training) -> Dependence:
        return fit_normal(training, MarginalTransform.ranks)

"""Each column keeps its own distribution, and a normal links their ranks."""

from dataclasses import dataclass

from flowshap.approaches.base import Dependence, Training
from flowshap.approaches.margins import Margin
from flowshap.approaches.normal import Normal, NormalApproach


@dataclass(frozen=True)
class Copula(NormalApproach):
    """Monotone dependence between columns of any shape. Draws stay in the background's range."""

    name = "copula"

    def fit(self, training: Training) -> Dependence:
        return Normal(training, Margin.ranks)

"""What sets each refit of a smooth model apart from the fit itself."""

from dataclasses import dataclass

import numpy as np

from flowshap.types import BoolArray, FloatArray


@dataclass(frozen=True, eq=False)
class Bootstrap:
    multipliers: FloatArray
    """Rows x refits: the change in each row's weight, as a share of that weight."""
    draws_prior: BoolArray
    """Per refit, whether the priors are drawn too, which allows for smoothing's bias."""
    random: np.random.Generator

    def rows(self, chosen: BoolArray) -> "Bootstrap":
        return Bootstrap(self.multipliers[chosen], self.draws_prior, self.random)

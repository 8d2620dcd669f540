"""The approaches that a name stands for. A new one is added here."""

from collections.abc import Collection

from flowshap.approaches.base import Approach
from flowshap.approaches.categorical import Categorical
from flowshap.approaches.copula import Copula
from flowshap.approaches.ctree import CTree
from flowshap.approaches.empirical import Empirical
from flowshap.approaches.gaussian import Gaussian
from flowshap.approaches.marginal import Marginal
from flowshap.approaches.mixture import Mixture
from flowshap.approaches.regression import Regression
from flowshap.approaches.vaeac import VAEAC
from flowshap.approaches.vine import Vine
from flowshap.errors import FlowshapError, require_known

_APPROACHES = (
    *(Marginal, Mixture, Gaussian, Copula, Empirical),
    *(CTree, Categorical, Vine, VAEAC, Regression),
)


def one_approach(given: object, also: Collection[str] = ()) -> Approach:
    """A name stands for its approach with default settings. `also` are further names to suggest."""
    if isinstance(given, Approach):
        return given
    if not isinstance(given, str):
        raise FlowshapError(
            f"An approach is a name such as 'gaussian' or settings such as Empirical(sigma=0.2), "
            f"not {given!r}."
        )
    if given == "tree_path":
        raise FlowshapError(
            '"tree_path" is no model of the features\' dependence, so it serves only by itself, in '
            '`explain` and `Explainer`. Use "marginal" here.'
        )
    by_name = {approach.name: approach for approach in _APPROACHES}
    require_known([given], [*also, *by_name], "an approach")
    return by_name[given]()

"""Approaches by name."""

from collections.abc import Collection
from importlib import import_module

from flowshap.approaches.base import Approach
from flowshap.errors import FlowshapError, require_known

_CLASSES = {
    "marginal": "Marginal",
    "gaussian": "Gaussian",
    "copula": "Copula",
    "empirical": "Empirical",
    "ctree": "CTree",
    "categorical": "Categorical",
    "vine": "Vine",
    "vaeac": "VAEAC",
    "regression": "Regression",
}


def as_approach(given: object, also: Collection[str] = ()) -> Approach:
    """A name stands for its approach with default settings, and a list for one approach per
    coalition size. `also` are further names to suggest."""
    if isinstance(given, Approach):
        return given
    if isinstance(given, list | tuple):
        from flowshap.approaches.by_size import BySize

        return BySize(given)
    if not isinstance(given, str):
        raise FlowshapError(
            f"An approach is a name such as 'gaussian' or settings such as Empirical(sigma=0.2), "
            f"not {given!r}."
        )
    require_known([given], [*also, *_CLASSES], "an approach")
    approach: Approach = getattr(import_module(f"flowshap.approaches.{given}"), _CLASSES[given])()
    return approach

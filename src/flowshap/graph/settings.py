"""Checking how a graph is to be fitted: its mechanisms, its refits and its number of graphs."""

from collections.abc import Mapping
from typing import Any

from flowshap import limits
from flowshap.errors import require_known
from flowshap.graph.open.members import FEWEST_DRAWN
from flowshap.options import whole_number

DEFAULT_REFITS, _FEWEST_REFITS = 16, 4
_KINDS = ("auto", "linear", "trees")


def checked_graphs(graphs: int | None) -> int | None:
    if graphs is not None:
        graphs = whole_number(graphs, "graphs", least=FEWEST_DRAWN)
        limits.GRAPHS.check(graphs, "The fit")
    return graphs


def checked_refits(refits: int) -> int:
    return 0 if refits == 0 else whole_number(refits, "refits", least=_FEWEST_REFITS)


def require_mechanisms(mechanisms: Any) -> None:
    if not isinstance(mechanisms, Mapping):
        require_known([mechanisms], _KINDS, "a kind of mechanism, or a dict of them by node")
        return
    for mechanism in mechanisms.values():
        if not callable(mechanism) and not hasattr(mechanism, "predict"):
            require_known([mechanism], _KINDS, "a function, an estimator or a kind of mechanism")

"""The public names, gathered for `flowshap/__init__.py`."""

from flowshap.core.errors import FlowshapError, FlowshapWarning
from flowshap.reporting import report
from flowshap.results.explanation import Explanation
from flowshap.results.flow import FlowExplanation

__all__ = [
    "Explanation",
    "FlowExplanation",
    "FlowshapError",
    "FlowshapWarning",
    "report",
]

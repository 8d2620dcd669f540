"""The public names, gathered for `flowshap/__init__.py`."""

from flowshap.approaches.base import (
    Approach,
    BatchSampler,
    BatchWeigher,
    Dependence,
    Donors,
    Draws,
    Regressor,
    Sampler,
    Training,
    Weigher,
    Weighers,
)
from flowshap.approaches.by_size import BySize
from flowshap.approaches.categorical import Categorical
from flowshap.approaches.causal import Causal
from flowshap.approaches.copula import Copula
from flowshap.approaches.ctree import CTree
from flowshap.approaches.empirical import Empirical
from flowshap.approaches.gaussian import Gaussian
from flowshap.approaches.marginal import Marginal
from flowshap.approaches.mixture import Mixture
from flowshap.approaches.regression import Regression
from flowshap.approaches.vaeac import VAEAC
from flowshap.approaches.vine import Vine
from flowshap.errors import FlowshapError, FlowshapWarning
from flowshap.files.graphs import read_graph
from flowshap.files.saved import load
from flowshap.flow.explainer import FlowExplainer, explain_flow
from flowshap.forecast.explainer import explain_forecast
from flowshap.forecast.history import lag_table
from flowshap.gaps.explainer import explain_gap
from flowshap.graph import CausalGraph
from flowshap.reporting import report
from flowshap.results.arrays import ArrayExplanation
from flowshap.results.concat import concat
from flowshap.results.explanation import Explanation
from flowshap.results.flow import FlowExplanation
from flowshap.results.interactions import InteractionExplanation
from flowshap.results.texts import TextExplanation, TextExplanations
from flowshap.text.explainer import explain_text
from flowshap.values.comparison import compare
from flowshap.values.cooperative import shapley
from flowshap.values.explainer import Explainer, explain
from flowshap.values.importance import sage
from flowshap.values.orders import Asymmetric, Owen
from flowshap.values.reasons import reasons

__all__ = [
    "VAEAC",
    "Approach",
    "ArrayExplanation",
    "Asymmetric",
    "BatchSampler",
    "BatchWeigher",
    "BySize",
    "CTree",
    "Categorical",
    "Causal",
    "CausalGraph",
    "Copula",
    "Dependence",
    "Donors",
    "Draws",
    "Empirical",
    "Explainer",
    "Explanation",
    "FlowExplainer",
    "FlowExplanation",
    "FlowshapError",
    "FlowshapWarning",
    "Gaussian",
    "InteractionExplanation",
    "Marginal",
    "Mixture",
    "Owen",
    "Regression",
    "Regressor",
    "Sampler",
    "TextExplanation",
    "TextExplanations",
    "Training",
    "Vine",
    "Weigher",
    "Weighers",
    "compare",
    "concat",
    "explain",
    "explain_flow",
    "explain_forecast",
    "explain_gap",
    "explain_text",
    "lag_table",
    "load",
    "read_graph",
    "reasons",
    "report",
    "sage",
    "shapley",
]

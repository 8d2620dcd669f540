"""Every class that a saved graph or explainer may hold, by the name that files know it by.

The loader makes these and no others. Names and fields belong to the format, and modules do not: a
class may move or be renamed freely. A dataclass or a named tuple is stored as the fields that its
constructor takes, and any other class as its attributes.

Once a version is released, a new kind or a change of fields takes a new `VERSION`, and `make` must
still read the old fields. tests/files/test_fitted_format.py fails until then.
"""

from dataclasses import fields, is_dataclass
from functools import cache, cached_property
from importlib import import_module
from typing import Any

from flowshap.files.archive import require

VERSION = 1

KINDS = {
    # What a file is
    "saved graph": "files.fitted.contents.SavedGraph",
    "saved explainer": "files.fitted.contents.SavedExplainer",
    "mechanism trial": "files.fitted.contents.MechanismTrial",
    "model trial": "files.fitted.contents.ModelTrial",
    # Data
    "encoded background": "data.encoded.EncodedBackground",
    "background": "data.background.Background",
    "schema": "data.schema.Schema",
    "segments": "data.segments.Segments",
    "column": "data.schema.Column",
    "storage": "data.columns.Storage",
    "twin label": "data.columns.Twin",
    "quantity": "data.quantities.Quantity",
    "unit": "data.units.Unit",
    "encoder": "data.encoding.Encoder",
    "lattice": "data.lattice.Lattice",
    # Learners
    "linear model": "models.linear.Linear",
    "ensemble": "models.trees.ensemble.Ensemble",
    "boosted trees": "learn.boosting.BoostedTrees",
    "spline basis": "learn.splines.SplineBasis",
    "additive splines": "learn.splines.AdditiveSplines",
    "axis": "learn.smooth.tables.Axis",
    "tables": "learn.smooth.tables.Tables",
    "dichotomies": "learn.smooth.dichotomies.Dichotomies",
    "transformation": "learn.smooth.transformation.Transformation",
    # Graphs
    "graph": "graph.causal_graph.CausalGraph",
    "shape": "graph.shape.Shape",
    "graph statement": "graph.open.statement.Statement",
    "link": "graph.open.statement.NodeLink",
    "graph knowledge": "graph.open.knowledge.Knowledge",
    "member graphs": "graph.open.members.MemberGraphs",
    "structural model": "graph.structure.StructuralModel",
    "node fit": "graph.fitting.Fit",
    "scores": "graph.scores.Scores",
    "one-hot block": "graph.blocks.OneHotBlock",
    "block member": "graph.blocks.BlockMember",
    "formula": "graph.derived.formula.Formula",
    "rounding": "graph.derived.formula.Rounding",
    "fallback": "graph.derived.fallbacks.Fallback",
    "decision rule": "graph.derived.rules.DecisionRule",
    "cut": "graph.derived.rules.Cut",
    "given function": "graph.given.Function",
    "given estimator": "graph.given.FittedEstimator",
    "constant mechanism": "graph.learners.ConstantMechanism",
    "linear mechanism": "graph.learners.LinearMechanism",
    "tree mechanism": "graph.learners.TreeMechanism",
    "smooth mechanism": "graph.smooth.SmoothMechanism",
    "ranked mechanism": "graph.smooth.RankedMechanism",
    "nearly linear mechanism": "graph.smooth.NearlyLinear",
    "mechanism within support": "graph.support.WithinSupport",
    "envelope": "graph.support.Envelope",
    "pairings": "graph.support.Pairings",
    "additive noise": "graph.noise.AdditiveNoise",
    "ordinal noise": "graph.noise.OrdinalNoise",
    "gumbel-max noise": "graph.noise.GumbelMaxNoise",
    "rank noise": "graph.rank_noise.RankNoise",
    "stretch": "graph.rank_noise.Stretch",
    "resolution": "graph.resolution.Resolution",
    # Orders
    "owen": "values.orders.Owen",
    "precedence": "values.orders.SettledPrecedence",
    # Approaches: the settings of each, then its fit
    "fitted approach": "values.auto.FittedApproach",
    "deduplicated": "approaches.shared.deduplicated._Deduplicated",
    "marginal transform": "approaches.shared.transforms.MarginalTransform",
    "column transforms": "approaches.shared.transforms.ColumnTransforms",
    "normal-score bins": "approaches.shared.transforms.NormalScoreBins",
    "score coding": "approaches.shared.coding.ScoreCoding",
    "tied columns": "approaches.shared.blocks.TiedBlock",
    "tied column": "approaches.shared.blocks.Member",
    "identities": "approaches.shared.identities.Identities",
    "cell limits": "approaches.shared.layout.Limits",
    "components": "approaches.shared.layout.Components",
    "control": "approaches.shared.layout.Control",
    "marginal": "approaches.marginal.Marginal",
    "whole background": "approaches.marginal._WholeBackground",
    "mixture": "approaches.mixture.Mixture",
    "normal mixture": "approaches.shared.normal_mixture.NormalMixture",
    "gaussian": "approaches.gaussian.Gaussian",
    "copula": "approaches.copula.Copula",
    "joint normal": "approaches.shared.normal.JointNormal",
    "normal under linear model": "approaches.gaussian._UnderLinearModel",
    "empirical": "approaches.empirical.Empirical",
    "kernel space": "approaches.empirical._KernelSpace",
    "ctree": "approaches.ctree.CTree",
    "ctree forest": "approaches.ctree._Forest",
    "ctree data": "approaches.ctree.kernels.CTreeData",
    "categorical": "approaches.categorical.Categorical",
    "cell table": "approaches.categorical._CellTable",
    "vine": "approaches.vine.Vine",
    "fitted vine": "approaches.vine._FittedVine",
    "vines": "approaches.vine.trees.Vines",
    "vine data": "approaches.vine.trees.VineData",
    "vine tree": "approaches.vine.trees.VineTree",
    "vine moments": "approaches.vine.trees._Moments",
    "vaeac": "approaches.vaeac.VAEAC",
    "autoencoder": "approaches.vaeac._Autoencoder",
    "autoencoder coding": "approaches.vaeac.coding.Coding",
    "regression": "approaches.regression.Regression",
    "regressions": "approaches.regression._Regressions",
    "by size": "approaches.by_size.BySize",
    "fitted by size": "approaches.by_size._FittedBySize",
    "causal": "approaches.causal.Causal",
    "causal chain": "approaches.causal._CausalChain",
}

_NAMES = {f"flowshap.{place}": kind for kind, place in KINDS.items()}


def kind_of(item: object) -> str | None:
    """None for a subclass too, which may well behave otherwise."""
    return _NAMES.get(f"{type(item).__module__}.{type(item).__qualname__}")


@cache
def class_of(kind: str) -> Any:
    """Imported on first use, as most files need few of the kernels."""
    module, _, name = KINDS[kind].rpartition(".")
    return getattr(import_module(f"flowshap.{module}"), name)


def declared_fields(cls: Any) -> list[str] | None:
    if is_dataclass(cls):
        return [field.name for field in fields(cls) if field.init]
    return list(cls._fields) if issubclass(cls, tuple) else None


def fields_of(item: Any) -> dict[str, Any]:
    cls = type(item)
    names = declared_fields(cls)
    if names is None:
        names = [n for n in vars(item) if not isinstance(getattr(cls, n, None), cached_property)]
    return {name: getattr(item, name) for name in names}


def make(kind: str, stored: dict[str, Any]) -> Any:
    cls = class_of(kind)
    if declared_fields(cls) is not None:
        return cls(**stored)
    methods = [name for name in stored if callable(getattr(cls, name, None))]
    require(not methods, f"an unknown field of a {kind}")
    item = object.__new__(cls)
    vars(item).update(stored)
    return item

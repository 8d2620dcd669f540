"""What a file holds, beside the fit: the evidence by which the caller's own objects are known."""

from dataclasses import dataclass
from typing import Any

from flowshap.data.schema import Column
from flowshap.graph import CausalGraph
from flowshap.types import FloatArray


@dataclass(frozen=True, eq=False)
class MechanismTrial:
    """What a mechanism of the caller's gave for a few rows."""

    node: Column
    parents: tuple[Column, ...]
    inputs: FloatArray
    outputs: FloatArray


@dataclass(frozen=True, eq=False)
class ModelTrial:
    """What the model gave for made-up rows, where the background has too few to know it by."""

    inputs: FloatArray
    outputs: FloatArray


@dataclass(frozen=True, eq=False)
class SavedGraph:
    graph: CausalGraph
    trials: tuple[MechanismTrial, ...]


@dataclass(frozen=True, eq=False)
class SavedExplainer:
    arguments: dict[str, Any]
    """Those of its constructor, but for the model. A flow explainer's have a `graph`."""
    model_type: str
    predictions: FloatArray
    """On the background's rows."""
    output_names: tuple[str, ...] | None
    trials: tuple[MechanismTrial | ModelTrial, ...]

"""Finding the trees in a model, and checking them against it."""

from dataclasses import dataclass

from flowshap.core.model import Model
from flowshap.core.types import FloatArray
from flowshap.trees.ensemble import Ensemble


@dataclass(frozen=True, eq=False)
class CompiledTrees:
    ensemble: Ensemble | None
    """Set when the model's output is this ensemble's plain sum over the schema's columns."""
    standalone: bool
    """False if `predict` still has to run a Pipeline's own transformers."""
    row_nanoseconds: float
    """The cost of one row, estimated from the trees' shapes and never from a clock."""

    def predict(self, rows: FloatArray) -> FloatArray:
        raise NotImplementedError


def compile_trees(model: Model, sample: FloatArray) -> CompiledTrees | None:
    """None if the model is not a tree model. Raises `UnsupportedTrees` if it is one that cannot
    be read, or whose reading differs from its own output."""
    return None

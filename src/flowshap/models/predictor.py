"""A model together with the fastest form of it that has been checked against it."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

import numpy as np

from flowshap.data.background import evenly_spaced
from flowshap.models.adapter import Model
from flowshap.models.linear import Linear, read_linear
from flowshap.models.scorecards import Scorecard, read_scorecard
from flowshap.models.trees import CompiledTrees, Ensemble, UnsupportedTrees, compile_trees
from flowshap.sampling.parallel import stop_if_abandoned
from flowshap.types import BoolArray, FloatArray

if TYPE_CHECKING:
    from flowshap.models.changes import Changes

_ROWS_TO_CHECK = 256


@dataclass(frozen=True, eq=False)
class Predictor:
    model: Model
    linear: Linear | None = None
    trees: CompiledTrees | None = None
    scorecard: Scorecard | None = None
    obstacle: str | None = None
    """Why a tree model has to be called as a black box."""

    @classmethod
    def of(cls, model: Model, rows: FloatArray, also: FloatArray | None = None) -> Self:
        """`rows` are real rows on which to check a fast form. It must `cover` those in `also`."""
        real = rows if also is None else np.vstack([rows, also])
        if model.schema.segments and model.schema.segments.contents:  # the columns hold codes
            return cls(model)
        sample = evenly_spaced(rows, _ROWS_TO_CHECK)
        try:
            linear, trees = read_linear(model, sample), compile_trees(model, real, sample)
        except UnsupportedTrees as obstacle:
            return cls(model, obstacle=str(obstacle))
        scorecard = None if linear or trees else read_scorecard(model, rows, sample)
        return cls(model, linear, trees, scorecard)

    def predict(self, rows: FloatArray) -> FloatArray:
        """Encoded rows in either memory order (column-major is faster) to rows x outputs."""
        stop_if_abandoned()
        return (self.linear or self.trees or self.scorecard or self.model).predict(rows)

    def along(self, changes: "Changes") -> FloatArray:
        """Rows x outputs."""
        from flowshap.models.changes import distinct_rows, written_out

        stop_if_abandoned()
        if self.trees and self.trees.follows_changes:
            return self.trees.along(changes)
        # Walks under like refits, and over labels, meet many rows again.
        wanted, kinds = (None, slice(None)) if self.compiled else distinct_rows(changes)
        outputs = [self.predict(columns.T) for columns in written_out(changes, wanted)]
        return np.concatenate(outputs)[kinds]

    def covers(self, rows: FloatArray) -> bool:
        """False if the rows hold a category's number that the trees were not read for."""
        return not (self.trees and self.trees.unlisted(rows).any())

    @property
    def ensemble(self) -> Ensemble | None:
        """The trees, if the explained output is their plain sum over the schema's columns."""
        return self.trees.ensemble if self.trees else None

    @property
    def reads(self) -> BoolArray:
        """For each column, whether the output may depend on it."""
        if self.linear:
            return np.asarray(self.linear.weights.any(axis=1))
        known = self.trees.evaluator if self.trees and self.trees.standalone else None
        read = list(known.columns if known else self.model.inputs)
        return np.isin(np.arange(len(self.model.schema.columns)), read)

    @property
    def compiled(self) -> bool:
        """Whether `predict` releases the GIL, and calls the model for rare cells at most."""
        fast = self.trees or self.scorecard
        return self.linear is not None or (fast is not None and fast.standalone)

    @property
    def row_nanoseconds(self) -> float | None:
        """The cost of one row, where the model's shape tells it."""
        fast = self.trees or (self.scorecard if self.compiled else None)
        return fast.row_nanoseconds if fast else None

    @property
    def description(self) -> str:
        if self.linear:
            return "linear model"
        if self.trees:
            return "compiled trees"
        if self.scorecard:
            return "scorecard"
        return f"black box: {self.obstacle}" if self.obstacle else "black box"

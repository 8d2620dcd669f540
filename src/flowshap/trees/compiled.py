"""Finding the trees in a model, and checking them against it."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from flowshap.core.model import Model
from flowshap.core.outputs import unwrap
from flowshap.core.types import FloatArray
from flowshap.trees.check import own_output, probe_rows, require_agreement
from flowshap.trees.ensemble import Ensemble, UnsupportedTrees
from flowshap.trees.feeds import Feed
from flowshap.trees.readers import find_reader
from flowshap.trees.reading import Link

if TYPE_CHECKING:
    from flowshap.trees.evaluator import Evaluator


@dataclass(frozen=True, eq=False)
class CompiledTrees:
    ensemble: Ensemble | None
    """Set when the model's output is this ensemble's plain sum over the schema's columns."""
    standalone: bool
    """False if `predict` still has to run a Pipeline's own transformers."""
    row_nanoseconds: float
    """The cost of one row, estimated from the trees' shapes and never from a clock."""
    evaluator: "Evaluator"
    link: Link | None

    def predict(self, rows: FloatArray) -> FloatArray:
        sums = self.evaluator(rows)
        return self.link(sums) if self.link else sums


def compile_trees(model: Model, sample: FloatArray) -> CompiledTrees | None:
    """None if the model is not a tree model. Raises `UnsupportedTrees` if it is one that cannot
    be read, or whose reading differs from its own output."""
    steps, estimator = unwrap(model.source)
    reader = find_reader(estimator)
    if reader is None:
        return None
    if steps:
        raise UnsupportedTrees("a Pipeline")
    from flowshap.trees.evaluator import Evaluator

    columns = model.schema.columns
    counts = {i: len(c.labels) for i, c in enumerate(columns) if c.labels is not None}
    with np.errstate(all="ignore"):
        feeds = [Feed.of(position, columns[position]) for position in model.inputs]
        reading = reader(estimator, feeds, model.output.scale == "raw")
        ensemble = reading.over_columns(counts)
        evaluator = Evaluator.of(ensemble)
    plain = not reading.link and not ensemble.cuts
    compiled = CompiledTrees(
        ensemble if plain else None, True, evaluator.row_nanoseconds, evaluator, reading.link
    )
    rows, expected = own_output(model, sample, probe_rows(model, sample, ensemble))
    require_agreement(compiled.predict, rows, expected, 1e-5)
    return compiled

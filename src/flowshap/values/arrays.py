"""What `explain` does otherwise for rows that are arrays, such as sequences and images."""

from dataclasses import fields
from typing import Any

import numpy as np

from flowshap import limits
from flowshap.approaches.marginal import Marginal
from flowshap.data.segments import Segments, as_array
from flowshap.data.table import Table
from flowshap.data.tensors import tensor_type
from flowshap.engine.problem import Problem, background_table
from flowshap.errors import FlowshapError
from flowshap.options import CommonOptions
from flowshap.results.arrays import ArrayExplanation
from flowshap.results.explanation import Explanation
from flowshap.results.interactions import InteractionExplanation
from flowshap.types import Frame, Name
from flowshap.values.players import Groups

_CELLS_PER_ROW = 1 << 30
"""A model's cost grows with its input, so the default budget hands it about this many cells."""
_LEAST_SAMPLES = 64


def segmented_table(
    model: Any, background: Frame, labels: Any, options: CommonOptions
) -> tuple[Table, Groups]:
    """The background as a table, and the columns of each segment."""
    for name in ("features", "categorical", "offset", "exposure"):
        if np.size(given := options.get(name)) and given is not None:  # type: ignore[arg-type]
            raise FlowshapError(
                f"`{name}` is for a table's columns, and these rows are arrays. Leave it out, or "
                "pass a table, with `groups` as a dict."
            )
    array = np.atleast_2d(as_array(background, "the background"))
    flat, segments = Segments.of(array.shape[1:], labels).to_table(array, "the background")
    table = background_table(model, flat, None)
    listed = isinstance(background, list | tuple)
    table.tensor, table.segments = tensor_type(background[0] if listed else background), segments
    members: list[list[Name]] = [[table.names[c] for c in own] for own in segments.columns]
    return table, dict(zip(segments.names, members, strict=True))


def with_default_budget(problem: Problem) -> Problem:
    segments, options = problem.schema.segments, problem.options
    if segments is None or options.budget_given or options.method == "exact":
        return problem
    n_samples = max(_LEAST_SAMPLES, 2 + 2 * min(problem.predictions.shape))
    budget = max(_CELLS_PER_ROW // segments.of_cell.size, 2 * len(segments.names) * n_samples)
    return problem.with_options(budget=min(options.budget, budget))


def approach_for(segments: Segments | None, asked: Any) -> Any:
    """Rows of several axes are marginal by default, as no approach models their structure."""
    if segments is None or (segments.of_cell.ndim == 1 and segments.contents is None):
        return asked
    if asked in ("auto", "marginal"):
        return "marginal"
    if segments.contents and type(getattr(asked, "approach", asked)) is not Marginal:
        raise FlowshapError(
            f"A row has {segments.of_cell.size:,} cells, and a model of dependence takes up to "
            f'{limits.FEATURES.most:,}. Use approach="marginal".'
        )
    return asked


def over_cells(result: Explanation, segments: Segments | None, X: Frame) -> Explanation:
    """The result for the table's groups, as one that is shaped like the rows."""
    if segments is None:
        return result
    if result.cells.names != segments.names:
        result = result[:, list(segments.names)]
    if isinstance(result, InteractionExplanation):  # pairs of segments have no cells
        return result
    own = {item.name: getattr(result, item.name) for item in fields(result)}
    return ArrayExplanation(
        **own, segments=segments.of_cell, inputs=segments.rows_of(X, "X").copy()
    )

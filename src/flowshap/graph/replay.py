"""A node's real values beside values that its mechanism draws from the same rows' causes."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from flowshap.data.schema import Column, Schema
from flowshap.errors import FlowshapError
from flowshap.graph.equations import Equations
from flowshap.graph.structure import StructuralModel
from flowshap.seeds import generator
from flowshap.types import FloatArray, Name

_REPLAY_STREAM = 25
_DRAWN_VALUES = 200_000


@dataclass(frozen=True, eq=False)
class Replay:
    """Of the rows in which the node and its causes are present."""

    node: Column
    kind: str
    causes: tuple[Column, ...]
    cause_cells: FloatArray
    """Causes x rows."""
    observed: FloatArray
    drawn: FloatArray
    """Draws x rows."""

    @classmethod
    def of(cls, model: StructuralModel, schema: Schema, rows: FloatArray, node: Name) -> Self:
        equations = Equations(model, schema, [node], rows)
        variable, values = equations.positions[node], equations.variables(rows[np.lexsort(rows.T)])
        parents, rule = equations.of[variable].parents, equations.of[variable].rule
        values = values[:, np.isfinite(values[[variable, *parents]]).all(axis=0)]
        if not values.size:
            raise FlowshapError(f"No row has both {node!r} and all of its causes.")
        random, fitted = generator(0, _REPLAY_STREAM), rule.predict(values[parents].T)
        n_draws = min(-(-_DRAWN_VALUES // len(fitted)), 200)
        ranks = (np.arange(n_draws)[:, None] + random.random(len(fitted))) / n_draws
        return cls(
            equations.columns[variable],
            model.fits[node].kind,
            tuple(equations.columns[parent] for parent in parents),
            values[parents],
            values[variable],
            np.array([rule.law.quantile(fitted, each) for each in ranks]),
        )

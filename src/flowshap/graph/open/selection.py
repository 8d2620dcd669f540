"""Which of the causes that tiers allow a node the data call for.

Each variable stands as a few functions of itself, as in `graph.independence`. All regressions come
from one matrix of their covariances, so that every order of the nodes is cheap to try.
"""

from collections.abc import Collection, Sequence

import numpy as np

from flowshap.data.encoding import commonest
from flowshap.data.schema import Column, Schema
from flowshap.graph.independence import NEGLIGIBLE, Variable
from flowshap.types import FloatArray, Name

_STANDARD_ERRORS = 3.0
_RIDGE = 1e-6
_DETERMINED = 1e-3
_MOST_LEVELS, _FEWEST_PER_LEVEL = 40, 5


class CauseSelection:
    def __init__(self, schema: Schema, rows: FloatArray, weights: FloatArray) -> None:
        blocks = [_functions(*pair) for pair in zip(schema.columns, rows.T, strict=True)]
        ends = np.cumsum([block.shape[1] for block in blocks])
        self._places = dict(
            zip(schema.names, np.split(np.arange(ends[-1]), ends[:-1]), strict=True)
        )
        shares = weights / weights.sum()
        cells = np.hstack(blocks)
        cells -= shares @ cells
        cells *= np.sqrt(shares)[:, None]
        cells /= np.maximum(np.linalg.norm(cells, axis=0), 1e-12)
        self._correlations = cells.T @ cells + _RIDGE * np.eye(cells.shape[1])
        self._n_rows = 1 / (shares @ shares)

    def needed(self, effect: Name, kept: Collection[Name], optional: Sequence[Name]) -> list[Name]:
        """Of the `optional` causes, drop the weakest until each has a partial correlation with
        the effect that is clearly more than negligible. A node in no column cannot be judged."""
        if effect not in self._places:
            return list(optional)
        sure = [name for name in kept if name in self._places]
        left = [name for name in optional if name in self._places]
        least = (NEGLIGIBLE + _STANDARD_ERRORS / np.sqrt(self._n_rows)) ** 2
        while left:
            strengths = self._strengths(effect, [*left, *sure])[: len(left)]
            if min(strengths) >= least:
                break
            del left[int(np.argmin(strengths))]
        return [name for name in optional if name in left or name not in self._places]

    def _strengths(self, effect: Name, causes: Sequence[Name]) -> list[float]:
        """Each cause's partial R², less what chance gives, for the function of the effect that it
        explains best."""
        blocks = [self._places[name] for name in causes]
        places = np.concatenate(blocks)
        inverse = np.linalg.inv(self._correlations[np.ix_(places, places)])
        links = self._correlations[np.ix_(places, self._places[effect])]
        slopes = inverse @ links
        unexplained = 1 - (slopes * links).sum(axis=0)
        # Where some causes give the value itself, its other functions follow from them too.
        judged = slice(1 if unexplained[0] < _DETERMINED else None)
        strengths, start = [], 0
        for block in blocks:
            own = slice(start, start := start + len(block))
            gain = (slopes[own] * np.linalg.solve(inverse[own, own], slopes[own])).sum(axis=0)
            share = gain / (gain + np.maximum(unexplained, _DETERMINED))
            strengths.append(float(share[judged].max()) - len(block) / self._n_rows)
        return strengths


def _functions(column: Column, cells: FloatArray) -> FloatArray:
    """The value or its levels, curves of its ranks, and whether it is missing. A gap takes the
    others' means."""
    variable = Variable.of(column, cells)
    present, values = variable.present, cells[variable.present]
    if len(np.unique(values)) < 2:
        return 1.0 * ~present[:, None]
    if column.kind == "unordered":
        known = 1.0 * (values[:, None] == commonest(values, _MOST_LEVELS, _FEWEST_PER_LEVEL))
    else:
        known = np.c_[values, variable.probes(present)]
    functions = np.zeros((len(cells), known.shape[1]))
    functions[present] = known - known.mean(axis=0)
    return functions if known.size and present.all() else np.c_[functions, ~present]

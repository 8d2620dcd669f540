"""Which of the causes that tiers allow a node the data call for.

Each variable stands as a few functions of itself, as in `graph.independence`. All regressions come
from one matrix of their covariances, so that every order of the nodes is cheap to try.
"""

from collections.abc import Collection, Mapping, Sequence

import numpy as np

from flowshap.data.encoding import commonest
from flowshap.data.schema import Column, Schema
from flowshap.graph.independence import NEGLIGIBLE, Variable
from flowshap.graph.shape import Shape
from flowshap.types import Edge, FloatArray, Name

MOST_PATHS = 256
"""Eight nodes that all cause each other have as many, and each node more doubles them."""
WEAK = 0.15
"""An edge with this partial correlation explains about 2% of what the other causes leave."""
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

    def thinned(self, shape: Shape, optional: Collection[Edge]) -> tuple[Shape, dict[Edge, float]]:
        """Without the `optional` edges whose partial correlation is not clearly more than
        negligible. While paths are still too many, weak edges go too, first those that explain
        least for the paths that they add. A node in no column cannot be judged.

        Also returns how large each dropped edge's partial correlation may be."""
        causes = {node: list(own) for node, own in shape.parents.items()}
        judged = {edge for edge in optional if self._places.keys() >= set(edge)}
        strengths: dict[Edge, float] = {}
        dropped: dict[Edge, float] = {}

        def drop(edge: Edge, strength: float) -> None:
            causes[edge[1]].remove(edge[0])
            dropped[edge] = float(np.sqrt(max(strength, 0) + 1 / self._n_rows))

        def weigh(effect: Name) -> dict[Edge, float]:
            known = [cause for cause in causes[effect] if cause in self._places]
            edges = [(cause, effect) for cause in known]
            if judged.isdisjoint(edges):
                return {}
            found = zip(edges, self._strengths(effect, known), strict=True)
            return {edge: strength for edge, strength in found if edge in judged}

        least = (NEGLIGIBLE + _STANDARD_ERRORS / np.sqrt(self._n_rows)) ** 2
        for node in causes:
            while (own := weigh(node)) and min(own.values()) < least:
                drop(*min(own.items(), key=lambda item: item[1]))
            strengths |= own
        while count_paths(causes) > MOST_PATHS:
            into, onward = _path_counts(causes)
            weak = [edge for edge, strength in strengths.items() if strength < WEAK**2]
            if not weak:
                break
            edge = min(weak, key=lambda e: strengths[e] / (into[e[0]] * onward[e[1]]))
            drop(edge, strengths.pop(edge))
            strengths |= weigh(edge[1])
        return Shape.of(causes, shape.groups, ()), dropped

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


def count_paths(causes: Mapping[Name, Sequence[Name]]) -> int:
    """If the model reads every node, and each has noise. Causes come before their effects."""
    return sum(_path_counts(causes)[0].values())


def _path_counts(causes: Mapping[Name, Sequence[Name]]) -> tuple[dict[Name, int], dict[Name, int]]:
    """How many paths lead into each node, and on from it."""
    into, onward = dict.fromkeys(causes, 1), dict.fromkeys(causes, 1)
    for node, own in causes.items():
        into[node] += sum(into[cause] for cause in own)
    for node in reversed(list(causes)):
        for cause in causes[node]:
            onward[cause] += onward[node]
    return into, onward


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

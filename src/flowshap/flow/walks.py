"""The depth-first walk between many pairs of rows, following only what changes.

A visit that leaves a variable as it was changes nothing below it, so the paths that go on from it
have no credit and cost nothing. With labels, counts and flags, that is most paths. The variables
are taken in causal order, each for all the walks at once.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from flowshap.arrays import plain
from flowshap.flow.network import DRAW, ROOT, Network
from flowshap.flow.orderings import Routes
from flowshap.graph.draws import NoiseDraws
from flowshap.graph.mechanism import Rule
from flowshap.graph.refits import JointRule
from flowshap.limits import BATCH_CELLS
from flowshap.types import FloatArray, IntArray

if TYPE_CHECKING:
    from flowshap.models.changes import Changes

_MOST_CELLS = 4 * BATCH_CELLS
"""In one variable's inputs or outputs. How many the walks will need shows only on the way."""


@dataclass(frozen=True, eq=False)
class Walks:
    """A *sample* is an ordering, walked there and back between one pair of draws in each *lane*.
    The way back passes the same rows as the way there would in the reverse ordering. A *draw* is a
    row, its *origin*, with random numbers for its noise."""

    delays: IntArray
    """The samples', from `Routes.delays`."""
    pairs: IntArray
    """Samples x lanes x the draws of the start and the end."""
    outputs: FloatArray
    """Samples x lanes x outputs: the model's at the start."""
    draws: NoiseDraws
    values: FloatArray
    """Variables x origins."""
    refits: FloatArray
    """For each origin, the number of the refit that it is run under."""

    def part(self, samples: slice, lanes: slice) -> "Walks":
        pairs, outputs = self.pairs[samples, lanes].copy(), self.outputs[samples, lanes]
        return replace(self, delays=self.delays[samples], pairs=pairs, outputs=outputs)


class Walker:
    def __init__(self, network: Network, n_columns: int) -> None:
        self._network, self._n_columns = network, n_columns
        self.routes, self._n_paths = Routes(network), network.path_counts[ROOT]

    def credit(
        self,
        walks: Walks,
        refitted: Mapping[int, JointRule],
        predict: Callable[["Changes"], FloatArray],
    ) -> tuple[FloatArray, IntArray]:
        """Lanes x samples x outputs x paths, and each lane's model rows. The `refitted` rules take
        the place of the network's own."""
        from flowshap.flow.walk_kernel import find_changes, read_credit
        from flowshap.models.changes import Changes

        passage = _Passage(self._network, self.routes, walks)
        for variable in self._network.variables:
            if passage.cells_of(variable) > _MOST_CELLS and walks.pairs.size > 2:
                return self._in_halves(walks, refitted, predict)
            passage.add(variable, refitted.get(variable))
        starts, rows, cells, visits, firsts = find_changes(
            passage.timeline,
            self.routes.into_model,
            passage.origins,
            passage.values,
            self._n_columns,
        )
        changes = Changes(starts, rows, cells.view(np.float64), len(visits))
        outputs = predict(changes) if len(visits) else np.empty((0, walks.outputs.shape[2]))
        credit = read_credit(plain(outputs.T), plain(walks.outputs), visits, firsts, self._n_paths)
        spent = (firsts[2::2] - firsts[:-1:2]).reshape(walks.pairs.shape[:2])
        return credit, spent.sum(axis=0, dtype=np.int64)

    def _in_halves(
        self,
        walks: Walks,
        refitted: Mapping[int, JointRule],
        predict: Callable[["Changes"], FloatArray],
    ) -> tuple[FloatArray, IntArray]:
        n_samples, n_lanes, _ = walks.pairs.shape
        middle, whole = (n_lanes if n_lanes > 1 else n_samples) // 2, slice(None)
        parts = (
            walks.part(whole, half) if n_lanes > 1 else walks.part(half, whole)
            for half in (slice(middle), slice(middle, None))
        )
        credits, spent = zip(*(self.credit(part, refitted, predict) for part in parts), strict=True)
        if n_lanes > 1:
            return np.concatenate(credits), np.concatenate(spent)
        return np.concatenate(credits, axis=1), spent[0] + spent[1]


class _Passage:
    """Some walks, as far as the variables that have been added."""

    def __init__(self, network: Network, routes: Routes, walks: Walks) -> None:
        from flowshap.flow.walk_kernel import PATH, TIME, WALK, Timeline

        self._network, self._routes, self._walks = network, routes, walks
        self._draws = walks.pairs.take([0, 1, 1, 0], axis=2).reshape(-1, 2)
        self.origins, self._size = walks.draws.rows.take(self._draws), len(self._draws)
        self.values = plain(np.vstack([walks.values, walks.refits])).view(np.int64)
        n_paths, every = network.path_counts[ROOT], np.arange(self._size, dtype=np.uint32)
        room = self._size * (1 + min(n_paths, 8 * len(network.variables)))
        self.timeline = Timeline(
            n_paths,
            every // (2 * walks.pairs.shape[1]),
            walks.delays,
            np.empty((len(self.values), 2), dtype=np.intp),
            np.empty((room, 3), dtype=np.uint32),
            np.empty((room, 2), dtype=np.int64),
        )
        at_root, self.timeline.spans[DRAW] = self.timeline.events[: self._size], (0, self._size)
        at_root[:, TIME], at_root[:, PATH], at_root[:, WALK] = every * n_paths, 0, every

    def cells_of(self, variable: int) -> int:
        equation, spans = self._network.equations.of.get(variable), self.timeline.spans
        if not equation:
            return 0
        n_visits = int(sum(spans[parent, 1] - spans[parent, 0] for parent in equation.parents))
        return n_visits * max(len(equation.parents), equation.fitted.stop - equation.fitted.start)

    def add(self, variable: int, refitted: JointRule | None) -> None:
        from flowshap.flow.walk_kernel import find_mixes, record_events

        equation, sources = self._network.equations.of.get(variable), self.values[variable]
        rule = refitted or (equation.rule if equation else None)
        cells, inputs, draws, visits = find_mixes(
            self.timeline,
            self._routes.into[variable],
            self.origins,
            self._draws if rule and rule.law.n_uniforms else self.origins,
            self.values,
            np.array([*self._network.inputs(variable), *[-1] * bool(refitted)], dtype=np.intp),
        )
        if rule and len(inputs):
            mixes = self._mixes(variable, rule, cells.view(np.float64), inputs, draws)
            sources = np.concatenate([sources, plain(mixes).view(np.int64)])
        first, old = self._size, self.timeline
        if (room := first + len(visits)) > len(old.events):
            events, steps = (
                np.resize(own, (2 * room, own.shape[1])) for own in (old.events, old.steps)
            )
            self.timeline = old._replace(events=events, steps=steps)
        self._size = int(record_events(self.timeline, first, visits, self.origins, sources))
        self.timeline.spans[variable] = first, self._size

    def _mixes(
        self,
        variable: int,
        rule: Rule | JointRule,
        cells: FloatArray,
        inputs: IntArray,
        draws: IntArray,
    ) -> FloatArray:
        fitted, observed = plain(rule.predict(cells)), self.values[variable].view(np.float64)
        if not self._network.is_noisy(variable):
            return np.append(observed, fitted[len(observed) :, 0]).take(inputs)
        own, every = fitted[: len(observed)], self._walks.draws
        if rule.law.n_uniforms:
            uniforms = every.uniforms[:, self._network.equations.of[variable].uniforms]
            noise = rule.law.draw(observed, own, every._replace(uniforms=uniforms))
        else:
            noise = rule.law.estimate_noise(observed, own, np.empty((len(own), 0)))
        return rule.law.mix(fitted, inputs, noise, draws)

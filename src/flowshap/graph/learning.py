"""Fitting a whole graph to data.

A mechanism is fitted on the rows in which its causes are present, since a missing cause is no
level of it: other causes would stand in for it. Where such rows are too few, and for being missing
itself, the causes are imputed from the graph and the fit is repeated (stochastic EM).
"""

from collections.abc import Collection, Hashable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from flowshap import limits
from flowshap.data.background import checked_weights
from flowshap.data.schema import Schema
from flowshap.graph.blocks import BlockMember, collapsed, find_blocks
from flowshap.graph.completion import CANDIDATES, Completions
from flowshap.graph.equations import Equations
from flowshap.graph.fitting import Fit, as_given, fit_node, fit_with_fallbacks, is_ready
from flowshap.graph.gaps import gap_inputs
from flowshap.graph.learners import Task
from flowshap.graph.mechanism import plain_column
from flowshap.graph.shape import Shape, causal_order
from flowshap.graph.smooth import fit_gaps
from flowshap.graph.structure import StructuralModel
from flowshap.seeds import generator
from flowshap.types import BoolArray, FloatArray, Name

_RESAMPLING_STREAM, _FILLING_STREAM = 23, 24
_ENOUGH_ROWS, _ENOUGH_SHARE = 500, 0.25
_IMPUTING_PASSES = 4
_FEW_IMPUTED = 0.05
"""Each pass leaves about the imputed share of the error before it, so under this one will do."""
_FEWEST_GAPS = 5


class GraphFit:
    def __init__(
        self,
        shape: Shape,
        specifications: Mapping[Name, Any],
        ranks: Collection[Name],
        schema: Schema,
        rows: FloatArray,
        weights: FloatArray,
        refits: int | FloatArray,
        seed: int,
        shared: dict[Hashable, Fit] | None = None,
    ) -> None:
        """`refits` is their number, or rows x refits: the factors on the rows' weights.
        Graphs that are fitted on the same rows take each other's fits from `shared`."""
        self._shared = {} if shared is None else shared
        self._schema, self._rows, self._weights = schema, rows, weights
        self._ranks, self._seed = ranks, seed
        # The Bayesian bootstrap. All nodes share it, as they share the rows.
        if not isinstance(refits, np.ndarray):
            random = generator(seed, _RESAMPLING_STREAM)
            refits = random.standard_exponential((len(rows), refits), dtype=np.float32)
        self._resamplings, n_refits = refits, refits.shape[1]
        self._columns = dict(zip(schema.names, schema.columns, strict=True))
        self._shown = dict(zip(schema.names, rows.T, strict=True))
        worded = {
            n: c for n, c in self._columns.items() if isinstance(specifications.get(n, ""), str)
        }
        blocks = find_blocks(shape, worded, self._shown)
        self._model = StructuralModel(collapsed(shape, blocks), {}, blocks, {}, n_refits)
        self._specifications, self._inputs = dict(specifications), dict(shape.parents)
        for name, block in blocks.items():
            self._columns[name] = block.column
            self._shown[name] = block.label(np.array([self._shown[m] for m in block.members]))
            causes = [cause for member in block.members for cause in shape.parents[member]]
            self._inputs |= {name: tuple(set(causes))} | dict.fromkeys(block.members, (name,))
            self._specifications[name] = next(
                (specifications[m] for m in block.members if m in specifications), None
            )
        self._earlier = self._chain_groups()
        self._inputs = dict(causal_order(self._inputs, "The groups close a cycle", ""))

    def model(self) -> StructuralModel:
        fits: dict[Name, Fit] = {}
        random = generator(self._seed, _FILLING_STREAM)
        filled = {name: _hot_deck(cells, random) for name, cells in self._shown.items()}
        keys = {name: self._key(name) for name in self._inputs}
        for name in self._inputs:
            if fit := self._shared.get(keys[name]) or self._fit(name, filled):
                fits[name] = fit
        marginals = {n: self._marginal(n) for n in self._schema.names if n not in fits}
        model = replace(
            self._model, fits=fits, marginals={n: m for n, m in marginals.items() if len(m)}
        )
        imputing = [n for n in fits if keys[n] not in self._shared and self._needs_imputing(n)]
        for _ in range(max(map(self._count_passes, imputing), default=0)):
            gappy = [name for name in self._schema.names if np.isnan(self._shown[name]).any()]
            equations = Equations(model, self._schema, imputing, self._rows, gappy, gappy)
            values = Completions.of(equations, self._rows, int(random.integers(1 << 31)), 1).typical
            filled |= {
                equations.columns[v].name: values[v]
                for v in (*equations.computed, *equations.shown_of)
            }
            for name in imputing:
                if self._is_starved(name):
                    fits[name] = self._fit(name, filled) or fits[name]
                else:
                    fits[name] = self._with_gaps(fits[name], name, filled)
        self._shared.update({keys[name]: fit for name, fit in fits.items() if keys[name]})
        return model

    def _key(self, name: Name) -> Hashable:
        """All that sets a node's fit apart. None where that reaches beyond its own causes."""
        inputs, given = self._inputs[name], self._specifications.get(name)
        if name in self._model.block_of or not self._columns.keys() >= {name, *inputs}:
            return None
        earlier = tuple(self._earlier.get(name, ()))
        kind = given if isinstance(given, str) else id(given)
        return name, inputs, kind, name in self._ranks, earlier

    def _chain_groups(self) -> dict[Name, list[Name]]:
        """A member of a group also depends on the earlier ones, and so on their causes. Coarse
        members come first, as they decide what the others can be. Returns the earlier ones."""
        shape, earlier = self._model.shape, {}
        for group in set(shape.outermost.values()) & shape.groups.keys():
            left = [n for n in shape.parents if shape.outermost[n] == group and n in self._shown]
            left = [n for n in left if len(self._columns[n].levels) <= limits.LEVELS.most]
            left.sort(key=lambda n: (bool(self._inputs[n]), len(np.unique(self._shown[n]))))
            done: list[Name] = []
            while left:
                member = next(n for n in left if shape.ancestors(shape.parents[n]).isdisjoint(left))
                if done and self._inputs[member] and self._specifications[member] == "auto":
                    theirs = {cause for other in done for cause in self._inputs[other]}
                    self._inputs[member] = tuple({*self._inputs[member], *done, *theirs})
                    earlier[member] = list(done)
                left.remove(member)
                done.append(member)
        return earlier

    def _fit(self, name: Name, filled: dict[Name, FloatArray]) -> Fit | None:
        inputs = self._inputs[name]
        if block := self._model.blocks.get(self._model.block_of.get(name, name)):
            if not self._inputs[block.name]:
                return None
            if name != block.name:
                level = block.members.index(name)
                return Fit(BlockMember(level, block.states[level]), "one-hot", inputs)
        if not inputs:
            return None
        specification, parents = self._specifications[name], [self._columns[n] for n in inputs]
        if name not in self._columns:
            fit, self._columns[name] = as_given(specification, inputs), plain_column(name)
            cells = np.array([self._shown[n] for n in inputs]).T
            self._shown[name] = fit.rule(self._columns[name], parents, cells).predict(cells)[:, 0]
            filled[name] = _hot_deck(self._shown[name], generator(self._seed, _FILLING_STREAM))
            return fit
        if specification == "auto":
            cells = np.array([self._shown[n] for n in inputs]).T
            shown = self._task(parents, cells, self._shown[name]).rows(self._present(name))
            if computed := fit_with_fallbacks(self._columns[name], shown):
                return self._with_gaps(computed, name, filled)
        source, rows = self._shown, self._present(name, *inputs)
        if self._is_starved(name):
            source = filled
            rows = self._present(name) & ~np.isnan([filled[n] for n in inputs]).any(axis=0)
        task = self._task(parents, np.array([source[n] for n in inputs]).T, self._shown[name])
        beside: list[tuple[int, ...]] = [
            (inputs.index(member),) for member in self._earlier.get(name, ())
        ]
        if len(beside) > 1 and self._sums_to_a_constant(name):
            beside.append(sum(beside, ()))
        ranks = name in self._ranks
        fit = fit_node(specification, self._columns[name], task.rows(rows), ranks, beside)
        return self._with_gaps(fit, name, filled)

    def _with_gaps(self, fit: Fit, name: Name, filled: Mapping[Name, FloatArray]) -> Fit:
        if not self._has_gaps(name):
            return fit
        causes = (version[cause] for version in (filled, self._shown) for cause in fit.inputs)
        cells = gap_inputs(np.column_stack([self._shown[name], *causes]))
        parents = [*(self._columns[n] for n in fit.inputs), *map(plain_column, fit.inputs)]
        task = self._task(parents, np.nan_to_num(cells), 1.0 * ~self._present(name))
        return replace(fit, gaps=fit_gaps(task))

    def _task(self, parents: list[Any], cells: FloatArray, target: FloatArray) -> Task:
        return Task(parents, cells, target, self._weights, self._resamplings, self._seed)

    def _present(self, *names: Name) -> BoolArray:
        return np.asarray(~np.isnan([self._shown[name] for name in names]).any(axis=0))

    def _has_gaps(self, name: Name) -> bool:
        plain = name in self._schema.positions and name not in self._model.block_of
        return plain and np.bincount(self._present(name), minlength=2).min() >= _FEWEST_GAPS

    def _is_starved(self, name: Name) -> bool:
        """Whether too few of its rows have all its causes to fit it on those alone."""
        if name in self._model.block_of or is_ready(self._specifications[name]):
            return False
        n_usable, n_rows = self._present(name, *self._inputs[name]).sum(), self._present(name).sum()
        return bool(n_usable < min(_ENOUGH_ROWS, max(_ENOUGH_SHARE * n_rows, min(n_rows, 30))))

    def _needs_imputing(self, name: Name) -> bool:
        return self._is_starved(name) or (
            self._has_gaps(name) and not self._present(*self._inputs[name]).all()
        )

    def _count_passes(self, name: Name) -> int:
        few = self._present(*self._inputs[name]).mean() > 1 - _FEW_IMPUTED
        return 1 if few and not self._is_starved(name) else _IMPUTING_PASSES

    def _sums_to_a_constant(self, name: Name) -> bool:
        """Whether its group's members are shares of a whole."""
        outermost = self._model.shape.outermost
        members = [n for n in outermost if outermost[n] == outermost[name] and n in self._shown]
        total = np.sum([self._shown[member] for member in members], axis=0)[self._present(*members)]
        return bool(len(total) and np.ptp(total) <= 1e-6 * np.abs(total).max())

    def _marginal(self, name: Name) -> FloatArray:
        rows, shares = self._present(name), (np.arange(CANDIDATES) + 0.5) / CANDIDATES
        if not rows.any():
            return np.empty(0)
        cells, weights = self._shown[name][rows], self._weights[rows]
        return np.asarray(np.quantile(cells, shares, weights=weights, method="inverted_cdf"))


def _hot_deck(cells: FloatArray, random: np.random.Generator) -> FloatArray:
    """With a random one of the values that are present in each gap."""
    missing = np.isnan(cells)
    if missing.all() or not missing.any():
        return cells
    return np.where(missing, random.choice(cells[~missing], len(cells)), cells)


def in_fixed_order(rows: FloatArray, weights: Any) -> tuple[FloatArray, FloatArray]:
    """Sorted rows, so that their order cannot matter. A weight never becomes repeated rows: with
    copies on both sides of the held-out split, learning rows by heart would pass for a good fit."""
    given = checked_weights(weights, len(rows))
    order = np.lexsort((given, *rows.T[::-1]))
    order = order[given[order] > 0]
    return rows[order], given[order] / given[order].mean()

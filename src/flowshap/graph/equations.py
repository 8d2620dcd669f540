"""A structural model as numbered variables with an equation each, bound to one schema."""

import copy
from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from flowshap.data.background import evenly_spaced
from flowshap.data.schema import Schema
from flowshap.errors import FlowshapError
from flowshap.graph.blocks import BlockMember
from flowshap.graph.derived.fallbacks import falling_back
from flowshap.graph.gaps import GapNoise, gap_rule
from flowshap.graph.given import Function
from flowshap.graph.mechanism import Rule, plain_column
from flowshap.graph.noise import AdditiveNoise, LabelOverride
from flowshap.graph.refits import JointRule, joint_rule
from flowshap.graph.structure import StructuralModel
from flowshap.limits import BATCH_CELLS
from flowshap.types import BoolArray, FloatArray, Name

_NO_NOISE = 1e-11
_SAMPLE_ROWS = 64


@dataclass(frozen=True, eq=False)
class Equation:
    parents: list[int]
    rule: Rule
    fitted: slice
    """Where a record holds the rule's output for the row's own parents."""
    uniforms: slice
    """Its share of the random numbers for one row's noise."""


class Equations:
    """The variables are the schema's columns, the labels of one-hot blocks, the computed nodes,
    and last the complete values of nodes with gaps. A row's *record* holds its variables, then
    every rule's output for it: all that is needed to estimate the row's noise."""

    def __init__(
        self,
        model: StructuralModel,
        schema: Schema,
        features: Iterable[Name],
        background: FloatArray,
        incomplete: Collection[Name] = (),
        vanishing: Collection[Name] = (),
    ) -> None:
        """Only what the `features` need gets an equation. The `incomplete` columns may be missing
        in a row, and the `vanishing` ones may also go missing as their causes change."""
        needed = model.needed_for(features)
        self.model, self.n_observed = model, len(schema.columns)
        self._fits = {name: fit for name, fit in model.fits.items() if name in needed}
        self._blocks = [block for name, block in model.blocks.items() if name in needed]
        self._vanishing = {
            name for name in vanishing if name in self._fits and self._fits[name].gaps
        }
        computed = [n for n in self._fits if n not in schema.positions and n not in model.blocks]
        shown = (*schema.columns, *(b.column for b in self._blocks), *map(plain_column, computed))
        self.positions = {column.name: i for i, column in enumerate(shown)}
        self.n_shown, self.computed = len(shown), {self.positions[name] for name in computed}

        causes = {name for fit in self._fits.values() for name in fit.inputs}
        twins = [
            i
            for i, n in enumerate(schema.names)
            if n in self._vanishing or (n in incomplete and n in causes)
        ]
        self.columns = (*shown, *(shown[i] for i in twins))
        self.shown_of = dict(enumerate(twins, len(shown)))
        """For each variable that holds a complete value, the one that shows it."""
        self._complete_of = {shown: variable for variable, shown in self.shown_of.items()}
        self.nodes = [model.block_of.get(column.name, column.name) for column in self.columns]
        self.of: dict[int, Equation] = {}
        """By variable, in causal order; sources have none."""
        self._sample = self._read(evenly_spaced(background, _SAMPLE_ROWS))
        self._bind(None)

    @property
    def n_refits(self) -> int:
        varied = (fit.refits or name in self._vanishing for name, fit in self._fits.items())
        return self.model.n_refits * any(varied)

    def refitted(self, refit: int) -> "Equations":
        other = copy.copy(self)
        other._bind(refit)
        return other

    @cached_property
    def joint_refits(self) -> dict[int, JointRule]:
        """For each variable that has refits, one rule for them all. It takes the number of the
        refit as one more parent."""
        rules = {}
        for name, fit in self._fits.items():
            own = self.positions[name]
            if fit.refits:
                variable = self._complete_of.get(own, own)
                parents = self.of[variable].parents
                columns, sample = [self.columns[p] for p in parents], self._sample[parents].T
                bind = partial(fit.rule, self.columns[own], columns, sample)
                rules[variable] = joint_rule(fit.refits, bind, sample)
            if name in self._vanishing:
                gaps = gap_rule(fit.gaps[1:])
                rules[own] = JointRule(gaps.predict, gaps.law)
        return rules

    def variables(self, rows: FloatArray) -> FloatArray:
        """Variables x rows. A complete value that is not known is NaN."""
        values = self._read(rows)
        for variable, equation in self.of.items():
            if variable in self.computed:
                values[variable] = equation.rule.predict(values[equation.parents].T)[:, 0]
        return values

    def record(self, values: FloatArray) -> FloatArray:
        """Width x rows, from variables x rows."""
        record = np.empty((self.width, values.shape[1]))
        record[: len(values)] = values
        for equation in self.of.values():
            record[equation.fitted] = equation.rule.predict(values[equation.parents].T).T
        return record

    def lacks_noise(self, variable: int, values: FloatArray) -> BoolArray:
        """Per row, whether the rule alone reproduces the variable."""
        equation = self.of[variable]
        rule, own = equation.rule, values[variable]
        if rule.law.n_uniforms or not isinstance(
            rule.law, AdditiveNoise | LabelOverride | GapNoise
        ):
            return np.zeros(len(own), dtype=bool)
        parents, size = values[equation.parents], np.abs(own)
        parts = np.array_split(parents, 1 + parents.size // BATCH_CELLS, axis=1)
        gap = np.abs(own - np.concatenate([rule.predict(part.T)[:, 0] for part in parts]))
        if rule.slopes is not None:  # a difference rounds as its terms do
            size = size + np.abs(rule.slopes) @ np.abs(parents)
        return np.asarray(gap <= _NO_NOISE * size)

    def silent(self, values: FloatArray) -> list[int]:
        """The observed variables that have no noise in any of these rows."""
        observed = (variable for variable in self.of if variable not in self.computed)
        return [variable for variable in observed if self.lacks_noise(variable, values).all()]

    def _read(self, rows: FloatArray) -> FloatArray:
        values = np.zeros((len(self.columns), len(rows)))
        values[: self.n_observed] = rows.T
        for block in self._blocks:
            members = [self.positions[member] for member in block.members]
            values[self.positions[block.name]] = block.label(values[members])
        values[self.n_shown :] = values[list(self.shown_of.values())]
        return values

    def _bind(self, refit: int | None) -> None:
        earlier, self.of = self.of, {}
        self.n_uniforms, self.width = 0, len(self.columns)
        complete_of = self._complete_of
        for name, fit in self._fits.items():
            own, shown = self.positions[name], [self.positions[cause] for cause in fit.inputs]
            variable, parents = complete_of.get(own, own), [complete_of.get(p, p) for p in shown]
            if refit is not None and not fit.refits:
                self._add(variable, earlier[variable].parents, earlier[variable].rule)
            else:
                columns = [self.columns[parent] for parent in parents]
                place = self.columns[own], columns, self._sample[parents].T
                rule = fit.rule(*place, refit)
                if isinstance(fit.mechanism, Function) and parents != shown:
                    self._add(
                        variable,
                        shown + parents,
                        replace(rule, predict=partial(_shown_first, rule)),
                    )
                elif fit.fallbacks and parents != shown:
                    self._add(variable, shown + parents, falling_back(rule, fit.fallbacks, *place))
                else:
                    self._add(
                        variable, shown if isinstance(fit.mechanism, BlockMember) else parents, rule
                    )
            if name in self._vanishing:
                model = fit.gaps[0 if refit is None else 1 + refit]
                self._add(own, [variable, *parents, *shown], gap_rule([model]))
            elif variable != own:
                self._add(own, [variable], gap_rule([]))

    def _add(self, variable: int, parents: list[int], rule: Rule) -> None:
        fitted = rule.predict(self._sample[parents].T)
        if variable in self.computed:
            if rule.law.n_uniforms:
                name = self.columns[variable].name
                raise FlowshapError(f"{name!r} is in no column, so a classifier cannot give it.")
            self._sample[variable] = fitted[:, 0]
        width, n_uniforms = self.width + fitted.shape[1], self.n_uniforms + rule.law.n_uniforms
        self.of[variable] = Equation(
            parents, rule, slice(self.width, width), slice(self.n_uniforms, n_uniforms)
        )
        self.width, self.n_uniforms = width, n_uniforms


def _shown_first(rule: Rule, cells: FloatArray) -> FloatArray:
    """A function may give a gap a meaning of its own. Where it gives none, it gets the complete
    causes."""
    shown, complete = np.split(cells, 2, axis=1)
    fitted = np.array(rule.predict(shown))
    if (lost := np.isnan(fitted[:, 0])).any():
        fitted[lost] = rule.predict(complete[lost])
    return fitted

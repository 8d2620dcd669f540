"""Path-dependent values: the trees' own record of their training rows stands for a background."""

from collections.abc import Hashable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from math import comb
from typing import Any, NamedTuple

import numpy as np

from flowshap.approaches.names import require_approach
from flowshap.data.background import Background, evenly_spaced
from flowshap.data.encoded import EncodedBackground
from flowshap.data.labels import is_missing
from flowshap.data.schema import Column, Schema
from flowshap.data.table import Table
from flowshap.engine.problem import Problem, background_table, model_features, read_schema
from flowshap.errors import FlowshapError, listing, warn
from flowshap.limits import BATCH_CELLS
from flowshap.models.categories import known_labels
from flowshap.models.choice import choose_output
from flowshap.models.links import identity
from flowshap.models.trees import Ensemble, UnsupportedTrees
from flowshap.models.trees.readers import find_reader
from flowshap.models.wrappers import unwrap
from flowshap.options import CommonOptions, Options
from flowshap.sampling.estimate import Estimate
from flowshap.types import FloatArray, Frame, IntArray, Name
from flowshap.values.offset_credit import OffsetCredit
from flowshap.values.pairs import NO_PAIRS, pairs_of
from flowshap.values.players import Groups, Players

_ROWS_TO_CHECK = 256
_STEPS_PER_CHUNK = 1 << 27
_MARGINAL = 'use approach="marginal" with a background'


def takes_tree_path(approach: object, background: Frame, **unfit: object) -> bool:
    """Whether it was asked for. It takes no background, nor any of `unfit`."""
    asked = isinstance(approach, str) and approach == TreePath.name
    if background is None and not asked:
        require_approach(approach, also=[TreePath.name])
        raise FlowshapError(
            "There is no background: pass the rows to compare with, such as the training rows. "
            'For a tree model, approach="tree_path" needs none.'
        )
    for name, given in {"background": background, **unfit}.items():
        if asked and given is not None:
            raise _refusal(f"takes no `{name}`", f"Leave it out, or {_MARGINAL}")
    return asked


@dataclass(frozen=True, eq=False)
class _PathProblem(Problem):
    """Its background is a few of the explained rows. They serve only to check the trees."""

    expected: FloatArray

    def __post_init__(self) -> None:
        # Rounding is judged by their size, and one row's own prediction may be close to 0.
        trees = _ensemble(self)
        swing = np.abs(trees.value).max(axis=0) * np.sqrt(len(trees.roots))
        object.__setattr__(self, "predictions", self.expected + np.array([-swing, swing]))

    @property
    def base(self) -> FloatArray:
        return self.expected


class PathSolver:
    method = "exact (tree paths)"
    compiled = True

    def __init__(self, problem: Problem, players: Players, interactions: bool) -> None:
        from flowshap.models.trees.paths import Paths

        self.players, self._ensemble, model = players, _ensemble(problem), problem.model
        # The trees keep no record of the offset's mean.
        self._offset = OffsetCredit(model, players.of_column, background=None)
        self._pair_terms = pairs_of(players).pair_terms if interactions else NO_PAIRS
        self._n_terms = len(players) + comb(len(self._pair_terms), 2)
        trees, of_input, self._combinations = self._ensemble, players.of_column, None
        if lookups := problem.predictor.trees and problem.predictor.trees.evaluator.lookups:
            from flowshap.values.combinations import Combinations

            self._combinations = sets = Combinations(trees, lookups, of_input, interactions)
            trees, of_input = sets.ensemble, sets.player_of_input
            self._pair_terms, self._n_terms = sets.pair_terms, sets.n_terms
        self._paths = Paths.of(trees, of_input)
        self.base = self._paths.base + (model.offset.constant if model.offset else 0)
        held = BATCH_CELLS // max(self._n_terms * len(self.base), len(of_input))
        self.chunk_rows = max(32, min(held, _STEPS_PER_CHUNK // len(trees.feature)))

    def solve(self, rows: FloatArray) -> Estimate:
        inputs, sets = self._ensemble.recode(rows), self._combinations
        inputs = np.hstack([inputs, sets.inputs(rows)]) if sets else inputs
        credit = self._paths.credit(inputs, self._n_terms, self._pair_terms)
        credit = sets.shared(credit) if sets else credit
        self._offset.add(credit, rows)
        return Estimate.exact(credit)


class _Prepared(NamedTuple):
    library: str
    names: tuple[Name, ...]
    features: Sequence[Name]
    problem: Problem
    solver: PathSolver
    unknown: dict[int, IntArray]
    """By column, the labels that the model was not fitted on."""


class TreePath:
    """The columns' types come from the explained rows. So the trees are read at the first call, and
    again only for rows that do not fit the last reading."""

    name = "tree_path"

    def __init__(
        self, model: Any, groups: Groups | None, interactions: bool, options: CommonOptions
    ) -> None:
        self._model, self._groups, self._interactions = model, groups, interactions
        self._options = options
        self._prepared: _Prepared | None = None
        checked = Options.of(options)
        checked.refuse_unused_tol()
        if checked.method == "sampled":
            raise _refusal("samples nothing", f"Leave `method` out, or {_MARGINAL}")
        if options.get("weights") is not None:
            raise _refusal("has no background to weigh", f"Leave `weights` out, or {_MARGINAL}")
        estimator = unwrap(model)[1]
        with suppress(UnsupportedTrees):  # the first call gives the cause
            if find_reader(estimator) is None:
                raise _refusal(
                    "needs a tree model of XGBoost, LightGBM, CatBoost or scikit-learn, not a "
                    f"{type(estimator).__name__}",
                    f"Pass such a model itself, or {_MARGINAL}",
                )

    def encode(self, X: Frame) -> tuple[Table, FloatArray, Problem, PathSolver]:
        table = background_table(self._model, X, self._options.get("features"), "X")
        try:
            rows, prepared = self._as_before(table) or self._prepare(table)
        except (TypeError, ValueError) as error:  # the model's own
            if isinstance(error, FlowshapError) or not table.loose:
                raise
            raise _refusal(
                f"has no background to give a lone row its dtypes, and the model fails ({error})",
                "Pass a frame, such as X.iloc[[0]], or call the explainer on one first",
            ) from error
        for position, codes in prepared.unknown.items():
            if len(found := codes[np.isin(codes, rows[:, position])]):
                column = prepared.problem.schema.columns[position]
                warn(
                    f"Column {column.name!r} of X holds {listing(map(column.label, found))}, which "
                    "the model was not fitted on. Check the spelling."
                )
        return table, rows, prepared.problem, prepared.solver

    def _as_before(self, table: Table) -> tuple[FloatArray, _Prepared] | None:
        """A lone row has no dtypes or order of its own, so it takes those of the last frame."""
        if (last := self._prepared) is None:
            return None
        lone = table.loose and table.named and set(table.names) == set(last.names)
        if not lone and (last.library, last.names) != (table.library, table.names):
            return None
        try:
            rows, schema = last.problem.schema.encode(table)
        except FlowshapError:  # such as a column that was missing throughout
            return None
        if schema is last.problem.schema and last.problem.predictor.covers(rows):
            return rows, last
        if not lone:
            return None
        return rows, self._read(last.library, last.names, last.features, schema, rows)

    def _prepare(self, table: Table) -> tuple[FloatArray, _Prepared]:
        features = model_features(self._model, table, self._options)
        schema, rows = read_schema(self._model, table, self._options, features)
        return rows, self._read(table.library, table.names, features, schema, rows)

    def _read(
        self,
        library: str,
        names: tuple[Name, ...],
        features: Sequence[Name],
        schema: Schema,
        rows: FloatArray,
    ) -> _Prepared:
        model, options = self._model, self._options
        reads = [schema.positions[name] for name in features]
        known = known_labels(model, [schema.columns[position] for position in reads])
        own = [known.get(name) for name in schema.names]
        schema = replace(schema, columns=tuple(map(_with_labels, schema.columns, own)))
        sample = Background.of(evenly_spaced(rows, _ROWS_TO_CHECK))
        if options.get("output") is None:
            usual = choose_output(model, None, schema.decode(sample.rows, reads))
            options = options | {"output": None if usual.link in (identity, None) else "raw"}
        problem = Problem.of(model, EncodedBackground(names, schema, sample), options)
        if not problem.predictor.covers(rows):
            problem = problem.widened(schema, rows)
        try:
            solver = PathSolver(
                problem, Players.of(problem.model, self._groups), self._interactions
            )
        except UnsupportedTrees as obstacle:
            raise _refusal(
                f"cannot explain this model: {obstacle}", _MARGINAL.capitalize()
            ) from None
        problem = _PathProblem(problem.predictor, sample, problem.options, solver.base)
        unknown = {
            position: np.array(codes)
            for position, column in enumerate(schema.columns)
            if (codes := _unknown_codes(column, own[position]))
        }
        self._prepared = prepared = _Prepared(library, names, features, problem, solver, unknown)
        return prepared


def _ensemble(problem: Problem) -> Ensemble:
    trees = problem.predictor.trees
    if trees is None:
        raise UnsupportedTrees(problem.predictor.obstacle)
    if trees.link:
        raise _refusal(
            f"explains the trees' sum: the margin and not the {problem.model.output.scale}",
            f"Leave `output` out, or {_MARGINAL}",
        )
    if not trees.standalone:
        raise UnsupportedTrees("its trees' splits cannot be traced back through its Pipeline")
    return trees.evaluator.ensemble


def _with_labels(column: Column, known: object) -> Column:
    """Text that the model knows is listed at once, or each new word would need a new reading."""
    if not (column.labels and isinstance(known, tuple)) or column.storage.categories is not None:
        return column
    listed: set[Hashable] = set(column.labels)
    if not any(isinstance(label, str) for label in listed):
        return column
    added = [label for label in known if isinstance(label, str) and label not in listed]
    return replace(column, labels=(*column.labels, *added))


def _unknown_codes(column: Column, known: object) -> list[int]:
    if not isinstance(known, tuple):
        return []
    labels, fitted = enumerate(column.plain_labels), set(known)
    return [code for code, label in labels if label not in fitted and not is_missing(label)]


def _refusal(cause: str, remedy: str) -> FlowshapError:
    return FlowshapError(f'approach="tree_path" {cause}. {remedy}.')

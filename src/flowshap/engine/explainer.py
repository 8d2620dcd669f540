"""What every explainer does with a call: encode, solve in chunks, check, and report."""

import os
from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from importlib.metadata import version
from math import ceil
from typing import Any

import numpy as np

from flowshap import __version__
from flowshap.data.encoded import EncodedBackground
from flowshap.data.table import Table
from flowshap.engine.problem import Problem, Solver
from flowshap.errors import FlowshapError, warn
from flowshap.models.inputs import documents_as_rows
from flowshap.models.outputs import ROUNDING
from flowshap.models.unknown_labels import check_labels
from flowshap.options import Options
from flowshap.results.cells import Cells
from flowshap.sampling.estimate import Estimate
from flowshap.sampling.parallel import count_workers, map_chunks, progress_bar
from flowshap.types import FloatArray, Frame, Name


@dataclass(frozen=True, eq=False)
class Run:
    """One call's rows, solved."""

    problem: Problem
    solver: Solver
    table: Table
    rows: FloatArray
    predictions: FloatArray
    estimate: Estimate

    @classmethod
    def of(cls, table: Table, rows: FloatArray, problem: Problem, solver: Solver) -> "Run":
        predictions = problem.model.predict(rows)
        estimate = solve_in_chunks(solver, rows, problem.options)
        return cls(problem, solver, table, rows, predictions, estimate)

    def check(self, summed: Any = slice(None)) -> None:
        """Refuse credit whose `summed` terms miss the prediction, and warn of unfinished rows."""
        check_sum(self.estimate.values, summed, self.predictions, self.problem)
        self.warn_if_unfinished()

    def warn_if_unfinished(self) -> None:
        unfinished = np.count_nonzero(~self.estimate.converged)
        if unfinished:
            options = self.problem.options
            way_out = getattr(self.solver, "way_out", "Raise `budget` or `tol`.")
            warn(
                f"{unfinished:,} of {len(self.rows):,} rows used up budget={options.budget:,} "
                f"before reaching tol={options.tol:g}; `converged` marks them and `error_std` "
                f"still holds. {way_out}"
            )

    def result_fields(self, **info: Any) -> dict[str, Any]:
        """The fields of a `Result`, but for `credit` and `error`."""
        model, n_background = self.problem.model, len(self.problem.background)
        return {
            "base": self.problem.base,
            "output": self.predictions,
            "row_converged": self.estimate.converged,
            "row_cost": self.estimate.model_rows,
            "index": self.table.index,
            "cells": Cells.of(model.schema.columns, self.rows),
            "method": self.solver.method,
            "scale": model.output.scale,
            "classes": model.classes,
            "info": settings_of(self.problem) | {"background_rows": n_background, **info},
        }


def settings_of(problem: Problem) -> dict[str, Any]:
    """What every result's `info` holds."""
    options = problem.options
    settings = {"seed": options.seed, "tol": options.tol, "budget": options.budget}
    return {**settings, **problem.model.info, "versions": dict(versions())}


class BaseExplainer(ABC):
    def __init__(self, problem: Problem, array_names: tuple[Name, ...]) -> None:
        """`array_names` name the columns of rows that come as an array: the background's."""
        self._problem, self._array_names = problem, array_names
        self._solver = self._build_solver(problem)
        # What a call would load, so that the first row is as quick as any.
        versions()
        import_module("joblib")
        import_module("tqdm")
        self._widened: tuple[Problem, Solver] | None = None

    @abstractmethod
    def _build_solver(self, problem: Problem) -> Solver:
        """Also called when explained rows bring new labels, so fit nothing here."""

    def predictions_for(self, X: Frame) -> FloatArray:
        """The output that is explained, rows x outputs, with no credit computed."""
        _, rows, problem, _ = self._encode(X)
        return problem.model.predict(rows)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write all that was fitted, and the background's rows, but not the model. Read it with
        `flowshap.load(path, model=model)`."""
        from flowshap.files.fitted import save_explainer

        save_explainer(self, path)

    def _arguments(self) -> dict[str, Any]:
        """With the model, these make the same explainer with nothing left to fit. A saved file
        holds them, so each argument of a constructor needs its entry here."""
        problem = self._problem
        background = EncodedBackground(self._array_names, problem.schema, problem.background)
        return {"background": background, **problem.given}

    def _encode(self, data: Frame) -> tuple[Table, FloatArray, Problem, Solver]:
        model = self._problem.model
        data = documents_as_rows(model.source, data, model.features)
        table = Table(data, "X")
        if not table.named:
            features = model.features
            just_features = len(table.names) == len(features) != len(self._array_names)
            table = Table(data, "X", features if just_features else self._array_names)
        rows, schema = self._problem.schema.encode(table)
        check_labels(model, self._problem.background.rows, schema, rows)
        if schema is self._problem.schema and self._problem.predictor.covers(rows):
            return table, rows, self._problem, self._solver
        # Only for the same widening: one call's labels must reach no other's model or result.
        widened = self._widened
        same = widened and widened[0].schema.capacity == schema.capacity
        if not (widened and same and widened[0].predictor.covers(rows)):
            problem = self._problem.widened(schema, rows)
            self._widened = widened = problem, self._build_solver(problem)
        return table, rows, *widened

    def _run(self, data: Frame) -> Run:
        return Run.of(*self._encode(data))


def check_sum(credit: FloatArray, summed: Any, predictions: FloatArray, problem: Problem) -> None:
    gap = np.abs(problem.base + credit[:, summed].sum(axis=1) - predictions)
    size = np.maximum(np.abs(predictions).max(axis=1), np.abs(problem.predictions).max())
    # Large credits that cancel leave float64 rounding of their own.
    allowed = ROUNDING * size + 1e-9 * np.abs(credit).max(axis=(1, 2))
    wrong = ~(gap.max(axis=1) <= allowed)
    if wrong.any():
        row = int(wrong.argmax())
        raise FlowshapError(
            f"The credits for row {row} miss the model's prediction by {gap[row].max():.3g}. "
            "The model must be deterministic and treat rows independently. If it does, pass it "
            "as a plain function to bypass the fast paths, and please report this."
        )


def solve_in_chunks(solver: Solver, rows: FloatArray, options: Options) -> Estimate:
    """The result is filled as chunks arrive, so that it is never held twice."""
    n_workers = count_workers(options.n_jobs, solver.compiled)
    n_chunks = ceil(len(rows) / solver.chunk_rows)
    if n_chunks > 1:
        n_chunks = min(len(rows), ceil(n_chunks / n_workers) * n_workers)
    chunks = np.array_split(rows, n_chunks)
    whole: dict[str, Any] = {}
    start = 0
    with progress_bar(len(rows), options.progress) as bar:
        for part in map_chunks(solver.solve, chunks, n_workers, solver.compiled):
            stop = start + len(part.values)
            for name, array in vars(part).items():
                if name not in whole:
                    whole[name] = np.empty((len(rows), *array.shape[1:]), dtype=array.dtype)
                whole[name][start:stop] = array
            bar.update(stop - start)
            start = stop
    return type(part)(**whole)


@cache
def versions() -> dict[str, str]:
    others = {name: version(name) for name in ("numpy", "scipy", "scikit-learn")}
    return {"flowshap": __version__, **others}

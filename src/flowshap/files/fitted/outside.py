"""The model and the caller's own mechanisms are code, so they stay outside a file. They are passed
again at load, and must give what they gave at saving."""

import shlex
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from flowshap.data.encoded import EncodedBackground
from flowshap.data.schema import Column
from flowshap.engine.problem import Problem
from flowshap.errors import FlowshapError, listing, require_known
from flowshap.files.fitted.contents import MechanismTrial, ModelTrial, SavedExplainer
from flowshap.graph import CausalGraph
from flowshap.graph.fitting import Fit, is_ready
from flowshap.graph.mechanism import plain_column
from flowshap.graph.structure import StructuralModel
from flowshap.models.inputs import feature_names
from flowshap.models.outputs import ROUNDING, last_digits
from flowshap.seeds import generator
from flowshap.types import BoolArray, FloatArray, Name

_TRIAL_ROWS, _TRIAL_STREAM = 64, 26


def own_mechanisms(graph: CausalGraph) -> dict[Name, Any]:
    """The caller's functions and fitted estimators, by node."""
    own: dict[Name, Any] = {}
    for candidate in graph.candidates or [graph]:
        for node, given in candidate.mechanisms.items():
            if isinstance(given, str):
                continue
            if not is_ready(given):
                raise FlowshapError(
                    f"The mechanism of {node!r} is a {type(given).__name__} for flowshap to fit, "
                    "and only pickle could save its copies. Fit it yourself on a frame of the "
                    'node\'s causes and pass it fitted, or use "auto", "linear" or "trees".'
                )
            if own.setdefault(node, given) is not given:
                raise FlowshapError(
                    f"The candidates have different mechanisms of yours for {node!r}, and `load` "
                    "takes one for each node. Save each candidate by itself."
                )
    return own


def nodes_sharing(own: Mapping[Name, Any]) -> list[list[Name]]:
    """For each distinct mechanism, the nodes that it serves."""
    nodes: dict[int, list[Name]] = {}
    for node, given in own.items():
        nodes.setdefault(id(given), []).append(node)
    return list(nodes.values())


def _model_with_own(graph: CausalGraph, node: Name) -> StructuralModel:
    """That of the first complete graph in which the node has the caller's mechanism."""
    return next(g.model for g in graph.graphs if is_ready(g.mechanisms.get(node, "auto")))


def taken_again(own: Sequence[Sequence[Name]], given: Mapping[Name, Any], file: Path) -> list[Any]:
    nodes = [node for sharing in own for node in sharing]
    if not isinstance(given, Mapping):
        raise FlowshapError("`mechanisms` is a dict of functions or fitted estimators, by node.")
    require_known(given, nodes, f"a node whose mechanism {file} leaves to you")
    if lacking := [node for node in nodes if node not in given]:
        quoted = shlex.quote(str(lacking[0]))
        raise FlowshapError(
            f"{file} cannot hold your own mechanisms for {listing(lacking)}. Pass them again, as "
            f"in mechanisms={{{lacking[0]!r}: ...}} or --given {quoted}=module:name."
        )
    for node, mechanism in given.items():
        if not (callable(mechanism) or hasattr(mechanism, "predict")) or not is_ready(mechanism):
            raise FlowshapError(
                f"The mechanism of {node!r} must be the function or the fitted estimator that "
                f"{file} was saved with, not {mechanism!r}."
            )
    for first, *others in own:
        if any(given[other] != given[first] for other in others):
            raise FlowshapError(
                f"{listing([first, *others])} shared one mechanism when {file} was saved. Pass the "
                "same object for each."
            )
    return [given[first] for first, *_ in own]


def trials_of(graph: CausalGraph, background: EncodedBackground | None) -> Iterator[MechanismTrial]:
    """On the background's rows, or else on rows drawn from the graph: never on those that it was
    fitted on. A graph that has met no data has nothing to try them on."""
    by_model: dict[StructuralModel, list[Name]] = {}
    for node in own_mechanisms(graph) if graph.columns or background else ():
        by_model.setdefault(_model_with_own(graph, node), []).append(node)
    for model, own in by_model.items():
        yield from _trials(model, own, graph.columns, background)


def _trials(
    model: StructuralModel,
    own: Sequence[Name],
    described: Iterable[Column],
    background: EncodedBackground | None,
) -> Iterator[MechanismTrial]:
    random = generator(0, _TRIAL_STREAM)
    columns = {column.name: column for column in described}
    columns |= {name: block.column for name, block in model.blocks.items()}
    cells = {name: random.choice(values, _TRIAL_ROWS) for name, values in model.marginals.items()}
    if background:
        rows, schema = background.background.rows, background.schema
        rows = rows[np.linspace(0, len(rows) - 1, _TRIAL_ROWS).astype(int)]
        columns |= dict(zip(schema.names, schema.columns, strict=True))
        cells |= dict(zip(schema.names, rows.T, strict=True))
    needed = model.needed_for(own)
    for name, fit in model.fits.items():
        if name not in needed or not cells.keys() >= set(fit.inputs):
            continue
        node = columns.setdefault(name, plain_column(name))
        parents = tuple(columns[cause] for cause in fit.inputs)
        inputs = np.column_stack([cells[cause] for cause in fit.inputs])
        usable = ~np.isnan(inputs).any(axis=1)
        usable[usable] = _usable(partial(_predicted, fit, node, parents), inputs[usable])
        if not usable.any():
            continue
        rule, drawn = fit.rule(node, parents, inputs[usable]), np.full(_TRIAL_ROWS, np.nan)
        outputs = rule.predict(inputs[usable])
        drawn[usable] = rule.law.quantile(outputs, random.random(len(outputs)))
        cells.setdefault(name, drawn)
        if name in own:
            yield MechanismTrial(node, parents, inputs[usable], outputs)


def model_trials(problem: Problem) -> Iterator[ModelTrial]:
    """Rows near those of a small background: half of the cells are relabelled or scaled."""
    rows, segments = problem.background.rows, problem.schema.segments
    if len(rows) >= _TRIAL_ROWS or (segments and segments.contents):
        return
    random = generator(0, _TRIAL_STREAM)
    inputs = rows[random.integers(len(rows), size=_TRIAL_ROWS)]
    for cells, column in zip(inputs.T, problem.schema.columns, strict=True):
        if column.labels or column.kind == "unordered" or column.storage.quantity:
            choices = np.arange(len(column.labels)) if column.labels else cells
            moved = random.choice(choices, len(cells))
        else:
            moved = np.where(cells == 0, 1, cells) * random.lognormal(0, 0.7, len(cells))
            moved = moved if (cells % 1).any() else moved.round()
        np.copyto(cells, moved, where=random.random(len(cells)) < 0.5)
    with warnings.catch_warnings(action="ignore"):
        inputs = inputs[_usable(problem.model.predict, inputs)]
        outputs = problem.model.predict(inputs)
    if len(inputs):
        yield ModelTrial(inputs, outputs)


def _predicted(fit: Fit, node: Column, parents: Sequence[Column], rows: FloatArray) -> FloatArray:
    return fit.rule(node, parents, rows).predict(rows)


def _usable(predict: Callable[[FloatArray], FloatArray], inputs: FloatArray) -> BoolArray:
    """A made-up row may be one that a function has a right to refuse."""

    def works(rows: FloatArray) -> bool:
        try:
            with np.errstate(all="ignore"):
                predict(rows)
        except Exception:  # the caller's own code
            return False
        return True

    if not len(inputs) or works(inputs):
        return np.ones(len(inputs), dtype=bool)
    return np.array([works(row[None]) for row in inputs])


def _fault(
    trial: MechanismTrial | ModelTrial, predict: Callable[[FloatArray], FloatArray]
) -> str | None:
    try:
        with warnings.catch_warnings(action="ignore"):
            return _difference(trial.outputs, predict(trial.inputs), "trial rows")
    except Exception as error:  # the caller's own code
        return f"it fails on rows that the saved one took ({error})"


def check_mechanisms(graph: CausalGraph, trials: Iterable[object], file: Path) -> None:
    for trial in (trial for trial in trials if isinstance(trial, MechanismTrial)):
        name = trial.node.name
        fit = _model_with_own(graph, name).fits[name]
        if fault := _fault(trial, partial(_predicted, fit, trial.node, trial.parents)):
            raise FlowshapError(
                f"The mechanism of {name!r} is not the one that {file} was saved with: {fault}. "
                "Pass that one, or fit and save again."
            )


def output_names(problem: Problem) -> tuple[str, ...] | None:
    """As text, as a class may be of any type."""
    return tuple(map(str, problem.model.classes or ())) or None


def check_features(saved: SavedExplainer, model: Any, file: Path) -> None:
    if model is None:
        raise FlowshapError(
            f"{file} holds an explainer, but not its model (a {saved.model_type}). Pass that as in "
            "flowshap.load(path, model=model)."
        )
    features = set(saved.arguments["features"])
    own = set(feature_names(model, saved.arguments["background"].names) or features)
    if own != features:
        differing = listing(sorted(own ^ features, key=str))
        raise _another_model(saved, file, f"only one of the two reads {differing}")


def check_predictions(saved: SavedExplainer, problem: Problem, file: Path) -> None:
    fault, names = _difference(saved.predictions, problem.predictions), output_names(problem)
    if not fault and names and saved.output_names and names != saved.output_names:
        fault = f"its outputs are {listing(names)}, and were {listing(saved.output_names)}"
    for trial in saved.trials:
        if not fault and isinstance(trial, ModelTrial):
            fault = _fault(trial, problem.model.predict)
    if fault:
        raise _another_model(saved, file, fault)


def _another_model(saved: SavedExplainer, file: Path, fault: str) -> FlowshapError:
    return FlowshapError(
        f"The model is not the {saved.model_type} that {file} was saved with: {fault}. Pass that "
        "model or, if it was retrained, make and save the explainer again."
    )


def _difference(old: FloatArray, new: FloatArray, rows: str = "background rows") -> str | None:
    """Another machine may round otherwise. A large level must not hide a real change."""
    if old.shape != new.shape:
        return f"it has {new.shape[1]} outputs in place of {old.shape[1]}"
    size, spread = np.abs(old).max(axis=0), np.ptp(old, axis=0)
    allowed = ROUNDING * np.where(spread > 0, spread, 0.04 * size) + last_digits(old, new) * size
    gaps = np.abs(new - old)
    if not (n_wrong := np.count_nonzero(~(gaps <= allowed).all(axis=1))):
        return None
    return f"its output differs in {n_wrong:,} of {len(old):,} {rows}, by up to {gaps.max():.3g}"

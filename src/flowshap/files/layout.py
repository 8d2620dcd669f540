"""The saved format: a result as a JSON description and named arrays, and back.

Files outlive the classes that hold results, so every name here belongs to the format, which
docs/formats.md states. To change one, raise `VERSION` and add a step to `upgraded`.
"""

from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np

from flowshap.files import quantities
from flowshap.files.archive import require
from flowshap.files.labels import from_json, to_json
from flowshap.results.arrays import ArrayExplanation
from flowshap.results.base import Result, all_zero
from flowshap.results.cells import Cells, Labels
from flowshap.results.diagram import Diagram, OpenChoice, Share
from flowshap.results.explanation import Explanation
from flowshap.results.flow import FlowExplanation
from flowshap.results.interactions import InteractionExplanation
from flowshap.results.texts import TextExplanation
from flowshap.types import AnyArray, Name

VERSION = 2

Shape = tuple[int | None, ...]
ReadArray = Callable[[str, str, Shape], AnyArray]
"""Takes an array's name, its allowed dtype kinds, and its shape, with None for any length."""


def take_apart(result: Result) -> tuple[dict[str, Any], dict[str, AnyArray]]:
    description: dict[str, Any] = {
        "kind": "flow" if isinstance(result, FlowExplanation) else "features",
        "method": result.method,
        "scale": result.scale,
        "classes": _labels_to_json(result.classes),
        "info": dict(result.info),
        "single_row": bool(result.single_row),
        "columns": _columns_to_json(result.cells),
    }
    arrays = {
        "credit": result.credit,
        "error": result.error,
        "base": result.base,
        "predictions": result.output,
        "converged": result.row_converged,
        "model_rows": result.row_cost,
        "index": result.index if result.index.dtype.kind in "iu" else result.index.astype(str),
        "data": result.cells.codes,
    }
    if result.row_base is not None:
        description["row_base"], arrays["row_base"] = True, result.row_base
    if isinstance(result, Explanation):
        description["single_feature"] = bool(result.single_feature)
    if isinstance(result, ArrayExplanation):
        description |= {"kind": "arrays", "row_shape": result.segments.shape}
        arrays |= {"segments": result.segments, "inputs": result.inputs}
    if isinstance(result, InteractionExplanation):
        description["interactions"], arrays["interactions"] = True, result.pair_credit
    if isinstance(result, TextExplanation):
        description |= {"kind": "text", "text": result.text, "spans": result.spans}
    if isinstance(result, FlowExplanation):
        diagram, baseline = result.diagram, result.baseline
        description |= {
            "nodes": diagram.nodes,
            "edges": diagram.edges,
            "noise": list(diagram.noise.items()),
            "groups": list(diagram.groups.items()),
            "baseline_columns": None if baseline is None else _columns_to_json(baseline),
        }
        arrays |= {
            "node_error": result.node_error,
            "path_numbers": result.path_numbers,
            "path_credit": result.path_credit,
            "path_error": result.path_error,
        }
        if diagram.shares:
            description["shares"] = diagram.shares
            arrays |= {"share_credit": result.share_credit, "share_error": result.share_error}
        if diagram.n_graphs > 1 and result.choice_credit is not None:
            description |= {"n_graphs": diagram.n_graphs, "choices": diagram.choices}
            arrays["choice_credit"] = result.choice_credit
        if baseline is not None:
            arrays["baseline"] = baseline.codes
    if ranges := [name for name in result.RANGES if not all_zero(getattr(result, name))]:
        description["ranges"] = ranges
        arrays |= {name: getattr(result, name) for name in ranges}
    description["fit_errors"] = [n for n in result.FIT_ERRORS if not all_zero(getattr(result, n))]
    return description, arrays | {name: getattr(result, name) for name in description["fit_errors"]}


def upgraded(description: dict[str, Any], version: int) -> dict[str, Any]:
    """A description from a file of any version, as the current version has it."""
    if version < 2:
        description = {**description, "fit_errors": []}
    return description


def put_together(description: dict[str, Any], read: ReadArray) -> Result:
    """Nothing is taken on trust: what does not fit raises here, and not later in a plot."""
    credit = read("credit", "f", (None, None, None))
    n_rows, n_terms, n_outputs = credit.shape
    classes = _labels_from_json(description["classes"])
    require(n_outputs > 0 and (classes is None or len(classes) == n_outputs), "wrong classes")
    require(
        description["scale"] in ("prediction", "probability", "raw", "loss"), "an unknown scale"
    )
    single_row = _typed(description["single_row"], bool)
    require(n_rows == 1 or not single_row, "a wrong number of rows")
    common: dict[str, Any] = {
        "credit": credit,
        "error": read("error", "f", credit.shape),
        "base": read("base", "f", (n_outputs,)),
        "output": read("predictions", "f", (n_rows, n_outputs)),
        "row_converged": read("converged", "b", (n_rows,)),
        "row_cost": read("model_rows", "iu", (n_rows,)),
        "index": read("index", "iuU", (n_rows,)),
        "cells": _cells(description["columns"], read("data", "f", (n_rows, None))),
        "method": _typed(description["method"], str),
        "scale": description["scale"],
        "classes": classes,
        "info": _typed(description["info"], dict),
        "single_row": single_row,
    }
    if description.get("row_base"):
        common["row_base"] = read("row_base", "f", (n_rows, n_outputs))
    if gap := common["info"].get("gap"):
        sizes = [_typed(size, int) for size in gap["rows"]]
        require(len(sizes) == len(_typed(gap["names"], list)) == 2, "a gap without two groups")
        for label in classes or range(n_outputs):
            _typed(gap["error_std"][str(label)], float)
    if description["kind"] == "flow":
        fields = common | _flow_fields(description, read, credit.shape)
        return FlowExplanation(**fields, **_fit_errors(FlowExplanation, description, read, fields))
    require(description["kind"] in ("features", "arrays", "text"), "an unknown kind of result")
    single_feature = _typed(description["single_feature"], bool)
    require(len(common["cells"].names) == n_terms, "a wrong number of features")
    require(n_terms == 1 or not single_feature, "a wrong number of features")
    kind = InteractionExplanation if description.get("interactions") else Explanation
    if kind is InteractionExplanation:
        common["pair_credit"] = read("interactions", "f", (n_rows, n_terms, n_terms, n_outputs))
    fit_errors = _fit_errors(kind, description, read, common)
    if description["kind"] == "arrays":
        return ArrayExplanation(**common, **fit_errors, **_array_fields(description, read, credit))
    if description["kind"] == "text":
        return TextExplanation(**common, **fit_errors, **_text_fields(description, credit))
    return kind(**common, **fit_errors, single_feature=single_feature)


def _fit_errors(
    kind: type[Result], description: dict[str, Any], read: ReadArray, fields: dict[str, Any]
) -> dict[str, Any]:
    """Those that are stored are listed, so that a lost array cannot pass for zeros."""
    stored = _typed(description["fit_errors"], list) + _typed(description.get("ranges", []), list)
    twins = {**kind.FIT_ERRORS, **kind.RANGES}
    require(twins.keys() >= set(stored), "an unknown array of errors")
    return {name: read(name, "f", fields[twins[name]].shape) for name in stored}


def _array_fields(description: dict[str, Any], read: ReadArray, credit: AnyArray) -> dict[str, Any]:
    shape = tuple(_typed(length, int) for length in description["row_shape"])
    segments = read("segments", "i", shape)
    require(np.array_equal(np.unique(segments), np.arange(credit.shape[1])), "wrong segments")
    return {"segments": segments, "inputs": read("inputs", "biuf", (len(credit), *shape))}


def _text_fields(description: dict[str, Any], credit: AnyArray) -> dict[str, Any]:
    text = _typed(description["text"], str)
    spans = tuple((_typed(start, int), _typed(stop, int)) for start, stop in description["spans"])
    ends = [0, *(end for span in spans for end in span), len(text)]
    require(credit.shape[:2] == (1, len(spans)) and ends == sorted(ends), "wrong spans")
    return {"text": text, "spans": spans}


def _flow_fields(description: dict[str, Any], read: ReadArray, shape: Shape) -> dict[str, Any]:
    n_rows, n_edges, n_outputs = shape
    diagram, columns = _diagram(description), description["baseline_columns"]
    require(len(diagram.edges) == n_edges, "a wrong number of edges")
    numbers = read("path_numbers", "iu", (n_rows, None, n_outputs))
    require(numbers.shape[1], "no room for paths")
    is_mean, choices = diagram.n_graphs > 1, (n_rows, len(diagram.choices), n_outputs)
    n_paths = 0 if is_mean else diagram.n_paths
    known = numbers.min(initial=0) >= -1 and int(numbers.max(initial=-1)) < n_paths
    require(known, "an unknown path")
    names = ("share_credit", "share_error") if diagram.shares else ()
    return {
        **{name: read(name, "f", (n_rows, diagram.n_share_terms, n_outputs)) for name in names},
        "diagram": diagram,
        "choice_credit": read("choice_credit", "f", choices) if is_mean else None,
        "baseline": None if columns is None else _cells(columns, read("baseline", "f", (1, None))),
        "node_error": read("node_error", "f", (n_rows, len(diagram.nodes) - 1, n_outputs)),
        "path_numbers": numbers,
        "path_credit": read("path_credit", "f", numbers.shape),
        "path_error": read("path_error", "f", numbers.shape),
    }


def _diagram(description: dict[str, Any]) -> Diagram:
    nodes = _names(description["nodes"])
    rank = {node: position for position, node in enumerate(nodes)}
    edges = tuple((cause, effect) for cause, effect in map(_names, description["edges"]))
    noise = {node: fed for node, fed in map(_names, description["noise"])}  # noqa: C416
    groups = {_typed(name, str, int): _names(members) for name, members in description["groups"]}
    require(edges and len(set(edges)) == len(edges), "repeated edges, or none")
    n_graphs = _typed(description.get("n_graphs", 1), int)
    in_order = [rank[cause] < rank[effect] for cause, effect in edges]
    require(n_graphs > 1 or (n_graphs == 1 and all(in_order)), "an edge out of order")
    choices = tuple(
        OpenChoice(_typed(first, int), _typed(second, int), *map(float, shares))
        for first, second, *shares in description.get("choices", ())
    )
    require(all(n in range(len(nodes)) for c in choices for n in c[:2]), "an unknown choice")
    require(rank.keys() >= {*noise, *noise.values()}, "noise on an unknown node")
    shares = (Share(*(_typed(n, int) for n in share)) for share in description.get("shares", ()))
    diagram = Diagram(nodes, edges, noise, groups, tuple(shares), n_graphs, choices)
    terms = range(len(edges) + diagram.n_share_terms)
    require(all(share.term in terms for share in diagram.shares), "an unknown share")
    return diagram


def _columns_to_json(cells: Cells) -> list[dict[str, Any]]:
    columns = []
    for name, labels in zip(cells.names, cells.labels, strict=True):
        column: dict[str, Any] = {"name": name, "labels": _labels_to_json(labels)}
        column["valueless"] = name in cells.valueless
        if name in cells.ranks:
            column["ranks"] = cells.ranks[name]
        if name in cells.quantities:
            column["quantity"] = quantities.to_json(cells.quantities[name])
        columns.append(column)
    return columns


def _cells(columns: list[dict[str, Any]], codes: AnyArray) -> Cells:
    names = tuple(_typed(column["name"], str, int) for column in _typed(columns, list))
    labels = tuple(_labels_from_json(column["labels"]) for column in columns)
    require(codes.shape[1] == len(names), "a wrong number of columns")
    for column, own in zip(codes.T, labels, strict=True):
        if own is not None:
            known = np.isin(column, np.arange(len(own))) | np.isnan(column)
            require(known.all(), "a cell with no label")
    valueless = tuple(column["name"] for column in columns if _typed(column["valueless"], bool))
    ranks, measures = {}, {}
    for name, own, column in zip(names, labels, columns, strict=True):
        if "ranks" in column:
            ranks[name] = tuple(_typed(rank, int) for rank in column["ranks"])
            require(own is not None and len(ranks[name]) == len(own), "a label with no rank")
        if "quantity" in column:
            require(own is None, "labels on a column of times")
            measures[name] = quantities.from_json(column["quantity"])
    return Cells(names, codes, labels, valueless, ranks, measures)


def _labels_to_json(labels: Sequence[Hashable] | None) -> list[Any] | None:
    return None if labels is None else [to_json(label) for label in labels]


def _labels_from_json(labels: Any) -> Labels:
    return None if labels is None else tuple(map(from_json, _typed(labels, list)))


def _names(names: Any) -> tuple[Name, ...]:
    checked = tuple(_typed(name, str, int) for name in _typed(names, list))
    require(len(set(checked)) == len(checked), "a repeated name")
    return checked


def _typed(value: Any, *types: type) -> Any:
    require(type(value) in types, f"a {type(value).__name__} in place of a {types[0].__name__}")
    return value

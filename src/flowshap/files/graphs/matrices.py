"""Adjacency matrices, as arrays, frames or text, and the results of causal discovery."""

import csv
import io
from collections.abc import Sequence
from typing import Any

import numpy as np

from flowshap import limits
from flowshap.data.table import as_names
from flowshap.errors import FlowshapError, listing, require_distinct
from flowshap.files.graphs.sketch import Sketch
from flowshap.files.header import SEPARATORS, records
from flowshap.files.names import Spelling
from flowshap.types import FloatArray, Name

_MARKS = {-1: "--", 1: "<>", 2: "oo"}
"""causal-learn's codes, each as it is drawn at an edge's left end and at its right."""
_WORDS = {"": 0.0, "na": 0.0, "nan": 0.0, "false": 0.0, "true": 1.0}


def read_search(found: Any) -> Sketch | None:
    """A result of PC, GES, FCI or their like, or its graph; or a fitted LiNGAM."""
    if hasattr(type(found), "adjacency_matrix_") or hasattr(found, "adjacency_matrix_"):
        return _read_lingam(found.adjacency_matrix_)
    graph: Any = found.get("G") if isinstance(found, dict) else getattr(found, "G", found)
    if isinstance(found, tuple) and len(found) == 2 and isinstance(found[1], list):
        graph, found = found[0], found[0]
    if not hasattr(graph, "get_node_names"):
        return None
    return _read_marks(np.asarray(graph.graph), list(graph.get_node_names()), graph is not found)


def _read_lingam(weights: Any) -> Sketch:
    """Each row has an effect's causes. NaN marks a hidden common cause."""
    if weights is None:
        raise FlowshapError("The LiNGAM model has not been fitted. Call its `fit` first.")
    sketch, weights = Sketch(equivalent=True), np.asarray(weights, dtype=np.float64)
    sketch.add_nodes(range(len(weights)))
    for effect, cause in np.argwhere(weights).tolist():
        sketch.link([cause], "<->" if np.isnan(weights[effect, cause]) else "->", [effect])
    return sketch


def _read_marks(marks: Any, names: Sequence[Name], rules_out_hidden: bool = False) -> Sketch:
    """Entry [i, j] is the mark at i's end of its edge with j. Under a search that rules out hidden
    causes, two heads mean that its tests disagreed on the direction."""
    undirected = ((marks == -1) & (marks.T == -1)).any()
    rules_out_hidden = (rules_out_hidden or undirected) and not (marks == 2).any()
    sketch = Sketch(equivalent=True)
    sketch.add_nodes(names)
    for i, j in np.argwhere(np.triu((marks != 0) | (marks.T != 0), 1)):
        left, right = (_MARKS.get(int(mark), "??") for mark in (marks[i, j], marks[j, i]))
        sign = f"{left[0]}-{right[1]}"
        sketch.link(
            [names[i]], "contested" if sign == "<->" and rules_out_hidden else sign, [names[j]]
        )
    return sketch


def read_matrix(given: Any) -> Sketch | None:
    """An array, a sparse matrix, a list of rows, or a pandas or polars frame."""
    names = as_names(given.columns) if hasattr(given, "columns") else None
    cells = np.asarray(given.toarray() if hasattr(given, "toarray") else given, dtype=object)
    if cells.ndim != 2:
        return None
    labels = as_names(given.index) if names and hasattr(given, "index") else None
    if names and cells.shape[1] == len(cells) + 1:  # the first column names the rows
        names, labels, cells = names[1:], as_names(cells[:, 0]), cells[:, 1:]
    elif labels == tuple(range(len(cells))) and set(labels) != set(names or ()):
        labels = None
    numbers = _numbers([[str(cell) if cell is not None else "" for cell in row] for row in cells])
    return None if numbers is None else _read_adjacency(numbers, names, labels)


def read_matrix_text(text: str) -> Sketch | None:
    """None unless it ends in a square of numbers, under a line of names or with none at all."""
    for separator in (*SEPARATORS, " "):
        try:
            read = records(io.StringIO(text, newline=""), separator)
            rows = [[cell.strip() for cell in row] for row in read if "".join(row).strip()]
        except csv.Error:
            continue
        while rows and not any(row[-1] for row in rows if len(row) == len(rows[-1])):
            rows = [row[: len(rows[-1]) - 1] for row in rows]  # a separator ends every line
            rows = rows if rows[-1] else []
        width = len(rows[-1]) if rows else 0
        for labelled in (True, False):
            size = width - labelled
            if not 1 < size <= len(rows) or any(len(row) != width for row in rows[-size:]):
                continue
            numbers = _numbers([row[labelled:] for row in rows[-size:]])
            if numbers is None:
                continue
            labels = [row[0] for row in rows[-size:]] if labelled else None
            if len(rows) == size and not labelled and size > 2 and not numbers.diagonal().any():
                return _read_adjacency(numbers, None, None)
            names = rows[-size - 1][-size:] if len(rows) > size else []
            if labels and _numbers([labels]) is not None and set(labels) != set(names):
                counting = ([str(first + i) for i in range(size)] for first in (0, 1))
                names, labels = names if labels in counting else [], None
            titled = len(names) == size and all(names) and (labels or _numbers([names]) is None)
            if titled and (width > 2 or not numbers.diagonal().any()):  # or else it lists two edges
                return _read_adjacency(numbers, names, labels)
    return None


def _numbers(rows: Sequence[Sequence[str]]) -> FloatArray | None:
    def number(cell: str) -> float:
        return _WORDS[cell.lower()] if cell.lower() in _WORDS else float(cell.replace(",", "."))

    try:
        return np.array([[number(cell) for cell in row] for row in rows])
    except ValueError:
        return None


def _read_adjacency(
    numbers: FloatArray, names: Sequence[Name] | None, labels: Sequence[Name] | None
) -> Sketch:
    """A row is a cause, and a column an effect. `labels` name the rows, in any order."""
    if numbers.ndim != 2 or numbers.shape[0] != numbers.shape[1]:
        raise FlowshapError(
            f"An adjacency matrix is square, and this one's shape is {numbers.shape}. A list of "
            "edges goes to CausalGraph."
        )
    limits.NODES.check(len(numbers), "The graph")
    names = list(names or range(len(numbers)))
    require_distinct(names, "the matrix's columns")
    if labels is not None:
        labels = list(map(Spelling(names).of, labels))
        if odd := sorted({*labels} ^ {*names}, key=str):
            raise FlowshapError(
                f"The matrix's rows and columns differ in {listing(odd)}. "
                "Give both the nodes' names."
            )
        numbers = numbers[[list(labels).index(name) for name in names]]
    linked = numbers != 0
    if linked.diagonal().any():
        raise FlowshapError(
            f"The matrix makes {names[int(linked.diagonal().argmax())]!r} its own cause. Put 0 on "
            "its diagonal and wherever there is no edge."
        )
    if (
        (linked == linked.T).all()
        and (numbers == -1).any()
        and np.isin(numbers, [0, *_MARKS]).all()
    ):
        return _read_marks(numbers, names)
    sketch = Sketch()
    sketch.add_nodes(names)
    for i, j in np.argwhere(linked):
        if linked[j, i] and numbers[i, j] != numbers[j, i]:
            raise FlowshapError(
                f"The matrix has {numbers[i, j]:g} from {names[i]!r} to {names[j]!r} and "
                f"{numbers[j, i]:g} back. Put 0 in one, or the same number in both for an edge "
                "with no direction. For a search's own codes, pass its result."
            )
        if i < j or not linked[j, i]:
            sketch.link([names[i]], "--" if linked[j, i] else "->", [names[j]])
    return sketch

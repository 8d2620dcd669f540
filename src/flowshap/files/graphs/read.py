"""Telling the formats apart by their content."""

import os
import re
import unicodedata
import zipfile
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from flowshap import limits
from flowshap.data.table import as_names
from flowshap.errors import FlowshapError, require_distinct
from flowshap.files.graphs.dagitty import read_dagitty
from flowshap.files.graphs.edge_list import (
    bare_layout,
    read_edge_list,
    read_spaced_edges,
    read_tier_table,
    titled_layout,
)
from flowshap.files.graphs.libraries import (
    read_dot,
    read_gml,
    read_graphml,
    read_network,
    read_pajek,
)
from flowshap.files.graphs.matrices import read_matrix, read_matrix_text, read_search
from flowshap.files.graphs.plain import ARROW, KEYWORD, read_plain
from flowshap.files.graphs.sketch import Sketch
from flowshap.files.paths import existing_file, open_text
from flowshap.graph import CausalGraph
from flowshap.graph.open.statement import Statement
from flowshap.types import Edge, Name

_COMMENTS = r"(?:\s++|(?:#|//)[^\n]*+|/\*.*?\*/)*+"
_OPENING = r'\b\s*+(?:[\w.]++|"[^"]*+")?' + _COMMENTS + r"\{"
_DOT = re.compile(rf"(?is){_COMMENTS}(?:strict\s++)?(?:di)?graph{_OPENING}")
_DAGITTY = re.compile(rf"(?is){_COMMENTS}(?:strict\s++)?(?:p?dag|mag|pag|digraph){_OPENING}")
_R_CALL = re.compile(
    r"""(?s)\s*+(?:[\w.]++\s*+(?:<-|=)\s*+)?(?:dagitty::)?dagitty\(\s*+(["'])(.*)\1\s*+\)\s*+"""
)
_GRAPHML = re.compile(r"(?s)\s*+(?:<[?!].*?>\s*+)*+<graphml\b")
_GML = re.compile(rf"""(?s)(?:{_COMMENTS}(?:Creator|Version)\s[^\n]*+)*+{_COMMENTS}graph\s*+\[""")
_PAJEK = re.compile(r"(?i)(?:\s++|%[^\n]*+|\*network[^\n]*+)*+\*vertices\s")
_CODE_FENCE = re.compile(r"(?m)^```\w*$")
_NO_PATH = re.compile(
    r"\n|->|<-|→|\s(?:-{2,3}|o-o)\s|(?i:^\s*tier\s*[0-9]*\s*:)|\}\s*+$|</graphml>|^\s*graph\s*\[|\bdagitty\("
)


def read_graph(
    source: Any,
    groups: Mapping[Name, Sequence[Name]] | None = None,
    mechanisms: str | Mapping[Name, Any] = "auto",
    *,
    ranks: bool | Sequence[Name] = False,
    names: Iterable[Name] | None = None,
    tiers: Iterable[Name | Iterable[Name]] = (),
    forbidden: Iterable[Edge] = (),
    equivalent: bool | None = None,
) -> CausalGraph:
    """A causal graph from a file or its text, from the result of a causal search, from an adjacency
    matrix whose rows are the causes, or from a list of any of these, as candidates.

    The formats are DOT, dagitty, GML, GraphML, Pajek, tables, and `cause -> effect` lines.
    `names` are for nodes that go by their numbers. `equivalent` says whether the graph is a
    discovered pattern, where its source does not. The rest are the arguments of `CausalGraph`;
    in a discovered pattern, `tiers` only rule out the edges that go back a tier.
    """
    added = Statement.of((), (), tiers, False, forbidden=forbidden)
    labels = None if names is None else as_names(names)
    require_distinct(labels or (), "`names`")

    def completed(own: Any) -> Sketch:
        sketch = read_sketch(own)
        if labels is not None:
            sketch = sketch.named(labels)
            if not isinstance(own, str | os.PathLike) and len(sketch.names) != len(labels):
                raise FlowshapError(
                    f"`names` has {len(labels):,} names for {len(sketch.names):,} nodes. Give one "
                    "for each, in the order of the columns."
                )
        require_distinct([*sketch.groups, *(groups or ())], "the groups")
        sketch.groups.update(groups or {})
        if added.tiers and sketch.tiers:
            raise FlowshapError("The graph has tiers of its own. Leave `tiers` out.")
        sketch.tiers |= {number: list(tier) for number, tier in enumerate(added.tiers)}
        for cause, effect in added.forbidden:
            sketch.link([cause], "forbidden", [effect])
        sketch.equivalent = sketch.equivalent if equivalent is None else equivalent
        sketch.latent = [
            n for n in sketch.latent if isinstance(mechanisms, str) or n not in mechanisms
        ]
        return sketch

    if isinstance(source, list) and source and not any(map(_is_row, source)):
        return Sketch(candidates=list(map(completed, source))).graph(mechanisms, ranks)
    return completed(source).graph(mechanisms, ranks)


def _is_row(item: Any) -> bool:
    """Of a matrix or of an edge list."""
    return isinstance(item, list | tuple | np.ndarray) and all(map(np.isscalar, item))


def read_sketch(source: Any) -> Sketch:
    if isinstance(source, str) and _NO_PATH.search(source) and not os.path.isfile(source):  # noqa: PTH113
        limits.GRAPH_FILE.check(len(source), "The graph's text")
        return _parse(source)
    if isinstance(source, str | os.PathLike):
        file = existing_file(source, "graph file")
        if zipfile.is_zipfile(file):
            raise FlowshapError(
                f"{file} is not a graph's text. Open a saved graph with flowshap.load, or pass it "
                "to `flowshap flow`."
            )
        limits.GRAPH_FILE.check(file.stat().st_size, str(file))
        with open_text(file) as text:
            return _parse(text.read())
    if hasattr(source, "is_directed"):
        return read_network(source)
    if (sketch := read_search(source) or read_matrix(source)) is None:
        raise FlowshapError(
            "read_graph takes a path, a graph's text, an adjacency matrix of numbers or the result "
            f"of a causal search, not this {type(source).__name__}. Edges go to CausalGraph."
        )
    return sketch


def _parse(text: str) -> Sketch:
    text = re.sub(r"\r\n?", "\n", text.lstrip("\ufeff")).replace("\u00a0", " ")
    text = unicodedata.normalize("NFC", _CODE_FENCE.sub("", text))
    if call := _R_CALL.fullmatch(text):
        text = call[2].replace("\\" + call[1], call[1])
    opening = _DAGITTY.match(text)
    if _DOT.match(text):
        try:
            return read_dot(text)
        except FlowshapError:
            if not (opening and "<-" in text):  # dagitty also reads a digraph, with its own arrows
                raise
    if opening:
        return read_dagitty(text, opening.end())
    if _GML.match(text):
        return read_gml(text)
    if _GRAPHML.match(text):
        return read_graphml(text)
    if _PAJEK.match(text):
        return read_pajek(text)
    if layout := titled_layout(text):
        return read_edge_list(text, layout)
    if re.search(rf"{ARROW}|{KEYWORD}", text):
        return read_tier_table(text) or read_matrix_text(text) or read_plain(text)
    if sketch := read_tier_table(text) or read_matrix_text(text):
        return sketch
    if layout := bare_layout(text):
        return read_edge_list(text, layout)
    if len(re.findall(r"(?m)^[^,;\t\n]*+[,;\t](?=.*\b[01]\b)", text)) > 1:
        raise FlowshapError(
            "The graph's table is no edge list and no adjacency matrix. An edge list has the "
            "columns cause and effect. A matrix has a row and a column for each node, the "
            "rows' names first, and only numbers in its other cells."
        )
    return read_spaced_edges(text) or read_plain(text)

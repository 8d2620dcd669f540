"""Telling the formats apart by their content."""

import os
import re
import unicodedata
import zipfile
from collections.abc import Mapping, Sequence
from typing import Any

from flowshap import limits
from flowshap.errors import FlowshapError, require_distinct
from flowshap.files.graphs.dagitty import read_dagitty
from flowshap.files.graphs.edge_list import bare_layout, read_edge_list, titled_layout
from flowshap.files.graphs.libraries import read_causal_learn, read_dot, read_gml, read_graphml
from flowshap.files.graphs.plain import ARROW, read_plain
from flowshap.files.graphs.sketch import Sketch
from flowshap.files.paths import existing_file, open_text
from flowshap.graph import CausalGraph
from flowshap.types import Name

_COMMENTS = r"(?:\s++|(?:#|//)[^\n]*+|/\*.*?\*/)*+"
_OPENING = r'\b\s*+(?:[\w.]++|"[^"]*+")?' + _COMMENTS + r"\{"
_DOT = re.compile(rf"(?is){_COMMENTS}(?:strict\s++)?(?:di)?graph{_OPENING}")
_DAGITTY = re.compile(rf"(?is){_COMMENTS}(?:strict\s++)?(?:p?dag|mag|pag|digraph){_OPENING}")
_R_CALL = re.compile(
    r"""(?s)\s*+(?:[\w.]++\s*+(?:<-|=)\s*+)?(?:dagitty::)?dagitty\(\s*+(["'])(.*)\1\s*+\)\s*+"""
)
_GRAPHML = re.compile(r"(?s)\s*+(?:<[?!].*?>\s*+)*+<graphml\b")
_GML = re.compile(rf"""(?s)(?:{_COMMENTS}(?:Creator|Version)\s[^\n]*+)*+{_COMMENTS}graph\s*+\[""")
_CODE_FENCE = re.compile(r"(?m)^```\w*$")
_NO_PATH = re.compile(r"\n|->|<-|→|\s--\s|\}\s*+$|</graphml>|^\s*graph\s*\[|\bdagitty\(")


def read_graph(
    source: Any,
    groups: Mapping[Name, Sequence[Name]] | None = None,
    mechanisms: str | Mapping[Name, Any] = "auto",
    *,
    ranks: bool | Sequence[Name] = False,
) -> CausalGraph:
    """A causal graph from a file, from the text of one, or from a causal-learn result.

    The formats are DOT, dagitty, GML, GraphML, a CSV edge list, and `cause -> effect` lines.
    `groups`, `mechanisms` and `ranks` are those of `CausalGraph`.
    """
    sketch = read_sketch(source)
    require_distinct([*sketch.groups, *(groups or ())], "the groups")
    sketch.groups.update(groups or {})
    return sketch.graph(mechanisms, ranks)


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
    return read_causal_learn(source)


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
    has_statements = re.search(rf"{ARROW}|(?im:^[ \t]*group\s)", text)
    layout = titled_layout(text) or (None if has_statements else bare_layout(text))
    return read_edge_list(text, layout) if layout else read_plain(text)

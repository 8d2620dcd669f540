"""dagitty's model code. It looks like DOT, but has `<-`, `<->` and bare attributes."""

import re

from flowshap.errors import FlowshapError
from flowshap.files.graphs.sketch import Sketch
from flowshap.types import Name

_DEEPEST = 20
_QUOTED = r'"(?:[^"\\\n]|\\.)*"'
_NAME = r"[\w.]+(?:-[\w.]+)*"
_ATTRIBUTES = re.compile(r"\s*\[")
_ATTRIBUTE = re.compile(rf"(\w+)(?:\s*=\s*({_QUOTED}|[^\s,;\]]+))?")
_TOKEN = re.compile(
    rf"""(?P<skip>[\s;,]+|(?:\#|//)[^\n]*|/\*(?s:.*?)(?:\*/|\Z)
        |\w+\s*=\s*(?:{_QUOTED}|{_NAME}))
    |(?P<attributes>\[(?:{_QUOTED}|[^\[\]"])*\])
    |(?P<arrow>[<@]-+[>@]?|-+[>@]|--)|(?P<name>{_QUOTED}|{_NAME})|(?P<brace>[{{}}])|(?P<other>.)""",
    re.VERBOSE,
)


def read_dagitty(text: str, start: int) -> Sketch:
    """`start` is just past the opening brace."""
    sketch = Sketch(equivalent=bool(re.search(r"(?im)^\s*(strict\s+)?p(d?)ag\b", text[:start])))
    chains = [_EdgeRun(sketch)]  # one for each open brace
    for token in _TOKEN.finditer(text, start):
        kind, word = token.lastgroup, token[0]
        if kind == "attributes" and chains:
            chains[-1].describe({key: value.strip('"') for key, value in _ATTRIBUTE.findall(word)})
        if kind in ("skip", "attributes"):
            continue
        if (
            word == "graph"
            and chains
            and not chains[-1].arrow
            and _ATTRIBUTES.match(text, token.end())
        ):
            chains[-1].alone = []
            continue  # of the whole drawing, as in graph [bb="0,0,1,1"]
        if kind == "other" or not 0 < len(chains) <= _DEEPEST or (word == "}" and chains[-1].arrow):
            raise _unexpected(text, token)
        if kind == "name":
            name = re.sub(r'\\(["\\])', r"\1", word[1:-1]) if word.startswith('"') else word
            sketch.add_nodes([name])
            chains[-1].reach([name])
        elif kind == "arrow":
            if chains[-1].arrow or chains[-1].last is None:
                raise _unexpected(text, token)
            chains[-1].arrow = word
        elif word == "{":
            chains.append(_EdgeRun(sketch))
        else:
            closed = chains.pop()
            if chains:
                chains[-1].reach(list(closed.seen))
    if chains:
        raise FlowshapError("The dagitty graph lacks a closing brace.")
    return sketch


class _EdgeRun:
    """The statements inside one pair of braces."""

    def __init__(self, sketch: Sketch) -> None:
        self._sketch = sketch
        self.seen: dict[Name, None] = {}
        self.last: list[Name] | None = None
        self.arrow = ""
        self.alone: list[Name] = []
        """The last names, if they stand in no edge, so that attributes are theirs."""

    def describe(self, attributes: dict[str, str]) -> None:
        self._sketch.place(self.alone, attributes.get("tier"))
        if attributes.keys() & {"latent", "unobserved"}:
            self._sketch.latent += self.alone

    def reach(self, names: list[Name]) -> None:
        if self.arrow:
            self._sketch.link(self.last or [], self.arrow, names)
        self.seen.update(dict.fromkeys(names))
        self.last, self.alone, self.arrow = names, [] if self.arrow else names, ""


def _unexpected(text: str, token: re.Match[str]) -> FlowshapError:
    line = text.count("\n", 0, token.start()) + 1
    return FlowshapError(
        f"Line {line} of the dagitty graph has an unexpected {token[0][:40]!r}. "
        "Put a name on each side of an arrow, and quotes around names with other signs."
    )

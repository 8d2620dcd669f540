"""Plain lines: `a -> b, c -> d`, `group name: a, b`, `tier: a, b` and `forbidden: a -> b`.
causal-learn prints its edges so, too."""

import re

from flowshap.errors import FlowshapError
from flowshap.files.graphs.sketch import ROLES, Sketch
from flowshap.types import Name

ARROW = r"<-{1,2}>|(?<=\s)(?:o-[>o-]|<-o|--o|-|[–—])(?=\s)|-{1,2}>|<-{1,2}|-{2,3}|=>|[→⟶←⟵↔]"  # noqa: RUF001

_TOKEN = re.compile(
    rf"""["“](?P<quoted>[^"”]*)["”]|(?P<comment>(?<!\S)(?:\#|//).*)|(?P<arrow>{ARROW})
    |(?P<mark>[,;:])|(?P<text>\w+|.)""",
    re.VERBOSE,
)
_GROUP = re.compile(r"\s*group\s", re.IGNORECASE)
_TIER = re.compile(r"\s*tier\s*(?P<number>[0-9]*)\s*:", re.IGNORECASE)
_FORBIDDEN = re.compile(r"\s*forbid(?:den)?\s*:", re.IGNORECASE)
KEYWORD = r"(?im:^[ \t]*(?:group\s|tier\s*[0-9]*\s*:))"
_LIST_MARK = re.compile(r"^\s*(?:[0-9]+\.|[-*•])\s+")
_CAUSAL_LEARN_NODES = re.compile(r"\A\s*Graph Nodes:\n(?P<nodes>.*)\n+Graph Edges:")

Token = tuple[str, str]


def read_plain(text: str) -> Sketch:
    sketch = Sketch()
    if listed := _CAUSAL_LEARN_NODES.match(text):
        sketch.add_nodes(name.strip() for name in listed["nodes"].split(";") if name.strip())
        sketch.equivalent = True
        text = "\n" * listed[0].count("\n") + text[listed.end() :]
    for number, line in enumerate(text.split("\n"), 1):
        try:
            for statement in _split(_tokens(line), ("mark", ";")):
                if _joined(statement).strip():
                    _add(sketch, statement)
        except FlowshapError as error:
            shown = line.strip()[:80]
            raise FlowshapError(f"Line {number} of the graph, {shown!r}: {error}") from None
    return sketch


def _tokens(line: str) -> list[Token]:
    found = _TOKEN.finditer(_LIST_MARK.sub("", line))
    return [(kind, token[kind]) for token in found if (kind := str(token.lastgroup)) != "comment"]


def _add(sketch: Sketch, tokens: list[Token]) -> None:
    if forbidden := _has_keyword(_FORBIDDEN, tokens):
        tokens = tokens[tokens.index(("mark", ":")) + 1 :]
    arrows = [position for position, (kind, _) in enumerate(tokens) if kind == "arrow"]
    if not arrows and not forbidden:
        _add_without_arrows(sketch, tokens)
        return
    signs = [tokens[arrow][1] for arrow in arrows]
    if forbidden and not (signs and all(ROLES.get(sign) == "edges" for sign in signs)):
        raise FlowshapError("write `forbidden: cause -> effect`.")
    bounds = zip([-1, *arrows], [*arrows, len(tokens)], strict=True)
    sides = [_names(tokens[start + 1 : stop]) for start, stop in bounds]
    for left, sign, right in zip(sides, signs, sides[1:], strict=False):
        sketch.link(left, "forbidden" if forbidden else sign, right)


def _has_keyword(keyword: re.Pattern[str], tokens: list[Token]) -> re.Match[str] | None:
    return keyword.match(_joined(tokens)) if ("mark", ":") in tokens else None


def _add_without_arrows(sketch: Sketch, tokens: list[Token]) -> None:
    if _joined(tokens).strip().lower() == "equivalent":
        sketch.equivalent = True
    elif tier := _has_keyword(_TIER, tokens):
        number = tier["number"] or max(sketch.tiers, default=0) + 1
        sketch.place(_names(tokens[tokens.index(("mark", ":")) + 1 :]), number)
    else:
        _add_group(sketch, tokens)


def _add_group(sketch: Sketch, tokens: list[Token]) -> None:
    if not _GROUP.match(_joined(tokens)) or ("mark", ":") not in tokens:
        raise FlowshapError(
            "write `cause -> effect`, `group name: member, member` or `tier: node, node`."
        )
    keyword = next(position for position, (_, text) in enumerate(tokens) if text.strip())
    colon = tokens.index(("mark", ":"))
    name = _name(tokens[keyword + 1 : colon])
    if name in sketch.groups:
        raise FlowshapError(f"there is already a group {name!r}. List its members on one line.")
    sketch.groups[name] = _names(tokens[colon + 1 :])


def _names(tokens: list[Token]) -> list[Name]:
    return [_name(part) for part in _split(tokens, ("mark", ","))]


def _name(tokens: list[Token]) -> str:
    solid = [token for token in tokens if token[0] == "quoted" or token[1].strip()]
    if len(solid) == 1 and solid[0][0] == "quoted" and solid[0][1]:
        return solid[0][1]
    if any(kind == "quoted" or text in '"“”' for kind, text in solid):
        raise FlowshapError("put quotes around a whole name, or leave them out.")
    if not solid:
        raise FlowshapError("a name is missing.")
    return " ".join(_joined(tokens).split())


def _joined(tokens: list[Token]) -> str:
    return "".join(text for _, text in tokens)


def _split(tokens: list[Token], divider: Token) -> list[list[Token]]:
    parts: list[list[Token]] = [[]]
    for token in tokens:
        if token == divider:
            parts.append([])
        else:
            parts[-1].append(token)
    return parts

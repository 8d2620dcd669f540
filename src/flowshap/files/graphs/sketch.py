"""What a graph's text says, before it is checked as a causal graph."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import combinations, product
from typing import Any

from flowshap import limits
from flowshap.errors import FlowshapError, listing, nearest, require_known
from flowshap.files.names import loosely
from flowshap.graph import CausalGraph
from flowshap.graph.open.statement import Statement
from flowshap.types import Edge, Name

_SIGNS = {
    "edges": ("->", "-->", "=>", "→", "⟶", "-o", "--o", "directed"),
    "undirected": ("-", "--", "---", "–", "—", "undirected"),  # noqa: RUF001
    "confounded": ("<->", "<-->", "↔", "confounded", "bidirected"),
    "forbidden": ("forbidden",),
    "contested": ("contested",),
    "half_open": ("o->",),
    "wide_open": ("o-o",),
}
"""By the field of a `Statement`. A tail opposite a circle leaves only one direction."""
ROLES = {sign: role for role, signs in _SIGNS.items() for sign in signs}
_MIRRORED = {"<-": "->", "<--": "->", "←": "->", "⟵": "->", "<-o": "o->", "o-": "->", "o--": "->"}
_MISSPELT = 0.88
_NUMBERED = re.compile(r"(?P<from_one>[XV])?(?:n|x|node)?(?P<number>[0-9]+)")


@dataclass
class Sketch:
    nodes: dict[Name, None] = field(default_factory=dict)
    links: dict[tuple[str, Name, Name], None] = field(default_factory=dict)
    """Each with its role in a `Statement`."""
    groups: dict[Name, Sequence[Name]] = field(default_factory=dict)
    tiers: dict[float, list[Name]] = field(default_factory=dict)
    equivalent: bool = False
    latent: list[Name] = field(default_factory=list)
    candidates: list["Sketch"] = field(default_factory=list)
    """If there are any, it stands for them, and has nothing else."""

    def add_nodes(self, nodes: Iterable[Name]) -> None:
        self.nodes.update(dict.fromkeys(nodes))

    def link(self, left: Sequence[Name], sign: str, right: Sequence[Name]) -> None:
        """A link from each name on one side to each on the other. `sign` is an arrow or a word."""
        limits.EDGES.check(len(left) * len(right), "One statement of the graph")
        sign = re.sub("-+", "-", sign).replace("@", "o")
        if sign in _MIRRORED:
            left, sign, right = right, _MIRRORED[sign], left
        if sign not in ROLES:
            raise FlowshapError(
                f"{sign!r} between {listing(left)} and {listing(right)} is no kind of edge. Use "
                "->, -- or <->."
            )
        self.equivalent |= "o" in (sign[0], sign[-1])  # only a search draws circles
        self.links.update({(ROLES[sign], a, b): None for a, b in product(left, right)})
        limits.EDGES.check(len(self.links), "The graph")

    def place(self, nodes: Sequence[Name], tier: Any) -> None:
        """In a numbered tier. Programs write a tier that is not set as nothing, or as NaN."""
        if (text := loosely(tier).replace(",", ".")) in ("", "nan", "none", "na", "n/a"):
            return
        if not re.fullmatch(r"-?[0-9]+(\.[0-9]+)?(e\+?[0-9]+)?", text):
            raise FlowshapError(f"The tier of {listing(nodes)} is {tier!r}. Number the tiers.")
        self.tiers.setdefault(float(text), []).extend(nodes)

    def link_by_kind(self, a: Name, drawn: str, b: Name, attributes: Mapping[str, Any]) -> None:
        """An edge's `kind` goes before the way it is drawn, if it is one of ours."""
        self.link([a], kind_in(attributes.get("kind") or "") or drawn, [b])

    @property
    def names(self) -> list[Name]:
        """Every node but the groups."""
        members = (member for members in self.groups.values() for member in members)
        theirs = (name for own in self.candidates for name in own.names)
        named = dict.fromkeys([*self.statement().names, *members, *theirs])
        return [name for name in named if name not in self.groups]

    def respelt(self, spell: Callable[[Name], Name]) -> "Sketch":
        def own(names: Iterable[Name]) -> list[Name]:
            return [name if name in self.groups else spell(name) for name in names]

        return Sketch(
            dict.fromkeys(own(self.nodes)),
            {(role, *own([a]), *own([b])): None for role, a, b in self.links},  # type: ignore[misc]
            {group: own(members) for group, members in self.groups.items()},
            {number: own(tier) for number, tier in self.tiers.items()},
            self.equivalent,
            own(self.latent),
            [candidate.respelt(spell) for candidate in self.candidates],
        )

    def named(self, names: Sequence[Name]) -> "Sketch":
        """With `names` for nodes that go by their numbers: from 0, or from X1 or V1."""
        if set(self.names) <= set(names):
            return self
        found = {node: _NUMBERED.fullmatch(str(node)) for node in self.names}
        require_known((node for node in found if not found[node]), names, "numbered, or in `names`")
        places = {n: int(m["number"]) - bool(m["from_one"]) for n, m in found.items() if m}
        if not set(places.values()) <= set(range(len(names))):
            raise FlowshapError(
                f"`names` has {len(names):,} names, but the graph's nodes are {listing(places)}. "
                "Give one for each column that the search was run on, in their order."
            )
        return self.respelt(lambda node: names[places[node]] if node in places else node)

    def statement(self) -> Statement:
        pairs: dict[str, list[Edge]] = {role: [] for role in _SIGNS}
        for role, a, b in self.links:
            pairs[role].append((a, b))
        for node in self.latent:
            pairs = _without(node, pairs)
        tiers = ([n for n in self.tiers[at] if n not in self.latent] for at in sorted(self.tiers))
        roles: dict[str, Any] = {role: tuple(own) for role, own in pairs.items()}
        nodes = tuple(node for node in self.nodes if node not in self.latent)
        return Statement(nodes, tiers=tuple(map(tuple, tiers)), equivalent=self.equivalent, **roles)

    def graph(self, mechanisms: Any = "auto", ranks: Any = False) -> CausalGraph:
        if self.candidates:
            graphs = [own.graph() for own in self.candidates]
            return CausalGraph(graphs, None, mechanisms, ranks=ranks)
        if not self.names:
            raise FlowshapError("The graph is empty. Write one `cause -> effect` on each line.")
        return CausalGraph(self.statement(), self.groups, mechanisms, ranks=ranks)


def kind_in(cell: Any) -> str | None:
    """The kind of link that a cell or an attribute names, unless that is a plain edge. A slip of
    the pen must not turn a forbidden edge into a required one."""
    kind, words = loosely(cell), [sign for sign in ROLES if sign.isalpha()]
    if kind not in ROLES and (meant := nearest(kind, words, _MISSPELT)):
        raise FlowshapError(f"{cell!r} is no kind of edge. Did you mean {meant!r}?")
    # A lone dash is how people write an empty cell.
    return kind if len(kind) > 1 and ROLES.get(kind, "edges") != "edges" else None


def _without(latent: Name, pairs: Mapping[str, list[Edge]]) -> dict[str, list[Edge]]:
    """Its causes act on its effects directly, and those effects share a hidden cause."""
    if any(
        latent in pair for role in pairs.keys() - {"edges", "confounded"} for pair in pairs[role]
    ):
        raise FlowshapError(f"{latent!r} is latent, so give each of its edges a direction.")
    causes = [cause for cause, effect in pairs["edges"] if effect == latent]
    effects = [effect for cause, effect in pairs["edges"] if cause == latent]
    spouses = [b if a == latent else a for a, b in pairs["confounded"] if latent in (a, b)]
    kept = {role: [pair for pair in own if latent not in pair] for role, own in pairs.items()}
    kept["edges"] += product(causes, effects)
    kept["confounded"] += [*combinations(effects, 2), *product(spouses, effects)]
    kept["confounded"] = [(a, b) for a, b in dict.fromkeys(kept["confounded"]) if a != b]
    return kept

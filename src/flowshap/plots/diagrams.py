"""The flow picture: what its cards, arrows and caption say."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

from matplotlib.axes import Axes

from flowshap.data.table import as_names
from flowshap.plots import look, words
from flowshap.plots.amounts import amounts
from flowshap.plots.canvas import Target
from flowshap.plots.cards import Arrow, Card, Drawing
from flowshap.plots.layout import MODEL, NOISE, REST
from flowshap.plots.sizing import PageSize, Style, draw_fitted
from flowshap.plots.view import (
    DEFAULT_EDGES,
    FlowView,
    ShownEdge,
    ShownNode,
    flow_view,
    focus_terms,
)
from flowshap.results.choices import graphs_used
from flowshap.results.flow import FlowExplanation
from flowshap.types import Name

THINNEST = 0.7
QUIET = 0.1
"""Remainders below this share of the strongest arrow get no number."""

NOTES = {
    "width": "Width shows credit, in units of the {scale}.",
    "means": "These means do not add up, as credit of opposite signs cancels within a row.",
    "values": f"Values read background {words.ARROW} this row.",
    "focus": "An arrow shows only the part of its edge's credit that passes through {node}.",
    "untraced": "This flow does not hold where that credit goes beyond the next nodes.",
    "indirect": "An arrow's credit reaches the model by way of the node that it points to.",
    "noise": "Noise is the part of a node that its causes do not explain.",
    "left out": "Not drawn: {edges}, of at most {amount}.",
    "stubs": "Grey stubs sum them, with a number from {amount} up.",
    "terse": "No arrow's interval is wider than ±{amount}.",
    "ranges": "Brackets hold the least and the greatest credit among those graphs.",
    "span": "Among them, an arrow's credit spans up to {amount}.",
    "nothing": "No such edge carries credit.",
}
"""The report's picture says the same."""


def flow(
    result: FlowExplanation,
    path: Target = None,
    *,
    max_edges: int | None = DEFAULT_EDGES,
    focus: Name | None = None,
    indirect: bool = False,
    cut: Iterable[Name] | None = None,
    size: PageSize = None,
    caption: bool = True,
    ax: Axes | None = None,
) -> Axes:
    """Draw the routes of one row's credit to the model, or several rows' mean absolute credit.

    Args:
        max_edges: The most arrows, beside the nodes' noise; None draws all that carry credit. The
            strongest edges are drawn, each with its route.
        focus: Show only the credit that passes through this node, as `result.through` gives it.
        indirect: Show only the edges from one node to another.
        cut: Draw the cut after these nodes, as `result.cut` takes them.
        size: For print: "column" (3.4 inches), "page" (7), or a width in inches. The figure is
            exactly that wide and its text is 7 points. It has fewer arrows if it must.
        caption: False leaves out the heading, the key and the notes.
    """
    named = None if cut is None else as_names(cut)

    def versions() -> Iterator[Callable[[Style], Drawing]]:
        most = max_edges
        while True:
            view = flow_view(result, most, focus=focus, indirect=indirect, cut=named)
            yield _Picture(result, view, focus, indirect, caption).drawing
            if most is None or (most := len(view.edges) - 1) < 1:
                return

    return draw_fitted(versions(), size, path, ax)


def graphs_note(result: FlowExplanation) -> str:
    if graphs := result.info.get("graphs"):
        return f"Credit is the mean of {graphs_used(graphs)}, so an edge may run both ways."
    return ""


@dataclass(frozen=True)
class _Picture:
    result: FlowExplanation
    view: FlowView
    focus: Name | None
    indirect: bool
    captioned: bool

    @property
    def signed(self) -> bool:
        return self.result.n_rows == 1

    @property
    def edges(self) -> list[ShownEdge]:
        return [*self.view.edges, *self.view.noises]

    @cached_property
    def sizes(self) -> list[float]:
        return [*sorted((abs(edge.credit) for edge in self.edges), reverse=True), 0.0, 0.0]

    @property
    def strongest(self) -> float:
        return self.sizes[0] or 1.0

    def amount(self, value: float, signed: bool = False, half_width: float = 0.0) -> str:
        return words.aligned(value, self.strongest, signed, half_width)

    def crosses(self, edge: ShownEdge) -> bool:
        before = self.view.before_cut
        return before is None or (edge.cause in before and edge.effect not in before)

    def drawing(self, style: Style) -> Drawing:
        *nodes, model = self.view.nodes
        place = {node.name: position for position, node in enumerate(nodes)} | {model.name: MODEL}
        place |= dict.fromkeys(self.result.diagram.noise, NOISE)
        arrows = [self._arrow(edge, place, style) for edge in self.edges]
        stubs = list(self._stubs(place, style))
        cards = [self._card(node, style) for node in nodes]
        reaches_model = not self.indirect
        parts = cards, arrows + stubs, words.plain(model.name) if reaches_model else None
        bare = Drawing(*parts, self._ends(), cut=self.view.before_cut is not None)
        if not self.captioned:
            return bare
        key = [(look.POSITIVE, words.raising(self.result)), (look.NEGATIVE, "lowers it")]
        if not self.signed:
            key = [(look.INDIRECT, "to another node"), (look.NEUTRAL, "into the model")]
            key = key if reaches_model else []
        return replace(bare, heading=self._heading(), key=key, caption=self._notes(style, stubs))

    def _card(self, node: ShownNode, style: Style) -> Card:
        result, name, before = self.result, node.name, self.view.before_cut
        group = name in result.diagram.groups
        value = "group" if group else words.cell(result.cells, name) if self.signed else ""
        if self.signed and not group and result.baseline is not None:
            was = words.cell(result.baseline, name)
            value = f"{was} {words.ARROW} {value}" if was not in ("", value) else value
        return Card(
            style.wrapped(words.plain(name)),
            style.wrapped(value) if value else (),
            group,
            source=name in result.diagram.sources,
            focus=name == self.focus,
            after_cut=before is not None and name not in before,
        )

    def _thickness(self, credit: float, style: Style) -> float:
        """An edge that dwarfs the others may be twice as thick, which leaves them more width."""
        return max(THINNEST, style.thickest * abs(credit) / max(self.sizes[1], self.strongest / 2))

    def _arrow(self, edge: ShownEdge, place: dict[Name, int], style: Style) -> Arrow:
        is_noise, aside = place[edge.cause] == NOISE, not self.crosses(edge)
        color = look.NEUTRAL if is_noise or place[edge.effect] == MODEL else look.INDIRECT
        color = look.sign_color(edge.credit) if self.signed else color
        margin = f"± {self.amount(edge.half_width)}" if edge.half_width else ""
        if self.signed and (edge.below or edge.above):
            reached = edge.credit - edge.below, edge.credit + edge.above
            ends = (self.amount(end, True, edge.half_width) for end in reached)
            margin = f"{margin} [{' to '.join(ends)}]".strip()
        credit = self.amount(edge.credit, self.signed, edge.half_width)
        label = "noise" * is_noise, credit, margin * style.wordy
        pale = aside if self.view.before_cut else is_noise
        thickness = self._thickness(edge.credit, style)
        ends_at = place[edge.cause], place[edge.effect]
        return Arrow(*ends_at, thickness, look.paler(color) if pale else color, label, aside)

    def _stubs(self, place: dict[Name, int], style: Style) -> Iterator[Arrow]:
        """The sums of the edges that are not drawn. Only one row's whole routes add up."""
        if not self.signed or self.indirect:
            return
        for node in self.view.nodes:
            at = place[node.name]
            for ends, credit in (((REST, at), node.other_in), ((at, REST), node.other_out)):
                if credit:
                    label = "other" * (style.wordy or at == MODEL), self.amount(credit, True), ""
                    if abs(credit) < QUIET * self.strongest and at != MODEL:
                        label = "", "", ""
                    thickness = self._thickness(credit, style)
                    yield Arrow(*ends, thickness, look.RULE, label, at != MODEL, (False, False))

    def _ends(self) -> tuple[str, str]:
        result = self.result
        if not self.signed or self.indirect:
            return "", ""
        if self.focus is not None:
            total = result.total()
            credit, half = (own[total.feature_names.index(self.focus)] for own in amounts(total))
            text = f"all through {words.plain(self.focus)} {self.amount(credit, True)}"
            return "", f"{text} ± {self.amount(half)}" if half else text
        levels = words.levels(result.base[0], result.output[0, 0])
        start, end = (f"{words.plain(a)} {b}" for a, b in zip(result.ends, levels, strict=True))
        return start, end

    def _heading(self) -> str:
        result = self.result
        text = f"{'' if self.signed else 'mean absolute '}{'indirect ' * self.indirect}credit"
        text += " by route," if self.focus is None else f" through {self.focus},"
        if result.compared:
            text += f" for {result.subject}"
        else:
            text += f" for row {result.index[0]}" if self.signed else f" over {result.subject}"
        return words.plain(text[0].upper() + text[1:])

    def _notes(self, style: Style, stubs: list[Arrow]) -> list[str]:
        result, view, edges = self.result, self.view, self.edges
        notes = [NOTES["width"].format(scale=words.scale_name(result))]
        notes += [NOTES["nothing"]] * (not edges)
        if result.compared:
            notes.append(f"The whole gap is {words.gap(result)}.")
        if self.focus is not None:
            notes.append(NOTES["focus"].format(node=words.plain(self.focus)))
            notes += [NOTES["untraced"]] * (not focus_terms(result.diagram, self.focus)[1])
        notes += [NOTES["indirect"]] * self.indirect
        notes += self._cut_notes() if view.before_cut else []
        notes += [NOTES["means"]] * (not self.signed)
        notes += [NOTES["values"]] * (self.signed and result.baseline is not None)
        notes += [NOTES["noise"]] * bool(view.noises)
        if view.edges_left_out:
            left_out = words.count(view.edges_left_out, "more edge")
            most = self.amount(view.strongest_left_out)
            notes.append(NOTES["left out"].format(edges=left_out, amount=most))
        if stubs:
            notes.append(NOTES["stubs"].format(amount=self.amount(QUIET * self.strongest)))
        if graphs := graphs_note(result):
            notes.append(graphs)
            if span := max((edge.below + edge.above for edge in edges), default=0.0):
                note = NOTES["ranges" if self.signed and style.wordy else "span"]
                notes.append(note.format(amount=self.amount(span)))
        widest = max((edge.half_width for edge in edges), default=0.0)
        if widest and not style.wordy:
            notes.append(NOTES["terse"].format(amount=self.amount(widest)))
        notes += result.coverage.notes(bool(widest))
        if not result.row_converged.all():
            notes.append("Sampling ran out of budget before it reached its tolerance.")
        return notes

    def _cut_notes(self) -> list[str]:
        notes = [
            "The dashed cut treats all that is shaded as the model. The edges that cross it are in "
            "full colour; the noise of a shaded node is among them."
        ]
        if self.signed:
            whole = self.result.output[0, 0] - self.result.base[0]
            drawn = sum(e.credit for e in self.edges if self.crosses(e))
            rest = f", of which {self.amount(whole - drawn, True)} is not drawn"
            rest *= bool(self.view.edges_left_out)
            notes.append(f"They add up to {self.amount(whole, True)}{rest}.")
        return notes

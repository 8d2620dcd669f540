"""What several candidate graphs must have in common, to be averaged."""

from collections.abc import Sequence

from flowshap.data.schema import Column
from flowshap.errors import FlowshapError
from flowshap.graph.shape import Shape
from flowshap.types import Name


def shared_shape(shapes: Sequence[Shape]) -> Shape:
    """The nodes of any, and the edges of all."""
    first = shapes[0]
    if any(dict(shape.groups) != dict(first.groups) for shape in shapes):
        raise FlowshapError(
            "The candidate graphs have different groups, so their edges cannot be matched. Give "
            "them the same ones, with CausalGraph(candidates, groups=...)."
        )
    edges = set(first.edges).intersection(*(shape.edges for shape in shapes))
    return Shape.of(list(edges), first.groups, [n for shape in shapes for n in shape.parents])


def shared_columns(fitted: Sequence[Sequence[Column]]) -> tuple[Column, ...]:
    """A label's code must mean the same to every candidate's mechanisms."""
    columns: dict[Name, Column] = {}
    for column in (column for own in fitted for column in own):
        known = columns.setdefault(column.name, column)
        if (known.kind, known.labels, known.levels) != (column.kind, column.labels, column.levels):
            raise FlowshapError(
                f"The candidates were fitted on different kinds or levels of {column.name!r}. Fit "
                "them at once, with CausalGraph(candidates).fit(data)."
            )
    return tuple(columns.values())
